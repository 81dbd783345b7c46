"""Tables: the inputs that a program reads at indices which it computes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


class Table:
    """A vector that is taken from `data`, an array or a Counter, which stays whole under any view.

    An array of several axes gives two kinds. `along` an axis, a table counts how far each index
    moves in memory; with none, it has the elements at the sums of those. Both are worked out once
    the array is where the work runs, since moving or pickling it may change its strides.
    """

    __slots__ = ("along", "axis", "data")

    def __init__(self, data: Any, along: int | None, axis: int | None) -> None:
        """`axis` is the one to blame for a bad index, or None if there can be no such index."""
        self.data, self.along, self.axis = data, along, axis

    @property
    def length(self) -> int:
        """For a table that has an `axis`."""
        return int(self.data.shape[self.along or 0])


def span_of(x: Any) -> tuple[Any, list[int]]:
    """A vector that runs through all the elements of `x`, and its steps along each axis of that."""
    strides = [stride if n > 1 else 0 for n, stride in zip(x.shape, x.strides, strict=True)]
    unit = math.gcd(*strides) or x.itemsize
    steps = [stride // unit for stride in strides]
    length = 1 + sum((n - 1) * abs(step) for n, step in zip(x.shape, steps, strict=True))
    rising = x[*(slice(None, None, -1 if step < 0 else 1) for step in steps)]
    if isinstance(x, np.ndarray):
        return np.lib.stride_tricks.as_strided(rising, (length,), (unit,), writeable=False), steps
    return rising._view(0, (length,), (unit,), x.dtype), steps

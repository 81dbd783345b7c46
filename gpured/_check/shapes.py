"""The shapes and views that folds are checked on."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpured._check.case import NDArray


class Shape(NamedTuple):
    """`array[view]`, for a C-ordered array of `extents`, reduced over `axes`."""

    extents: tuple[int, ...]
    axes: tuple[int, ...]
    view: tuple[slice, ...] = ()

    def __str__(self) -> str:
        def spell(s: slice) -> str:
            parts: list[Any] = [s.start, s.stop, s.step]
            return ":".join("" if part is None else str(part) for part in parts).removesuffix(":")

        view = f"[{', '.join(map(spell, self.view))}]" if self.view else ""
        return f"{'x'.join(map(str, self.extents))}{view} axes={self.axes}"

    @property
    def length(self) -> int:
        """At least the number of elements that go into each output."""
        return math.prod(self.extents[axis] for axis in self.axes)


ALL, REST = slice(None), slice(1, None)

# One for each access pattern: rows, short rows and columns.
PATTERNS = [Shape((5, 1000), (1,)), Shape((300, 7), (1,)), Shape((130, 64), (0,))]

# Outputs shared among blocks, and views that no vector load fits.
AWKWARD = [
    Shape((2**17 + 2,), (0,), (REST,)),
    Shape((9001, 3), (0,)),
    Shape((7, 40, 34), (0, 2), (ALL, slice(None, None, -1), slice(None, None, 2))),
    Shape((35, 5, 67), (1,), (REST, ALL, REST)),
]


def _around(length: int) -> list[Shape]:
    others = max(3, min(36, 60_000 // length))
    return [
        Shape((length,), (0,)),
        Shape((others + 1, length), (1,)),
        Shape((others, length + 1), (1,), (ALL, REST)),
        Shape((length, others), (0,)),
        Shape((others, length), (0,)),
    ]


# Packs, warps, tiles and blocks all hold a power of two of elements.
EDGES = [shape for k in range(1, 16) for step in (-1, 0, 1) for shape in _around(2**k + step)]


def rows(a: NDArray, shape: Shape) -> NDArray:
    """The view, with its reduced axes joined into one, last."""
    moved = np.moveaxis(a[shape.view], shape.axes, range(-len(shape.axes), 0))
    return moved.reshape(*moved.shape[: -len(shape.axes)], -1)

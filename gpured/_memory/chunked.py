"""A Dask array as an operand of a graph. Only gpured/_reduce/dask.py can run such a graph."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

from gpured._core import Counter, Frame

# The length of an axis whose chunks have unknown sizes. Being one object, it equals itself as part
# of a shape.
UNKNOWN: Any = math.nan

UNKNOWN_SIZES = "the Dask array's chunk sizes are unknown; call its compute_chunk_sizes() first"

_views: weakref.WeakValueDictionary[Any, Chunked] = weakref.WeakValueDictionary()


class Chunked:
    """A view of a Dask array. Equal views are one object, and so one operand of a program."""

    device = "dask"

    def __init__(self, base: Any, shape: tuple[int, ...], positions: tuple[Counter, ...]) -> None:
        """`positions` says, for each axis of `base`, where along it each element of the view is."""
        self._base, self._positions = base, positions
        self.shape, self.ndim, self.dtype = shape, len(shape), base.dtype

    @classmethod
    def of(cls, array: Any) -> Chunked:
        shape = tuple([UNKNOWN if math.isnan(n) else n for n in array.shape])
        sizes = [1 if n is UNKNOWN else n for n in shape]
        axes = range(len(shape))
        positions = [Counter(0, sizes, [int(a == axis) for a in axes]) for axis in axes]
        return cls._one(array, shape, tuple(positions))

    @classmethod
    def _one(cls, base: Any, shape: tuple[int, ...], positions: tuple[Counter, ...]) -> Chunked:
        return _views.setdefault((id(base), shape, positions), cls(base, shape, positions))

    def _viewed(self, view: Callable[[Counter], Counter]) -> Chunked:
        shape = view(Counter(0, self.shape, (0,) * self.ndim)).shape
        return self._one(self._base, shape, tuple(map(view, self._positions)))

    def __getitem__(self, key: Any) -> Chunked:
        return self._viewed(lambda counter: counter[key])

    def transpose(self, order: Any) -> Chunked:
        return self._viewed(lambda counter: counter.transpose(order))

    @property
    def array(self) -> Any:
        """The view as a Dask array."""
        if UNKNOWN in self.shape or self is Chunked.of(self._base):
            return self._base
        key: list[int | slice] = []
        targets = []  # The axis of the view that each sliced axis becomes.
        for position in self._positions:
            target = next((a for a, step in enumerate(position.strides) if step), None)
            if target is None:
                key.append(position.start)
                continue
            step = position.strides[target]
            stop = position.start + step * self.shape[target]
            key.append(slice(position.start, stop if stop >= 0 else None, step))
            targets.append(target)
        array = self._base[tuple(key)].transpose([targets.index(a) for a in sorted(targets)])
        return array[*(slice(None) if a in targets else None for a in range(self.ndim))]


def is_chunked(frame: Frame) -> bool:
    """Whether any operand is a Dask array."""
    return Chunked in map(type, frame.anchors)


def first_dask_array(frame: Frame) -> Any:
    """The operand whose kind of chunk the results take."""
    return next(x for x in frame.anchors if isinstance(x, Chunked)).array

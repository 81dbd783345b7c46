"""Views of things that have a shape but no memory of their own."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from gpured._core import Counter

_views: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=256)
def _positions_in(shape: tuple[int, ...]) -> tuple[Counter, ...]:
    axes = range(len(shape))
    return tuple([Counter(0, shape, [int(a == axis) for a in axes]) for axis in axes])


class View:
    """Some elements of `base`. Equal views are one object, and so one operand of a program."""

    def __init__(self, base: Any, shape: tuple[int, ...], positions: tuple[Counter, ...]) -> None:
        """`positions` says, for each axis of `base`, where along it each element of the view is."""
        self.base, self._positions = base, positions
        self.shape, self.ndim, self.dtype = shape, len(shape), base.dtype

    @classmethod
    def of(cls, base: Any) -> Self:
        return cls._whole(base, base.shape, base.shape)

    @classmethod
    def _whole(cls, base: Any, shape: tuple[int, ...], sizes: tuple[int, ...]) -> Self:
        return cls._one(base, shape, _positions_in(sizes))

    @classmethod
    def _one(cls, base: Any, shape: tuple[int, ...], positions: tuple[Counter, ...]) -> Self:
        key = id(base), shape, positions
        view: Self = _views.get(key) or _views.setdefault(key, cls(base, shape, positions))
        return view

    def _viewed(self, view: Callable[[Counter], Counter]) -> Self:
        shape = view(Counter(0, self.shape, (0,) * self.ndim)).shape
        return self._one(self.base, shape, tuple(map(view, self._positions)))

    def __getitem__(self, key: Any) -> Self:
        return self._viewed(lambda counter: counter[key])

    def transpose(self, order: Any) -> Self:
        return self._viewed(lambda counter: counter.transpose(order))

    def applied_to(self, x: Any) -> Any:
        """The same view of anything that has the shape of the base."""
        key, order, spread = self.steps()
        return x[*key, ...].transpose(order)[*spread, ...]

    def steps(self) -> tuple[tuple[int | slice, ...], list[int], tuple[slice | None, ...]]:
        """How it is made from its base: by a key, a transposition, and a key that adds axes."""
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
        order = [targets.index(a) for a in sorted(targets)]
        spread = [slice(None) if a in targets else None for a in range(self.ndim)]
        return tuple(key), order, tuple(spread)

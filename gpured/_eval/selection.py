"""Reading a key that holds integer arrays or masks, by NumPy's rules."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, INT64
from gpured._core import SCALAR, Frame
from gpured._eval.masks import Selected, unraveled
from gpured._eval.terms import (
    Shape,
    Symbolic,
    Term,
    as_argument,
    as_term,
    has_dtype,
    indexed,
    transposed,
)
from gpured._ir.graph import load
from gpured._memory.interop import as_data
from gpured._memory.place import Place

_MOST_AXES = 64


class Index(NamedTuple):
    """Integers that pick along one axis, or a mask over as many as it has."""

    term: Term
    axis: int  # The array's own number for the first of them, to name in an error.

    @property
    def is_mask(self) -> bool:
        return self.term[0].dtype == BOOL

    @property
    def n_axes(self) -> int:
        return len(self.term[1].shape) if self.is_mask else 1


def _refuse_kind(what: Any) -> IndexError:
    return IndexError(
        "only integers, slices, ..., None and arrays of integers or bools are valid indices, "
        f"not {what}"
    )


def _as_index(key: Any) -> Term:
    if not has_dtype(key):
        given, key = key, as_data(key)
        if key.size == 0:
            key = np.asarray(key, INT64)  # An empty list would be float64.
        if key.ndim == 0 and key.dtype.kind not in "biu":
            raise _refuse_kind(type(given).__name__)
    if isinstance(key, np.ndarray) and key.dtype.kind not in "biu":
        raise _refuse_kind(f"an array of {key.dtype}")
    term = as_argument(key) if isinstance(key, Symbolic) else as_term(key)
    if term[0].dtype.kind not in "biu":
        raise _refuse_kind(f"an array of {term[0].dtype}")
    return term


def _check_mask(mask: Index, shape: Shape) -> None:
    extents = zip(shape[mask.axis :], mask.term[1].shape, strict=False)
    for axis, (own, given) in enumerate(extents, mask.axis):
        if given not in (own, 0):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{own} but size of corresponding boolean axis is {given}"
            )


def _n_used(item: Any) -> int:
    if isinstance(item, Index):
        return item.n_axes
    return item is not None and item is not Ellipsis


class Selection:
    """A key, for an array of some shape. It is applied in two steps.

    Its basic part makes a view, which has the axes that arrays pick along first. The arrays then
    broadcast together, and their shape takes the place of those axes, at `position` in the result.
    """

    def __init__(self, shape: Shape, key: Any) -> None:
        keys = key if isinstance(key, tuple) else (key,)
        items = [k if _core.is_basic_key((k,)) else Index(_as_index(k), 0) for k in keys]
        if sum(item is Ellipsis for item in items) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        n_spare = len(shape) - sum(map(_n_used, items))
        if n_spare < 0:
            raise IndexError(
                f"too many indices for array: array is {len(shape)}-dimensional, "
                f"but {len(shape) - n_spare} were indexed"
            )
        self.indices: list[Index] = []
        self._basic: list[Any] = []
        picked: list[int] = []
        advanced = []  # Of each array, or integer among them: its item, and its axis of the view.
        axis = view_axis = 0
        for i, item in enumerate(items):
            n_made = n_spare if item is Ellipsis else item is None or isinstance(item, slice)
            if item is not Ellipsis and not n_made:
                advanced.append((i, view_axis))
            if isinstance(item, Index):
                n_made = self._add(Index(item.term, axis), shape)
                picked += range(view_axis, view_axis + n_made)
            else:
                self._basic += [slice(None)] * n_spare if item is Ellipsis else [item]
            axis += n_spare if item is Ellipsis else _n_used(item)
            view_axis += n_made
        view = _core.Counter(0, shape, (0,) * len(shape))[*self._basic, ...]
        self._order = [*picked, *(a for a in range(view.ndim) if a not in picked)]
        extents = view.transpose(self._order).shape
        self.picked_shape, self.row_shape = extents[: len(picked)], extents[len(picked) :]
        are_adjacent = advanced[-1][0] - advanced[0][0] < len(advanced)
        self.position = advanced[0][1] if are_adjacent else 0

    def _add(self, index: Index, shape: Shape) -> int:
        """Returns how many axes of the view it picks along."""
        if index.is_mask:
            _check_mask(index, shape)
        if index.n_axes == 0:  # A single bool is a mask for a new axis.
            self._basic.append(None)
            index = Index(indexed(index.term, None), index.axis)
        else:
            self._basic += [slice(None)] * index.n_axes
        self.indices.append(index)
        return index.n_axes

    def view_of(self, x: Any) -> Any:
        return x[*self._basic, ...].transpose(self._order)

    def view_of_term(self, term: Term) -> Term:
        return transposed(indexed(term, tuple(self._basic)), self._order)

    @property
    def lone_mask(self) -> Term | None:
        """The only array, if it is a mask of all the picked axes."""
        (term, _), *others = self.indices
        is_whole = self.indices[0].is_mask and term[1].shape == self.picked_shape
        return term if is_whole and not others else None

    def placing(self, frame: Frame) -> Frame:
        """What decides where the work runs, for an array of this frame. It has no shape."""
        frames = [frame, *(index.term[1] for index in self.indices)]
        return functools.reduce(Frame.join, [each.reshaped(()) for each in frames])

    def result_shape(self, index_shape: Shape) -> Shape:
        rows, at = self.row_shape, self.position
        if len(rows) + len(index_shape) > _MOST_AXES:
            raise IndexError(
                f"at most {_MOST_AXES} dimensions are supported, not {len(rows) + len(index_shape)}"
            )
        return (*rows[:at], *index_shape, *rows[at:])

    def integers(self, frame: Frame) -> tuple[list[Index], Frame]:
        """One index for each picked axis, with masks turned into positions, and their frame."""
        indices = []
        for index in self.indices:
            if not index.is_mask:
                indices.append(index)
                continue
            positions = Selected(index.term, Place(self.placing(frame))).positions()
            own = Frame(positions.shape, (positions,))
            nodes = unraveled(load(positions), index.term[1].shape)
            indices += [Index((node, own), axis) for axis, node in enumerate(nodes, index.axis)]
        frames = [index.term[1] for index in indices]
        try:
            functools.reduce(Frame.join, [Frame(each.shape) for each in frames])
        except ValueError:
            shapes = " ".join(str(each.shape) for each in frames)
            raise IndexError(
                f"shape mismatch: indexing arrays could not be broadcast together with shapes "
                f"{shapes}"
            ) from None
        return indices, functools.reduce(Frame.join, frames, SCALAR)

"""Indexing a stored array by arrays, and assigning to it.

Single elements are read by a lazy gather. Otherwise the indices become one key for each row, which
checks them all, and only then are any rows moved: see csrc/core/move.h.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64, supported
from gpured._core import Frame, Strided
from gpured._eval.elementwise import as_destination, assigned_term, compute, evaluate, fitted, store
from gpured._eval.gathers import gathered, gathered_from_vector, reads_nothing, steps_to, total_of
from gpured._eval.masks import Selected, flat_view
from gpured._eval.selection import Selection
from gpured._eval.terms import Shape, Term, as_term, indexed
from gpured._ir.graph import Node, astype, constant, load, select
from gpured._memory.interop import Data
from gpured._memory.place import Place

# One program reads the indices of this many axes, which keeps it well within the limits.
_AXES_PER_PASS = 8


def _as_ours(x: Data) -> Strided:
    return _core.from_numpy(x) if isinstance(x, np.ndarray) else x


def _stored(node: Node, shape: Shape, place: Place) -> Strided:
    """A term's elements at `place`, with no copy if they are there already."""
    x = node.payload
    if node.op != "load" or x.shape != shape or not _core.is_addressable(x, place.device):
        x = evaluate(node, shape, place)
    return _as_ours(x)


class Rows:
    """The rows of an array that a selection picks, in the C order of its indices."""

    def __init__(self, x: Data, selection: Selection, place: Place) -> None:
        self._selection, self.place, self.picked_shape = selection, place, selection.picked_shape
        view = selection.view_of(x)
        self.view = _stored(load(view), view.shape, place)
        mask = selection.lone_mask
        self._may_repeat = mask is None
        keys = Selected(mask, place).positions() if mask else self._keys(Frame((), (self.view,)))
        self.result_shape = selection.result_shape(keys.shape)
        self.keys = _as_ours(keys).reshape(-1)

    def _keys(self, frame: Frame) -> Data:
        indices, whole = self._selection.integers(frame)
        extents, parts = self.picked_shape, [constant(0, INT64)]
        if not reads_nothing(self._selection, indices, frame.join(whole)):
            parts = []
            for i, ((node, _), axis) in enumerate(indices):
                if len(parts) == _AXES_PER_PASS:
                    parts = [load(evaluate(total_of(parts), whole.shape, self.place))]
                parts.append(steps_to(node, axis, extents[i], math.prod(extents[i + 1 :])))
        return evaluate(total_of(parts), whole.shape, self.place)

    def _listed(self, x: Strided) -> Strided:
        """An array of the result's shape, with one axis for the keys, first."""
        rows, at = self._selection.row_shape, self._selection.position
        x = x.reshape(*rows[:at], self.keys.size, *rows[at:])
        return x.transpose(at, *range(at), *range(at + 1, x.ndim))

    def _move(self, keys: Strided, rows: Strided, scatters: bool, may_repeat: bool = False) -> None:
        _core.move_rows(self.view, len(self.picked_shape), keys, rows, scatters, may_repeat)

    def result(self) -> Data:
        result = self.place.empty(self.result_shape, self.view.dtype)
        self._move(self.keys, self._listed(_as_ours(result)), False)
        return result

    def read(self) -> Strided:
        """A copy of the row of each key."""
        shape = (self.keys.size, *self._selection.row_shape)
        rows = _as_ours(self.place.empty(shape, self.view.dtype))
        self._move(self.keys, rows, False)
        return rows

    def spread(self, values: Term) -> Strided:
        """A row for each key, from values that broadcast to the result's shape."""
        (node, frame), shape = values, self.result_shape
        extents = zip(reversed(frame.shape), reversed(shape), strict=False)
        if len(frame.shape) > len(shape) or any(n not in (1, m) for n, m in extents):
            given, wanted = (str(each).replace(" ", "") for each in (frame.shape, shape))
            raise ValueError(
                f"shape mismatch: value array of shape {given} could not be broadcast to "
                f"indexing result of shape {wanted}"
            )
        x = _stored(node, frame.shape, self.place)
        return self._listed((x.copy() if _core.may_overlap(x, self.view) else x)._broadcast(shape))

    def write(self, rows: Strided, distinct_keys: Strided | None = None) -> None:
        """Of equal keys the last wins. `distinct_keys` replace them, with -1 for a row to skip."""
        if distinct_keys is None:
            self._move(self.keys, rows, True, self._may_repeat)
        else:
            self._move(distinct_keys, rows, True)


def picked(x: Data, key: Any) -> Any:
    """`x[key]`, as a new array of the kind that `x` is."""
    term = as_term(x)
    if simple := gathered_from_vector(term, key):
        return compute(*simple)
    selection = Selection(x.shape, key)
    place, mask = Place(selection.placing(term[1])), selection.lone_mask
    if mask and not selection.row_shape and (vector := flat_view(selection.view_of(x))) is not None:
        return place.wrap(Selected(mask, place).among(vector))
    has_rows = math.prod(selection.row_shape) > 1
    if mask or has_rows or len(selection.picked_shape) > _AXES_PER_PASS:
        return place.wrap(Rows(x, selection, place).result())
    node, frame = gathered(term, selection)
    return place.wrap(evaluate(node, frame.shape, place))


@contextlib.contextmanager
def writing(x: Data, selection: Selection, values: Frame) -> Iterator[Rows]:
    """The rows to change, on the array's own device. `values` is the frame of what they get."""
    placing = selection.placing(Frame((), (x,))).join(values.reshaped(()))
    rows = Rows(x, selection, Place(placing, x.device))
    yield rows
    if not _core.is_addressable(x, x.device):  # The rows are those of a copy.
        _core.transfer(selection.view_of(x), rows.view)


def assign_picked(destination: Any, key: Any, source: Any) -> None:
    """`destination[key] = source`. If it raises, nothing has been written."""
    x = as_destination(destination)
    selection = Selection(x.shape, key)
    node, frame = assigned_term(source, x)
    node, mask = astype(node, supported(x.dtype)), selection.lone_mask
    if mask and frame.shape == () and x.device != "cpu":
        # Rewriting every element needs no count of the mask, and so no wait.
        view = selection.view_of(x)
        mask = indexed(mask, (..., *[None] * len(selection.row_shape)))
        store(view, select(mask[0], node, load(view)), mask[1].join(frame))
        return
    with writing(x, selection, frame) as rows:
        rows.write(rows.spread(fitted((node, frame), len(rows.result_shape))))

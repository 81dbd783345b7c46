"""Stable sorts of terms. The core sorts dense rows of real numbers: see csrc/core/sort.h."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from gpured import _core
from gpured._base.dtypes import INT64, supported
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape, Term, transposed
from gpured._ir import composites
from gpured._ir.graph import Node, cast, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place

_UINT8 = supported("uint8")


def _is_in_c_order(x: Data) -> bool:
    step = x.itemsize
    for extent, stride in zip(x.shape[::-1], x.strides[::-1], strict=True):
        if extent > 1 and stride != step:
            return False
        step *= extent
    return True


def dense(node: Node, shape: Shape, place: Place) -> Data:
    """A graph's elements at `place`, in C order, with no copy if they are so already."""
    x: Data = node.payload
    is_there = node.op == "load" and x.shape == shape and _core.is_addressable(x, place.device)
    return x if is_there and _is_in_c_order(x) else evaluate(node, shape, place)


def flattened(term: Term, place: Place) -> Term:
    vector = dense(term[0], term[1].shape, place).reshape(-1)
    return load(vector), term[1].reshaped(vector.shape)


def taken(rows: Data, positions: Data, place: Place) -> Data:
    """The elements at some positions in each row. Both are dense, and no position is checked."""
    result, shape = place.empty(positions.shape, rows.dtype), positions.shape
    if math.prod(shape[:-1]) > 1:
        starts = _core.Counter(0, math.prod(shape[:-1]), rows.shape[-1:]).reshape(*shape[:-1], 1)
        positions = evaluate(call("add", load(positions), load(starts)), shape, place)
    _core.move_rows(rows.reshape(-1), 1, positions.reshape(-1), result.reshape(-1), False)
    return result


def _real_keys(node: Node) -> list[Node]:
    """NumPy ranks complex numbers by which parts are NaN, and then by each part."""
    if node.dtype.kind != "c":
        return [node]
    parts = [composites.real(node), composites.imag(node)]
    real, imaginary = (cast(call("isnan", part), _UINT8) for part in parts)
    return [call("add", call("add", real, real), imaginary), *parts]


def order_by(keys: Sequence[Node], shape: Shape, place: Place) -> Data:
    """Sorts the rows by each key in turn, the first and most significant last."""
    order: Any = None
    for key in reversed([part for whole in keys for part in _real_keys(whole)]):
        rows, positions = dense(key, shape, place), place.empty(shape, INT64)
        _core.sort_rows(rows if order is None else taken(rows, order, place), None, positions)
        order = positions if order is None else taken(order, positions, place)
    return order  # type: ignore[no-any-return]


def _sort(term: Term, axis: int, place: Place, *, values: bool, order: bool) -> list[Data]:
    """Those of the sorted values and their order that are asked for, in C order."""
    last = len(term[1].shape) - 1
    swap = [last if d == axis else axis if d == last else d for d in range(last + 1)]
    node, frame = term if axis == last else transposed(term, swap)
    rows, shape = dense(node, frame.shape, place), frame.shape
    if node.dtype.kind == "c":
        positions = order_by([load(rows)], shape, place)
        wanted = [taken(rows, positions, place) if values else None, positions if order else None]
    else:
        wanted = [
            place.empty(shape, node.dtype) if values else None,
            place.empty(shape, INT64) if order else None,
        ]
        _core.sort_rows(rows, wanted[0], wanted[1])
    del rows
    results = [x for x in wanted if x is not None]
    if axis == last:
        return results
    return [dense(load(x.transpose(swap)), term[1].shape, place) for x in results]


def sorted_along(term: Term, axis: int, place: Place) -> Data:
    return _sort(term, axis, place, values=True, order=False)[0]


def order_along(term: Term, axis: int, place: Place) -> Data:
    return _sort(term, axis, place, values=False, order=True)[0]


def sorted_with_order(term: Term, axis: int, place: Place) -> tuple[Data, Data]:
    values, order = _sort(term, axis, place, values=True, order=True)
    return values, order

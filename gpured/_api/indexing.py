"""NumPy's functions that index by arrays, or find indices. Taking from an Expr stays lazy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64, UINT64, supported
from gpured._core import Frame
from gpured._eval.bounds import check_index
from gpured._eval.elementwise import as_destination, check_out_shape, evaluate, store
from gpured._eval.gathers import steps_to
from gpured._eval.masks import Selected, flat_view, unraveled
from gpured._eval.moves import assign_picked, picked
from gpured._eval.terms import Shape, as_term, has_dtype
from gpured._ir.graph import cast, load
from gpured._ir.lowering import call
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.axes import axis_index
from gpured._trace.expr import Expr, lazy


def as_integers(indices: Any) -> Expr:
    """An argument that is only ever positions, among which a bool counts as 0 or 1."""
    index = lazy(indices if has_dtype(indices) else as_data(indices, INT64))
    if index.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {index.dtype}; convert them with astype")
    return index.astype(INT64) if index.dtype.kind == "b" else index


def _as_source(a: Any) -> Any:
    """An Expr or an array, with at least one axis."""
    x = a if isinstance(a, Expr) else as_data(a)
    return x if x.ndim else x[None]


def _flattened(a: Any) -> Any:
    """`a` as a vector, where that takes no copy."""
    x = _as_source(a)
    vector = None if isinstance(x, Expr) else flat_view(x)
    return x if vector is None else vector


def in_mode(index: Expr, length: int, mode: Any) -> Expr:
    if mode in ("raise", None):
        return index
    node, frame = index._as_input()
    node = node if node.dtype == UINT64 else cast(node, INT64)
    if mode == "wrap":
        return Expr(call("remainder", node, length), frame)
    if mode == "clip":
        return Expr(call("maximum", call("minimum", node, max(length - 1, 0)), 0), frame)
    raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")


def _flat_key(index: Expr, shape: Shape) -> tuple[Expr, ...]:
    """A key for the elements at some positions in C order."""
    (node, frame), size = index._as_input(), math.prod(shape)
    if len(shape) == 1:
        return (index,)
    if size == 0:
        check_index(node, 0, 0, frame.shape, Place(frame))
        return (index,) * len(shape)
    return tuple([Expr(each, frame) for each in unraveled(steps_to(node, 0, size), shape)])


def _subscript(x: Any, key: tuple[Any, ...]) -> Any:
    return x[key] if isinstance(x, Expr) else picked(x, key)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    """The elements at some indices along an axis, or of the flattened array, as by `np.take`."""
    x, index = _flattened(a) if axis is None else _as_source(a), as_integers(indices)
    destination = None if out is None else as_destination(out)
    if axis is None:
        taken = _subscript(x, _flat_key(in_mode(index, x.size, mode), x.shape))
    else:
        axis = axis_index(axis, x.ndim)
        taken = _subscript(x, (*[slice(None)] * axis, in_mode(index, x.shape[axis], mode)))
    if destination is None:
        return taken
    check_out_shape(destination, taken.shape)
    if not np.can_cast(supported(destination.dtype), taken.dtype, "same_kind"):
        raise TypeError(f"out has dtype {destination.dtype}, which does not suit {taken.dtype}")
    store(destination, *as_term(taken))
    return out


def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    x, index = _flattened(as_destination(a)), as_integers(ind)
    values = lazy(v if has_dtype(v) else as_data(v, supported(x.dtype)))
    if values.size:  # They repeat, if they are too few.
        turns = _core.Counter(0, index.size, (1,)).reshape(index.shape)
        values = take(values, Expr(load(turns), Frame(index.shape)), mode="wrap")
        assign_picked(x, _flat_key(in_mode(index, x.size, mode), x.shape), values)


def _along_axis(x: Any, indices: Any, axis: Any) -> tuple[Any, tuple[Expr, ...]]:
    """The array to index, and a key that has `indices` along the axis and counts along the rest."""
    index = lazy(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if axis is None:
        if index.ndim != 1:
            raise ValueError("when axis=None, `indices` must have a single dimension.")
        x = _flattened(x)
        return x, _flat_key(index, x.shape)
    axis = axis_index(axis, x.ndim)
    if index.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = []
    for other, extent in enumerate(x.shape):
        counter = _core.Counter(0, extent, (1,))[:, *[None] * (x.ndim - other - 1)]
        key.append(index if other == axis else Expr(load(counter), Frame(counter.shape)))
    return x, tuple(key)


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return _subscript(*_along_axis(arr if isinstance(arr, Expr) else as_data(arr), indices, axis))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    assign_picked(*_along_axis(as_destination(arr), indices, axis), values)


def _true_positions(a: Any) -> tuple[Any, Shape, Place]:
    term = as_term(a)
    place = Place(term[1])
    return Selected(term, place).positions(), term[1].shape, place


def flatnonzero(a: Any) -> Any:
    positions, _, place = _true_positions(a)
    return place.wrap(positions)


def nonzero(a: Any) -> tuple[Any, ...]:
    """For each axis, the indices of the elements that are not zero, as by `np.nonzero`."""
    positions, shape, place = _true_positions(a)
    if not shape:
        raise ValueError("Calling nonzero on 0d arrays is not allowed; pass x[None]")
    if len(shape) == 1:
        return (place.wrap(positions),)
    indices = unraveled(load(positions), shape)
    return tuple([place.wrap(evaluate(index, positions.shape, place)) for index in indices])


def argwhere(a: Any) -> Any:
    positions, shape, place = _true_positions(a)
    found = place.empty((positions.size, len(shape)), INT64)
    for axis, index in enumerate(unraveled(load(positions), shape)[: len(shape)]):
        store(found[:, axis], index, Frame(positions.shape, (positions,)))
    return place.wrap(found)


def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    condition = lazy(condition)
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, _true_positions(condition)[0], axis, out)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.take: take,
    np.put: put,
    np.take_along_axis: take_along_axis,
    np.put_along_axis: put_along_axis,
    np.nonzero: nonzero,
    np.flatnonzero: flatnonzero,
    np.argwhere: argwhere,
    np.compress: compress,
    np.extract: lambda condition, arr: take(arr, _true_positions(condition)[0]),
}

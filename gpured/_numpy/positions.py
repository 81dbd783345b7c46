"""Converting indices, and choosing, writing, inserting or deleting elements by index or by mask."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpured import _core
from gpured._api.array import Array
from gpured._api.indexing import as_integers, in_mode
from gpured._api.numpy_registry import implements
from gpured._base.dtypes import BOOL, INT64, check_cast, supported
from gpured._eval.elementwise import as_destination, assign, check_out_shape
from gpured._eval.terms import WEAK_SCALARS, has_dtype
from gpured._numpy.operands import (
    along,
    as_array,
    at_front,
    empty_beside,
    folded,
    in_bounds,
    on_host,
    stored,
)
from gpured._numpy.views import moveaxis
from gpured._trace.expr import Expr, counting, lazy


def _key(given: Any) -> Array:
    """Positions or a mask. An empty list, which would be float64, is no positions."""
    return as_array(given if has_dtype(given) or np.size(given) else np.array(given, INT64))


def _index(given: Any) -> Expr:
    return as_integers(_key(given)).astype(INT64)


def _extents(shape: Any, order: Any) -> list[tuple[int, int]]:
    """Each axis's length, and how many elements a step along it passes."""
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    lengths = _core.as_shape(on_host(shape))
    if math.prod(lengths) >= 2**63:
        raise ValueError(f"the shape {lengths} has more elements than an index can count")
    return [
        (n, math.prod(lengths[axis + 1 :] if order == "C" else lengths[:axis]))
        for axis, n in enumerate(lengths)
    ]


def _is_outside(index: Expr, length: int) -> Any:
    return (index < 0) | (index >= length)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Array, ...]:
    index, extents = _index(indices), _extents(shape, order)
    size = math.prod(n for n, _ in extents)
    if np.any(_is_outside(index, size)):
        raise ValueError(f"an index is out of bounds for array with size {size}")
    if not extents and index.ndim:
        raise ValueError("multiple indices are not supported for 0d arrays")
    return tuple([stored(index // (step or 1) % (n or 1)) for n, step in extents])


def _modes(mode: Any, n: int) -> Any:
    modes = mode if isinstance(mode, (tuple, list)) else [mode] * n
    if len(modes) != n:
        raise ValueError(f"mode must be one of 'raise', 'wrap' and 'clip', or {n} of them")
    return modes


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Array:
    extents, indices = _extents(dims, order), list(map(_index, multi_index))
    if len(indices) != len(extents):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(extents)}")
    axes = list(zip(indices, extents, _modes(mode, len(extents)), strict=True))
    checks = [_is_outside(i, n) for i, (n, _), how in axes if how == "raise" or n == 0]
    if checks and np.any(folded(np.logical_or, checks, False)):
        raise ValueError("invalid entry in coordinates array")
    return stored(folded(np.add, [in_mode(i, n, how) * step for i, (n, step), how in axes], 0))


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    grid = []
    for axis, given in enumerate(args):
        x = _key(given)
        if x.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        x = x.nonzero()[0] if x.dtype == BOOL else x
        grid.append(x[*[None] * axis, :, *[None] * (len(args) - axis - 1)])
    return tuple(grid)


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    index = _index(a)
    if isinstance(choices, (list, tuple)):
        if not choices:
            raise ValueError("choose needs at least one array to choose from")
        dtype = np.result_type(*[x if type(x) in WEAK_SCALARS else as_array(x) for x in choices])
        parts = np.broadcast_arrays(*map(as_array, choices))
        choices = np.stack(parts, dtype=dtype, casting="unsafe")
    table = as_array(choices)
    if mode == "raise" and np.any(_is_outside(index, len(table))):
        raise ValueError("invalid entry in choice array")
    shape = np.broadcast_shapes(index.shape, table.shape[1:])
    rest = [counting(n)[:, *[None] * later] for later, n in enumerate(table.shape[:0:-1])]
    chosen = in_bounds(lazy(table)[in_mode(index, len(table), mode), *rest[::-1]])
    if out is None:
        return stored(chosen)
    assign(check_out_shape(as_destination(out), shape), chosen)
    return out


def _values_for(destination: Any, values: Any) -> Array:
    dtype = supported(destination.dtype)
    return as_array(values if has_dtype(values) else np.array(values, dtype))


def _mask_for(destination: Any, mask: Any) -> Any:
    flags = as_array(mask).astype(BOOL, copy=False)
    if flags.size != destination.size:
        raise ValueError("mask and data must be the same size")
    return flags.reshape(destination.shape)


def _write_where(destination: Any, values: Any, mask: Any) -> None:
    cast = lazy(values).astype(supported(destination.dtype))
    assign(destination, np.where(mask, cast, destination))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    destination = as_destination(dst)
    dtype = supported(destination.dtype)
    if type(src) in WEAK_SCALARS:
        converted = np.empty((), dtype)
        np.copyto(converted, src, casting)
        src = converted[()]
    check_cast(as_array(src).dtype, dtype, casting)
    if where is True:
        assign(destination, src)
    else:
        mask = _values_for(np.True_, where)
        check_cast(mask.dtype, BOOL, "safe")
        _write_where(destination, src, mask)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    destination = as_destination(a)
    flags, given = _mask_for(destination, mask), _values_for(destination, values)
    check_cast(given.dtype, supported(destination.dtype), "safe")
    if given.size in (1, destination.size):
        _write_where(destination, given.reshape(() if given.size == 1 else flags.shape), flags)
    elif given.size:
        _write_where(destination, np.resize(given, destination.shape), flags)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    destination = as_destination(arr)
    positions, given = np.flatnonzero(_mask_for(destination, mask)), _values_for(destination, vals)
    if positions.size and not given.size:
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, positions, given)


def _with_axis(arr: Any, axis: Any) -> tuple[Array, int]:
    x = as_array(arr)
    return (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _check_position(position: int, last: int, axis: int, length: int) -> int:
    if not -length <= position <= last:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position + length if position < 0 else position


def _is_integer(obj: Any) -> bool:
    return isinstance(obj, (int, np.integer)) and not isinstance(obj, bool)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, axis = _with_axis(arr, axis)
    length = x.shape[axis]
    if _is_integer(obj):
        at = _check_position(int(obj), length - 1, axis, length)
        return np.concatenate(
            (x[along(axis, slice(at))], x[along(axis, slice(at + 1, None))]), axis
        )
    key = obj if isinstance(obj, slice) else _key(obj)
    if isinstance(key, Array) and key.dtype == BOOL and key.shape != (length,):
        raise ValueError(
            f"a boolean obj must be one dimensional and match the axis length of {length}"
        )
    keeps = empty_beside([x, key] if isinstance(key, Array) else [x], (length,), BOOL)
    keeps.fill(True)
    keeps[key] = False
    return x[along(axis, keeps)]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, axis = _with_axis(arr, axis)
    length, new = x.shape[axis], _values_for(x, values)
    places = _key(np.arange(*obj.indices(length)) if isinstance(obj, slice) else obj)
    if places.ndim > 1 or (places.dtype == BOOL and places.ndim == 0):
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    places = places.nonzero()[0] if places.dtype == BOOL else places
    if places.size == 1:
        at = _check_position(operator.index(places.item()), length, axis, length)
        new = at_front(x.ndim, new.reshape(()) if new.size == 1 else new)
        new = moveaxis(new, 0, axis) if places.ndim == 0 else new
        middle = new._broadcast((*x.shape[:axis], new.shape[axis], *x.shape[axis + 1 :]))
        parts = x[along(axis, slice(at))], middle, x[along(axis, slice(at, None))]
        return np.concatenate(parts, axis, dtype=x.dtype, casting="unsafe")
    if places.dtype.kind not in "iu" or np.any(
        _is_outside(_index(places) + length, 2 * length + 1)
    ):
        raise IndexError(f"obj must hold integers from {-length} to {length}, for axis {axis}")
    places = stored(np.where(lazy(places) < 0, _index(places) + length, _index(places)))
    places += places.argsort().argsort()  # Each moves past those that go before it.
    shape = (*x.shape[:axis], length + places.size, *x.shape[axis + 1 :])
    result = empty_beside([x, places, new], shape, x.dtype)
    is_old = empty_beside([result], shape[axis : axis + 1], BOOL)
    is_old.fill(True)
    is_old[places] = False
    result[along(axis, places)], result[along(axis, is_old)] = new, x
    return result


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb", axis: Any = None) -> Array:
    sides = trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    key = [slice(None)] * filt.ndim
    for each in range(filt.ndim) if axis is None else normalize_axis_tuple(axis, filt.ndim):
        is_used = filt.any(tuple([other for other in range(filt.ndim) if other != each]))
        if not is_used.any():
            key[each] = slice(0)
        else:
            start, stop = int(is_used.argmax()), len(is_used) - int(is_used[::-1].argmax())
            key[each] = slice(start if "f" in sides else None, stop if "b" in sides else None)
    return filt[*key]

"""Joining arrays, and an array with copies or parts of itself. Each part takes one store."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpured import _core
from gpured._api import reductions
from gpured._api.array import Array
from gpured._api.creation import asarray
from gpured._api.numpy_registry import implements
from gpured._base.dtypes import INT64, check_cast, supported
from gpured._eval.elementwise import as_destination, assign, check_out_shape
from gpured._eval.terms import WEAK_SCALARS
from gpured._numpy.operands import (
    along,
    as_array,
    at_front,
    copy_into,
    empty_beside,
    on_host,
)
from gpured._numpy.views import at_least
from gpured._trace.expr import counting, lazy


def _parts(arrays: Any) -> list[Array]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple')
    return [x if type(x) is Array else asarray(x) for x in arrays]


@implements(np.concatenate)
def concatenate(
    arrays: Any,
    /,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    parts = _parts(arrays)
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both")
    kinds: list[Any] = [x.dtype for x in parts]
    if axis is None:
        kinds = [x if type(x) in WEAK_SCALARS else k for x, k in zip(arrays, kinds, strict=True)]
        parts, axis = [part.reshape(-1) for part in parts], 0
    if parts[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, parts[0].ndim)
    shape = _joined_shape([part.shape for part in parts], axis)
    if out is not None:
        dtype = check_out_shape(as_destination(out), shape).dtype
    dtype = supported(np.result_type(*kinds) if dtype is None else dtype)
    for kind in {kind for kind in kinds if isinstance(kind, np.dtype)} - {dtype}:
        check_cast(kind, dtype, casting)
    # The result of parts that all run down their columns does too, so that no copy transposes.
    if all(0 < part.strides[0] < part.strides[-1] for part in parts):
        joined = empty_beside(parts, shape[::-1], dtype).T
    else:
        joined = empty_beside(parts, shape, dtype)
    start = 0
    for part in parts:
        copy_into(joined[along(axis, slice(start, start := start + part.shape[axis]))], part)
    if out is None:
        return joined
    assign(as_destination(out), joined)  # Not part by part: it may overlap them.
    return out


def _joined_shape(shapes: Sequence[tuple[int, ...]], axis: int) -> tuple[int, ...]:
    first = shapes[0]
    before, after = first[:axis], first[axis + 1 :]
    for i, shape in enumerate(shapes):
        if len(shape) != len(first) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(
                f"the arrays' shapes must match along every axis but {axis}, "
                f"but the one at index 0 has {first} and the one at index {i} has {shape}"
            )
    return (*before, sum([shape[axis] for shape in shapes]), *after)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, **casts: Any) -> Any:
    parts = _parts(arrays)
    if not parts:
        raise ValueError("need at least one array to stack")
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    key = along(axis := normalize_axis_index(axis, parts[0].ndim + 1), None)
    return concatenate([part[key] for part in parts], axis, out, **casts)


def _stacking(ndim: int, axis: int) -> Callable[..., Any]:
    return lambda tup, **casts: concatenate([at_least(ndim, x) for x in _parts(tup)], axis, **casts)


implements(np.vstack)(_stacking(2, 0))
implements(np.dstack)(_stacking(3, 2))


@implements(np.hstack)
def hstack(tup: Any, **casts: Any) -> Any:
    parts = [at_least(1, x) for x in _parts(tup)]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, **casts)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in _parts(tup)], 1)


def _depth(blocks: Any) -> tuple[int, int]:
    """How deeply lists nest, and the most axes of any array in them."""
    if isinstance(blocks, tuple):
        raise TypeError("np.block arranges its blocks by lists, and takes no tuple")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    if not blocks:
        raise ValueError("a list of blocks cannot be empty")
    depths, ndims = zip(*map(_depth, blocks), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched")
    return depths[0] + 1, max(ndims)


@implements(np.block)
def block(arrays: Any) -> Any:
    def joined(blocks: Any, depth: int) -> Any:
        if depth == 0:
            return at_front(ndim, as_array(blocks))
        return concatenate([joined(inner, depth - 1) for inner in blocks], -depth)

    depth, ndim = _depth(arrays)
    ndim = max(ndim, depth)
    return joined(arrays, depth) if depth else arrays.copy()


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate(_parts((arr, values)), axis)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    x, counts = as_array(A), _core.as_shape(on_host(reps))
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    counts = (1,) * (x.ndim - len(counts)) + counts
    result = empty_beside(
        [x], [n * extent for n, extent in zip(counts, shape, strict=True)], x.dtype
    )
    # Each axis is two: one that counts the copies, and the array's own.
    axes = [
        pair for n, extent in zip(counts, shape, strict=True) for pair in ((n, 1), (extent, extent))
    ]
    whole, own = ([pair[side] for pair in axes if pair[0] != 1] for side in (0, 1))
    copy_into(result.reshape(whole), x.reshape(own)._broadcast(whole))
    return result


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x = as_array(a)
    if axis is None or x.ndim == 0:
        x, axis = x.reshape(-1), axis or 0
    axis = normalize_axis_index(axis, x.ndim)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    counts = as_array(repeats if hasattr(repeats, "dtype") else np.array(repeats, INT64))
    check_cast(counts.dtype, INT64, "same_kind")
    if counts.ndim > 1 or counts.size not in (1, length):
        raise ValueError(f"repeats has shape {counts.shape}, but the axis has length {length}")
    if counts.size == 1:
        if (n := int(counts.item())) < 0:
            raise ValueError("repeats may not contain negative values")
        result = empty_beside([x, counts], (*before, length, n, *after), x.dtype)
        copy_into(result, x[along(axis + 1, None)]._broadcast(result.shape))
        return result.reshape(*before, length * n, *after)
    ends = empty_beside([x, counts], (length + 1,), INT64)
    counts.cumsum(dtype=INT64, out=ends[:-1])
    # An end is negative if it has overflowed. This lies beside the total, so one wait reads both.
    reductions.min(np.minimum(lazy(counts).astype(INT64), ends[:-1]), initial=0, out=ends[-1])
    *total, least = _core.asnumpy(ends[-2:]).tolist()
    if least < 0:
        raise ValueError("repeats may not contain negative values, nor add up to 2**63")
    sources = ends[:-1].searchsorted(counting(sum(total), device=ends.device), "right")
    return x[along(axis, sources)]


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Any:
    shape = _core.as_shape(new_shape)
    size = math.prod(shape)
    if a.size == 0:
        return np.zeros_like(a, shape=shape)
    return tile(a.reshape(-1)[:size], -(-size // a.size))[:size].reshape(shape)


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    pairs = np.broadcast(on_host(shift), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True))
    if pairs.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts = [0] * a.ndim
    for n, each in pairs:
        shifts[each] += int(n)
    result = empty_beside([a], a.shape, a.dtype)
    blocks = [(result, a)]
    for each, (n, extent) in enumerate(zip(shifts, a.shape, strict=True)):
        if n := n % (extent or 1):
            cuts = ((slice(n, None), slice(-n)), (slice(n), slice(-n, None)))
            blocks = [
                (to[along(each, there)], of[along(each, here)])
                for to, of in blocks
                for there, here in cuts
            ]
    for to, of in blocks:
        copy_into(to, of)
    return result


def _centring(sign: int, x: Array, axes: Any = None) -> Any:
    axes = tuple(range(x.ndim)) if axes is None else normalize_axis_tuple(axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


implements(np.fft.fftshift)(functools.partial(_centring, 1))
implements(np.fft.ifftshift)(functools.partial(_centring, -1))

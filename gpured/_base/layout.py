"""NumPy's rules for views, on layouts alone. Offsets and strides may be in any one unit."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

ShapeLike = SupportsIndex | Iterable[SupportsIndex]
MAX_DIMENSIONS = 64


class Layout(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _integers(shape: Any) -> tuple[int, ...]:
    is_scalar = not isinstance(shape, Iterable) or getattr(shape, "ndim", None) == 0
    return _within_rank(tuple(map(operator.index, (shape,) if is_scalar else shape)))


def _within_rank(shape: tuple[int, ...], error: type[Exception] = ValueError) -> tuple[int, ...]:
    if len(shape) > MAX_DIMENSIONS:
        raise error(f"at most {MAX_DIMENSIONS} dimensions are supported, not {len(shape)}")
    return shape


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    extents = _integers(shape)
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    return extents


def contiguous(shape: tuple[int, ...], itemsize: int) -> Layout:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return Layout(0, shape, tuple(reversed(strides)))


def _position(key: Any, axis: int, extent: int) -> int:
    is_mask = isinstance(key, bool) or getattr(key, "dtype", None) == np.bool_
    if is_mask or getattr(key, "ndim", 0) or not isinstance(key, SupportsIndex):
        raise IndexError(
            f"only integers, slices, ... and None are valid indices, not {type(key).__name__}; "
            "to select elements use where= or np.where"
        )
    position = operator.index(key)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {extent}")
    return position % extent


def _spell_out(key: Any, ndim: int) -> tuple[Any, ...]:
    """The key with an entry for every axis, and no ellipsis."""
    keys = key if isinstance(key, tuple) else (key,)
    ellipses = [i for i, k in enumerate(keys) if k is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(k is not None for k in keys) - len(ellipses)
    if used > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    at = ellipses[0] if ellipses else len(keys)
    return (*keys[:at], *(slice(None),) * (ndim - used), *keys[at + 1 :])


def index(layout: Layout, key: Any) -> Layout:
    offset, shape, strides = layout.offset, [], []
    axes = enumerate(zip(layout.shape, layout.strides, strict=True))
    for k in _spell_out(key, len(layout.shape)):
        if k is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (extent, stride) = next(axes)
        if isinstance(k, slice):
            start, stop, step = k.indices(extent)
            length = max(0, -((start - stop) // step))
            offset += start * stride if length else 0
            shape.append(length)
            strides.append(stride * step if length > 1 else stride)
        else:
            offset += _position(k, axis, extent) * stride
    return Layout(offset, _within_rank(tuple(shape), IndexError), tuple(strides))


def transpose(layout: Layout, axes: ShapeLike | None = None) -> Layout:
    ndim = len(layout.shape)
    order = tuple(reversed(range(ndim))) if axes is None else _integers(axes)
    if len(order) != ndim:
        raise ValueError("axes don't match array")
    order = normalize_axis_tuple(order, ndim)
    shape, strides = (tuple(dims[a] for a in order) for dims in (layout.shape, layout.strides))
    return Layout(layout.offset, shape, strides)


def broadcast(layout: Layout, shape: ShapeLike) -> Layout:
    shape = as_shape(shape)
    added = len(shape) - len(layout.shape)
    pairs = list(zip(layout.shape, shape[added:], strict=False))
    if added < 0 or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"cannot broadcast an array of shape {layout.shape} to shape {shape}")
    kept = (s if old == new else 0 for s, (old, new) in zip(layout.strides, pairs, strict=True))
    return Layout(layout.offset, shape, (*(0,) * added, *kept))


def _fill_in(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The shape with its negative extent, if it has one, worked out."""
    if sum(extent < 0 for extent in shape) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(extent for extent in shape if extent >= 0)
    filled = tuple(size // known if extent < 0 and known else extent for extent in shape)
    if math.prod(filled) != size or min(filled, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return filled


def reshape(layout: Layout, shape: ShapeLike) -> Layout | None:
    """The same elements in C order with another shape, or None if no strides can give that."""
    size = math.prod(layout.shape)
    shape = _fill_in(_integers(shape), size)
    if size == 0:
        return Layout(layout.offset, shape, (0,) * len(shape))
    old = [axis for axis in zip(layout.shape, layout.strides, strict=True) if axis[0] != 1]
    # Working outwards, each new axis takes its elements from a run of evenly spaced ones.
    run, step = old.pop() if old else (1, layout.strides[-1] if layout.strides else 0)
    strides = []
    for extent in reversed(shape):
        while run % extent:
            outer, outer_step = old.pop()
            if run == 1:
                step = outer_step
            elif outer_step != run * step:
                return None
            run *= outer
        strides.append(step)
        run, step = run // extent, step * extent
    return Layout(layout.offset, shape, tuple(reversed(strides)))

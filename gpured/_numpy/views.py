"""The functions that give another layout over the same memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpured import _core
from gpured._api.array import Array
from gpured._api.everyday import is_contiguous
from gpured._api.numpy_registry import LAZY, implements
from gpured._numpy.operands import as_array, at_front, on_host

# These are a transposition or an index, so an Expr has them too.


@implements(np.transpose, takes=LAZY)
def transpose(a: Any, axes: Any = None) -> Any:
    return a.transpose(axes)


@implements(np.swapaxes, takes=LAZY)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    i, j = (
        normalize_axis_index(axis1, a.ndim, "axis1"),
        normalize_axis_index(axis2, a.ndim, "axis2"),
    )
    order[i], order[j] = j, i
    return a.transpose(order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, takes=LAZY)
def matrix_transpose(x: Any, /) -> Any:
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, takes=LAZY)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = normalize_axis_tuple(source, a.ndim, "source")
    places = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(moved) != len(places):
        raise ValueError(
            "`source` and `destination` arguments must have the same number of elements"
        )
    at = dict(zip(places, moved, strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved)
    return a.transpose([at[axis] if axis in at else next(rest) for axis in range(a.ndim)])


def _indexed(a: Any, axes: tuple[int, ...], key: Any, ndim: int) -> Any:
    return a[tuple([key if axis in axes else slice(None) for axis in range(ndim)])]


@implements(np.expand_dims, takes=LAZY)
def expand_dims(a: Any, axis: Any) -> Any:
    ndim = a.ndim + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    return _indexed(a, normalize_axis_tuple(axis, ndim), None, ndim)


@implements(np.squeeze, takes=LAZY)
def squeeze(a: Any, axis: Any = None) -> Any:
    axes = ones = tuple([i for i, extent in enumerate(a.shape) if extent == 1])
    if axis is not None and (a.ndim or axis not in (0, -1)):
        axes = normalize_axis_tuple(axis, a.ndim)
    if not set(axes) <= set(ones):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _indexed(a, axes, 0, a.ndim)


@implements(np.flip, takes=LAZY)
def flip(m: Any, axis: Any = None) -> Any:
    axes = tuple(range(m.ndim)) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return _indexed(m, axes, slice(None, None, -1), m.ndim)


# For these NumPy works out the layout, and checks the arguments, on a ghost: an ndarray with the
# array's shape and strides, whose elements have no bytes, so that nothing can read past its memory.

_NO_BYTES = np.dtype([])
_NOWHERE = np.ndarray((), _NO_BYTES, bytearray(1))
_ORIGIN = _NOWHERE.ctypes.data


def _ghost_of(x: Array) -> np.ndarray[Any, Any]:
    return np.lib.stride_tricks.as_strided(_NOWHERE, x.shape, x.strides)


def _view_like(x: Array, ghost: Any) -> Any:
    if isinstance(ghost, (list, tuple)):
        return type(ghost)([_view_like(x, each) for each in ghost])
    offset = ghost.ctypes.data - _ORIGIN if ghost.size else 0
    view = x._view(offset, ghost.shape, ghost.strides, x.dtype)
    if not ghost.flags.writeable:
        view._forbid_writes()
    return view


def _by_ghost(function: Callable[..., Any]) -> Callable[..., Any]:
    def view(*args: Any, **kwargs: Any) -> Any:
        name = function.__wrapped__.__code__.co_varnames[0]  # type: ignore[attr-defined]
        x = as_array(args[0] if args else kwargs.pop(name))
        settings = {key: on_host(value) for key, value in kwargs.items()}
        return _view_like(x, function(_ghost_of(x), *map(on_host, args[1:]), **settings))

    return view


_function: Any
for _function in (
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
    *(np.fliplr, np.flipud, np.rot90, np.rollaxis, np.diagonal, np.linalg.diagonal),
    np.lib.stride_tricks.sliding_window_view,
):
    implements(_function)(_by_ghost(_function))


def at_least(ndim: int, x: Any) -> Array:
    x = as_array(x)
    return at_front(ndim, x[..., None] if ndim == 3 and x.ndim in (1, 2) else x)


def _each_at_least(ndim: int, *arys: Any) -> Any:
    views = tuple([at_least(ndim, x) for x in arys])
    return views[0] if len(views) == 1 else views


for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    implements(_function)(functools.partial(_each_at_least, _ndim))


@implements(getattr(np, "unstack", None))  # It came with NumPy 2.1.
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return array._broadcast(shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = list(map(as_array, args))
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple([x if x.shape == shape else x._broadcast(shape) for x in arrays])


# These give a view where the strides allow one, and otherwise a copy.


def axis_order(x: Array, order: Any) -> list[int]:
    """The axes from the outermost to the innermost, for NumPy's `order`."""
    letter = "C" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    axes = list(range(x.ndim))
    if letter == "C" or (letter != "F" and is_contiguous(x)):
        return axes
    if letter == "F" or is_contiguous(x.T):
        return axes[::-1]
    return axes if letter == "A" else sorted(axes, key=lambda axis: -abs(x.strides[axis]))


@implements(np.ravel)
def ravel(a: Array, order: Any = "C") -> Any:
    x = a if order == "C" else a.transpose(axis_order(a, order))
    return (x if is_contiguous(x) else x.copy()).reshape(x.size)


@implements(np.reshape, takes=LAZY)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if order != "C" and (order in ("F", "f") or axis_order(a, order) != list(range(a.ndim))):
        extents = tuple(shape)[::-1] if np.iterable(shape) else shape
        return reshape(a.T, extents, copy=copy).T
    result = (a.copy() if copy else a).reshape(shape)
    if copy is False and a.size and not _core.may_overlap(result, a):
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return result

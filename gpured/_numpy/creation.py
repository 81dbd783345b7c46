"""New arrays: those like another, and those that `like=` puts on an array's device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured import _core
from gpured._api import creation
from gpured._api.array import Array
from gpured._api.everyday import is_contiguous
from gpured._api.numpy_registry import implements
from gpured._base.devices import resolve_device
from gpured._base.dtypes import INT64, is_integral, supported
from gpured._eval.elementwise import assign
from gpured._numpy.operands import (
    as_array,
    at_front,
    copy_into,
    deferred,
    empty_beside,
    on_host,
    stored,
)
from gpured._numpy.views import axis_order, moveaxis
from gpured._trace.expr import Expr, counting, lazy


@implements(np.empty_like)
def empty_like(
    prototype: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    shape = prototype.shape if shape is None else _core.as_shape(shape)
    dtype = prototype.dtype if dtype is None else supported(dtype)
    device = prototype.device if device is None else resolve_device(device)
    if order == "K" and shape == prototype.shape and is_contiguous(prototype):
        return _core.empty(shape, dtype, device, prototype)
    axes = axis_order(prototype, order or "K")
    if len(shape) != prototype.ndim:
        is_fortran = order in ("F", "f") or (order in ("A", "a") and axes != sorted(axes))
        axes = sorted(range(len(shape)), reverse=is_fortran)
    dense = _core.empty([shape[axis] for axis in axes], dtype, device, prototype)
    return dense.transpose([axes.index(axis) for axis in range(len(axes))])


@implements(np.full_like)
def full_like(a: Array, fill_value: Any, *args: Any, **kwargs: Any) -> Array:
    result = empty_like(a, *args, **kwargs)
    assign(result, fill_value)
    return result


implements(np.zeros_like)(lambda a, *args, **kwargs: full_like(a, 0, *args, **kwargs))
implements(np.ones_like)(lambda a, *args, **kwargs: full_like(a, 1, *args, **kwargs))


@implements(np.copy)
def copy(a: Array, order: Any = "K", subok: bool = False) -> Array:
    result = empty_like(a, order=order)
    copy_into(result, a)
    return result


@implements(np.astype)
def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    return creation.asarray(x, supported(dtype), device=device, copy=copy or None)


def _in_order(x: Array, order: Any) -> Array:
    """`x`, or a copy if it does not lie in C or Fortran order as is asked."""
    if order in (None, "K", "A") or is_contiguous(x.transpose(axis_order(x, order))):
        return x
    return copy(x, order)


@implements(np.asarray, np.asanyarray, creates=True)
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, device: Any
) -> Array:
    return _in_order(creation.asarray(a, dtype, device=device, copy=copy), order)


@implements(np.array, creates=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any,
) -> Array:
    x = asarray(object, dtype, order, copy=copy, device=device)
    return at_front(ndmin, x)


def _dense(order: str) -> Callable[..., Array]:
    return lambda a, dtype=None, *, device: array(
        a, dtype, copy=None, order=order, ndmin=1, device=device
    )


implements(np.ascontiguousarray, creates=True)(_dense("C"))
implements(np.asfortranarray, creates=True)(_dense("F"))


@implements(np.empty, creates=True)
def empty(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any) -> Array:
    if order in ("F", "f"):
        return empty(_core.as_shape(shape)[::-1], dtype, device=device).T
    if order not in ("C", "c", None):
        raise ValueError("only 'C' or 'F' order is permitted")
    return creation.empty(shape, dtype, device=device)


@implements(np.full, creates=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any) -> Array:
    dtype = as_array(fill_value).dtype if dtype is None else dtype
    result = empty(shape, dtype, order, device=device)
    assign(result, fill_value)
    return result


def _filled(value: int) -> Callable[..., Array]:
    return lambda shape, dtype=None, order="C", *, device: full(
        shape, value, supported(dtype), order, device=device
    )


implements(np.zeros, creates=True)(_filled(0))
implements(np.ones, creates=True)(_filled(1))


@implements(np.arange, creates=True)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Array:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    given = (0 if start is None else start, stop, 1 if step is None else step)
    scalars = [np.asarray(on_host(x)) for x in given]
    dtype = supported(np.result_type(INT64, *scalars) if dtype is None else dtype)
    start, stop, step = (x.item() for x in scalars)
    if all(isinstance(x, int) for x in (start, stop, step)):
        length = -((start - stop) // step)
    else:
        steps = (stop - start) / step
        steps = min(steps.real, steps.imag) if isinstance(steps, complex) else steps
        if not math.isfinite(steps):
            raise ValueError("arange: cannot compute length")
        # A step so long that the quotient underflows still leaves room for `start`.
        has_underflowed = steps == 0 and stop != start and math.copysign(1, steps) > 0
        length = 1 if has_underflowed else math.ceil(steps)
    if length <= 2:
        return asarray(
            [start, start + step][: max(length, 0)], dtype, device=resolve_device(device)
        )
    if dtype.kind == "b":
        raise TypeError(
            "arange() is only supported for booleans when the result has at most length 2."
        )
    # As NumPy does, step by the difference of the first two elements, once they are rounded.
    first, second = np.array([start, start + step], dtype)
    if is_integral(dtype):
        return stored(counting(length, int(first), int(second) - int(first), dtype, device=device))
    if dtype.itemsize == 2:
        first, second = np.float32(first), np.float32(second)
    index = counting(length, device=device).astype(first.dtype)
    return stored((first + index * (second - first)).astype(dtype))


def offsets_from_diagonal(shape: Any, device: Any = None) -> Any:
    """For each element of a matrix, which diagonal it is on: the `k` of `eye` and `tril`."""
    rows, columns = _core.as_shape(shape)
    return counting(columns, device=device) - counting(rows, device=device)[:, None]


@implements(np.eye, creates=True)
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
) -> Array:
    ones = offsets_from_diagonal((N, N if M is None else M), device) == operator.index(k)
    return full(ones.shape, ones, supported(dtype), order, device=device)


implements(np.identity, creates=True)(
    lambda n, dtype=None, *, device: eye(n, n, 0, dtype, device=device)
)


@implements(np.tri, creates=True)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, device: Any) -> Array:
    return stored((offsets_from_diagonal((N, N if M is None else M), device) <= k).astype(dtype))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """With Python's numbers for both ends, it is made on `device`, or the default one."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = [x if np.isscalar(x) else lazy(x) for x in (start, stop)]
    working = np.result_type(*ends, 1.0)
    first, last = (x.astype(working) if isinstance(x, Expr) else working.type(x) for x in ends)
    intervals, length = num - 1 if endpoint else num, last - first
    count = counting(num, device=device)[:, *[None] * np.ndim(length)]
    index = count.astype(working)
    step: Any = np.nan
    if intervals > 0:
        step = length / intervals
        # A step may underflow, where the whole length does not.
        values = np.where(step == 0, index / intervals * length, index * step) + first
        values = np.where(count == num - 1, last, values) if endpoint else values
    else:
        values = index * length + first
    dtype = working if dtype is None else supported(dtype)
    values = (np.floor(values) if dtype.kind in "iu" else values).astype(dtype)
    result = creation.asarray(stored(moveaxis(values, 0, axis)), device=device)
    return (result, stored(step) if isinstance(step, Expr) else step) if retstep else result


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    device = next(x.device for x in (start, stop, base) if isinstance(x, Array))
    exponents = lazy(linspace(start, stop, num, endpoint, device=device))
    powers = np.power(deferred(base), exponents[:, *[None] * (np.ndim(base) + 1 - exponents.ndim)])
    return stored(moveaxis(powers.astype(dtype or powers.dtype), 0, axis))


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    first, last = as_array(start), as_array(stop)
    if np.any((lazy(first) == 0) | (lazy(last) == 0)):
        raise ValueError("Geometric sequence cannot include zero")
    working = np.result_type(first, last, 1.0, np.float64 if dtype is None else dtype)
    first, last = first.astype(working), last.astype(working)
    sign = np.sign(first)  # The logarithms are taken of a sequence that starts out positive.
    values = logspace(np.log10(first / sign), np.log10(last / sign), num, endpoint) * sign
    if endpoint:
        values[-1:] = last
    values[:1] = first
    return moveaxis(values, 0, axis).astype(dtype or working, copy=False)


@implements(np.fromfunction, creates=True)
def fromfunction(
    function: Any, shape: Any, *, dtype: Any = float, device: Any, **kwargs: Any
) -> Any:
    axes = [arange(n, dtype=dtype, device=device) for n in shape]
    return function(*meshgrid(*axes, indexing="ij"), **kwargs)


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    vectors = [as_array(x).reshape(-1) for x in xi]
    axes = list(range(len(vectors)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [vectors[axis].size for axis in axes]
    grids = []
    for axis, x in zip(axes, vectors, strict=True):
        line = x.reshape([x.size if other == axis else 1 for other in range(len(axes))])
        if copy:
            grids.append(empty_beside(vectors, line.shape if sparse else shape, x.dtype))
            copy_into(grids[-1], line)
        else:
            grids.append(line if sparse else line._broadcast(shape))
    return tuple(grids)

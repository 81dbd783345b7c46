"""Differences, integrals, interpolation and filters, along one axis."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from gpured._api import reductions
from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._base.dtypes import BOOL, FLOAT64, DType, check_cast, inexact, is_integral, supported
from gpured._eval.elementwise import assign
from gpured._ir.graph import look_up
from gpured._ir.statistics import NO_VALUE
from gpured._memory.tables import Table
from gpured._numpy.elementwise import from_parts
from gpured._numpy.operands import (
    along,
    as_array,
    deferred,
    empty_beside,
    in_bounds,
    stored,
    together,
)
from gpured._numpy.views import at_least
from gpured._trace.expr import Expr, counting, lazy


def _neighbours(x: Any, axis: int) -> tuple[Any, Any]:
    """Each element but the first along an axis, and the one before it."""
    return x[along(axis, slice(1, None))], x[along(axis, slice(-1))]


@implements(np.diff)
def diff(
    a: Any, n: int = 1, axis: int = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE
) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    x: Any = as_array(a)
    if x.ndim == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, x.ndim)
    parts = [as_array(part) for part in (prepend, x, append) if part is not NO_VALUE]
    if len(parts) > 1:
        slab = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = np.concatenate([part if part.ndim else part._broadcast(slab) for part in parts], axis)
    for _ in range(min(n, x.shape[axis] + 1)):
        x = (operator.ne if x.dtype == BOOL else operator.sub)(*_neighbours(x, axis))
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = as_array(ary).reshape(-1)
    steps = x[1:] - x[:-1]
    given = {"to_begin": to_begin, "ary": steps, "to_end": to_end}
    parts = {name: as_array(part).reshape(-1) for name, part in given.items() if part is not None}
    for name, part in parts.items():
        if not np.can_cast(part.dtype, x.dtype, "same_kind"):
            raise TypeError(
                f"dtype of `{name}` must be compatible with {x.dtype}, not {part.dtype}"
            )
    return np.concatenate(list(parts.values()), dtype=x.dtype) if len(parts) > 1 else steps


def _spacing(given: Any, length: int) -> Any:
    """One distance between points, or a vector of them."""
    if np.ndim(given) == 0:
        return deferred(given)
    points = as_array(given)
    if points.ndim != 1:
        raise ValueError("distances must be either scalars or 1d")
    if len(points) != length:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    steps: Array = diff(points.astype(inexact(points.dtype), copy=False))
    return steps


def _slopes_inside(f: Array, dx: Any, dtype: DType) -> Any:
    """Along the first axis. `dx` is a number, or an array with as many axes as `f`."""
    before, middle, after = (lazy(f[i : len(f) - 2 + i]).astype(dtype) for i in range(3))
    if not isinstance(dx, Array):
        return (after - before) / (2.0 * dx)
    p, q = lazy(dx[:-1]), lazy(dx[1:])
    # The weights are as long as one axis, so they are stored rather than worked out each time.
    weights = -q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q))
    a, b, c = (lazy(stored(weight)) for weight in weights)
    # Even steps leave the middle point out, which matters if it is not finite.
    return np.where(np.all(p == q), (after - before) * c, a * before + b * middle + c * after)


def _slope_at_start(f: Array, dx: Any, dtype: DType, order: int) -> Any:
    y = [lazy(f[i]).astype(dtype) for i in range(order + 1)]
    p, q = (lazy(dx[0]), lazy(dx[order - 1])) if isinstance(dx, Array) else (dx, dx)
    if order == 1:
        return (y[1] - y[0]) / p
    a, b, c = -(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))
    return a * y[0] + b * y[1] + c * y[2]


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_array(f)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if not varargs or (len(varargs) == 1 and np.ndim(varargs[0]) == 0):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order!r}")
    dtype, order, results = x.dtype if x.dtype == BOOL else inexact(x.dtype), edge_order, []
    for each, given in zip(axes, varargs, strict=True):
        dx = _spacing(given, x.shape[each])
        if x.shape[each] < order + 1:
            raise ValueError(
                "Shape of array too small to calculate a numerical gradient, "
                "at least (edge_order + 1) elements are required."
            )
        results.append(empty_beside([x, dx] if isinstance(dx, Array) else [x], x.shape, dtype))
        slopes, values = results[-1].swapaxes(each, 0), x.swapaxes(each, 0)
        dx = dx[:, *[None] * (x.ndim - 1)] if isinstance(dx, Array) else dx
        assign(slopes[1:-1], _slopes_inside(values, dx, dtype))
        assign(slopes[0], _slope_at_start(values, dx, dtype, order))
        backwards = dx[::-1] if isinstance(dx, Array) else dx
        assign(slopes[-1], -_slope_at_start(values[::-1], backwards, dtype, order))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid, getattr(np, "trapz", None))  # NumPy 2.4 dropped the old name.
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = lazy(as_array(y))
    own = normalize_axis_index(axis, heights.ndim)
    if x is None:
        widths = deferred(dx)
    else:
        points = lazy(as_array(x))
        if points.ndim == 1:
            points = points[*[None] * own, :, *[None] * (heights.ndim - own - 1)]
        widths = operator.sub(*_neighbours(points, normalize_axis_index(axis, points.ndim)))
    return np.sum(widths * operator.add(*_neighbours(heights, own)) / 2.0, axis)


def _interpolated(x: Expr, xp: Array, fp: Array, j: Expr) -> Any:
    """The line through the points `j` and `j + 1`, at `x`."""
    ends = j, np.minimum(j + 1, xp.size - 1)
    x0, x1, y0, y1 = (
        j._with_node(look_up(Table(vector, None, None), end._node))
        for vector in (xp, fp)
        for end in ends
    )
    slope = (y1 - y0) / (x1 - x0)
    # An infinite value makes NaN from one side, but may not from the other.
    y, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    y = np.where(y == y, y, np.where((from_right != from_right) & (y0 == y1), y0, from_right))
    return np.where(x == x0, y0, y)


def _one_period(xp: Array, fp: Array, period: float) -> Any:
    """The points sorted within a period, with one more beyond each end."""
    xp = xp % period
    order = xp.argsort()
    xp, fp = (stored(in_bounds(lazy(each)[order])) for each in (xp, fp))
    return (
        np.concatenate((xp[-1:] - period, xp, xp[:1] + period)),
        np.concatenate((fp[-1:], fp, fp[:1])),
    )


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    at, xp, fp = together(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    if period == 0:
        raise ValueError("period must be a non-zero value")
    if xp.size == 0 and at.size:
        raise ValueError("array of sample points is empty")
    for each in (at, xp):
        check_cast(each.dtype, FLOAT64, "safe")
    dtype = np.result_type(fp.dtype, FLOAT64)
    xp, fp = xp.astype(FLOAT64, copy=False), fp.astype(dtype, copy=False)
    where = lazy(at).astype(FLOAT64)
    if period is not None:
        xp, fp = _one_period(xp, fp, abs(period))
        where, left, right = where % abs(period), None, None
    if at.size == 0:
        return empty_beside([at], at.shape, dtype)
    j = np.maximum(lazy(xp.searchsorted(where, "right")) - 1, 0)
    line = functools.partial(_interpolated, where, xp, j=j)
    y = from_parts(line(fp.real), line(fp.imag)) if dtype.kind == "c" else line(fp)
    for is_beyond, value, end in ((where < xp[0], left, fp[0]), (where > xp[-1], right, fp[-1])):
        y = np.where(is_beyond, deferred(end if value is None else value), y).astype(dtype)
    return stored(np.where(where != where, where, y) if xp.size > 1 else y)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Array:
    x = as_array(p)
    axis = normalize_axis_index(axis, x.ndim)
    step = operator.sub(*_neighbours(lazy(x), axis))
    dtype = supported(np.result_type(x.dtype, period))
    half = period // 2 if is_integral(dtype) else period / 2
    wrapped = (step + half) % period - half
    if half * 2 == period:  # A step of half a period could go either way, so it keeps its sign.
        wrapped = np.where((wrapped == -half) & (step > 0), half, wrapped)
    is_small = abs(step) < (period / 2 if discont is None else discont)
    result = x.astype(dtype)
    rest = _neighbours(result, axis)[0]
    assign(rest, lazy(rest) + np.cumsum(np.where(is_small, 0, wrapped - step), axis))
    return result


def _sliding_products(signal: Array, taps: Array, mode: Any, is_mirrored: bool = False) -> Any:
    """For each position that `mode` asks for, the sum of `taps` times the signal from there on."""
    n = taps.size
    margins = {"valid": (0, 0), "same": (n // 2, (n - 1) // 2), "full": (n - 1, n - 1)}
    name = dict(enumerate(margins)).get(mode, mode)
    if name not in margins:
        error = ValueError if isinstance(mode, (str, int)) else TypeError
        raise error(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    before, after = margins[name][:: -1 if is_mirrored else 1]
    dtype = supported(np.result_type(signal.dtype, taps.dtype))
    signal, taps = together(signal, taps)
    result = empty_beside([signal], (before + signal.size - n + 1 + after,), dtype)
    middle = result[before : result.size - after]
    reductions.sum(lazy(sliding_window_view(signal, n)) * taps, 1, dtype, middle)
    # The far margin is the near one of everything reversed.
    for step, width in ((1, before), (-1, after)):
        if width:
            windows = sliding_window_view(np.pad(signal[::step][: n - 1], (width, 0)), n)
            # The padding must take no part, as zero times an infinite tap is NaN.
            is_signal = counting(width)[:, None] + counting(n) >= width
            margin = result[::step][:width]
            reductions.sum(lazy(windows) * taps[::step], 1, dtype, margin, where=is_signal)
    return result


def _vectors(a: Any, v: Any) -> tuple[Array, Array]:
    first, second = at_least(1, a), at_least(1, v)
    for name, x in (("a", first), ("v", second)):
        if x.ndim > 1 or x.size == 0:
            raise ValueError(f"{name} cannot be empty, nor have two axes; its shape is {x.shape}")
    return first, second


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, taps = sorted(_vectors(a, v), key=len, reverse=True)
    return _sliding_products(signal, taps[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    first, second = _vectors(a, v)
    if first.size >= second.size:
        return _sliding_products(first, second.conj(), mode)
    return _sliding_products(second[::-1].conj(), first[::-1], mode, is_mirrored=True)

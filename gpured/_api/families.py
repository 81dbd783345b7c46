"""NumPy's signatures, one for each family of reductions. `op` says which member is called."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpured._api.public import as_expr, source_of
from gpured._base import layout as _layout
from gpured._base.dtypes import is_integral, requested
from gpured._eval.terms import Term, as_argument
from gpured._ir import statistics as _statistics
from gpured._ir.composites import common_dtype
from gpured._ir.graph import cast
from gpured._ir.statistics import NO_VALUE, Options
from gpured._reduce.along import Along, run
from gpured._reduce.dispatch import reduce_source
from gpured._trace.expr import Expr, lazy
from gpured._trace.tracing import Source


def total(
    op: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    along = Along(axis, dims, keepdims, device, out, progress)
    return reduce_source(op, source_of(a), along, where, dtype, initial=initial)


def extreme(
    op: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return total(
        op,
        a,
        axis,
        None,
        out,
        keepdims,
        initial,
        where,
        dims=dims,
        device=device,
        progress=progress,
    )


def truth(
    op: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(
        op, source_of(a), Along(axis, dims, keepdims, device, out, progress), where
    )


def ptp(
    op: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(op, source_of(a), Along(axis, dims, keepdims, device, out, progress))


def position(
    op: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(op, source_of(a), Along(axis, dims, keepdims, device, out, progress))


def count_nonzero(
    op: str,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(op, source_of(a), Along(axis, dims, keepdims, device, progress=progress))


def mean(
    op: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(
        op, source_of(a), Along(axis, dims, keepdims, device, out, progress), where, dtype
    )


def spread(
    op: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = NO_VALUE,
    correction: Any = NO_VALUE,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    if correction is not NO_VALUE:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    along = Along(axis, dims, keepdims, device, out, progress)
    center = None if mean is NO_VALUE else mean
    dtype = requested(dtype)
    if dtype is not None:
        a = as_expr(a)
        rooted_in_place = out is None and along.result_shape(a.shape, along.axes(a.ndim, True))
        if op.endswith("std") and is_integral(dtype) and rooted_in_place:
            raise TypeError(f"an array of standard deviations cannot have dtype {dtype}")
        if center is None and _statistics.truncates(a.dtype, dtype):
            first_pass = along._replace(keepdims=True, out=None)
            center = reduce_source(op[:-3] + "mean", source_of(a), first_pass, where, dtype)
    return reduce_source(op, source_of(a), along, where, dtype, ddof=float(ddof), center=center)


def _aligned_weights(weights: Expr, a: Expr, axes: tuple[int, ...] | None) -> Term:
    """Weights have the shape of `a`, or of its reduced axes in the order that they were named."""
    if weights.shape == a.shape:
        return weights._term
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(a.shape[axis] for axis in axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    ordered = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    key = tuple(slice(None) if axis in axes else None for axis in range(a.ndim))
    return ordered._term.viewed(lambda layout: _layout.index(layout, key))


def average(
    op: str,
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    axis = Along(axis, dims).chosen_axis()
    along = Along(
        tuple(axis) if np.iterable(axis) else axis, None, keepdims, device, progress=progress
    )
    if weights is None and not returned:
        return reduce_source(op, source_of(a), along)
    x = as_expr(a)
    node, frame = x._term
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim, "axis")
    if weights is None:
        mean = _statistics.mean(node, Options())
        scale = _statistics.count(node, Options())._replace(
            dtype=mean.dtype, finish=lambda count: cast(count, mean.dtype)
        )
    else:
        weight, weight_frame = _aligned_weights(lazy(weights), x, axes)
        frame = frame.join(weight_frame)
        mean, scale = _statistics.weighted_mean(node, Options(weights=weight))
    wanted = [mean, scale] if returned else [mean]
    results = run(wanted, frame, along.axes(x.ndim), along, [None] * len(wanted))
    return tuple(results) if returned else results[0]


def vector_norm(
    op: str,
    x: Any,
    /,
    *,
    axis: Any = None,
    keepdims: bool = False,
    ord: float = 2,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    return reduce_source(
        op, source_of(x), Along(axis, dims, keepdims, device, progress=progress), ord=ord
    )


def logsumexp(
    op: str,
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    along = Along(axis, dims, keepdims, device, progress=progress)
    node, frame = as_expr(a)._term
    weights, weights_frame = as_argument(1 if b is None else b)
    frame = frame.join(weights_frame)
    x = Expr(Term(node, frame._replace(shape=frame.shape or (1,))))  # SciPy has no 0-d input.
    if common_dtype(node, weights).kind == "c":
        return _complex_logsumexp(x, 1 if b is None else b, along)
    return reduce_source(op, source_of(x), along, weights=b)


def _complex_logsumexp(x: Expr, b: Any, along: Along) -> Any:
    """No reducer keeps a complex sum in range, so a first pass finds a shift that does."""
    x = np.where(lazy(b) == 0, -math.inf, x.astype(np.result_type(x.dtype, 1.0)))  # type: ignore[assignment]
    kept = along._replace(keepdims=True)
    top = lazy(reduce_source("max", source_of(x.real), kept, initial=-math.inf))
    shift = np.where(np.isfinite(top), top, 0)
    scaled = reduce_source("add", source_of(np.exp(x - shift) * b), kept)
    # Each reduced axis now has one element, so this sum only gives the result its shape.
    return reduce_source("add", Source(lambda s, t: np.log(s) + t, (scaled, shift)), along)

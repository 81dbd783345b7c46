"""Medians, quantiles and top-k."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._api.reductions import of_one_array
from gpured._base.dtypes import FLOAT32, FLOAT64, DType, inexact, is_bfloat16, is_integral
from gpured._base.messages import unknown_name, warn
from gpured._core import Frame
from gpured._eval.elementwise import as_destination, check_out_shape, deliver
from gpured._eval.terms import Shape, Term, as_term, indexed, transposed
from gpured._ir.graph import has_inner
from gpured._ir.statistics import NO_VALUE
from gpured._memory.chunked import is_chunked
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.axes import Call, axes_of, axis_index
from gpured._reduce.medians import for_median
from gpured._reduce.quantiles import quantiles_of
from gpured._reduce.searches import Rule, Unweighted
from gpured._reduce.slices import Block
from gpured._reduce.small_arrays import are_small, best_of_small, weighted_small
from gpured._reduce.topk import Chooser
from gpured._trace.tracing import trace

# These give an element of the input, and the others may give a number between two.
_PICKING = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")
_METHODS = (
    *_PICKING,
    *("averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull", "linear"),
    *("median_unbiased", "normal_unbiased", "midpoint"),
)


def _one_term(call: Call, a: Any) -> Term:
    traced = trace(a)
    if traced.is_tuple:
        raise ValueError(f"{call.name} takes one value for each element, but f returns a tuple")
    return traced.values[0], traced.frame


def _axes(call: Call, axis: Any, ndim: int) -> Shape:
    axis = call.chosen(axis)
    return axes_of(tuple(axis) if isinstance(axis, list) else axis, ndim)


def _places(call: Call, frame: Frame) -> tuple[Place, Place]:
    """Where the work runs, and where results go if the operands are streamed."""
    place = Place(frame, call.device)
    is_from_host = place.is_mixed and all(x.device == "cpu" for x in frame.anchors)
    return place, Place(frame) if is_from_host else place


def _quantiles(
    call: Call,
    how: Unweighted,
    terms: list[Term],
    axes: Shape,
    q_shape: Shape,
    out: Any,
    keepdims: Any,
) -> Any:
    """The terms are the values or their parts, and any weights."""
    nodes, frame, axes = [node for node, _ in terms], terms[0][1], tuple(sorted(axes))
    frame = frame.enclose(terms[-1][1], "weights")
    keeps_dims = keepdims is not NO_VALUE and bool(keepdims)
    extents = [
        1 if d in axes else n for d, n in enumerate(frame.shape) if keeps_dims or d not in axes
    ]
    shape, is_empty = (*q_shape, *extents), any(frame.shape[axis] == 0 for axis in axes)
    if is_empty:
        if how.rule.method != "median" and not how.rule.skips_nan:
            raise IndexError(f"{call.name} of an empty slice")
        warn(RuntimeWarning("Mean of empty slice"))
        how.rule = how.rule._replace(dtype=inexact(how.rule.dtype))

    if is_chunked(frame):
        from gpured._reduce.dask_ranks import quantiles_of_chunks  # Dask is slow to import.

        if out is not None:
            raise TypeError("the reduction of a Dask array is lazy and takes no out; use da.store")
        lazy = quantiles_of_chunks(how, nodes, frame, axes, call.device)
        key = [None if d in axes else slice(None) for d in range(len(frame.shape))] * keeps_dims
        lazy = lazy[slice(None) if q_shape else 0, *key]
        return lazy.reshape(shape) if len(q_shape) > 1 else lazy

    destination = None if out is None else as_destination(out)
    if destination is not None and not shape and destination.size == 1:
        shape = destination.shape  # NumPy's quantiles allow it.
    if destination is not None:
        check_out_shape(destination, shape)
    place, home = _places(call, frame)
    result = quantiles_of(how, Block(nodes, frame.shape, axes, place), home, call.progress)
    # A warning is not worth a wait for the GPU.
    looks = how.rule.skips_nan and place.device == "cpu" and not is_empty
    if looks and np.isnan(_core.asnumpy(result)[:1]).any():
        warn(RuntimeWarning("All-NaN slice encountered"))
    if destination is None:
        return place.wrap(result.reshape(shape))
    deliver([result.reshape(shape)], [destination])
    return out


def _median(
    call: Call,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    node, frame = _one_term(call, a)
    how, nodes = for_median(node, call.name.startswith("nan"))
    axes = _axes(call, axis, len(frame.shape))
    return _quantiles(call, how, [(each, frame) for each in nodes], axes, (), out, keepdims)


def _read_q(call: Call, q: Any) -> np.ndarray[Any, Any]:
    """As shares of 1, in the dtype that NumPy would hold them in."""
    shares = _core.asnumpy(as_data(q))
    if shares.dtype.kind == "c":
        raise TypeError("q must be real")
    if shares.ndim > 2:
        raise ValueError("q must be a scalar or 1d")
    is_percent = call.name.endswith("percentile")
    shares = np.asarray(shares / 100) if is_percent else shares
    if not ((shares >= 0) & (shares <= 1)).all():
        what, most = ("Percentiles", 100) if is_percent else ("Quantiles", 1)
        raise ValueError(f"{what} must be in the range [0, {most}]")
    return shares


def _result_dtype(dtype: DType, method: str, q: Any, q_dtype: DType) -> DType:
    if method in _PICKING or (method == "linear" and is_integral(q_dtype)):
        return dtype
    if dtype.kind == "b":
        raise TypeError(f"method {method!r} cannot interpolate between bools; try 'nearest'")
    if type(q) in (int, float):
        return inexact(dtype)
    pair = [FLOAT32 if is_bfloat16(each) else each for each in (dtype, inexact(q_dtype))]
    return np.result_type(*pair)


def _spread_weights(weights: Any, shape: Shape, axes: Shape | None) -> Term:
    """They have the array's shape, or that of its axes in the order given."""
    term = as_term(weights)
    if term[0].dtype.kind == "c":
        raise TypeError("weights must be real")
    if term[1].shape == shape:
        return term
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if term[1].shape != tuple([shape[axis] for axis in axes]):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    key = tuple([slice(None) if d in axes else None for d in range(len(shape))])
    return indexed(transposed(term, [np.argsort(axes).tolist()]), key)


def _quantile(
    call: Call,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    is_whole = axis is None and out is None and keepdims is False
    if (
        weights is not None
        and method == "inverted_cdf"
        and is_whole
        and are_small(call, a, weights)
    ):
        shares = _read_q(call, q)
        found = weighted_small(a, weights, shares, inexact(shares.dtype).newbyteorder("="))
        if found is not None:
            return found
    node, frame = term = _one_term(call, a)
    if node.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    shares, axes = _read_q(call, q), _axes(call, axis, len(frame.shape))
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    if method not in _METHODS:
        raise unknown_name("method", str(method), _METHODS)
    dtype = _result_dtype(node.dtype, method, q, shares.dtype)
    rule = Rule(shares.astype(FLOAT64).ravel(), method, call.name.startswith("nan"), dtype)
    how, terms = Unweighted(rule, node.dtype), [term]
    if weights is not None:
        from gpured._reduce.weighted import Weighted  # It would slow every first median.

        how = Weighted(rule, node.dtype, inexact(shares.dtype).newbyteorder("="))
        terms.append(
            _spread_weights(weights, frame.shape, None if call.chosen(axis) is None else axes)
        )
    return _quantiles(call, how, terms, axes, shares.shape, out, keepdims)


class TopK(NamedTuple):
    values: Any
    indices: Any


def _topk(call: Call, a: Any, k: int, axis: Any = -1, *, largest: bool = True) -> TopK:
    is_small = type(k) is type(axis) is int and axis in (0, -1) and are_small(call, a)
    if is_small and (found := best_of_small(a, k, bool(largest))):
        return TopK(*found)
    node, frame = _one_term(call, a)
    if node.dtype.kind == "c":
        raise TypeError("topk takes real numbers; rank by a map, as in gr.topk(np.abs, z, k=3)")
    if isinstance(k, (bool, np.bool)):
        raise TypeError("k must be an integer, not a bool")
    ndim, is_default = len(frame.shape), call.dims is not None and axis == -1
    axis = call.chosen(None if is_default else axis)
    axes = tuple(range(ndim)) if axis is None else (axis_index(axis, ndim),)
    chooser = Chooser(operator.index(k), bool(largest))
    chooser.check(math.prod([frame.shape[axis] for axis in axes]))
    if is_chunked(frame):
        from gpured._reduce.dask_ranks import topk_of_chunks  # Dask is slow to import.

        return TopK(*topk_of_chunks(chooser, node, frame, axes, call.device))
    place, home = _places(call, frame)
    block = Block([node], frame.shape, axes, place)
    if has_inner(node):
        from gpured._reduce.nested.best import best_of  # It would slow every first call.

        best = best_of(chooser, block, home, call.progress)
    else:
        best = chooser.along(block, home, call.progress)
    return TopK(*map(place.wrap, best))


median = of_one_array(
    "median",
    _median,
    "The exact median along axes, as `np.median`. The input is neither copied nor changed.",
    ">>> gr.median([[1, 9, 4], [7, 2, 3]], axis=1)\narray([4., 3.])",
    ">>> gr.median(np.abs, [-5.0, 1.0, 2.0, -3.0])\nnp.float64(2.5)",
)
nanmedian = of_one_array(
    "nanmedian",
    _median,
    "The median of the values that are not NaN, as `np.nanmedian`.",
    ">>> gr.nanmedian([1.0, np.nan, 4.0])\nnp.float64(2.5)",
)
quantile = of_one_array(
    "quantile",
    _quantile,
    "Exact quantiles along axes, as `np.quantile`, by any of its methods or with weights.",
    ">>> gr.quantile([10, 40, 20, 30], [0.5, 1])\narray([25., 40.])",
    ">>> gr.quantile([1, 2, 3], 0.5, weights=[1, 1, 5], method='inverted_cdf')\nnp.int64(3)",
)
nanquantile = of_one_array(
    "nanquantile",
    _quantile,
    "Quantiles of the values that are not NaN, as `np.nanquantile`.",
    ">>> gr.nanquantile([0.0, np.nan, 8.0], 0.25)\nnp.float64(2.0)",
)
percentile = of_one_array(
    "percentile",
    _quantile,
    "`quantile` with `q` from 0 to 100, as `np.percentile`.",
    ">>> gr.percentile([10, 40, 20, 30], 50, method='lower')\nnp.int64(20)",
)
nanpercentile = of_one_array(
    "nanpercentile",
    _quantile,
    "Percentiles of the values that are not NaN, as `np.nanpercentile`.",
    ">>> gr.nanpercentile([0.0, np.nan, 8.0], 75)\nnp.float64(6.0)",
)
topk = of_one_array(
    "topk",
    _topk,
    "The `k` greatest values along an axis, or the least, and their indices.\n\n"
    "The best comes first, ties go to the lowest index, and a NaN ranks above every number.\n"
    "With `axis=None` the indices are those of the flattened array.",
    ">>> gr.topk([3, 9, 1, 9], 3)\nTopK(values=array([9, 9, 3]), indices=array([1, 3, 0]))",
    ">>> gr.topk(np.abs, [-4.0, 1.0, -2.0], k=2, largest=False).indices\narray([1, 2])",
)

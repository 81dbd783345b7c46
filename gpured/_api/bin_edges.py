"""The edges of a histogram's bins. They are few, so NumPy makes them, on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpured._api.reductions import reduce
from gpured._base.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    inexact,
    is_bfloat16,
    is_integral,
    supported,
)
from gpured._base.messages import warn
from gpured._base.packages import package_of
from gpured._core import Frame
from gpured._eval.elementwise import on_host
from gpured._eval.terms import has_dtype
from gpured._ir.graph import Node
from gpured._memory.chunked import is_chunked
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.histograms import count_cells
from gpured._reduce.rulers import Edges, by_edges, check_cells
from gpured._trace.expr import Expr
from gpured._trace.tracing import Traced, trace

_ESTIMATORS = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")
_RANGES_PER_PASS = 8
_SAFE_LENGTH = 2**15  # Even a float16 holds it.
_LEAST_STEP = 2**-20  # As a share of the edges' size, which a float32 tells apart with ease.
_DOUBLES = frozenset((int, float, np.float64))
_MANY_BINS = 1 << 20
_HOST_WORDS_PER_BIN = 6  # The edges, and the temporaries on the way to their ruler.


def reduced_to_host(call: Call, ops: tuple[str, ...], traced: Traced) -> Sequence[Any]:
    """The scalar that each op gives for its value, all from one pass."""
    results = reduce(ops, traced, device=call.device, progress=call.progress)
    if isinstance(results[0], np.generic):
        return results  # type: ignore[no-any-return]
    if package_of(results[0]) == "dask":
        import dask

        results = dask.compute(*results)
    return [on_host(x)[()] for x in results]


def _edge_dtype(dtype: DType) -> DType:
    return FLOAT32 if is_bfloat16(dtype) else dtype


def stand_ins(call: Call, nodes: Sequence[Node], frame: Frame, wanted: Sequence[bool]) -> list[Any]:
    """For each node an array from which NumPy makes the same edges: its extremes, if `wanted`."""
    found = [np.empty(0, _edge_dtype(node.dtype)) for node in nodes]
    pending = [i for i, is_wanted in enumerate(wanted) if is_wanted and 0 not in frame.shape]
    while pending:
        some, pending = pending[:_RANGES_PER_PASS], pending[_RANGES_PER_PASS:]
        traced = Traced(tuple([nodes[i] for i in some for _ in range(2)]), frame, True)
        extremes = reduced_to_host(call, ("min", "max") * len(some), traced)
        for at, i in enumerate(some):
            found[i] = np.array(extremes[2 * at : 2 * at + 2], found[i].dtype)
    return found


def as_bins(bins: Any) -> Any:
    """A number of bins, or edges on the host. NumPy is left to refuse the rest."""
    if isinstance(bins, str) or type(bins) is float:
        return bins
    if type(bins) is not int:
        bins = on_host(bins)
        if bins.dtype not in (FLOAT64, INT64):
            bins = bins.astype(_edge_dtype(supported(bins.dtype)), copy=False)
        if bins.dtype.kind == "c":
            raise TypeError("the edges of bins must be real")
        if bins.ndim > 0 or bins.dtype.kind not in "iu":
            return bins
    return operator.index(bins)


def check_room(call: Call, frame: Frame, all_bins: Sequence[Any]) -> None:
    """Refuses bins that cannot fit, before seconds are spent on their edges."""
    counts = [max(n if type(n) is int else getattr(n, "size", 1) - 1, 0) for n in all_bins]
    check_cells(math.prod(counts))
    if max(counts) >= _MANY_BINS:  # Memory that is never written costs no time.
        np.empty((sum(counts), _HOST_WORDS_PER_BIN))
        if not is_chunked(frame):
            Place(frame, call.device).empty((sum(counts) + math.prod(counts),), INT64)


def _length_overflows(low: Any, high: Any) -> bool:
    if not (isinstance(low, (float, np.floating)) and isinstance(high, (float, np.floating))):
        return False
    if abs(float(low)) + abs(float(high)) < _SAFE_LENGTH:
        return False
    with np.errstate(all="ignore"):
        return bool(np.isfinite(low) and np.isfinite(high) and high - low == np.inf)


def _evenly_spaced(n_bins: int, low: Any, high: Any, dtype: DType) -> Edges | None:
    """As `np.linspace` in that dtype, or None unless the edges will be finite and rise."""
    size = max(abs(low), abs(high))
    if not (n_bins > 0 and 1e-20 < size < 1e20 and high - low > n_bins * size * _LEAST_STEP):
        return None
    low, high, edges = dtype.type(low), dtype.type(high), np.arange(n_bins + 1, dtype=dtype)
    edges *= (high - low) / n_bins
    edges += low
    edges[-1] = high
    return edges


def _plain_edges(stand_in: Any, bins: Any, ends: Any) -> Edges | None:
    """Those of the commonest cases, which NumPy takes longer to check than we take to count."""
    if type(bins) is np.ndarray and bins.ndim == 1:
        if np.count_nonzero(bins[:-1] <= bins[1:]) == len(bins) - 1 > 0:
            return bins
        if np.isnan(bins).any():
            raise ValueError("`bins` must increase monotonically, and so cannot hold NaN")
    elif type(bins) is int and stand_in.dtype.itemsize >= 4:
        dtype, pair = inexact(stand_in.dtype), stand_in.tolist() if ends is None else ends
        are_doubles = dtype == FLOAT64 and _DOUBLES.issuperset(map(type, pair))
        if len(pair) == 2 and (ends is None or are_doubles):
            return _evenly_spaced(bins, pair[0], pair[1], dtype)
    return None


def made_by(make: Callable[[Any, Any, Any], Edges], stand_in: Any, bins: Any, ends: Any) -> Edges:
    """NumPy's edges. Where the length of the range would overflow, they are made at half size."""
    if (plain := _plain_edges(stand_in, bins, ends)) is not None:
        return plain
    pair = stand_in if ends is None else ends
    overflows = len(pair) == 2 and _length_overflows(pair[0], pair[1])
    if overflows and type(bins) is int:
        return 2 * made_by(make, stand_in / 2, bins, ends and (ends[0] / 2, ends[1] / 2))
    edges = make(stand_in, bins, ends)
    return edges.astype(supported(edges.dtype), copy=False)


def as_range(given: Any) -> Any:
    """Its ends may be a GPU's own results."""
    if given is None:
        return None
    return tuple([on_host(x)[()] if type(x) not in _DOUBLES and has_dtype(x) else x for x in given])


def _stone_bins(call: Call, x: Expr, n: int, ends: Any) -> int:
    """The number with the least cross-validated risk. Each candidate takes a pass."""
    empty, axes = np.empty(0, _edge_dtype(x.dtype)), tuple(range(x.ndim))

    def risk(n_bins: int) -> Any:
        ruler = by_edges(x.dtype, np.histogram_bin_edges(empty, n_bins, ends))
        shares = on_host(count_cells(call.in_steps(), trace(x), axes, [ruler])) / n
        return (2 - (n + 1) * (shares @ shares)) * n_bins

    most = max(100, math.isqrt(n))
    best = min(range(1, most + 1), key=risk)
    if best == most:
        warn(RuntimeWarning("The number of bins estimated may be suboptimal."))
    return best


def _width(call: Call, name: str, x: Expr, is_kept: Any, ends: Any) -> float:
    """Of the bins that an estimator chooses, or 0 for a single bin."""
    inside = x.astype(np.float64) if is_integral(x.dtype) else x.astype(_edge_dtype(x.dtype))
    if is_kept is not True:
        inside = np.where(is_kept, inside, np.nan)  # type: ignore[assignment]

    def statistics(**values: Any) -> list[float]:
        traced = Traced(tuple([value._node for value in values.values()]), x._frame, True)
        return list(map(float, reduced_to_host(call, tuple(values), traced)))

    (n,) = statistics(count_nonzero=~np.isnan(inside))
    if n == 0:
        return 0
    low, high = statistics(nanmin=inside, nanmax=inside)
    span, wide = high - low, inside.astype(np.float64)
    by_count: dict[str, float] = {
        "sqrt": math.sqrt(n),
        "sturges": math.log2(n) + 1,
        "rice": 2 * n ** (1 / 3),
    }
    if name in by_count or span == 0:
        return float(span and span / by_count[name])
    if name == "stone":
        return span / _stone_bins(call, x, int(n), ends)
    if name in ("fd", "auto"):
        from gpured._api.ranks import nanpercentile  # It would slow every first histogram.

        quartiles = nanpercentile(inside, [25, 75], device=call.device)
        lower, upper = map(float, on_host(quartiles))
        width = 2 * (upper - lower) * n ** (-1 / 3)
        narrowest, widest = span / by_count["sqrt"] / 2, span / by_count["sturges"]
        return float(width if name == "fd" else min(max(width, narrowest), widest))
    mean, std = statistics(nanmean=wide, nanstd=wide)
    if name == "scott":
        return float((24 * math.sqrt(math.pi) / n) ** (1 / 3) * std)
    if n <= 2 or std == 0:
        return 0
    (skew,) = statistics(nanmean=((wide - mean) / std) ** 3)
    skew_error = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return span / (by_count["sturges"] + math.log2(1 + abs(skew) / skew_error))


def _estimated(call: Call, name: str, x: Expr, stand_in: Any, given: Any) -> int:
    made_by(np.histogram_bin_edges, stand_in, 1, given)  # It refuses a bad range.
    if 0 in x.shape:
        return 1
    low, high = stand_in if given is None else given
    if low == high:
        low, high = low - 0.5, high + 0.5
    is_kept = given is None or (x >= low) & (x <= high)
    width = _width(call, name, x, is_kept, (low, high))
    if not width:
        return 1
    is_whole = isinstance(low, (int, np.integer)) and isinstance(high, (int, np.integer))
    span = int(high) - int(low) if is_whole else float(high) - float(low)
    return math.ceil(span / (max(width, 1) if is_integral(x.dtype) else width))


def edges_for(call: Call, x: Expr, bins: Any, given_range: Any, is_weighted: bool) -> Edges:
    """As `np.histogram_bin_edges`."""
    bins, ends = as_bins(bins), as_range(given_range)
    if isinstance(bins, str):
        if bins not in _ESTIMATORS:
            raise ValueError(f"{bins!r} is not a valid estimator for `bins`")
        if is_weighted:
            raise TypeError("the number of bins cannot be estimated for weighted data")
    check_room(call, x._frame, [bins])
    is_wanted = ends is None and isinstance(bins, (int, str))
    (stand_in,) = stand_ins(call, [x._node], x._frame, [is_wanted])
    if isinstance(bins, str):
        bins = _estimated(call, bins, x, stand_in, ends)
        check_room(call, x._frame, [bins])
    return made_by(np.histogram_bin_edges, stand_in, bins, ends)

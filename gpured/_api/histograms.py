"""The public histograms, and `bincount`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._api import reductions
from gpured._api.bin_edges import (
    as_bins,
    as_range,
    check_room,
    edges_for,
    made_by,
    reduced_to_host,
    stand_ins,
)
from gpured._api.families import as_expr
from gpured._api.public import public
from gpured._api.reductions import map_in_front
from gpured._base.dtypes import FLOAT64, INT64, DType, is_integral, real_part
from gpured._base.messages import warn
from gpured._base.packages import package_of
from gpured._core import SCALAR, Frame
from gpured._eval.elementwise import assign, evaluate, with_small_inners_stored
from gpured._eval.shortcuts import SETTING_TYPES, Counting
from gpured._eval.terms import Shape, has_dtype
from gpured._ir.graph import has_inner, load
from gpured._memory.chunked import first_dask_array, is_chunked
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.axes import Call, axes_of
from gpured._reduce.histograms import (
    BYTE_VALUES,
    FEW_ELEMENTS,
    count_by_labels,
    count_cells,
)
from gpured._reduce.rulers import MOST_CELLS, MOST_RULERS, Edges, by_edges, by_label
from gpured._trace.expr import Expr, constant, counting, lazy
from gpured._trace.tracing import TRACER, Traced, trace

# From this many labels, a sample of them is worth a wait.
_MANY_LABELS, _SAMPLED_LABELS = 1 << 20, 1 << 12

_of_one_array = functools.partial(public, takes_map=map_in_front)


def _coordinate(x: Expr) -> Expr:
    if x.dtype.kind == "c":
        raise TypeError("a histogram needs real values; take x.real, or abs(x)")
    return x


def _for_passes(call: Call, x: Expr) -> Expr:
    """One pass finds the range of the values, and another counts them."""
    if is_chunked(x._frame) or not has_inner(x._node):
        return x
    place = Place(x._frame, call.device, call.progress)
    return x if place.is_mixed else x._with_node(with_small_inners_stored(x._node, place))


def _together(exprs: Sequence[Expr]) -> Traced:
    nodes, frame = [], SCALAR
    for x in exprs:
        nodes.append(x._node)
        frame = frame.join(x._frame)
    return Traced(tuple(nodes), frame)


def _home_of(call: Call, frame: Frame) -> Place:
    """Where the edges go: beside the counts, or with Dask, beside their chunks."""
    if is_chunked(frame):
        place = Place.of(as_data(first_dask_array(frame)._meta))
    else:
        place = Place(frame, call.device)
    return Place.of(np.empty(0)) if place.gives_numpy else place


def _delivered(edges: Edges, place: Place) -> Any:
    return place.wrap(place.fetch(edges.copy()))


class _Finish(NamedTuple):
    """Makes a result from flat cells. Complex ones have their two parts along a first axis."""

    bins: Shape
    dtype: DType
    edges: Sequence[Edges] | None  # For a density.

    def __call__(self, cells: Any) -> Any:
        data: Any = as_data(cells)
        place, data = Place.of(data), data.reshape(*data.shape[:-1], *self.bins)
        if self.dtype.kind == "c":
            parts, data = data, place.empty(data.shape[1:], np.dtype(complex))
            assign(data.real, parts[0])
            assign(data.imag, parts[1])
        if self.edges is None and data.dtype == self.dtype:
            return place.wrap(data)
        is_few = place.device == "cpu" and data.size <= FEW_ELEMENTS and data.dtype.kind != "c"
        result = self._converted(_core.asnumpy(data) if is_few else lazy(data), data, place)
        return place.wrap(result if is_few else evaluate(result._node, data.shape, place))

    @np.errstate(all="ignore")
    def _converted(self, result: Any, data: Any, place: Place) -> Any:
        """`result` is `data`, as an ndarray or an Expr."""
        if self.edges is not None:
            last = tuple(range(data.ndim - len(self.bins), data.ndim))
            total = reductions.sum(data if type(result) is Expr else result, last, keepdims=True)
            for later, edges in enumerate(reversed(self.edges)):
                widths = np.subtract(edges[1:], edges[:-1], dtype=FLOAT64)
                result = result / place.fetch(widths[:, *[None] * later])
            result = result / total
        return result.astype(self.dtype, copy=False)


def _finished(cells: Any, finish: _Finish) -> Any:
    if package_of(cells) != "dask":
        return finish(cells)
    first = int(finish.dtype.kind == "c")
    chunks = (*cells.chunks[first:-1], *[(n,) for n in finish.bins])
    place = Place.of(as_data(cells._meta))
    meta = place.wrap(place.empty((0,) * len(chunks), finish.dtype))
    drop, new = [0] * first, list(range(cells.ndim - first, len(chunks)))
    return cells.map_blocks(finish, chunks=chunks, drop_axis=drop, new_axis=new, meta=meta)


def _finished_again(dtype: DType, is_density: bool, cells: Any, edges: Any) -> tuple[Any, Any]:
    densities = [_core.asnumpy(edges)] if is_density else None
    return _Finish((len(edges) - 1,), dtype, densities)(cells), edges


def _count(call: Call, traced: Traced, axes: Shape, is_long: bool, *edges: Edges) -> Any:
    """The flat cells, and then the edges as the caller is to have them."""
    # With no bins there is nothing to count, but the result still has the input's other axes.
    rulers = [
        by_edges(x.dtype, each if len(each) > 1 else np.zeros(2))
        for x, each in zip(traced.values, edges, strict=False)
    ]
    counting = Counting(edges, None, 0, FEW_ELEMENTS, is_long)
    cells = count_cells(call, traced, axes, rulers, is_long, counting)
    place = _home_of(call, traced.frame)
    return cells, *[_delivered(each, place) for each in edges]


_count_again = _core.Shortcut(
    lambda args, kwargs, taught: _count(Call("histogram", taught=taught), *args),
    SETTING_TYPES,
    False,
    TRACER,
)


def _histogram(
    call: Call,
    coordinates: Sequence[Expr],
    edges: Sequence[Edges],
    weights: Expr | None,
    axes: Shape,
    dtype: DType,
    density: Any,
) -> tuple[Any, ...]:
    """The result, and then the edges. Only a call with one coordinate may ask for a lesson."""
    bins = tuple([max(len(each) - 1, 0) for each in edges])
    values = [*coordinates] if weights is None else [*coordinates, weights]
    if dtype.kind == "c":
        assert weights is not None
        which = _core.Counter(0, (2, *[1] * weights.ndim), (1, *[0] * weights.ndim))
        is_real = Expr(load(which), Frame(which.shape)) == 0
        values[-1] = np.where(is_real, weights.real, weights.imag)  # type: ignore[call-overload]
        axes = tuple([axis + 1 for axis in axes])
    if density:
        dtype = np.dtype(complex) if dtype.kind == "c" else FLOAT64
    args: Any = _together(values), axes, real_part(dtype) == FLOAT64, *edges
    is_plain = call.taught is None and call.device is None and not call.progress
    cells, *delivered = _count_again(*args) if is_plain else _count(call, *args)
    if len(bins) == 1 and bins[0] and not density and cells.dtype is dtype:
        return cells, *delivered
    if call.taught:
        (lesson,), again = call.taught, functools.partial(_finished_again, dtype, bool(density))
        call.taught[0] = lesson._replace(counting=lesson.counting._replace(finish=again))
    finish = _Finish(bins, dtype, edges if density else None)
    return _finished(cells[..., :0] if 0 in bins else cells, finish), *delivered


def _values_and_weights(call: Call, a: Any, weights: Any) -> tuple[Expr, Expr | None]:
    x = _for_passes(call, _coordinate(as_expr(a)))
    if x.dtype.kind == "b":
        warn(RuntimeWarning("Converting input from bool to uint8 for compatibility."))
        x, call.taught = x.astype(np.uint8), None
    if weights is None:
        return x, None
    w = lazy(weights)
    if w.shape != x.shape:
        raise ValueError(f"weights should have the same shape as a: {x.shape}, not {w.shape}")
    return x, w


@_of_one_array
def histogram_bin_edges(
    call: Call, a: Any, bins: Any = 10, range: Any = None, weights: Any = None
) -> Any:
    """The edges that `histogram` would return.

    >>> gr.histogram_bin_edges([1, 2, 7], 3)
    array([1., 3., 5., 7.])
    """
    call.refuse_dims()
    x, w = _values_and_weights(call, a, weights)
    return _delivered(edges_for(call, x, bins, range, w is not None), _home_of(call, x._frame))


@_of_one_array
def histogram(
    call: Call,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
    *,
    axis: Any = None,
) -> Any:
    """Returns `(counts, edges)`, as `np.histogram` does. The counts agree exactly with the edges.

    With `axis`, each position along the other axes has a histogram, over the same edges, and the
    bins come last. A map and its arrays may stand in place of `a`.

    >>> gr.histogram(abs, [-1, 2, -7], bins=3)
    (array([2, 0, 1]), array([1., 3., 5., 7.]))
    >>> gr.histogram([[0, 0, 1], [1, 2, 2]], [0, 1, 2, 3], axis=1)[0]
    array([[2, 1, 0],
           [0, 1, 2]])
    """
    x, w = _values_and_weights(call, a, weights)
    axes = axes_of(call.chosen(axis), x.ndim)
    edges = edges_for(call, x, bins, range, w is not None)
    dtype = INT64 if w is None else w.dtype
    if edges is not bins or len(edges) < 2 or dtype.kind == "c":
        call.taught = None  # Otherwise the shortcut can repeat the whole call.
    return _histogram(call, [x], [edges], w, axes, dtype, density)


def _columns_of(sample: Any) -> list[Expr]:
    if not has_dtype(sample) and _length_of(sample) and _length_of(sample[0]) is not None:
        columns = list(map(lazy, sample))
    else:
        table = lazy(sample)
        columns = [table[:, i] for i in range(table.shape[1])] if table.ndim == 2 else [table]
    if any(x.ndim != 1 or x.shape != columns[0].shape for x in columns):
        raise ValueError("a sample is an array of shape (N, D), or D vectors of the same length")
    if not 0 < len(columns) <= MOST_RULERS:
        raise ValueError(f"a sample has from 1 to {MOST_RULERS} dimensions, not {len(columns)}")
    return [_coordinate(x.astype(np.uint8) if x.dtype.kind == "b" else x) for x in columns]


def _length_of(x: Any) -> int | None:
    """Of a sequence or an array, or None for a scalar."""
    if has_dtype(x):
        return int(x.shape[0]) if x.shape else None
    return len(x) if hasattr(x, "__len__") else None


def _edges_of_column(x: Any, bins: Any, ends: Any) -> Edges:
    return np.histogramdd(x[:, None], [bins], [ends])[1][0]


def _histogramdd(
    call: Call, sample: Any, bins: Any, ranges: Any, density: Any, weights: Any
) -> tuple[Any, list[Any]]:
    call.refuse_dims()
    columns, w = _columns_of(sample), None if weights is None else lazy(weights)
    columns, count = [_for_passes(call, x) for x in columns], len(columns)
    if w is not None and w.dtype.kind == "c":
        raise TypeError("the weights must be real")
    if w is not None and w.shape != columns[0].shape:
        raise ValueError(f"there are weights of shape {w.shape} for {columns[0].shape[0]} points")
    if _length_of(bins) not in (None, count):
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    if ranges is not None and len(ranges) != count:
        raise ValueError("range argument must have one entry per dimension")
    all_bins = [as_bins(bins if _length_of(bins) is None else bins[i]) for i in range(count)]
    ends: list[Any] = [None if ranges is None else as_range(ranges[i]) for i in range(count)]

    # NumPy stacks the columns, and so makes their edges in a common dtype.
    nodes, frame, _ = _together(columns)
    check_room(call, frame, all_bins)
    wanted = [type(n) is int and end is None for n, end in zip(all_bins, ends, strict=True)]
    extremes = stand_ins(call, nodes, frame, wanted)
    common = np.result_type(*extremes)
    edges = [
        made_by(_edges_of_column, x.astype(common), n, end)
        for x, n, end in zip(extremes, all_bins, ends, strict=True)
    ]
    w = w if w is None or not is_integral(w.dtype) else w.astype(FLOAT64)
    counts, *delivered = _histogram(call.in_steps(), columns, edges, w, (0,), FLOAT64, density)
    return counts, delivered


@public
def histogramdd(
    call: Call,
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    """Returns `(counts, edges)` for points in several dimensions, as `np.histogramdd` does.

    `sample` is an array of shape (N, D), or a sequence of D vectors. The counts are float64.

    >>> gr.histogramdd(np.array([[0, 0], [0, 1], [1, 1]]), bins=2)[0]
    array([[1., 1.],
           [0., 1.]])
    """
    return _histogramdd(call, sample, bins, range, density, weights)


@public
def histogram2d(
    call: Call,
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    """Returns `(counts, x_edges, y_edges)`, as `np.histogram2d` does.

    >>> gr.histogram2d([0, 0, 1], [0, 1, 1], bins=2)[0]
    array([[1., 1.],
           [0., 1.]])
    """
    pair = [lazy(x), lazy(y)]
    if pair[0].shape != pair[1].shape:
        raise ValueError("x and y must have the same length.")
    both = bins if _length_of(bins) in (None, 1, 2) else [bins, bins]
    counts, edges = _histogramdd(call, pair, both, range, density, weights)
    return counts, *edges


def _labels_of(x: Any) -> Expr:
    labels = as_expr(x)
    if labels.ndim != 1:
        raise ValueError(f"labels must be one-dimensional, not of shape {labels.shape}")
    if not is_integral(labels.dtype) and (labels.size or has_dtype(x)):  # [] is float64.
        raise TypeError(f"labels must be integers, not {labels.dtype}; convert them with astype")
    return labels if is_integral(labels.dtype) else labels.astype(INT64)


def _likely_size(call: Call, labels: Expr) -> int:
    if labels.dtype.itemsize == 1:
        return BYTE_VALUES
    if labels.size < _MANY_LABELS:
        return 0
    sample = labels[::-1][:: labels.size // _SAMPLED_LABELS | 1]
    (greatest,) = reduced_to_host(Call(call.name, device=call.device), ("max",), trace(sample))
    return int(greatest) * 9 // 8 + 64


def _counted_at_once(call: Call, labels: Expr, least: int) -> Any:
    """The counts, or None. If a likely size holds every label, no pass has to find the greatest."""
    is_skipped = labels.size <= FEW_ELEMENTS or is_chunked(labels._frame)
    n_bins = 0 if is_skipped else max(least, _likely_size(call, labels))
    if not 0 < n_bins <= min(max(least, labels.size, BYTE_VALUES), MOST_CELLS):
        return None
    counts = count_cells(call, trace(labels), (0,), [by_label(labels.dtype, n_bins)])
    ends = (lazy(counts) > 0) * counting(n_bins, 1)
    both = _together([lazy(counts), ends])._replace(is_tuple=True)
    total, size = reduced_to_host(Call(call.name), ("sum", "max"), both)
    return counts[: max(least, int(size))] if total == labels.size else None


def _suits_groups(call: Call, frame: Frame, n_bins: int) -> bool:
    """By group, many sums are faster on the CPU, and on a GPU a few of them repeat their bits."""
    if is_chunked(frame) or (place := Place(frame, call.device)).is_mixed:
        return False
    return place.device != "cpu" or max(frame.shape[0], n_bins) > FEW_ELEMENTS


@_of_one_array
def bincount(call: Call, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    """How often each integer from 0 to the largest occurs, or the sum of its weights.

    A map and its arrays may stand in place of `x`.

    >>> gr.bincount([1, 3, 1], minlength=5)
    array([0, 2, 0, 1, 0])
    """
    call.refuse_dims()
    labels = _for_passes(call, _labels_of(x))
    size = minlength = operator.index(minlength)
    if size < 0:
        raise ValueError("'minlength' must not be negative")
    values = [labels]
    if weights is not None:
        w = lazy(weights)
        if w.dtype.kind == "c":
            raise TypeError("the weights must be real")
        if w.shape != labels.shape:
            raise ValueError("The weights and list don't have the same length.")
        values.append(w.astype(FLOAT64))
    elif (counts := _counted_at_once(call, labels, size)) is not None:
        return counts
    if labels.shape != (0,):
        least, greatest = reduced_to_host(call, ("min", "max"), _together([labels]))
        if least < 0:
            raise ValueError(f"labels must not be negative, and one is {least}")
        size = max(size, int(greatest) + 1)
    traced = _together(values)
    if size > MOST_CELLS or (weights is not None and _suits_groups(call, traced.frame, size)):
        from gpured._api.keyed import reduce_by_group  # It would slow every first histogram.

        added = constant(1, labels.shape) if weights is None else values[1]
        return reduce_by_group(labels, added, size=size, device=call.device)
    return count_by_labels(call, traced, max(size, 1), minlength)[:size]

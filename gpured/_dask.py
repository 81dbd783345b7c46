"""Reductions of Dask arrays: each chunk is folded to states, which `dask.array.reduction` merges.

What the workers receive is the traced graph with its operands left blank, never the user's `f`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from gpured import _core
from gpured._along import Along, concluded, needed_results, pending_alarms
from gpured._chunked import Chunked
from gpured._graph import Node
from gpured._layout import Layout
from gpured._ops import rewritten
from gpured._partials import (
    Blanking,
    Folds,
    Graft,
    Ordered,
    Partial,
    Reducer,
    cut,
    extents,
    kept,
    operand_node,
    spans,
)
from gpured._place import Place
from gpured._terms import Frame, Shape, as_data

if TYPE_CHECKING:
    from gpured._custom import CustomReduction
    from gpured._dtypes import DType
    from gpured._interop import Data
    from gpured._statistics import Statistic

# Turns the reducer's outputs, for one block, into the values that the user asked for.
Conclude = Callable[[Sequence["Data"], Place], Sequence["Data"]]


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Dask already runs a task on each core."""
    _core.work_alone(True)
    try:
        yield
    finally:
        _core.work_alone(False)


class _Folded(NamedTuple):
    partial: Partial
    shape: Shape  # Of its outputs, with the reduced axes as 1.
    model: Data  # An empty array, of the chunks' kind and on their device.


def _flattened(nested: Any) -> list[_Folded]:
    return [x for part in nested for x in _flattened(part)] if type(nested) is list else [nested]


class _Job:
    def __init__(
        self,
        nodes: Sequence[Node],
        reducer: Reducer,
        conclude: Conclude,
        counters: dict[int, Layout],
        chunks: Sequence[Shape],
        axes: Shape,
        device: str | None,
    ) -> None:
        self.nodes = nodes  # First and in order, so that pickling a deep graph does not recurse.
        self.reducer, self.conclude, self.counters = reducer, conclude, counters
        self.edges = [[0, *itertools.accumulate(sizes)] for sizes in chunks]
        self.axes, self.device = axes, device

    @_one_thread()
    def fold(self, model: Any, *blocks: Any, block_id: Sequence[int]) -> _Folded:
        shape = tuple([edges[-1] for edges in self.edges])
        box = tuple([slice(e[i], e[i + 1]) for e, i in zip(self.edges, block_id, strict=True)])
        operands = list(map(as_data, blocks))
        home, work = Place([as_data(model)]), Place([as_data(model), *operands], self.device)
        for number, counter in self.counters.items():
            operands.insert(number, cut(counter, shape, box))
        reducer = self.reducer.grafted(Graft(lambda blank: operand_node(operands[blank.number])))
        partial = reducer.fold(extents(box), self.axes, work)
        partial = reducer.located(partial, spans(box, shape, self.axes), work)
        outputs = tuple([1 if axis in self.axes else n for axis, n in enumerate(extents(box))])
        return _Folded(partial.fetched(home), outputs, home.model())

    @_one_thread()
    def merge(self, nested: Any, axis: Any, keepdims: bool) -> _Folded:
        first, *rest = _flattened(nested)
        place = Place([first.model])
        partial = first.partial
        for other in rest:
            partial = self.reducer.merge(partial, other.partial.fetched(place), place)
        return first._replace(partial=partial)

    @_one_thread()
    def finish(self, keeps_dims: bool, nested: Any) -> list[Any]:
        (folded,) = _flattened(nested)
        place = Place([folded.model])
        shape = folded.shape if keeps_dims else kept(folded.shape, self.axes)
        values = self.conclude(self.reducer.finish(folded.partial, shape, place), place)
        return [place.wrap(value) for value in values]


def _unchanged(folded: _Folded, axis: Any, keepdims: bool) -> _Folded:
    return folded


def _aligned(arrays: Sequence[Any], shape: Shape, whole_axes: Sequence[int]) -> list[da.Array]:
    """Dask arrays with the rank of `shape` and common chunks. The first has all of that shape."""
    ranked = [x[(None,) * (len(shape) - x.ndim)] for x in arrays]
    ranked[0] = da.broadcast_to(ranked[0], shape)
    indices = tuple(range(len(shape)))
    chunks, ranked = da.core.unify_chunks(*(part for x in ranked for part in (x, indices)))
    if any(len(chunks[axis]) > 1 for axis in whole_axes):
        first = ranked[0].rechunk({a: -1 if a in whole_axes else "auto" for a in indices})
        return [
            x.rechunk({a: first.chunks[a] for a in indices if x.shape[a] == shape[a]})
            for x in ranked
        ]
    return list(ranked)


def _as_dask(operand: Any) -> da.Array:
    return operand.array if isinstance(operand, Chunked) else da.from_array(operand, chunks=-1)


def reduce_statistics(
    statistics: Sequence[Statistic], frame: Frame, axes: Shape, along: Along
) -> list[da.Array]:
    blanking = Blanking()
    statistics = rewritten(list(statistics), blanking.result)
    length, size = math.prod([frame.shape[a] for a in axes]), math.prod(kept(frame.shape, axes))
    alarms = pending_alarms(statistics, length, size, as_data(_model(frame)._meta).device)
    reducer = Folds(needed_results(statistics, alarms))
    conclude = functools.partial(concluded, statistics, alarms, reducer.results)
    dtypes = [statistic.dtype for statistic in statistics]
    return _reduce(reducer, blanking, conclude, dtypes, frame, axes, along)


def reduce_custom(
    custom: CustomReduction, frame: Frame, axes: Shape, along: Along
) -> list[da.Array]:
    blanking = Blanking()
    reducer = Ordered(custom).grafted(blanking)
    return _reduce(reducer, blanking, _as_they_are, reducer.dtypes, frame, axes, along)


def _as_they_are(outputs: Sequence[Data], place: Place) -> Sequence[Data]:
    return outputs


def _model(frame: Frame) -> da.Array:
    """The first Dask operand, whose kind of chunks the result takes."""
    return next(x for x in frame.anchors if isinstance(x, Chunked)).array


def _reduce(
    reducer: Reducer,
    blanking: Blanking,
    conclude: Conclude,
    dtypes: Sequence[DType],
    frame: Frame,
    axes: Shape,
    along: Along,
) -> list[da.Array]:
    """A Dask array for each value that `conclude` gives. `blanking` has made the reducer."""
    if along.out is not None:
        raise TypeError("the reduction of a Dask array is lazy and takes no out; use da.store")
    model, keeps_dims, device = _model(frame), along.keeps_dims, along.device
    counters = {i: x for i, x in enumerate(blanking.operands) if isinstance(x, Layout)}
    operands = [_as_dask(x) for x in blanking.operands if not isinstance(x, Layout)]
    inner_axes = sorted(axes)[1:] if reducer.is_ordered else []
    arrays = _aligned([model, *operands], frame.shape, inner_axes)
    chunks = arrays[0].chunks
    job = _Job(list(blanking.copies.values()), reducer, conclude, counters, chunks, axes, device)

    opaque = np.empty((0,) * len(chunks), object)
    folded = da.map_blocks(job.fold, *arrays, chunks=chunks, meta=opaque, token="gpured-fold")
    merged = da.reduction(
        folded,
        _unchanged,
        job.merge,
        axis=axes,
        keepdims=True,
        dtype=object,
        concatenate=False,
        name="gpured-merge",
        meta=opaque,
    )
    indices = tuple(range(len(chunks)))
    left = indices if keeps_dims else kept(indices, axes)
    finish = functools.partial(job.finish, keeps_dims)
    values = da.blockwise(finish, left, merged, indices, meta=opaque, token="gpured-finish")
    return [
        values.map_blocks(operator.itemgetter(i), meta=meta_from_array(model, len(left), dtype))
        for i, dtype in enumerate(dtypes)
    ]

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

from gpured import _core
from gpured._base.layout import Layout
from gpured._eval.terms import Frame, Shape
from gpured._ir.graph import Graft, Node
from gpured._memory.chunked import Chunked
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.along import Along, concluded, needed_results, pending_alarms
from gpured._reduce.ops import rewritten
from gpured._reduce.partials import (
    Blanking,
    Folds,
    Ordered,
    Partial,
    Reducer,
    cut,
    extents,
    grafted_result,
    kept,
    spans,
)

if TYPE_CHECKING:
    from gpured._base.dtypes import DType
    from gpured._ir.statistics import Statistic
    from gpured._memory.interop import Data
    from gpured._reduce.custom import CustomReduction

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
    shape: Shape  # Of its outputs.
    model: Data  # An empty array, of the chunks' kind and on their device.


def _flattened(nested: Any) -> list[_Folded]:
    return [x for part in nested for x in _flattened(part)] if type(nested) is list else [nested]


class _Job(NamedTuple):
    """All that a task needs besides its blocks."""

    nodes: list[Node]  # First and in order, so that pickling a deep graph does not recurse.
    reducer: Reducer
    conclude: Conclude
    counters: dict[int, Layout]  # The operands that have no blocks, by number.
    model: Data
    edges: list[list[int]]  # Of the chunks, along each axis.
    axes: Shape
    along: Along

    @_one_thread()
    def fold(self, template: Any, *blocks: Any, block_id: Sequence[int]) -> _Folded:
        shape = tuple([edges[-1] for edges in self.edges])
        box = tuple([slice(e[i], e[i + 1]) for e, i in zip(self.edges, block_id, strict=True)])
        operands = list(map(as_data, blocks))
        anchors = [self.model, *operands]
        home, work = Place(anchors), Place(anchors, self.along.device)
        for number, counter in self.counters.items():
            operands.insert(number, cut(counter, shape, box))
        reducer = self.reducer.grafted(Graft(lambda old: old.loading(operands[old.payload.number])))
        partial = reducer.fold(extents(box), self.axes, work)
        partial = reducer.located(partial, spans(box, shape, self.axes), work)
        outputs = self.along.result_shape(extents(box), self.axes)
        return _Folded(partial.fetched(home), outputs, home.model())

    @_one_thread()
    def merge(self, nested: Any, axis: Any, keepdims: bool) -> _Folded:
        parts = _flattened(nested)
        place = Place([parts[0].model])
        partials = [part.partial.fetched(place) for part in parts]
        merged = functools.reduce(lambda a, b: self.reducer.merge(a, b, place), partials)
        return parts[0]._replace(partial=merged)

    @_one_thread()
    def finish(self, nested: Any) -> list[Any]:
        ((partial, shape, model),) = _flattened(nested)
        place = Place([model])
        outputs = self.reducer.finish(partial.fetched(place), shape, place)
        return [place.wrap(value) for value in self.conclude(outputs, place)]


def _unchanged(folded: _Folded, axis: Any, keepdims: bool) -> _Folded:
    return folded


def _as_they_are(outputs: Sequence[Data], place: Place) -> Sequence[Data]:
    return outputs


def _as_dask(operand: Any, ndim: int) -> da.Array:
    x = operand.array if isinstance(operand, Chunked) else da.from_array(operand, chunks=-1)
    return x[(None,) * (ndim - x.ndim)]


def _aligned(operands: Sequence[Any], shape: Shape, whole_axes: Sequence[int]) -> list[da.Array]:
    """A template with all of `shape` and no data, then the operands, in the same chunks."""
    indices = tuple(range(len(shape)))
    arrays = [da.empty(shape, chunks=-1), *(_as_dask(x, len(shape)) for x in operands)]
    chunks, _ = da.core.unify_chunks(*(part for x in arrays for part in (x, indices)), warn=False)
    template = da.empty(shape, chunks=tuple([chunks[axis] for axis in indices]))
    if any(template.numblocks[axis] > 1 for axis in whole_axes):
        template = da.empty(shape, chunks=[-1 if a in whole_axes else "auto" for a in indices])
    return [template] + [
        x.rechunk({a: template.chunks[a] for a in indices if x.shape[a] == shape[a]})
        for x in arrays[1:]
    ]


def _model(frame: Frame) -> Data:
    """An empty array like the chunks of the first Dask operand, as the result's will be."""
    return as_data(next(x for x in frame.anchors if isinstance(x, Chunked)).array._meta)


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
    counters = {i: x for i, x in enumerate(blanking.operands) if isinstance(x, Layout)}
    operands = [x for x in blanking.operands if not isinstance(x, Layout)]
    arrays = _aligned(operands, frame.shape, sorted(axes)[1:] if reducer.is_ordered else ())
    chunks = arrays[0].chunks
    edges = [[0, *itertools.accumulate(sizes)] for sizes in chunks]
    nodes, model = list(blanking.copies.values()), _model(frame)
    job = _Job(nodes, reducer, conclude, counters, model, edges, axes, along)

    opaque = np.empty((0,) * len(chunks), object)
    merged = da.reduction(
        da.map_blocks(job.fold, *arrays, chunks=chunks, meta=opaque, token="gpured-fold"),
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
    left = indices if along.keeps_dims else kept(indices, axes)
    values = da.blockwise(job.finish, left, merged, indices, meta=opaque, token="gpured-finish")
    place = Place([model])
    metas = [place.wrap(place.empty((0,) * len(left), dtype)) for dtype in dtypes]
    return [
        values.map_blocks(operator.itemgetter(i), meta=meta, token="gpured")
        for i, meta in enumerate(metas)
    ]


def reduce_statistics(
    statistics: Sequence[Statistic], frame: Frame, axes: Shape, along: Along
) -> list[da.Array]:
    blanking = Blanking()
    statistics = rewritten(list(statistics), functools.partial(grafted_result, graft=blanking))
    length, size = math.prod([frame.shape[a] for a in axes]), math.prod(kept(frame.shape, axes))
    alarms = pending_alarms(statistics, length, size, _model(frame).device)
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

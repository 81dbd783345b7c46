"""Quantiles and top-k of Dask arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.graph_manipulation import bind

from gpured import _core
from gpured._base.dtypes import INT64, DType
from gpured._core import Frame
from gpured._eval.sorting import dense
from gpured._eval.terms import Shape
from gpured._ir.graph import Node, load
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES
from gpured._memory.place import Place
from gpured._reduce.dask import Chunking, chunked, one_thread
from gpured._reduce.nested.best import best_in_chunk
from gpured._reduce.pieces import kept
from gpured._reduce.quantiles import quantiles_of
from gpured._reduce.searches import NDArray, Progress, Unweighted
from gpured._reduce.slices import Block
from gpured._reduce.topk import Best, Chooser

# A search is made if a chunk's tallies take no more than this, or than the chunk itself.
TALLY_BYTES = 16 << 20
# Otherwise its digits have to be shorter, and its passes more. That pays only if the whole slices
# of a chunk would take more than this, and more than the tallies that are being added at one time.
GATHERED_BYTES = 1 << 30
_TALLIES_HELD = 8


class _Source(NamedTuple):
    form: bytes
    chunking: Chunking
    axes: Shape

    def opened(self, blocks: Sequence[Any]) -> tuple[Block, Place]:
        """A chunk, and where it lies."""
        inputs, shape, home, work = self.chunking.opened(blocks)
        return Block(_core.graphs(self.form, inputs)[1], shape, self.axes, work), home


class _Graph:
    """Builds the layers of one call. Between them are chunks that hold any object."""

    def __init__(
        self, nodes: Sequence[Node], frame: Frame, axes: Shape, whole_axes: Shape, device: Any
    ) -> None:
        form, inputs = _core.number(nodes)
        chunking, self.chunks, self.arguments = chunked(inputs, frame, whole_axes, device)
        self.source, self.indices = _Source(form, chunking, axes), tuple(range(len(frame.shape)))
        self._opaque = np.empty((0,) * len(frame.shape), object)

    def each(self, task: Callable[..., Any], *arguments: Any) -> da.Array:
        """A task for each chunk."""
        chunks = dict(enumerate(self.chunks))
        settings = {"align_arrays": False, "meta": self._opaque, "token": "gpured-rank"}
        return da.blockwise(task, self.indices, *arguments, adjust_chunks=chunks, **settings)

    def joined(self, x: da.Array, join: Callable[[list[Any]], Any]) -> da.Array:
        """Joins the chunks along the axes, in order."""
        settings = {"dtype": object, "concatenate": False, "name": "gpured-join"}
        merge = functools.partial(_join_nested, join)
        axes = self.source.axes
        return da.reduction(
            x, _unchanged, merge, axes, keepdims=True, meta=self._opaque, **settings
        )

    def results(
        self, task: Callable[[Any], Any], x: da.Array, dtype: DType, at: int, count: int
    ) -> da.Array:
        """An array with the kept axes, and at position `at` a new one of `count` results."""
        left, new = kept(self.indices, self.source.axes), len(self.indices)
        place = Place.of(self.source.chunking.model)
        meta = place.wrap(place.empty((0,) * (len(left) + 1), dtype))
        return da.blockwise(
            functools.partial(_join_nested, functools.partial(_of_only, task)),
            (*left[:at], new, *left[at:]),
            x,
            self.indices,
            new_axes={new: count},
            meta=meta,
            token="gpured",
        )


def _unchanged(chunk: Any, axis: Any, keepdims: bool) -> Any:
    return chunk


def _flattened(nested: Any) -> list[Any]:
    return [x for part in nested for x in _flattened(part)] if type(nested) is list else [nested]


@one_thread()
def _join_nested(
    join: Callable[[list[Any]], Any], nested: Any, axis: Any = None, keepdims: bool = True
) -> Any:
    return join(_flattened(nested))


def _of_only(task: Callable[[Any], Any], parts: list[Any]) -> Any:
    return task(*parts)


class _Tally(NamedTuple):
    """One pass over some chunks."""

    progress: Progress  # From before the pass, or after it once it has ended.
    counts: NDArray | None
    length: int
    kept_shape: Shape
    model: Any  # An empty array, of the chunks' kind and on their device.


class _Quantiles(NamedTuple):
    how: Unweighted
    source: _Source

    @one_thread()
    def of_whole(self, *blocks: Any) -> Any:
        block, home = self.source.opened(blocks)
        return home.wrap(home.fetch(quantiles_of(self.how, block, home)))

    @one_thread()
    def tally(self, last: _Tally | None, *blocks: Any) -> _Tally:
        block, home = self.source.opened(blocks)
        progress = last.progress if last else self.how.start(math.prod(block.kept_shape))
        is_idle = progress.results is not None or 0 in block.shape
        counts = None if is_idle else self.how.tally(progress.state, [block])
        return _Tally(progress, counts, block.length, block.kept_shape, home.empty_model())

    def advance(self, total: _Tally) -> _Tally:
        if total.counts is None:
            return total
        progress = self.how.advance(total.progress.state, total.counts, total.length)
        return total._replace(progress=progress, counts=None)

    def finish(self, last: _Tally) -> Any:
        rule, place, results = self.how.rule, Place.of(last.model), last.progress.results
        shape = (len(rule.q), *last.kept_shape)
        if results is None:  # There were no elements.
            results = np.full(shape, np.nan).astype(rule.dtype)
        return place.wrap(place.fetch(results.reshape(shape)))


def _add_tallies(parts: list[_Tally]) -> _Tally:
    counts = [part.counts for part in parts if part.counts is not None]
    total = functools.reduce(operator.add, counts) if counts else None
    return parts[0]._replace(counts=total, length=sum(part.length for part in parts))


def _search_for(how: Unweighted, chunks: Any, axes: Shape) -> Unweighted | None:
    """A search holds few chunks at once. With none, whole slices are to be brought together."""
    if not how.rule.q.size or all(len(chunks[axis]) == 1 for axis in axes):
        return None
    largest = [max(extents) for extents in chunks]
    n_slices, n_bytes = math.prod(kept(largest, axes)), math.prod(largest) * how.dtype.itemsize
    if math.isnan(n_bytes) or n_slices * how.tally_bytes <= max(TALLY_BYTES, n_bytes):
        return how
    slower = how.fitted(max(TALLY_BYTES, n_bytes) // n_slices)
    slice_bytes = math.prod(sum(chunks[axis]) for axis in axes) * how.dtype.itemsize
    saves = slice_bytes > max(GATHERED_BYTES / n_slices, _TALLIES_HELD * slower.tally_bytes)
    return slower if saves else None


def quantiles_of_chunks(
    how: Unweighted, nodes: Sequence[Node], frame: Frame, axes: Shape, device: Any
) -> da.Array:
    """With an axis for the quantiles, and then the kept ones."""
    graph = _Graph(nodes, frame, axes, (), device)
    result = (how.rule.dtype, 0, len(how.rule.q))
    search = how if 0 in frame.shape else _search_for(how, graph.chunks, axes)
    if search is None:
        graph = _Graph(nodes, frame, axes, axes, device)
        found = graph.each(_Quantiles(how, graph.source).of_whole, *graph.arguments)
        return graph.results(_itself, found, *result)
    tasks, last, arguments = _Quantiles(search, graph.source), None, list(graph.arguments)
    for _ in range(search.n_passes):
        if last is not None:
            # Each pass makes its own chunks, after the last. Shared ones would all stay in memory.
            arguments[::2] = bind(graph.arguments[::2], last)
        tallies = graph.each(tasks.tally, last, None if last is None else graph.indices, *arguments)
        total = graph.joined(tallies, _add_tallies)
        last = total.map_blocks(tasks.advance, meta=total._meta)
    return graph.results(tasks.finish, last, *result)


def _itself(x: Any) -> Any:
    return x


class _Chosen(NamedTuple):
    best: Best  # Its indices count from the first element of the chunks that it covers.
    length: int
    model: Any


class _Topk(NamedTuple):
    chooser: Chooser
    source: _Source

    @one_thread()
    def choose(self, *blocks: Any) -> _Chosen:
        block, home = self.source.opened(blocks)
        best = Best(*map(home.fetch, best_in_chunk(self.chooser, block)))
        return _Chosen(best, block.length, home.empty_model())

    def merge(self, parts: list[_Chosen]) -> _Chosen:
        place, start, shifted = Place.of(parts[0].model), 0, []
        for part in parts:
            shifted.append(part.best.shifted(start, place))
            start += part.length
        return _Chosen(self.chooser.merged(shifted, place), start, parts[0].model)

    def finish(self, field: int, at: int, chosen: _Chosen) -> Any:
        self.chooser.check(chosen.length)
        x, place = chosen.best[field], Place.of(chosen.model)
        x = x.transpose(*range(at), x.ndim - 1, *range(at, x.ndim - 1))
        return place.wrap(dense(load(x), x.shape, place))


def topk_of_chunks(
    chooser: Chooser, node: Node, frame: Frame, axes: Shape, device: Any
) -> list[da.Array]:
    if len(axes) > 1 and UNKNOWN in frame.shape:
        raise ValueError(UNKNOWN_SIZES)
    graph, at = _Graph([node], frame, axes, axes[1:], device), min(axes, default=0)
    tasks = _Topk(chooser, graph.source)
    chosen = graph.joined(graph.each(tasks.choose, *graph.arguments), tasks.merge)
    return [
        graph.results(functools.partial(tasks.finish, field, at), chosen, dtype, at, chooser.k)
        for field, dtype in enumerate((node.dtype, INT64))
    ]

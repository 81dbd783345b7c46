"""Scans of Dask arrays: each chunk goes on from the carries of the one before it along the axis."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from gpured import _core
from gpured._core import Frame
from gpured._eval.elementwise import assign
from gpured._eval.recipe import Recipe, run
from gpured._eval.terms import Shape
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES, first_dask_array
from gpured._memory.interop import Data, as_data
from gpured._memory.place import Place
from gpured._reduce.dask import aligned, comes_as_block, one_thread, read_blocks, with_small_results
from gpured._reduce.pieces import cut
from gpured._reduce.scan_job import ScanJob


class _Tasks(NamedTuple):
    """All that a task needs besides its blocks."""

    recipe: Recipe
    inputs: list[Any]  # Constants and counters, and None for each that comes as a block.
    model: Data
    edges: list[list[int]]  # Of the chunks along each axis.
    axes: Shape
    device: str | None

    @one_thread()
    def scan(self, index: Shape, start: int, heads: Any, carries: Any, *blocks: Any) -> list[Any]:
        """The chunk's results, and then its carries."""
        piece = [slice(edges[i], edges[i + 1]) for edges, i in zip(self.edges, index, strict=True)]
        shape = tuple([s.stop - s.start for s in piece])
        operands, frame = read_blocks(self.model, blocks)
        home, work = Place(frame), Place(frame, self.device)
        inputs = [operands.pop(0) if x is None else cut(x, piece) for x in self.inputs]
        if type(carries) is np.ndarray:  # One that has come over a network may lie anywhere.
            carries = np.require(carries, None, "A")
        job = ScanJob.of_piece(shape, self.axes, work, heads, start, carries)
        results = map(home.fetch, run(self.recipe, inputs, job))
        flat = (x if len(self.axes) == 1 else x.reshape(-1) for x in results)
        return [*map(home.wrap, flat), home.fetch(job.carries)]


def _with_identity(x: da.Array, axis: int, identity: Any) -> da.Array:
    def fill(block: Any) -> Any:
        data = as_data(block)
        place, shape = Place.of(data), (*data.shape[:axis], 1, *data.shape[axis + 1 :])
        filled = place.empty(shape, data.dtype)
        assign(filled, identity)
        return place.wrap(filled)

    first = x.blocks[(slice(None),) * axis + (0,)]
    chunks = (*x.chunks[:axis], (1,), *x.chunks[axis + 1 :])
    return da.concatenate([first.map_blocks(fill, chunks=chunks, meta=x._meta), x], axis)


def scan_chunks(
    recipe: Recipe,
    inputs: list[Any],
    frame: Frame,
    axis: int | None,
    heads: Data | None,
    identity: Any,
    device: Any,
) -> list[da.Array]:
    """A lazy array for each of the recipe's results, after the `identity` unless that is None."""
    shape, along = frame.shape, axis or 0
    if UNKNOWN in shape:
        raise ValueError(UNKNOWN_SIZES)
    axes = tuple(range(len(shape))) if axis is None else (axis,)
    inputs = with_small_results(inputs, frame, device)
    chunks, arrays = aligned(list(filter(comes_as_block, inputs)), frame, axes[1:])
    edges = [[0, *itertools.accumulate(c)] for c in chunks]
    model = as_data(first_dask_array(frame)._meta)
    blanked = [None if comes_as_block(x) else x for x in inputs]
    tasks = _Tasks(recipe, blanked, model, edges, axes, device)
    on_host = None if heads is None else _core.asnumpy(heads)
    token = tokenize(recipe.key[1:], blanked, shape, axes, on_host, device, *arrays)
    scanned, carried = f"gpured-scan-{token}", f"gpured-carry-{token}"
    step = math.prod([shape[a] for a in axes[1:]])  # Of a position, along the first scanned axis.

    graph: dict[Any, Any] = {}
    for index in itertools.product(*[range(len(c)) for c in chunks]):
        i = index[along]
        start, end = (step * edge for edge in edges[along][i : i + 2])
        own = None if on_host is None else on_host[slice(*np.searchsorted(on_host, [start, end]))]
        before = (carried, *index[:along], i - 1, *index[along + 1 :]) if i else None
        blocks = [(x.name, *map(operator.mod, index, x.numblocks)) for x in arrays]
        graph[scanned, *index] = (functools.partial(tasks.scan, index, start, own), before, *blocks)
        graph[carried, *index] = (operator.itemgetter(-1), (scanned, *index))
    layers = HighLevelGraph.from_collections(scanned, graph, dependencies=arrays)
    whole = da.Array(layers, scanned, chunks, meta=np.empty((0,) * len(shape), object))
    indices = list(np.ndindex(whole.numblocks))
    if axis is None:
        chunks = [tuple([n * step for n in chunks[0]])]

    place, results = Place.of(model), []
    for field, position in enumerate(recipe.results):
        name, take = f"gpured-{field}-{token}", operator.itemgetter(field)
        layer = {(name, *index[: len(chunks)]): (take, (scanned, *index)) for index in indices}
        meta = place.wrap(place.empty((0,) * len(chunks), recipe.dtypes[position]))
        x = da.Array(HighLevelGraph.from_collections(name, layer, [whole]), name, chunks, meta=meta)
        results.append(x if identity is None else _with_identity(x, along, identity))
    return results

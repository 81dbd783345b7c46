"""Histograms of Dask arrays: each chunk has a table of its own, and the caller sums those."""

from __future__ import annotations

import functools
from typing import Any

import dask.array as da

from gpured._core import Frame
from gpured._eval.recipe import Recipe, run
from gpured._eval.terms import Shape
from gpured._memory.place import Place
from gpured._reduce.dask import Chunking, chunked, one_thread
from gpured._reduce.histogram_job import Cells, HistogramJob


@one_thread()
def _count(recipe: Recipe, chunking: Chunking, axes: Shape, cells: Cells, *blocks: Any) -> Any:
    inputs, shape, home, work = chunking.opened(blocks)
    job = HistogramJob(shape, axes, work, cells)
    run(recipe, inputs, job)
    return home.wrap(home.fetch(job.totals()))


def count_chunks(
    recipe: Recipe, inputs: list[Any], frame: Frame, axes: Shape, cells: Cells, device: Any
) -> da.Array:
    """It has one element for each chunk along the reduced axes, and then the axis of the cells."""
    chunking, chunks, arguments = chunked(inputs, frame, (), device)
    ndim, place = len(chunks), Place.of(chunking.model)
    return da.blockwise(
        functools.partial(_count, recipe, chunking, axes, cells),
        tuple(range(ndim + 1)),
        *arguments,
        adjust_chunks={axis: 1 if axis in axes else c for axis, c in enumerate(chunks)},
        new_axes={ndim: cells.count},
        align_arrays=False,
        meta=place.wrap(place.empty((0,) * (ndim + 1), cells.dtype)),
        token="gpured-count",
    )

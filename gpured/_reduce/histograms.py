"""Counting elements, or summing their weights, in cells: of whole, streamed or Dask input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT64, INT64, UINT32, UINT64, is_integral
from gpured._eval.recipe import prepare, run
from gpured._eval.shortcuts import Counting, lessons_of
from gpured._eval.terms import Shape, as_term
from gpured._ir.graph import Node, cast, load
from gpured._ir.statistics import Options
from gpured._memory.chunked import is_chunked
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.histogram_job import Cells, HistogramJob, write_histogram
from gpured._reduce.ops import prepare_ops
from gpured._reduce.pieces import kept
from gpured._reduce.rulers import Ruler, by_label, check_cells
from gpured._reduce.streaming import stream_histogram, streams
from gpured._trace.tracing import Traced, trace

BYTE_VALUES = 256
# Outputs of this many bytes are first counted by value, which is faster than finding their bins.
_MANY_BYTES = 1 << 16
# Up to this many elements and cells, planning would take as long as the work: C repeats the call.
FEW_ELEMENTS = 1 << 15


def _by_byte_values(call: Call, traced: Traced, axes: Shape, ruler: Ruler) -> Any:
    dtype = traced.values[0].dtype
    counts, frame = as_term(count_cells(call, traced, axes, [by_label(dtype, BYTE_VALUES)]))
    values = load(_core.Counter(0, BYTE_VALUES, (1,)))
    return count_cells(
        Call(call.name), Traced((values, counts), frame), (len(frame.shape) - 1,), [ruler]
    )


def count_cells(
    call: Call,
    traced: Traced,
    axes: Shape,
    rulers: Sequence[Ruler],
    is_long: bool = False,
    counting: Counting | None = None,
) -> Any:
    """The cells of each output, flat and last, as int64 or float64 in the caller's kind of array.

    `traced` has a coordinate for each ruler, and then perhaps a real weight. `is_long` asks for
    sums of floats that are accurate as float64, and not only once they are rounded further.
    `counting` tells the shortcut how to find the rulers of another call.
    """
    (first, *others), shape = traced.values, traced.frame.shape
    is_many = math.prod([shape[axis] for axis in axes]) >= _MANY_BYTES
    if first.dtype == np.uint8 and not others and is_many and rulers[0].limits is not None:
        return _by_byte_values(call, traced, axes, rulers[0])
    weights = traced.values[len(rulers) :]
    dtype = FLOAT64 if weights and not is_integral(weights[0].dtype) else INT64
    cells = Cells(rulers, dtype, is_long and dtype == FLOAT64)
    check_cells(cells.count)
    fields: list[Node] = list(map(cast, traced.values, [*(r.dtype for r in rulers), dtype]))
    recipe, inputs = prepare(write_histogram, None, fields)
    if is_chunked(traced.frame):
        from gpured._reduce.dask_histograms import count_chunks  # Dask is slow to import.

        tables = count_chunks(recipe, inputs, traced.frame, axes, cells, call.device)
        return Call("sum").reduce("sum", trace(tables), axes)

    place = Place(traced.frame, call.device, call.progress)
    job = HistogramJob(shape, axes, place, cells)
    if place.is_mixed and streams(inputs, job, call.progress):
        stream_histogram(recipe, inputs, job, call.progress)
    else:
        run(recipe, inputs, job)
    is_plain = call.device is None and place.device == "cpu" and len(recipe.passes) == 1
    if counting and call.taught is not None and is_plain:
        lessons = lessons_of(recipe, inputs, job, None)
        call.taught += [each._replace(keeps_dims=False, counting=counting) for each in lessons]
    return place.wrap(job.totals().reshape(*kept(shape, axes), cells.count))


def count_by_labels(call: Call, traced: Traced, n_bins: int, least_bins: int) -> Any:
    """`count_cells` of a vector whose labels all have bins, of which there are no spare ones."""
    labels, counting = traced.values[0], None
    if call.taught is not None:
        unsigned = cast(labels, UINT64 if labels.dtype.itemsize == 8 else UINT32)
        recipe, _ = prepare_ops(("max",), False, Traced((unsigned,), traced.frame), None, Options())
        counting = Counting((), recipe.passes[-1].program, least_bins, FEW_ELEMENTS, True)
    return count_cells(call, traced, (0,), [by_label(labels.dtype, n_bins)], True, counting)

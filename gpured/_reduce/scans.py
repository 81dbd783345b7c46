"""A scan along an axis, from its arguments to its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import supported
from gpured._eval.elementwise import (
    as_destination,
    assign,
    check_out_shape,
    deliver,
    writes_directly,
)
from gpured._eval.recipe import Recipe, run
from gpured._eval.shortcuts import lessons_of
from gpured._eval.terms import Shape, indexed
from gpured._ir.statistics import Options
from gpured._memory.chunked import is_chunked
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.axes import Call, axis_index
from gpured._reduce.custom import Argument, CustomOp
from gpured._reduce.ops import Scan, for_each_op
from gpured._reduce.scan_job import ScanJob, heads_of, prepare_scan
from gpured._reduce.streaming import stream_scan, streams
from gpured._trace.tracing import Traced


class _Lines(NamedTuple):
    """How a call's results lie along the lines that a job scans, which always go forwards."""

    shape: Shape  # Of the input.
    axis: int | None
    scan: Scan

    @property
    def axes(self) -> Shape:
        return tuple(range(len(self.shape))) if self.axis is None else (self.axis,)

    @property
    def length(self) -> int:
        return math.prod([self.shape[axis] for axis in self.axes])

    @property
    def result_shape(self) -> Shape:
        shape = [self.length] if self.axis is None else list(self.shape)
        shape[self.axis or 0] += self.scan.includes_identity
        return tuple(shape)

    @property
    def is_plain(self) -> bool:
        """Whether the job sees the arrays as the caller does."""
        scan = self.scan
        return self.result_shape == self.shape and not scan.reverse and scan.offsets is None

    def along(self, key: slice) -> tuple[slice, ...]:
        return (slice(None),) * (self.axis or 0) + (key,)

    def forwards(self, traced: Traced) -> Traced:
        if not self.scan.reverse:
            return traced
        key = tuple(
            [slice(None, None, -1 if a in self.axes else 1) for a in range(len(self.shape))]
        )
        values = [indexed((value, traced.frame), key)[0] for value in traced.values]
        return traced._replace(values=tuple(values))

    def written(self, result: Data) -> Data:
        """The part of a result that the job writes, as the job sees it."""
        if self.scan.includes_identity:
            result = result[self.along(slice(1, None))]
        if self.scan.reverse:
            result = result[self.along(slice(None, None, -1))]
        return result.reshape(self.shape) if result.shape != self.shape else result


def scan_along(call: Call, scan: Scan, traced: Traced, axis: Any, out: Any) -> Any:
    """With no axis, it takes all the elements in C order."""
    frame, axis = traced.frame, call.chosen(axis)
    lines = _Lines(frame.shape, axis if axis is None else axis_index(axis, len(frame.shape)), scan)
    is_lazy = is_chunked(frame)
    outs, destinations, options = [], [], Options(scan.dtype, initial=scan.initial)
    if out is not None:
        if is_lazy:
            raise TypeError("the scan of a Dask array is lazy and takes no out; use da.store")
        outs = list(for_each_op(len(traced.values), out, "out")) if traced.is_tuple else [out]
        destinations = [
            x if x is None else check_out_shape(as_destination(x), lines.result_shape) for x in outs
        ]
        options = options._replace(
            out=tuple([x if x is None else supported(x.dtype) for x in destinations])
        )
    op = CustomOp(scan.op, traced, options)
    ufunc = scan.op if isinstance(scan.op, np.ufunc) else None
    if scan.reverse and ufunc in (None, np.copysign):  # The other associative ufuncs commute.
        ufunc = None
        op.swap_arguments()  # The job meets the later elements first.
    values = lines.forwards(traced).values
    recipe, inputs = prepare_scan(op, values, ufunc, scan.is_sequential, frame.shape, lines.axes[0])
    if traced.is_tuple or (scan.dtype is not None and traced.values[0].dtype.kind == "c"):
        call.taught = None  # A cast from complex has to warn on every call.
    heads = None if scan.offsets is None else heads_of(scan.offsets, lines.length, scan.reverse)
    if is_lazy:
        results = _scan_lazily(recipe, inputs, frame, lines, heads, call.device)
    else:
        place = Place(frame, call.device, call.progress)
        job = ScanJob(frame.shape, lines.axes, place, heads)
        results = _scan_now(recipe, inputs, job, frame, lines, destinations, call)
        results = [place.wrap(r) if x is None else x for r, x in zip_longest(results, outs)]
    return tuple(results) if traced.is_tuple else results[0]


def _scan_now(
    recipe: Recipe,
    inputs: list[Any],
    job: ScanJob,
    frame: _core.Frame,
    lines: _Lines,
    outs: Sequence[Any],
    call: Call,
) -> list[Data]:
    """The results, which have been delivered to any `outs`."""
    is_streamed = job.place.is_mixed and streams(inputs, job, call.progress)
    home = Place(frame) if is_streamed else job.place
    parts = [x if x is None else lines.written(x) for x in outs]
    is_direct = bool(outs) and _writes_directly(recipe, inputs, parts, home, is_streamed)
    results = [
        home.empty(lines.result_shape, recipe.dtypes[position]) if x is None else x
        for position, x in zip_longest(recipe.results, outs if is_direct else ())
    ]
    written = list(map(lines.written, results))
    if is_streamed:
        stream_scan(recipe, inputs, job, written, call.progress)
    else:
        run(recipe, inputs, job, written)
    if lines.scan.includes_identity:
        assign(results[0][lines.along(slice(1))], lines.scan.op.identity)
    if outs:
        deliver(results, outs)
    is_plain = is_direct == bool(outs) and lines.is_plain and not job.place.is_mixed
    if call.taught is not None and is_plain:
        # The inputs include an op's arguments and a check's positions. A lesson reads neither.
        given = [b"" if isinstance(x, Argument | _core.Counter) else x for x in inputs]
        call.taught += lessons_of(recipe, given, job, outs[0] if outs else None)
    return results


def _writes_directly(
    recipe: Recipe, inputs: list[Any], parts: list[Any], home: Place, is_streamed: bool
) -> bool:
    if is_streamed and len(recipe.passes) > 1:
        return False  # A later piece's checks would come after an earlier one's results.
    # One field may be stored before another has read the same elements.
    arrays = [x for x in inputs if hasattr(x, "device")] if len(parts) > 1 else []
    if any(_core.may_overlap(part, x, False) for part in parts if part is not None for x in arrays):
        return False
    return writes_directly(recipe, inputs, parts, home)


def _scan_lazily(
    recipe: Recipe, inputs: list[Any], frame: _core.Frame, lines: _Lines, heads: Any, device: Any
) -> list[Any]:
    from gpured._reduce.dask_scans import scan_chunks  # Dask is slow to import.

    identity = lines.scan.op.identity if lines.scan.includes_identity else None
    results = scan_chunks(recipe, inputs, frame, lines.axis, heads, identity, device)
    if lines.scan.reverse:
        return [x[lines.along(slice(None, None, -1))] for x in results]
    return results

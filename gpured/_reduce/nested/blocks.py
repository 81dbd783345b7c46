"""Cutting a job into blocks that fit in bounded scratch, and that a GPU gets through quickly."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpured._eval.recipe import Job, Recipe
from gpured._eval.terms import Shape
from gpured._memory.interop import Data
from gpured._reduce import streaming
from gpured._reduce.histogram_job import HistogramJob
from gpured._reduce.nested.spans import Span, shape_of, size_of, span_along
from gpured._reduce.scan_job import ScanJob
from gpured._reduce.streaming import Piece, Runner

# What a block may hold. The CPU's stays in its cache, and a GPU's hides Python's work.
CPU_BLOCK_BYTES = 8 << 20
GPU_BLOCK_BYTES = 96 << 20
# A GPU cannot be interrupted, so it gets this many operations at a time: under 0.1 s of an H100.
# The CPU's share only moves the progress bar.
GPU_OPERATIONS = 1 << 38
CPU_OPERATIONS = 1 << 32
# Cutting a reduced axis leaves states to merge. That waits until only this many rows are left,
# as fewer would read the columns too often.
_LEAST_ROWS = 256
_GRAIN = 64  # Long extents are multiples of this, so that blocks start aligned.


class Held(NamedTuple):
    """Something that is stored for each block."""

    span: Span
    element_bytes: int


def _cuts_its_axes(job: Job) -> bool:
    """Whether the job can be run on pieces of its axes. A keyed one takes all its rows at once."""
    return type(job) in (Job, HistogramJob, ScanJob)


def _evened(whole: int, most: int) -> int:
    """An extent that cuts an axis as often as `most` does, and leaves no short last block."""
    n = -(-whole // -(-whole // most))
    return min(n + -n % _GRAIN, most)


class Blocks:
    """A Feed. Its blocks are about square, so that each reads little of the operands."""

    def __init__(
        self, run: Runner, held: Sequence[Held], operations: float, cuts_axes: bool = True
    ) -> None:
        """Each element takes so many `operations`, and each block is given to `run`."""
        self.run, self._held, self._operations, self._cuts_axes = run, held, operations, cuts_axes

    def piece_shape(
        self, is_ordered: bool, inputs: Sequence[Any], job: Job, output_bytes: int
    ) -> Shape:
        piece, axes, is_cpu = job.shape, job.axes, job.place.device == "cpu"
        most = (CPU_OPERATIONS if is_cpu else GPU_OPERATIONS) / self._operations
        if not self._held and not output_bytes and math.prod(piece) <= most:
            return piece
        whole, reduced = span_along(range(len(piece)), piece), span_along(axes, piece)
        movable = whole if self._cuts_axes and _cuts_its_axes(job) else whole & ~reduced
        if isinstance(job, ScanJob) and job.is_piece:  # Its carries are for all of its lines.
            movable = reduced
        columns = reduced or whole & -whole  # A store's rows are its last axis.

        def shrink(span: Span, excess: float) -> bool:
            nonlocal piece
            rows = shape_of(span & movable & ~columns, piece)
            others = shape_of(span & movable & columns, piece)
            among = rows if math.prod(rows) > _LEAST_ROWS or max(others) == 1 else others
            if max(among) == 1:
                return False
            axis = among.index(max(among))
            if is_ordered and axis in axes:
                axis = min(a for a in axes if piece[a] > 1)
            n = max(int(piece[axis] / min(excess, 2)), 1)
            n = min(n - n % _GRAIN if n > 4 * _GRAIN else n, piece[axis] - 1)
            piece = (*piece[:axis], n, *piece[axis + 1 :])
            return True

        def fit(held: Sequence[Held], room: float) -> None:
            while piece and (total := sum(size_of(s, piece) * n for s, n in held)) > room:
                by_size = sorted(held, key=lambda x: -size_of(x.span, piece) * x.element_bytes)
                if not shrink(by_size[0].span, total / room):
                    return

        fit(self._held, CPU_BLOCK_BYTES if is_cpu else GPU_BLOCK_BYTES)
        fit([Held(whole & ~reduced, output_bytes)], GPU_BLOCK_BYTES)
        fit([Held(whole, 1)], most)
        return tuple(map(_evened, job.shape, piece))

    def sender(
        self, inputs: Sequence[Any], job: Job, size: Shape, progress: bool
    ) -> contextlib.AbstractContextManager[Callable[[Piece], list[Any]]]:
        return streaming.pacer(inputs, job, progress, 1.5 * GPU_OPERATIONS / self._operations)

    def run_all(
        self, recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any], progress: bool
    ) -> list[Data]:
        """As `run`."""
        if not progress and self.piece_shape(True, inputs, job, 0) == job.shape:
            return self.run(recipe, inputs, job, given)
        return in_pieces(recipe, inputs, job, given, progress, self)


def in_pieces(
    recipe: Recipe,
    inputs: Sequence[Any],
    job: Job,
    given: Sequence[Any],
    progress: bool,
    feed: streaming.Feed,
) -> list[Data]:
    if isinstance(job, HistogramJob):
        streaming.stream_histogram(recipe, inputs, job, progress, feed)
        return []
    outputs = streaming.outputs_for(recipe, job, given, job.place)
    if isinstance(job, ScanJob):
        streaming.stream_scan(recipe, inputs, job, outputs, progress, feed)
    elif type(job) is Job:
        streaming.stream(recipe, inputs, job, outputs, job.place, progress, feed)
    else:
        streaming.stream_strips(recipe, inputs, job, outputs, progress, feed)
    return outputs

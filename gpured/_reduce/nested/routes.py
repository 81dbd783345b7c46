"""Running a recipe whose inputs include inner reductions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from gpured import _core
from gpured._eval.elementwise import storing
from gpured._eval.recipe import Job, Recipe, prepare, run
from gpured._eval.terms import Shape, opened
from gpured._ir.graph import Node, load
from gpured._memory.inner import Inner, Reduction
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import streaming
from gpured._reduce.histogram_job import HistogramJob
from gpured._reduce.nested import settling
from gpured._reduce.nested.blocks import Blocks
from gpured._reduce.nested.inner_ops import prepare_inner
from gpured._reduce.scan_job import ScanJob


def _operations(roots: Sequence[Node]) -> float:
    """About how much work an element takes, with that of the inner results that it reads."""
    form, inputs = _core.number(roots)
    nodes = _core.graphs(form, inputs)[0]
    own = sum(max(node.dtype.itemsize // 4, 1) ** 2 for node in nodes if node.args)
    below = [x.base for x in inputs if type(x) is Inner]
    return 1 + own + sum(math.prod(x.extents) * _operations([x.node]) for x in below)


def _is_cheap(base: Reduction) -> bool:
    return False


def _store(inner: Inner, place: Place, progress: bool = False, out: Data | None = None) -> Data:
    """The elements of an Inner that has been settled."""
    base, length = inner.base, math.prod(inner.base.extents)
    recipe, inputs = prepare_inner(base.op, opened(inner), length, place.device == "cpu")
    shape = inner.shape + base.extents
    job = Job(shape, tuple(range(inner.ndim, len(shape))), inner.shape, place, length)
    return _run_settled(recipe, inputs, job, [out], progress)[0]


def settled(form: bytes, inputs: Sequence[Any], shape: Shape, place: Place) -> tuple[Node, ...]:
    """Some graphs, once those of their inner results that are worth it have been stored."""
    store = functools.partial(_store, place=place, progress=place.progress)
    return settling.settled(form, inputs, shape, store, _is_cheap)


def _in_pieces(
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


def _cuts_its_axes(job: Job) -> bool:
    """Whether the job can be run on pieces of its axes. A keyed one takes all its rows at once."""
    return type(job) in (Job, HistogramJob) or (type(job) is ScanJob and not job.is_piece)


def _run_settled(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any], progress: bool
) -> list[Data]:
    place = job.place
    if 0 in job.shape:
        return run(recipe, inputs, job, given)
    if place.is_mixed and _cuts_its_axes(job) and streaming.streams(inputs, job, False):
        return _in_pieces(recipe, inputs, job, given, progress, streaming.FROM_HOST)
    store = functools.partial(_store, place=place)
    if len(inputs) == 1 and type(x := inputs[0]) is Inner and x.shape == job.shape:
        if recipe is storing(load(x))[0]:
            return [_store(x, place, progress, next(iter(given), None))]

    def is_held(x: Any) -> bool:
        return type(x) is Inner or getattr(x, "device", place.device) != place.device

    operations = _operations(_core.graphs(recipe.key[2], inputs)[1])
    blocks = Blocks(store, is_held, operations, () if _cuts_its_axes(job) else job.axes)
    is_carried = isinstance(job, ScanJob) and job.is_piece
    if is_carried or (not progress and blocks.piece_shape(True, inputs, job, 0) == job.shape):
        return run(recipe, [store(x) if type(x) is Inner else x for x in inputs], job, given)
    return _in_pieces(recipe, inputs, job, given, progress, blocks)


def run_nested(recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]) -> list[Data]:
    """As `run`."""
    # Results that cannot fit are refused before any work is done.
    given = streaming.outputs_for(recipe, job, given, job.place)
    write, settings, form = recipe.key
    roots = settled(form, inputs, job.shape, job.place)
    recipe, inputs = prepare(write, settings, roots, recipe.unfinished)
    return _run_settled(recipe, inputs, job, given, job.place.progress)

"""Running a recipe whose inputs include inner reductions.

The small ones are stored, and the short ones unrolled. What is left is cut into launches, and each
is fused if a kernel takes it. Otherwise it is cut into blocks whose inner results are stored.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

from gpured import _core
from gpured._base.dtypes import DType
from gpured._eval.elementwise import storing
from gpured._eval.recipe import Job, Recipe, delivered, prepare, run
from gpured._eval.terms import Shape, opened
from gpured._ir.graph import Node, load
from gpured._memory.inner import SMALL_BYTES, Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import streaming
from gpured._reduce.nested import fusing, pairwise, settling, spans
from gpured._reduce.nested.blocks import Blocks, Held, in_pieces
from gpured._reduce.nested.inner_ops import prepare_inner, prepare_together
from gpured._reduce.nested.quotients import with_rough_divisions
from gpured._reduce.ops import plain_names, prepare_repeated
from gpured._reduce.pieces import cut
from gpured._reduce.tiled import tiled

# A named loop adds a term in about the time of half an operation.
_NAMED_TERM = 0.5
# A vector result of up to this many components is folded so many at a time.
_MOST_COMPONENTS, _COMPONENTS_AT_ONCE = 64, 8


def _weight(dtype: DType) -> int:
    return int(max(dtype.itemsize // 4, 1) ** 2)


@functools.lru_cache(maxsize=256)
def _own_operations(form: bytes) -> int:
    nodes = _core.graphs(form, range(len(form)))[0]
    return 1 + sum(_weight(node.dtype) for node in nodes if node.args)


def _inner_operations(x: Inner) -> float:
    """For each of its terms."""
    base = x.base
    if pairwise.is_named(x):
        return _NAMED_TERM * _weight(x.dtype)
    return operations(base.form, base.inputs, base.shape + base.extents)


def operations(form: bytes, inputs: Sequence[Any], shape: Shape) -> float:
    """About how much work an element takes, with its share of the inner results that it reads."""
    inners = [x for x in inputs if type(x) is Inner]
    total = sum(_inner_operations(x) * math.prod(x.base.extents) * x.size for x in inners)
    return _own_operations(form) + total / max(math.prod(shape), 1)


def _roots(recipe: Recipe, inputs: Sequence[Any]) -> Sequence[Node]:
    return _core.graphs(recipe.key[2], inputs)[1]


def _rewritten(
    recipe: Recipe, inputs: Sequence[Any], roots: Sequence[Node]
) -> tuple[Recipe, Sequence[Any]]:
    """The same work on other graphs, if there are any and they fit in one program."""
    if roots:
        with contextlib.suppress(ValueError):
            return prepare(*recipe.key[:2], roots, recipe.unfinished)
    return recipe, inputs


def held_of(inputs: Sequence[Any], place: Place, stores_inners: bool) -> list[Held]:
    """What takes memory for each block: uploads, and either inner results or their sides."""
    held = []
    for x in inputs:
        if type(x) is Inner and not stores_inners:
            if pairwise.is_named(x):
                _, sides, shape = pairwise.named_sides(x)
                n_inner = len(shape) - x.ndim
                row_bytes = math.prod(x.base.extents) * x.dtype.itemsize
                absent = [side for side in sides if not pairwise.is_at(side, place)]
                held += [Held(spans.span_under(side) >> n_inner, row_bytes) for side in absent]
        elif type(x) is Inner:  # Each level within holds blocks of its own.
            held.append(Held(spans.span_of(x), x.dtype.itemsize * min(x.base.depth, 4)))
        elif getattr(x, "device", place.device) != place.device:
            held.append(Held(spans.span_of(x), x.dtype.itemsize))
    return held


def _store_block(inner: Inner, place: Place) -> Data:
    """As `_store`, in fewer steps for the usual block, whose work has been bounded already."""
    if pairwise.is_named(inner) and math.prod(inner.base.extents) <= pairwise.LONGEST_WHOLE:
        is_ready = all(pairwise.is_at(side, place) for side in pairwise.named_sides(inner)[1])
        if is_ready and (found := fusing.as_tiled(inner, place)):
            return found.stored()
    return _store(inner, place)


def _run_block(recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]) -> list[Data]:
    arrays = [_store_block(x, job.place) if type(x) is Inner else x for x in inputs]
    return run(recipe, arrays, job, given)


def evaluate_block(node: Node, shape: Shape, place: Place) -> Data:
    """As `evaluate`, for a settled graph whose inner results fit in a block."""
    if node.op == "inner" and node.payload.shape == shape:
        return _store_block(node.payload, place)
    return _run_block(*storing(node), Job(shape, (), shape, place, None), ())[0]


def _by_components(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]
) -> list[Data] | None:
    """Gives each component of a vector result a fold of its own, so that they share their work."""
    is_large = math.prod(job.shape) >= spans.LEAST_ELEMENTS
    if not (is_large and type(job) is Job and plain_names(recipe)):
        return None
    axis = spans.shared_axis(
        recipe.key[2], spans.layouts_of(inputs), job.shape, job.axes, _MOST_COMPONENTS
    )
    if axis is None:
        return None
    whole = tuple([slice(0, n) for n in job.shape])
    pieces = [(*whole[:axis], slice(c, c + 1), *whole[axis + 1 :]) for c in range(job.shape[axis])]
    graphs = [_roots(recipe, [cut(x, piece) for x in inputs]) for piece in pieces]
    groups = range(0, len(pieces), _COMPONENTS_AT_ONCE)
    try:
        prepared = [prepare_repeated(recipe, graphs[c : c + _COMPONENTS_AT_ONCE]) for c in groups]
    except ValueError:  # They are too large for one program.
        return None
    outputs = streaming.outputs_for(recipe, job, given, job.place)
    for c, each in zip(groups, prepared, strict=True):
        keys = [streaming.result_key(job, piece) for piece in pieces[c : c + _COMPONENTS_AT_ONCE]]
        parts = [streaming.part_of(output, key) for key in keys for output in outputs]
        own = Job(streaming.extents_of(pieces[c]), job.axes, parts[0].shape, job.place, job.length)
        _run_launch(*each, own, parts)
    return outputs


def _run_launch(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]
) -> list[Data]:
    if (results := _by_components(recipe, inputs, job, given)) is not None:
        return results
    if not recipe.kind:  # A custom op's graphs are among the roots, and have no elements.
        roots = spans.hoisted(recipe.key[2], inputs, job.shape, job.place)
        recipe, inputs = _rewritten(recipe, inputs, roots)
    if fusing.Pairs.suit(recipe, inputs, job.shape, job.place):
        recipe, inputs = _rewritten(recipe, inputs, with_rough_divisions(recipe, inputs))
    if (found := fusing.fused(recipe, inputs, job, given)) is not None:
        return delivered(found, given)
    work = operations(recipe.key[2], inputs, job.shape)
    blocks = Blocks(_run_block, held_of(inputs, job.place, True), work)
    return blocks.run_all(recipe, inputs, job, given, False)


def _only_stores(recipe: Recipe, inputs: Sequence[Any], job: Job) -> bool:
    """Whether the results are just those of an inner reduction."""
    x = inputs[0]
    return type(x) is Inner and x.shape == job.shape and recipe is storing(load(x))[0]


def _run_settled(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any], progress: bool
) -> list[Data]:
    place = job.place
    if 0 in job.shape:
        return run(recipe, inputs, job, given)
    if any(map(pairwise.is_unrolled, inputs)):
        roots = pairwise.with_short_axes_unrolled(_roots(recipe, inputs))
        recipe, inputs = _rewritten(recipe, inputs, roots)
    if _only_stores(recipe, inputs, job):
        return [_store(inputs[0], place, progress, next(iter(given), None))]
    is_streamed = place.is_mixed and type(job) is Job and streaming.streams(inputs, job, False)
    if is_streamed and not spans.are_pairs(inputs, job.shape):
        return in_pieces(recipe, inputs, job, given, progress, streaming.FROM_HOST)
    inputs = with_sides_stored(inputs, place)
    work = operations(recipe.key[2], inputs, job.shape)
    launches = Blocks(_run_launch, held_of(inputs, place, False), work)
    return launches.run_all(recipe, inputs, job, given, progress)


def with_sides_stored(inputs: Sequence[Any], place: Place) -> list[Any]:
    is_named = pairwise.is_named
    room = SMALL_BYTES // max(4 * sum(map(is_named, inputs)), 1)
    return [pairwise.with_small_sides_stored(x, place, room) if is_named(x) else x for x in inputs]


def _sum_by_tiles(
    inner: Inner, recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]
) -> list[Data]:
    """Runs a block of the fold that gives the results of a named loop."""
    place, loop = job.place, pairwise.way_of(inner.base)
    sides = pairwise.sides_of(_roots(recipe, inputs)[0], loop)
    x, y = (pairwise.side_at(side, job.shape, place) for side in sides)
    is_whole = math.prod(inner.base.extents) <= pairwise.LONGEST_WHOLE
    if (found := tiled(loop, x, y, job.axes, place, force=is_whole)) is None:
        return _run_block(recipe, inputs, job, given)
    if not recipe.unfinished:
        return delivered([found.stored()], given)
    sums = load(found.stored())
    own = Job(job.result_shape, (), job.result_shape, place, None)
    return run(*prepare(*recipe.key[:2], [sums], True), own, given)


def _job_of(inner: Inner, place: Place) -> Job:
    shape, length = inner.shape + inner.base.extents, math.prod(inner.base.extents)
    return Job(shape, tuple(range(inner.ndim, len(shape))), inner.shape, place, length)


def _fold_of(inner: Inner, place: Place) -> tuple[Recipe, list[Any]]:
    base = inner.base
    return prepare_inner(base.op, opened(inner), math.prod(base.extents), place.device == "cpu")


def _store(inner: Inner, place: Place, progress: bool = False, out: Data | None = None) -> Data:
    """The elements of an Inner that has been settled."""
    base, length = inner.base, math.prod(inner.base.extents)
    if pairwise.is_unrolled(inner):
        job = Job(inner.shape, (), inner.shape, place, None)
        return _run_settled(*storing(pairwise.unrolled(inner)), job, [out], progress)[0]
    (inner,) = with_sides_stored([inner], place)
    job, shape = _job_of(inner, place), inner.shape + base.extents
    recipe, inputs = _fold_of(inner, place)
    if not pairwise.is_named(inner):
        return _run_settled(recipe, inputs, job, [out], progress)[0]
    sides, itemsize = pairwise.named_sides(inner)[1], inner.dtype.itemsize
    held = [Held(spans.span_under(x), itemsize) for x in sides if not pairwise.is_at(x, place)]
    if out is not None:  # The sums are copied there.
        held.append(Held(spans.span_along(range(inner.ndim), shape), itemsize))
    work = _inner_operations(inner)
    blocks = Blocks(
        functools.partial(_sum_by_tiles, inner), held, work, length > pairwise.LONGEST_WHOLE
    )
    return blocks.run_all(recipe, inputs, job, [out], progress)[0]


def _store_together(inners: Sequence[Inner], place: Place, progress: bool) -> Sequence[Data]:
    """Several reductions of one graph. Folds share a pass, as a mean and a variance may."""
    (first, *others), ops = inners, [x.base.op for x in inners]
    are_folds = all(pairwise.way_of(x.base) == "fold" for x in inners)
    if others and are_folds and (together := prepare_together(ops, first.base.node, place)):
        return _run_settled(*together, _job_of(first, place), (), progress)
    return [_store(x, place, progress) for x in inners]


def settled(
    form: bytes, inputs: Sequence[Any], shape: Shape, place: Place, progress: bool
) -> tuple[Node, ...]:
    """Some graphs, once those of their inner results that are worth it have been stored."""
    store = functools.partial(_store_together, place=place, progress=progress)
    return settling.settled(form, inputs, shape, store) or _core.graphs(form, inputs)[1]


def run_nested(recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]) -> list[Data]:
    """As `run`."""
    place, x = job.place, inputs[0]
    size = math.prod(job.result_shape) * sum(recipe.dtypes[at].itemsize for at in recipe.results)
    if size > SMALL_BYTES:  # Results that cannot fit are refused before any work is done.
        given = streaming.outputs_for(recipe, job, given, place)
    if _only_stores(recipe, inputs, job) and x.size and pairwise.way_of(x.base) == "fold":
        (recipe, inputs), job = _fold_of(x, place), _job_of(x, place)
    progress = place.take_progress()
    store = functools.partial(_store_together, place=place, progress=progress)
    if roots := settling.settled(recipe.key[2], inputs, job.shape, store):
        recipe, inputs = prepare(*recipe.key[:2], roots, recipe.unfinished)
    return _run_settled(recipe, inputs, job, given, progress)

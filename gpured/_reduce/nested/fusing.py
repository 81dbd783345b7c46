"""Folds that take their inner results straight from a GPU's registers, and store none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from gpured import _core
from gpured._base.dtypes import INT64
from gpured._eval.recipe import Job, Pass, Recipe, run
from gpured._eval.terms import Shape
from gpured._ir.graph import Node
from gpured._memory.inner import SMALL_BYTES, Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.nested import pairwise, spans
from gpured._reduce.ops import plain_names
from gpured._reduce.pieces import Partial, Pieces, kept
from gpured._reduce.tiled import Tiled, tiled
from gpured._reduce.topk import Best

_MOST_INNERS = 4
_LEAST_ROWS = 8  # With fewer, an ordinary fold reads little more than a job over pairs would.
_EXTREMES = {
    False: {"min", "amin", "minimum", "argmin"},
    True: {"max", "amax", "maximum", "argmax"},
}


class _DeclinedError(Exception):
    """No kernel takes the job, and nothing has been written."""


class _PairsJob(Job):
    __slots__ = ("inners", "top")
    inners: list[tuple[Any, ...]]
    top: tuple[int, bool] | None

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> None:
        how = self.place.device, "pairs", self.inners, self.top
        if not _core.run(main.program, values, outputs, self.shape, self.axes, *how):
            raise _DeclinedError


class Pairs:
    """The inputs of a job over pairs, with a stand-in for each inner result."""

    def __init__(self, inputs: Sequence[Any], place: Place) -> None:
        self._inputs, self._inners, self._place = list(inputs), [], place
        self._spans = [spans.span_of(x) for x in inputs if type(x) is not Inner]
        for position, x in enumerate(inputs):
            if type(x) is Inner:
                loop, sides, shape = pairwise.named_sides(x)
                arrays = [pairwise.side_at(side, shape, place) for side in sides]
                self._inputs[position] = place.empty((), x.dtype)
                self._inners.append((loop, position, *arrays))
                self._spans += [spans.span_of(side) >> 1 for side in arrays]

    @staticmethod
    def suit(recipe: Recipe, inputs: Sequence[Any], shape: Shape, place: Place) -> bool:
        inners = [x for x in inputs if type(x) is Inner]
        if place.device == "cpu" or recipe.kind or not spans.are_pairs(inputs, shape):
            return False
        if not inners:
            return math.prod(shape) >= spans.LEAST_ELEMENTS
        # Checks of the input, and the search for a bad index, have no inner results to read.
        is_one_pass = recipe.passes[0] is recipe.main and not recipe.gathers
        are_short = all(
            pairwise.is_named(x) and math.prod(x.base.extents) <= pairwise.SHORT for x in inners
        )
        return is_one_pass and are_short and len(inners) <= _MOST_INNERS

    def has_rows(self, shape: Shape, axes: Shape) -> bool:
        """Whether enough results meet the same columns."""
        reduced = spans.span_along(axes, shape)
        columns = spans.joined(span for span in self._spans if span & reduced)
        return bool(reduced) and spans.size_of(~columns & ~reduced, shape) >= _LEAST_ROWS

    def run(
        self, recipe: Recipe, job: Job, given: Sequence[Any], top: Any = None
    ) -> list[Data] | None:
        """As `run`, or None if no kernel takes it."""
        own = _PairsJob(job.shape, job.axes, job.result_shape, self._place, job.length)
        own.inners, own.top = self._inners, top
        try:
            if top is None:
                return run(recipe, self._inputs, own, given)
            own.run_main(
                recipe, recipe.passes[0], list(map(self._place.fetch, self._inputs)), list(given)
            )
        except _DeclinedError:
            return None
        return list(given)


def _merged_down(pieces: Pieces, states: Sequence[Data], length: int, place: Place) -> Partial:
    """Merges states along their first axis, each of which has `length` elements."""
    whole, odd = len(states[0]) * length, []

    def rows(key: Any) -> Partial:
        return Partial(tuple([x[key] for x in states]), 0)

    while (n := len(states[0])) > 1:
        odd += [rows(n - 1)] * (n % 2)
        states = pieces.merge(rows(slice(n // 2)), rows(slice(n // 2, n // 2 * 2)), place).states
    total = rows(0)
    for partial in odd:
        total = pieces.merge(total, partial, place)
    return Partial(total.states, whole)


def _by_rows(
    pairs: Pairs, recipe: Recipe, inputs: Sequence[Any], job: Job, axis: int
) -> Sequence[Data] | None:
    """Reduces one axis as the columns, and then the others, as for the total energy of a system."""
    shape, place, pieces = job.shape, job.place, Pieces(recipe, inputs)
    own, left = kept(shape, (axis,)), kept(shape, job.axes)
    if any(fold.traits.has_index for fold in recipe.folds):
        return None
    if math.prod(own) * pieces.state_bytes > SMALL_BYTES:
        return None
    # The states are laid out with the axes that are still to be reduced first.
    first = [a - (a > axis) for a in job.axes if a != axis]
    order = [*first, *kept(range(len(own)), first)]
    outputs = pieces.head.passes[-1].outputs
    states = [place.empty((*[own[a] for a in order], *x.inner), x.dtype) for x in outputs]
    views = [x.transpose(*map(order.index, range(len(own))), len(own)) for x in states]
    if pairs.run(pieces.head, Job(shape, (axis,), own, place, None), views) is None:
        return None
    states = [x.reshape(-1, *left, x.shape[-1]) for x in states]
    total = _merged_down(pieces, states, shape[axis], place)
    if recipe.unfinished:
        return total.states
    return pieces.finish(total, job.result_shape, place, sounds=job.length is not None)


def _over_pairs(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]
) -> Sequence[Data] | None:
    pairs = Pairs(inputs, job.place)
    if pairs.has_rows(job.shape, job.axes) and (found := pairs.run(recipe, job, given)):
        return found
    for axis in sorted(job.axes, key=lambda a: -job.shape[a]) if len(job.axes) > 1 else ():
        if pairs.has_rows(job.shape, (axis,)):
            return _by_rows(pairs, recipe, inputs, job, axis)
    return None


def as_tiled(inner: Inner, place: Place) -> Tiled | None:
    loop, sides, shape = pairwise.named_sides(inner)
    x, y = (pairwise.side_at(side, shape, place) for side in sides)
    return tiled(loop, x, y, range(inner.ndim, len(shape)), place, force=True)


def _ranked_inner(node: Node) -> Inner | None:
    """The named loop whose results, or whose distances' roots, are all that a graph is."""
    inner = (node.args[0] if node.op == "sqrt" else node).payload
    if not pairwise.is_named(inner):
        return None
    return inner if node.op != "sqrt" or pairwise.way_of(inner.base) == "distance" else None


def best_by_tiles(
    node: Node,
    shape: Shape,
    axis: int,
    k: int,
    largest: bool,
    place: Place,
    nan_first: bool = False,
) -> Best | None:
    """The k best of an inner result, or of its root, along an axis, which becomes the last."""
    inner = _ranked_inner(node)
    if place.device == "cpu" or inner is None or inner.shape != shape:
        return None
    found = as_tiled(inner, place)
    return found and found.best(axis, k, largest, nan_first, node.op == "sqrt")


def extreme_wanted(recipe: Recipe, inputs: Sequence[Any], job: Job) -> bool | None:
    """Whether the job asks only for the largest of an inner result or its root, or the least."""
    names = plain_names(recipe)
    if not names or len(job.axes) != 1 or len(inputs) != 1 or type(inputs[0]) is not Inner:
        return None
    dtypes = [INT64 if name.startswith("arg") else inputs[0].dtype for name in names]
    if [node.op for node in _core.graphs(recipe.key[2], inputs)[0][1:]] not in ([], ["sqrt"]):
        return None
    if dtypes != [recipe.dtypes[position] for position in recipe.results]:
        return None
    return next((largest for largest, own in _EXTREMES.items() if own.issuperset(names)), None)


def _extreme_by_tiles(recipe: Recipe, inputs: Sequence[Any], job: Job) -> Sequence[Data] | None:
    if (largest := extreme_wanted(recipe, inputs, job)) is None:
        return None
    node = _core.graphs(recipe.key[2], inputs)[1][0]
    if (best := best_by_tiles(node, job.shape, job.axes[0], 1, largest, job.place, True)) is None:
        return None
    results = [best[name.startswith("arg")] for name in plain_names(recipe)]
    return [x.reshape(job.result_shape) for x in results]


def fused(
    recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any]
) -> Sequence[Data] | None:
    """As `run`, though it may ignore `given`; or None if the inner results have to be stored."""
    if type(job) is not Job or not recipe.folds:
        return None
    if Pairs.suit(recipe, inputs, job.shape, job.place):
        return _over_pairs(recipe, inputs, job, given)
    return _extreme_by_tiles(recipe, inputs, job)

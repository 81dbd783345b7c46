"""Reducing in pieces: what an Accumulator, streaming and Dask have in common.

Each piece runs a recipe as far as its states. Those are merged, and the recipe resumes from them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64
from gpured._core import Frame
from gpured._eval.elementwise import evaluate, store
from gpured._eval.recipe import Job, Pass, Recipe, recipe_for, run
from gpured._eval.terms import Shape
from gpured._ir.composites import where
from gpured._ir.graph import Node, constant, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._memory.tables import Table
from gpured._reduce.custom import over_states

NO_INDEX = np.iinfo(INT64).max


def kept(shape: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple([n for axis, n in enumerate(shape) if axis not in axes])


def cut(x: Any, piece: Sequence[slice]) -> Any:
    """The part of an input in a piece of the whole. What is broadcast keeps one element."""
    if not hasattr(x, "strides"):
        return x
    axes = zip(x.shape, x.strides, piece[len(piece) - x.ndim :], strict=True)
    return x[*(s if n == 0 or (n > 1 and stride) else slice(1) for n, stride, s in axes), ...]


class Partial(NamedTuple):
    """The states of some results after `length` elements each. They are never changed."""

    states: tuple[Data, ...]
    length: int

    def fetched(self, place: Place) -> Partial:
        states = map(place.fetch, self.states)
        # An array that has come over a network may lie anywhere in its message.
        aligned = [np.require(x, None, "A") if type(x) is np.ndarray else x for x in states]
        return Partial(tuple(aligned), self.length)


class Span(NamedTuple):
    """Where a piece lies along one reduced axis, which has `whole` elements."""

    start: int
    extent: int
    whole: int


def _position_in_whole(index: Node, spans: Sequence[Span]) -> Node:
    parts, rest, step = [], index, 1
    for span in reversed(spans):
        along = call("add", call("remainder", rest, span.extent), span.start)
        parts.append(call("multiply", along, step))
        rest, step = call("floor_divide", rest, span.extent), step * span.whole
    position = functools.reduce(functools.partial(call, "add"), parts, constant(0, INT64))
    return where(call("equal", index, NO_INDEX), index, position)


class _FromStates(Job):
    __slots__ = ("partial",)
    reads_input = False
    partial: Partial

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> None:
        (states, length), device = self.partial, self.place.device
        _core.run(main.program, states, outputs, self.result_shape, (), device, "finish", length)


class Pieces:
    """A recipe of built-in ops, in pieces. A state is an array of words for each fold."""

    is_ordered = False  # Whether pieces must follow each other in C order along the reduced axes.

    def __init__(self, recipe: Recipe, inputs: Sequence[Any]) -> None:
        self.recipe, self.head = recipe, recipe_for(*recipe.key, True)
        # Just the constants.
        self.inputs = [None if hasattr(x, "shape") or type(x) is Table else x for x in inputs]

    @property
    def state_bytes(self) -> int:
        """For each result."""
        assert self.head.main
        return sum(out.dtype.itemsize * math.prod(out.inner) for out in self.head.main.outputs)

    def fold(
        self,
        inputs: Sequence[Any],
        shape: Shape,
        axes: Shape,
        place: Place,
        run: Callable[..., list[Data]] = run,
    ) -> Partial:
        states = run(self.head, inputs, Job(shape, axes, kept(shape, axes), place, None), ())
        return Partial(tuple(states), math.prod([shape[axis] for axis in axes]))

    def located(self, partial: Partial, spans: Sequence[Span], place: Place) -> Partial:
        """The same, with any positions in it counted in the whole and not in the piece."""
        states = list(partial.states)
        for i, fold in enumerate(self.head.folds):
            if fold.traits.has_index and partial.length:
                states[i] = evaluate(load(states[i]), states[i].shape, place)
                indices = states[i][..., -1]
                index = Node("cast", INT64, (load(indices),))
                store(indices, _position_in_whole(index, spans), Frame(indices.shape))
        return Partial(tuple(states), partial.length)

    def merge(self, first: Partial, second: Partial, place: Place) -> Partial:
        assert self.head.main
        states = [place.empty(state.shape, state.dtype) for state in first.states]
        both, shape = first.states + second.states, states[0].shape[:-1]
        _core.run(self.head.main.program, both, states, shape, (), place.device, "merge")
        return Partial(tuple(states), first.length + second.length)

    def finish(self, partial: Partial, shape: Shape, place: Place, sounds: bool) -> list[Data]:
        """The results, whose `shape` may have the reduced axes as 1.

        `sounds` says whether the alarms that the length decides are still to be sounded.
        """
        job = _FromStates((), (), shape, place, partial.length if sounds else None)
        job.partial = partial
        return run(self.recipe, self.inputs, job)


class OrderedPieces(Pieces):
    """The same for a custom op. Its states are its fields, and there are none for no elements.

    The op's own kernel merges them, as a reduction along an axis of two.
    """

    is_ordered = True

    def fold(
        self,
        inputs: Sequence[Any],
        shape: Shape,
        axes: Shape,
        place: Place,
        run: Callable[..., list[Data]] = run,
    ) -> Partial:
        is_empty = any(shape[axis] == 0 for axis in axes)
        return Partial((), 0) if is_empty else super().fold(inputs, shape, axes, place, run)

    def merge(self, first: Partial, second: Partial, place: Place) -> Partial:
        if not first.length or not second.length:
            return first if first.length else second
        pairs = [place.empty((2, *state.shape), state.dtype) for state in first.states]
        for pair, *sides in zip(pairs, first.states, second.states, strict=True):
            for side, state in enumerate(sides):
                _core.transfer(pair[side, ...], state)
        recipe, inputs = over_states(self.recipe, self.inputs, pairs)
        states, _ = Pieces(recipe, inputs).fold(inputs, pairs[0].shape, (0,), place)
        return Partial(states, first.length + second.length)

    def finish(self, partial: Partial, shape: Shape, place: Place, sounds: bool) -> list[Data]:
        states = [state.reshape((1, *shape)) for state in partial.states] or [
            place.empty((0, *shape), self.head.dtypes[position]) for position in self.head.results
        ]
        recipe, inputs = over_states(self.recipe, self.inputs, states)
        return run(recipe, inputs, Job(states[0].shape, (0,), shape, place, None))


def in_pieces(recipe: Recipe, inputs: Sequence[Any]) -> Pieces:
    return (OrderedPieces if recipe.kind else Pieces)(recipe, inputs)

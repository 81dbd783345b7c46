"""Reducing in pieces: what an Accumulator, streaming and Dask have in common.

Each piece is folded to the reducers' own states, and the core merges and finishes those.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import INT64, DType
from gpured._base.layout import Layout
from gpured._eval.elementwise import evaluate, store
from gpured._eval.execution import execute
from gpured._eval.terms import Frame, Shape, Term
from gpured._ir.compiler import Fold, Result, compile_results, folds_of
from gpured._ir.composites import where
from gpured._ir.graph import Graft, Node, constant, load
from gpured._ir.lowering import call
from gpured._memory.transfer import transfer

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place
    from gpured._reduce.custom import CustomReduction

WORD = np.dtype(np.uint64)
NO_INDEX = np.iinfo(INT64).max
_REDUCERS = [row[0] for row in _core.REDUCERS]

# A piece of a shape. Every slice has a start and a stop within it, and no step.
Box = tuple[slice, ...]


def extents(box: Box) -> Shape:
    return tuple([s.stop - s.start for s in box])


def kept(shape: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple([n for axis, n in enumerate(shape) if axis not in axes])


def cut(operand: Any, shape: Shape, box: Box) -> Any:
    """The part of an operand in `box`. An array keeps one element where it is broadcast."""
    if isinstance(operand, Layout):
        return _layout.index(_layout.broadcast(operand, shape), box)
    axes = zip(operand.shape, operand.strides, box[len(box) - operand.ndim :], strict=True)
    return operand[*(s if n != 1 and stride else slice(0, 1) for n, stride, s in axes), ...]


def grafted_result(result: Result, graft: Graft) -> Result:
    def grafted(fold: Fold) -> Fold:
        return fold._replace(value=graft(fold.value), mask=fold.mask and graft(fold.mask))

    return result._replace(
        first=grafted(result.first), second=result.second and grafted(result.second)
    )


class Blank(NamedTuple):
    """The payload of a load whose array is yet to come."""

    number: int


class Blanking(Graft):
    """Takes the operands out of graphs, and lists them."""

    def __init__(self) -> None:
        super().__init__(self._blank)
        self.operands: list[Any] = []

    def _blank(self, old: Node) -> Node:
        self.operands.append(old.payload)
        return old.loading(Blank(len(self.operands) - 1))


class Partial(NamedTuple):
    """The states of some outputs after `length` elements each. They are never changed."""

    states: tuple[Data, ...]
    length: int

    def fetched(self, place: Place) -> Partial:
        states = [place.fetch(state) for state in self.states]
        # An array that has come over a network may lie anywhere in its message.
        aligned = [np.require(x, None, "A") if type(x) is np.ndarray else x for x in states]
        return Partial(tuple(aligned), self.length)


class Span(NamedTuple):
    """Where a piece lies along one reduced axis, which has `whole` elements."""

    start: int
    extent: int
    whole: int


def spans(box: Box, shape: Shape, axes: Sequence[int]) -> list[Span]:
    return [Span(box[a].start, box[a].stop - box[a].start, shape[a]) for a in sorted(axes)]


class Reducer(Protocol):
    """A reduction that can be done in pieces."""

    @property
    def dtypes(self) -> Sequence[DType]:
        """Those of its outputs."""

    @property
    def is_ordered(self) -> bool:
        """Whether pieces must follow each other in C order along the reduced axes."""

    @property
    def state_bytes(self) -> int:
        """For each output."""

    def grafted(self, graft: Graft) -> Reducer: ...

    def run(self, shape: Shape, axes: Shape, result_shape: Shape, place: Place) -> list[Data]:
        """The whole reduction, in one piece."""

    def fold(self, shape: Shape, axes: Shape, place: Place) -> Partial: ...

    def located(self, partial: Partial, piece: Sequence[Span], place: Place) -> Partial:
        """The same, with any positions in it counted in the whole and not in the piece."""

    def merge(self, first: Partial, second: Partial, place: Place) -> Partial: ...

    def finish(self, partial: Partial, shape: Shape, place: Place) -> list[Data]:
        """The outputs, whose `shape` may have the reduced axes as 1."""


def stored_words(fold: Fold) -> int:
    return _core.stored_words(_REDUCERS.index(fold.reducer), _core.dtype_id(fold.value.dtype))


def _position_in_whole(index: Node, piece: Sequence[Span]) -> Node:
    parts, rest, step = [], index, 1
    for span in reversed(piece):
        along = call("add", call("remainder", rest, span.extent), span.start)
        parts.append(call("multiply", along, step))
        rest, step = call("floor_divide", rest, span.extent), step * span.whole
    position = functools.reduce(functools.partial(call, "add"), parts, constant(0, INT64))
    return where(call("equal", index, NO_INDEX), index, position)


class Folds:
    """The Reducer for the built-in ops. A state is an array of words for each fold."""

    is_ordered = False

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.folds = folds_of(results)
        self.dtypes = [result.dtype for result in results]
        self._unfinished = [Result("STATE", WORD, fold) for fold in self.folds]

    @property
    def state_bytes(self) -> int:
        return WORD.itemsize * sum(map(stored_words, self.folds))

    def grafted(self, graft: Graft) -> Folds:
        return Folds([grafted_result(result, graft) for result in self.results])

    def run(self, shape: Shape, axes: Shape, result_shape: Shape, place: Place) -> list[Data]:
        outputs = [place.empty(result_shape, dtype) for dtype in self.dtypes]
        execute(compile_results(self.results), outputs, shape, axes, place)
        return outputs

    def fold(self, shape: Shape, axes: Shape, place: Place) -> Partial:
        states = [place.empty((*kept(shape, axes), stored_words(f)), WORD) for f in self.folds]
        execute(compile_results(self._unfinished), states, shape, axes, place)
        return Partial(tuple(states), math.prod([shape[axis] for axis in axes]))

    def located(self, partial: Partial, piece: Sequence[Span], place: Place) -> Partial:
        states = list(partial.states)
        for i, fold in enumerate(self.folds):
            if fold.reducer in ("arg_extreme", "complex_extreme") and partial.length:
                states[i] = evaluate(load(states[i]), states[i].shape, place)
                indices = states[i][..., -1]
                index = Node("cast", INT64, (load(indices),))
                store(indices, Term(_position_in_whole(index, piece), Frame(indices.shape)))
        return Partial(tuple(states), partial.length)

    def merge(self, first: Partial, second: Partial, place: Place) -> Partial:
        program = compile_results(self._unfinished).program
        states = [place.empty(state.shape, WORD) for state in first.states]
        for i, arrays in enumerate(zip(states, first.states, second.states, strict=True)):
            _core.merge_states(program, i, *arrays)
        return Partial(tuple(states), first.length + second.length)

    def finish(self, partial: Partial, shape: Shape, place: Place) -> list[Data]:
        program = compile_results(self.results).program
        state_of = dict(zip(self.folds, partial.states, strict=True))
        outputs = [place.empty(shape, dtype) for dtype in self.dtypes]
        for i, (result, output) in enumerate(zip(self.results, outputs, strict=True)):
            first, second = state_of[result.first], state_of[result.second or result.first]
            _core.finish_states(program, i, output, first, second, partial.length)
        return outputs


class Ordered:
    """The Reducer for a custom op. Its states are its fields, and there are none for no elements.

    The op's own kernel merges them, as a reduction along an axis of two.
    """

    is_ordered = True

    def __init__(self, custom: CustomReduction) -> None:
        self._custom = custom
        self.dtypes = [value.dtype for value in custom.inputs[0]]
        self.state_bytes = sum(dtype.itemsize for dtype in self.dtypes) + 1

    def grafted(self, graft: Graft) -> Ordered:
        values, mask = self._custom.inputs
        grafted = list(map(graft, values)), mask and graft(mask)
        return Ordered(self._custom.over(*grafted, ()))

    def _over(self, shape: Shape) -> CustomReduction:
        return self._custom.over(*self._custom.inputs, shape)

    def _over_states(self, states: Sequence[Data]) -> CustomReduction:
        nodes, count = list(map(load, states)), len(self.dtypes)
        return self._custom.over(nodes[:count], next(iter(nodes[count:]), None), states[0].shape)

    def run(self, shape: Shape, axes: Shape, result_shape: Shape, place: Place) -> list[Data]:
        return self._over(shape).along(axes, result_shape, place)

    def fold(self, shape: Shape, axes: Shape, place: Place) -> Partial:
        length = math.prod([shape[axis] for axis in axes])
        states = self._over(shape).unfinished(axes, kept(shape, axes), place) if length else []
        return Partial(tuple(states), length)

    def located(self, partial: Partial, piece: Sequence[Span], place: Place) -> Partial:
        return partial

    def merge(self, first: Partial, second: Partial, place: Place) -> Partial:
        if not first.length or not second.length:
            return first if first.length else second
        shape = first.states[0].shape
        pairs = [place.empty((2, *shape), state.dtype) for state in first.states]
        for pair, *sides in zip(pairs, first.states, second.states, strict=True):
            for side, state in enumerate(sides):
                transfer(pair[side, ...], state)
        states = self._over_states(pairs).unfinished((0,), shape, place)
        return Partial(tuple(states), first.length + second.length)

    def finish(self, partial: Partial, shape: Shape, place: Place) -> list[Data]:
        states = [state.reshape((1, *shape)) for state in partial.states]
        nothing = (place.empty((0, *shape), dtype) for dtype in self.dtypes)
        return self._over_states(states or list(nothing)).along((0,), shape, place)

"""The three ways to cut an axis into parts, and the job that folds each part."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64
from gpured._core import Frame
from gpured._eval.elementwise import as_program, evaluate, with_small_inners_stored
from gpured._eval.recipe import Job, Pass, Recipe, run
from gpured._eval.runs import Runs
from gpured._eval.sorting import sorted_with_order
from gpured._eval.terms import Shape
from gpured._ir.graph import Node, cast, constant, load, substituted
from gpured._ir.lowering import call
from gpured._ir.statistics import Options
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.distinct import Wanted, distinct
from gpured._reduce.ops import prepare_ops
from gpured._trace.tracing import Traced

_MOST_PAIRS = 2**63

Refusal = Callable[[int], None]  # Raises for the offset or the label at a position.


class Spans(NamedTuple):
    """Part i has the rows `order[starts[i]:stops[i]]`. With no order, rows are in their own."""

    starts: Data
    stops: Data
    order: Data | None = None


class Parts:
    """Which of `n_rows` rows are in each of `count` parts."""

    name: str  # Of one part, in errors.
    kind: tuple[Any, ...]  # For `_core.run`.

    def __init__(self, count: int, n_rows: int, place: Place, refuse: Refusal | None) -> None:
        self.count, self.n_rows, self.place, self.refuse = count, n_rows, place, refuse

    def offsets(self) -> Data:
        """Where each part begins, and then where the last ends. They may be unchecked."""
        raise NotImplementedError

    @functools.cached_property
    def spans(self) -> Spans:
        offsets = self.offsets()
        return Spans(offsets[:-1], offsets[1:])

    def result_shape(self, shape: Shape, axis: int) -> Shape:
        return (*shape[:axis], self.count, *shape[axis + 1 :])

    def fold(
        self, ops: dict[str, Node], shape: Shape, axis: int = 0, mask: Node | None = None
    ) -> list[Data]:
        """Each op of its own values, with 0 for an empty part."""
        traced = Traced(tuple(ops.values()), Frame(shape), True)
        options = Options(fill_value=0)
        prepared = prepare_ops(tuple(ops), True, traced, mask, options, self.name, warns=False)
        return run(*prepared, PartsJob(self, shape, axis))


class PartsJob(Job):
    """Folds values of some shape, with a result for each part in place of the axis."""

    def __init__(self, parts: Parts, shape: Shape, axis: int, is_custom: bool = False) -> None:
        super().__init__(shape, (axis,), parts.result_shape(shape, axis), parts.place, None)
        self._parts, self._is_custom = parts, is_custom

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> None:
        parts, place = self._parts, self.place
        kind: tuple[Any, ...] = (*recipe.kind, parts.offsets()) if self._is_custom else parts.kind
        bad, empty = _core.run(
            main.program, values, outputs, self.shape, self.axes, place.device, *kind
        )
        if bad is not None and parts.refuse:
            parts.refuse(bad)
        if empty is None or recipe.filled is None:
            return
        if self._is_custom:
            values[recipe.filled] = outputs[-1]
        else:
            column = parts.offsets()[:, *[None] * (len(self.shape) - self.axes[0] - 1)]
            differ = call("not_equal", load(column[1:]), load(column[:-1]))
            values[recipe.filled] = evaluate(differ, column[1:].shape, place)

    def of_strip(self, piece: Sequence[slice]) -> PartsJob:
        shape = tuple([s.stop - s.start for s in piece])
        return PartsJob(self._parts, shape, self.axes[0], self._is_custom)

    def name_result(self, position: int) -> str:
        (axis,), shape = self.axes, self.result_shape
        return f"{self._parts.name} {position // math.prod(shape[axis + 1 :]) % shape[axis]}"


def fetched(x: Node, place: Place) -> Node:
    """The graph with its arrays at `place`, so that they are uploaded, or worked out, once."""
    x = with_small_inners_stored(x, place)
    if not place.is_mixed:
        return x
    return substituted([x], lambda y: y if type(y) is Inner else place.fetch(y))[0]


def positions(n_rows: int, start: int = 0) -> Node:
    return load(_core.Counter(start, n_rows, (1,)))


class Consecutive(Parts):
    name = "run"

    def __init__(self, runs: Runs, n_rows: int, place: Place) -> None:
        super().__init__(runs.count, n_rows, place, None)
        self._runs, self.kind = runs, ("runs", runs.marks)

    def offsets(self) -> Data:
        return self._runs.offsets()


class Segments(Parts):
    name = "segment"

    def __init__(self, offsets: Data, n_rows: int, place: Place, refuse: Refusal) -> None:
        super().__init__(offsets.shape[0] - 1, n_rows, place, refuse)
        self._offsets, self.kind = offsets, ("segments", offsets)

    def offsets(self) -> Data:
        return self._offsets

    @functools.cached_property
    def spans(self) -> Spans:
        self.fold({"sum": constant(0, INT64)}, (self.n_rows, 0))  # It only checks the offsets.
        return super().spans


class Groups(Parts):
    name = "group"

    def __init__(
        self, labels: Node, size: int, n_rows: int, place: Place, refuse: Refusal | None = None
    ) -> None:
        super().__init__(size, n_rows, place, refuse)
        self._labels = labels
        self.kind = ("groups", size, *as_program(labels, (n_rows,), place))

    def in_order(self) -> tuple[Node, Data]:
        """The labels sorted, which must all be good, and the row that each came from."""
        narrow = cast(self._labels, np.min_scalar_type(-self.count - 1))  # It sorts sooner.
        labels, order = sorted_with_order((narrow, Frame((self.n_rows,))), 0, self.place)
        return cast(load(labels), self._labels.dtype), order

    @functools.cached_property
    def spans(self) -> Spans:
        shape = (self.n_rows,)
        if self.refuse:
            self.fold({"any": constant(0, INT64)}, shape)  # It only checks the labels.
        labels, order = self.in_order()
        ends = {"min": positions(self.n_rows), "max": positions(self.n_rows, 1)}
        starts, stops = Groups(labels, self.count, self.n_rows, self.place).fold(ends, shape)
        return Spans(starts, stops, order)


def numbered(keys: Sequence[Node], n_rows: int, place: Place) -> tuple[Node, Data]:
    """Each row's place among the distinct tuples of keys, in order, and the first row of each."""

    def number(key: Node) -> tuple[Node, Data]:
        wanted = Wanted(firsts=True, inverse=True)
        _, firsts, inverse = distinct((key, Frame((n_rows,))), place, wanted)
        return load(inverse), firsts

    labels, firsts = number(keys[0])
    for later, later_firsts in map(number, keys[1:]):
        if firsts.size * later_firsts.size > _MOST_PAIRS:
            raise ValueError("two keys of a tuple cannot both have billions of distinct values")
        scaled = call("multiply", cast(labels, INT64), later_firsts.size)
        labels, firsts = number(call("add", scaled, later))
    return labels, firsts

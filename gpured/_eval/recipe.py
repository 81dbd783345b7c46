"""Recipes, their one cache, and the one function that runs them.

A recipe is all that can be worked out about a call from its settings and the form of its graphs:
a list of passes, each one program. The passes share a list of values, which starts as the graphs'
inputs and grows by their outputs. A job says what those passes run over.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import BOOL, INT64, DType
from gpured._eval.bounds import check_gathers
from gpured._eval.terms import Shape
from gpured._ir.folds import Fold, Result
from gpured._ir.graph import Node, nodes_of
from gpured._ir.lowering import NEGATIVE_POWER, call
from gpured._ir.statistics import Alarm
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place

# Adds a recipe's passes, given its settings and its graphs, and returns the loads of its results.
Writer = Callable[["Recipe", Any, list[Node]], Sequence[Node]]


class Output(NamedTuple):
    position: int  # Among the values.
    dtype: DType
    inner: Shape = ()  # Axes after those of the results.


class Pass(NamedTuple):
    """It runs over the job's input if it comes before the main pass, and else over the results."""

    program: _core.Program
    outputs: tuple[Output, ...] = ()
    # A check has no outputs. Its program folds to one bool, which says whether this is due.
    alarm: Alarm | None = None
    locator: _core.Program | None = None  # Finds the first result that it is due for.
    needs: int | None = None  # A value without which the pass is skipped.
    guard: _core.Program | None = None  # For a lesson. It finds at least what `program` does.


def negative_exponents(roots: Sequence[Node]) -> list[Node]:
    """For each integer power, innermost first: whether its exponent is negative."""
    powers = (node for node in nodes_of(roots) if node.op == "power" and node.dtype.kind == "i")
    exponents = (power.args[1] for power in powers)
    return [call("less", x, 0) for x in exponents if x.op not in ("constant", "parameter")]


class Recipe:
    def __init__(self, write: Writer, settings: Hashable, form: bytes, unfinished: bool) -> None:
        self.key = (write, settings, form)
        # Whether it stops before the results: at the folds' states, or else before the main pass.
        self.unfinished = unfinished
        self.passes: list[Pass] = []
        self.main: Pass | None = None
        self.kind: tuple[Any, ...] = ()  # The main pass's last arguments to `_core.run`.
        self.folds: Sequence[Fold] = ()
        self.by_length: list[Alarm] = []  # Those that the number of elements can decide.
        self.filled: int | None = None  # A value that the job sets if some results are empty.
        nodes, roots = _core.graphs(form, range(len(form)))  # Each leaf holds its input's position.
        self.n_values = len({node.payload for node in nodes if not node.args})
        self.gathers = any(node.op == "table" for node in nodes)
        self.is_nested = any(node.op == "inner" for node in nodes)
        self.results: list[int] = [node.payload for node in write(self, settings, list(roots))]
        self.dtypes = {out.position: out.dtype for step in self.passes for out in step.outputs}

    def __reduce__(self) -> tuple[Any, ...]:
        return recipe_for, (*self.key, self.unfinished)

    def new_value(self, dtype: DType) -> Node:
        self.n_values += 1
        return Node("load", dtype, (), self.n_values - 1)

    def check(
        self, condition: Node, alarm: Alarm, needs: Node | None = None, only_at: Node | None = None
    ) -> None:
        """`only_at` limits it to some positions. A lesson serves any shape, so it ignores that."""

        def search(kind: str, dtype: DType, fold: Fold) -> _core.Program:
            return _core.compile_folds([fold], [Result(kind, dtype, fold)])

        program = guard = search("VALUE", BOOL, Fold("bit_or", condition))
        if only_at:
            condition = call("logical_and", condition, only_at)
            program = search("VALUE", BOOL, Fold("bit_or", condition))
        locator = None
        if "{}" in alarm.message:
            locator = search("INDEX", INT64, Fold("arg_extreme", condition))
        self.passes.append(Pass(program, (), alarm, locator, needs and needs.payload, guard))

    def check_exponents(self, roots: Sequence[Node]) -> None:
        """A kernel cannot raise, so negative integer exponents are looked for beforehand."""
        for is_negative in negative_exponents(roots):
            self.check(is_negative, Alarm(ValueError, NEGATIVE_POWER))

    def add_main(
        self, program: _core.Program, outputs: Sequence[tuple[DType, Shape]]
    ) -> list[Node]:
        loads = [self.new_value(dtype) for dtype, _ in outputs]
        places = (Output(x.payload, *output) for x, output in zip(loads, outputs, strict=True))
        self.main = Pass(program, tuple(places))
        self.passes.append(self.main)
        return loads

    def store(
        self, values: Sequence[Node], over: Sequence[Node] = (), needs: Node | None = None
    ) -> Sequence[Node]:
        """Adds a pass that stores `values`: in new arrays, or `over` those that these load."""
        loads = over or [self.new_value(value.dtype) for value in values]
        outputs = tuple([Output(x.payload, x.dtype) for x in loads])
        program = _core.compile_stores(list(values), list(over))
        self.passes.append(Pass(program, outputs, needs=needs and needs.payload))
        return loads

    @functools.cached_property
    def may_fail_late(self) -> bool:
        """Whether it could raise after its main pass has begun to write."""
        has_more = self.passes[-1] is not self.main
        return has_more or self.gathers or any(fold.traits.is_exact for fold in self.folds)


@functools.lru_cache(maxsize=1024)
def recipe_for(write: Writer, settings: Hashable, form: bytes, unfinished: bool) -> Recipe:
    return Recipe(write, settings, form, unfinished)


def prepare(
    write: Writer, settings: Hashable, roots: Sequence[Node], unfinished: bool = False
) -> tuple[Recipe, list[Any]]:
    """The recipe for some graphs, and the inputs to run it on."""
    form, inputs = _core.number(roots)
    return recipe_for(write, settings, form, unfinished), inputs


class Job:
    """The elements that a recipe runs over, and which of them make each result: those along axes.

    `length` is how many those are, or None if the alarms that depend on it are not this job's.
    """

    __slots__ = ("axes", "length", "place", "result_shape", "shape")
    reads_input = True

    def __init__(
        self, shape: Shape, axes: Shape, result_shape: Shape, place: Place, length: int | None
    ) -> None:
        self.shape, self.axes, self.result_shape = shape, axes, result_shape
        self.place, self.length = place, length

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> Any:
        device = self.place.device
        return _core.run(main.program, values, outputs, self.shape, self.axes, device, *recipe.kind)

    def of_strip(self, piece: Sequence[slice]) -> Job:
        """The job for a piece that has all of the reduced axes."""
        raise NotImplementedError

    def name_result(self, position: int) -> str:
        """What to call the result at a flat position, in an error."""
        return f"result {position}"


def sound_by_length(recipe: Recipe, length: int, result_shape: Shape) -> list[Alarm]:
    """Sounds the alarms that are due whatever the data, and returns them."""
    due = [alarm for alarm in recipe.by_length if length <= alarm.most]
    for alarm in due:
        if alarm.witness is None or 0 not in result_shape:
            alarm.sound()
    return due


def _search(program: _core.Program, dtype: DType, values: Any, shape: Shape, place: Place) -> Any:
    found = _core.empty((), dtype, place.device, place.model)
    _core.run(program, values, [found], shape, range(len(shape)), place.device)
    return found.item()


def _check(step: Pass, alarm: Alarm, values: list[Any], shape: Shape, job: Job) -> None:
    if 0 in shape or not (alarm.is_error or job.place.device == "cpu"):
        return  # A warning is not worth a wait for the GPU.
    if _search(step.program, BOOL, values, shape, job.place):
        position = _search(step.locator, INT64, values, shape, job.place) if step.locator else 0
        alarm.sound(job.name_result(position))


def delivered(results: Sequence[Data], given: Sequence[Any]) -> list[Data]:
    """The results, each copied to the array that is `given` for it, if that is not None."""
    arrays = list(results)
    for i, out in enumerate(given):
        if out is not None and out is not arrays[i]:
            _core.transfer(out, arrays[i])
            arrays[i] = out
    return arrays


def run(recipe: Recipe, inputs: Sequence[Any], job: Job, given: Sequence[Any] = ()) -> list[Data]:
    """An array for each of the recipe's results: the one `given` for it, if that is not None."""
    if recipe.is_nested and job.reads_input and Inner in map(type, inputs):
        return Inner.run(recipe, inputs, job, given)  # type: ignore[no-any-return]
    if given and recipe.kind[:1] == ("ordered",):  # It writes only dense arrays.
        return delivered(run(recipe, inputs, job), given)
    place, sounded = job.place, []
    if recipe.by_length and job.length is not None:
        sounded = sound_by_length(recipe, job.length, job.result_shape)
    gathers = recipe.gathers and job.reads_input
    values: list[Any] = list(map(place.fetch, inputs) if place.is_mixed or gathers else inputs)
    values += [None] * (recipe.n_values - len(values))
    for position, array in zip(recipe.results, given, strict=False):
        values[position] = array

    is_past_main = False
    for step in recipe.passes:
        if step.needs is not None and values[step.needs] is None:
            continue
        if step.alarm:
            if (is_past_main or job.reads_input) and step.alarm not in sounded:
                _check(
                    step, step.alarm, values, job.result_shape if is_past_main else job.shape, job
                )
            continue
        outputs = []
        for position, dtype, inner in step.outputs:
            if values[position] is None:
                values[position] = place.empty(job.result_shape + inner, dtype)
            outputs.append(values[position])
        if is_past_main:
            _core.run(step.program, values, outputs, job.result_shape, (), place.device)
        else:
            job.run_main(recipe, step, values, outputs)
            if gathers and place.has_doubt():
                check_gathers(_core.graphs(recipe.key[2], inputs)[1], job.shape, place)
            is_past_main = True
    return [values[position] for position in recipe.results]

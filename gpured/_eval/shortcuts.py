"""The one way round `run`: a small call that is like an earlier one is repeated from C.

csrc/python/signature.h says which calls are alike. This module writes the lessons.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import is_integral
from gpured._eval.elementwise import storing
from gpured._eval.recipe import Job, Recipe
from gpured._eval.terms import as_argument, combine
from gpured._ir.graph import Node, nodes_of, value_of
from gpured._ir.lowering import loop_dtypes
from gpured._memory.place import Place

# Arguments that mean the same whenever they are equal. A Python function need not.
SETTING_TYPES = (NoneType, int, str, type, np.dtype, np.ufunc, np.integer, BuiltinFunctionType)

# Lowering treats some constants specially, such as powers of two. Outside `power` this is none of
# them, so the program for it serves any number.
_ORDINARY = 3


class Counting(NamedTuple):
    """How a histogram finds its bins: from arrays of edges, or from its labels.

    With edges, the result is a tuple of the cells and a copy of each array.
    """

    edges: tuple[Any, ...]
    # It takes the labels as unsigned, so that a negative one is too large.
    greatest_label: _core.Program | None
    least_bins: int
    most_elements: int  # Of the input, and of the cells.
    is_long: bool
    finish: Callable[..., Any] | None = None  # Makes the call's result from that tuple's items.


class Lesson(NamedTuple):
    program: _core.Program
    # An array, a constant, or for a number that varies: the dtype it must fit, and the program's.
    inputs: tuple[Any, ...]
    model: Any  # The argument whose type the result has.
    out: Any
    axes: int  # One bit each.
    keeps_dims: bool
    too_few: float  # No more elements than this would sound an alarm.
    guards: tuple[_core.Program, ...]  # If one finds anything in the inputs, `run` takes the call.
    checks: tuple[tuple[_core.Program, Callable[[], None]], ...]
    scan: tuple[Any, ...]  # How it scans along the axes, if it does not reduce.
    tuple_length: int = 0  # Or 0, for a result by itself.
    counting: Counting | tuple[()] = ()


def lessons_of(
    recipe: Recipe, inputs: Sequence[Any], job: Job, out: Any, is_tuple: bool = False
) -> list[Lesson]:
    """One, if the results are the main pass's first outputs, and the rest are checks on the CPU."""
    if (main := recipe.main) is None:
        return []
    at = recipe.passes.index(main)
    guards = tuple([step.guard for step in recipe.passes[:at] if step.guard])
    checks = tuple([(step.program, step.alarm.sound) for step in recipe.passes[at:] if step.alarm])
    kind, scan = recipe.kind[:2] or ("axes", ())
    firsts = [output.position for output in main.outputs[: len(recipe.results) if is_tuple else 1]]
    if kind == "ordered" or recipe.results != firsts or (checks and scan):
        return []
    n_others = len(recipe.passes) - 1
    if n_others > len(guards) + len(checks) or (n_others and job.place.device != "cpu"):
        return []
    if len(job.shape) > max([getattr(x, "ndim", 0) for x in inputs]):
        return []  # The shortcut takes the shape from the inputs.
    axes, keeps_dims = sum(1 << axis for axis in job.axes), len(job.result_shape) == len(job.shape)
    too_few = max([alarm.most for alarm in recipe.by_length], default=-1)
    how = axes, keeps_dims, too_few, guards, checks, scan, len(firsts) * is_tuple
    return [Lesson(main.program, tuple(inputs), job.place.model, out, *how)]


def _elementwise_lessons(
    build: Callable[..., Node], ufunc: str | None, operands: Sequence[Any], out: Any
) -> list[Lesson]:
    varies = [bool(ufunc) and type(x) in (int, float, np.float64) for x in operands]
    probes = [type(x)(_ORDINARY) if v else x for x, v in zip(operands, varies, strict=True)]
    node, _ = combine(build, probes)
    recipe, inputs = storing(node)
    if ufunc and any(varies):
        given = loop_dtypes(ufunc, [as_argument(x)[0] for x in probes])[varies.index(True)]
        constants = [leaf for leaf in nodes_of([node]) if leaf.op == "constant"]
        if sum(varies) > 1 or len(constants) != 1 or value_of(constants[0]) != _ORDINARY:
            return []
        if is_integral(constants[0].dtype) != is_integral(given):
            return []  # The shortcut widens a number, but only within its kind.
        inputs = [(given, constants[0].dtype) if type(x) is bytes else x for x in inputs]
    arrays = [x for x in (*operands, out) if isinstance(x, _core.Strided)]
    if not arrays or (out is not None and out.dtype != node.dtype):
        return []
    return lessons_of(recipe, inputs, Job((), (), (), Place.of(arrays[0]), None), out)


def remembered(
    function: Callable[..., Any],
    build: Callable[..., Node],
    ufunc: str | None = None,
    arrange: Callable[..., tuple[Sequence[Any], Any]] = lambda *xs, out=None: (xs, out),
) -> _core.Shortcut:
    """`function`, which stores `build` of its operands in an Array, with a shortcut.

    `arrange` turns its arguments into those operands and an out. If `build` is that of a `ufunc`,
    one lesson serves for any number among them.
    """
    ufunc = None if ufunc in ("power", "float_power") else ufunc

    def general(args: tuple[Any, ...], kwargs: dict[str, Any], taught: list[Any] | None) -> Any:
        result = function(*args, **kwargs)
        if taught is not None and result is not NotImplemented and kwargs.keys() <= {"out"}:
            taught += _elementwise_lessons(build, ufunc, *arrange(*args, **kwargs))
        return result

    return _core.Shortcut(general, SETTING_TYPES, bool(ufunc))

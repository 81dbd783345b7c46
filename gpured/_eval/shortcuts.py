"""The one way round `run`: a small call that is like an earlier one is repeated from C.

csrc/python/shortcut.c says which calls are alike. This module writes what it is taught.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import is_integral
from gpured._eval.elementwise import storing
from gpured._eval.recipe import Recipe
from gpured._eval.terms import as_argument, combine
from gpured._ir.graph import Node, nodes_of, value_of
from gpured._ir.lowering import loop_dtypes

# Arguments that mean the same whenever they are equal. A Python function need not.
SETTING_TYPES = (NoneType, int, str, type, np.dtype, np.ufunc, np.integer, BuiltinFunctionType)

# Lowering treats some constants specially, such as powers of two. Outside `power` this is none of
# them, so the program for it serves any number.
_ORDINARY = 3


class Lesson(NamedTuple):
    program: _core.Program
    # An array, a constant, or for a number that varies: the dtype it must fit, and the program's.
    inputs: tuple[Any, ...]
    model: Any  # The argument whose type the result has.
    out: Any
    axes: int = 0  # One bit each.
    keeps_dims: bool = False
    too_few: float = -1  # No more elements than this would sound an alarm.
    checks: tuple[tuple[_core.Program, Callable[[], None]], ...] = ()


def lesson_of(recipe: Recipe, inputs: Sequence[Any], model: Any, out: Any) -> Lesson | None:
    """For a recipe whose result is its main pass's first output, with at most checks after that."""
    main, *rest = recipe.passes
    checks = [(step.program, step.alarm.sound) for step in rest if step.alarm]
    if main is not recipe.main or recipe.kind or recipe.results != [main.outputs[0].position]:
        return None
    if len(checks) < len(rest) or (checks and model.device != "cpu"):
        return None
    too_few = max([alarm.most for alarm in recipe.by_length], default=-1)
    return Lesson(main.program, tuple(inputs), model, out, 0, False, too_few, tuple(checks))


def _elementwise_lesson(
    build: Callable[..., Node], ufunc: str | None, operands: Sequence[Any], out: Any
) -> Lesson | None:
    is_number = [bool(ufunc) and type(x) in (int, float, np.float64) for x in operands]
    probes = [type(x)(_ORDINARY) if n else x for x, n in zip(operands, is_number, strict=True)]
    node, _ = combine(build, probes)
    recipe, inputs = storing(node)
    if ufunc and any(is_number):
        given = loop_dtypes(ufunc, [as_argument(x)[0] for x in probes])[is_number.index(True)]
        constants = [leaf for leaf in nodes_of([node]) if leaf.op == "constant"]
        if [(value_of(c), is_integral(c.dtype)) for c in constants] != [
            (_ORDINARY, is_integral(given))
        ]:
            return None
        inputs = [(given, constants[0].dtype) if type(x) is bytes else x for x in inputs]
    model = next((x for x in operands if isinstance(x, _core.Strided)), out)
    fits = model is not None and (out is None or out.dtype == node.dtype)
    return lesson_of(recipe, inputs, model, out) if fits else None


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
            lesson = _elementwise_lesson(build, ufunc, *arrange(*args, **kwargs))
            taught += [lesson] if lesson else []
        return result

    return _core.Shortcut(general, SETTING_TYPES, bool(ufunc))

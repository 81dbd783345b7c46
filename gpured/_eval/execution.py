"""Running a compiled program over its operands, on one device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import BOOL
from gpured._base.layout import Layout
from gpured._ir.compiler import Compiled, Fold, Result, compile_results
from gpured._ir.lowering import NEGATIVE_POWER, call
from gpured._memory.transfer import asnumpy

if TYPE_CHECKING:
    from gpured._eval.terms import Shape
    from gpured._ir.graph import Node
    from gpured._memory.interop import Data
    from gpured._memory.place import Place


def bind_operands(compiled: Compiled, shape: Shape, place: Place) -> list[Any]:
    """The operands as the core takes them: arrays on the device, and counters."""
    bound: list[Any] = []
    for operand in compiled.operands:
        if isinstance(operand, Layout):
            bound.append((operand.offset, _layout.broadcast(operand, shape).strides))
        else:
            bound.append(place.fetch(operand))
    return bound


def is_ever_true(condition: Node, shape: Shape, place: Place) -> bool:
    """It waits for the answer, and does not check the exponents of any powers in `condition`."""
    search = compile_results([Result("VALUE", BOOL, Fold("bit_or", condition))])
    found = place.empty((), BOOL)
    execute(search._replace(exponents=[]), [found], shape, range(len(shape)), place)
    return bool(asnumpy(found))


def check_exponents(compiled: Compiled, shape: Shape, place: Place) -> None:
    """A kernel cannot raise, so negative integer exponents are looked for in a pass beforehand."""
    for exponent in compiled.exponents:
        if is_ever_true(call("less", exponent, 0), shape, place):
            raise ValueError(NEGATIVE_POWER)


def execute(
    compiled: Compiled, outputs: Sequence[Data], shape: Shape, axes: Sequence[int], place: Place
) -> None:
    check_exponents(compiled, shape, place)
    operands = bind_operands(compiled, shape, place)
    _core.run(compiled.program, operands, outputs, shape, tuple(axes), place.device)

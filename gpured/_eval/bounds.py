"""Finding the index that a gather could not serve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, INT64
from gpured._core import Frame
from gpured._eval.terms import Shape, indexed
from gpured._ir.folds import Fold, Result
from gpured._ir.graph import Node, nodes_of
from gpured._ir.lowering import call
from gpured._memory.place import Place


def refuse_index(index: int, axis: int, length: int) -> NoReturn:
    raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def _as_run(node: Node, place: Place) -> tuple[Node, list[Any]]:
    """The graph as a program is compiled from it, and the inputs for that."""
    form, inputs = _core.number([node])
    return _core.graphs(form, range(len(inputs)))[1][0], list(map(place.fetch, inputs))


def first_where(condition: Node, index: Node, shape: Shape, place: Place) -> int | None:
    """The first index, in C order, that meets a condition."""
    if 0 in shape:
        return None
    root, inputs = _as_run(condition, place)
    fold = Fold("arg_extreme", root)
    results = [Result("VALUE", BOOL, fold), Result("INDEX", INT64, fold)]
    is_met, first = outputs = [place.empty((), result.dtype) for result in results]
    program = _core.compile_folds([fold], results)
    _core.run(program, inputs, outputs, shape, range(len(shape)), place.device)
    if not is_met.item():
        return None
    key = np.unravel_index(first.item(), shape)
    root, inputs = _as_run(indexed((index, Frame(shape)), key)[0], place)
    value = place.empty((), index.dtype)
    _core.run(_core.compile_stores([root]), inputs, [value], (), (), place.device)
    return int(value.item())


def check_index(index: Node, axis: int, length: int, shape: Shape, place: Place) -> None:
    is_bad = call("logical_or", call("less", index, -length), call("greater_equal", index, length))
    if (bad := first_where(is_bad, index, shape, place)) is not None:
        refuse_index(bad, axis, length)


def check_gathers(roots: Sequence[Node], shape: Shape, place: Place) -> None:
    """Raises for the first bad index of the innermost gather that has one."""
    for node in nodes_of(roots):
        if node.op in ("gather", "locate") and (table := node.args[1].payload).axis is not None:
            check_index(node.args[0], table.axis, table.length, shape, place)
    place.forget_doubt()

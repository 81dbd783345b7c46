"""Templates, with which csrc/python/lowerings.c repeats a lowering for other operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._eval.terms import as_argument
from gpured._ir.graph import Node

# Two numbers for each operand. They fit no dtype of under 32 bits, and no two are alike.
_PROBES = ((5_000_011, 5_000_021, 5_000_033), (7_000_003, 7_000_009, 7_000_019))


class Template(NamedTuple):
    form: bytes
    # For each input: a constant, the position of a node, or that of a number and a dtype's id.
    sources: tuple[Any, ...]
    callee: Any  # Its address is in the key, so it must stay alive.


def _stand_in(node: Node, position: int, met: dict[Node, Node]) -> Node:
    """As much of an operand as a lowering can see."""
    if node not in met and node.op in _core.LOOKED_INTO:
        met[node] = Node(node.op, node.dtype, (_stand_in(node.args[0], position, met),))
    return met.setdefault(node, Node("load", node.dtype, (), position))


def _numbered(build: Callable[..., Node], args: Sequence[Any]) -> tuple[bytes, list[Any]]:
    args = [x if x is None or type(x) is Node else as_argument(x)[0] for x in args]
    return _core.number([build(*args)])


def _probe(number: Any, whole: int) -> Any:
    value = whole / 1e6 if isinstance(number, (float, np.floating)) else whole
    return type(number)(-value if number < 0 else value)


def template_of(
    build: Callable[..., Node] | None, callee: Any, operands: Sequence[Any], varying: int
) -> Template | None:
    """`varying` has a bit for each number whose value the template may not depend on.

    That is tried with two other values: each must pass unchanged into a constant of one form.
    """
    if build is None:
        return None
    met: dict[Node, Node] = {}
    args = [_stand_in(x, i, met) if type(x) is Node else x for i, x in enumerate(operands)]
    positions = [i for i in range(len(args)) if varying >> i & 1]
    try:
        with np.errstate(all="ignore"):
            first, second = ({i: _probe(args[i], row[i]) for i in positions} for row in _PROBES)
            (form, inputs), (other_form, others) = (
                _numbered(build, [probes.get(i, x) for i, x in enumerate(args)])
                for probes in (first, second)
            )
    except OverflowError:
        return None
    if form != other_form:
        return None
    sources: list[Any] = []
    leaves = [x for x in _core.graphs(form, range(len(inputs)))[0] if not x.args]
    for at, pair in enumerate(zip(inputs, others, strict=True)):
        dtype, *more = [x.dtype for x in leaves if x.payload == at]
        found = [i for i in positions if pair == _constants(first[i], second[i], dtype)]
        if pair[0] != pair[1] and (more or not found):
            return None
        sources.append(pair[0] if pair[0] == pair[1] else (found[0], _core.dtype_id(dtype)))
    if {x[0] for x in sources if type(x) is tuple} != set(positions):
        return None
    return Template(form, tuple(sources), callee)


def _constants(first: Any, second: Any, dtype: Any) -> tuple[bytes | None, ...]:
    return tuple([_core.constant_bytes(np.asarray(x).item(), dtype) for x in (first, second)])

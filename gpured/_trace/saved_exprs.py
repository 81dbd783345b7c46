"""The state in an Expr's pickle. This is a stored format: docs/maps.md describes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, named
from gpured._core import Frame
from gpured._eval.terms import Term, unbroadcast
from gpured._ir.graph import Node, constant, load, nodes_of, value_of
from gpured._memory.chunked import UNKNOWN, Chunked
from gpured._memory.inner import Inner, InnerOp, Reduction, reductions_under
from gpured._memory.place import Place
from gpured._memory.tables import Table

# Version 2 added tables, and 3 inner reductions. An Expr is saved in the first that can hold it.
VERSION = 3


class _Saver:
    """Lists nodes, each after those that it reads."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, Any]] = []
        self._numbers: dict[Reduction, int] = {}

    def _add(self, op: str, dtype: Any, detail: Any) -> int:
        self.rows.append((op, dtype.name, detail))
        return len(self.rows) - 1

    def _operand(self, x: Any) -> Any:
        if type(x) is _core.Counter:
            return x.start, x.shape, x.strides
        if type(x) is Inner:
            return {"of": self._numbers[x.base], "view": x.steps()}
        return x.array if isinstance(x, Chunked) else x

    def _input(self, leaf: Node) -> Any:
        x = leaf.payload
        if leaf.op == "constant":
            return np.array(value_of(leaf))
        if leaf.op == "table":
            return self._operand(x.data), x.along, x.axis
        return self._operand(unbroadcast(x) if leaf.op == "load" and hasattr(x, "strides") else x)

    def graph(self, root: Node) -> int:
        numbers: dict[Node, int] = {}
        for n in nodes_of([root]):
            if n.op == "inner" and not n.payload.size:  # No slices say where an empty view lies.
                numbers[n] = self._add("constant", n.dtype, np.zeros((), n.dtype))
            else:
                detail = tuple(map(numbers.get, n.args)) or self._input(n)
                numbers[n] = self._add(n.op, n.dtype, detail)
        return len(self.rows) - 1

    def reduction(self, base: Reduction) -> None:
        how, dtype, ddof = base.op
        op = (
            how if isinstance(how, str) else self.graph(how),
            None if dtype is None else dtype.name,
            ddof,
        )
        detail = op, self.graph(base.node), base.shape, base.extents
        self._numbers[base] = self._add("reduction", base.dtype, detail)


def save(node: Node, frame: Frame) -> dict[str, Any]:
    saver = _Saver()
    for base in sorted(reductions_under(_core.number([node])[1]), key=lambda base: base.depth):
        saver.reduction(base)
    saver.graph(node)
    ops = {row[0] for row in saver.rows}
    return {
        "version": 3 if "reduction" in ops else 2 if "table" in ops else 1,
        "nodes": saver.rows,
        "shape": tuple([None if n is UNKNOWN else n for n in frame.shape]),
        "anchors": [
            x.array if isinstance(x, Chunked) else Place.of(x).empty_model() for x in frame.anchors
        ],
        "device": frame.device,
    }


def _operand(x: Any, nodes: Sequence[Any] = ()) -> Any:
    if isinstance(x, tuple):
        return _core.Counter(*x)
    if type(x) is dict:
        key, order, spread = x["view"]
        return Inner.of(nodes[x["of"]])[key].transpose(order)[spread]
    return x if isinstance(x, (np.ndarray, _core.Strided)) else Chunked.of(x)


def _restored(op: str, dtype: DType, detail: Any, nodes: Sequence[Any]) -> Node | Reduction:
    if op == "constant":
        return constant(detail, dtype)
    if op == "load" and type(detail) is int:  # An argument of a custom op.
        return Node(op, dtype, (), detail)
    if op in ("load", "counter", "inner"):
        return load(_operand(detail, nodes))
    if op == "table":
        return Node(op, dtype, (), Table(_operand(detail[0], nodes), *detail[1:]))
    if op == "reduction":
        (how, asked, ddof), root, shape, extents = detail
        inner_op = InnerOp(
            how if isinstance(how, str) else nodes[how], asked and named(asked), ddof
        )
        return Reduction(inner_op, nodes[root], shape, extents, dtype, may_fail=True)
    return Node(op, dtype, tuple([nodes[arg] for arg in detail]))


def restore(state: dict[str, Any]) -> Term:
    if state["version"] > VERSION:
        raise ValueError(
            f"this Expr was pickled in format {state['version']}: upgrade gpured to read it"
        )
    nodes: list[Any] = []
    for op, dtype, detail in state["nodes"]:
        nodes.append(_restored(op, named(dtype), detail, nodes))
    shape = tuple([UNKNOWN if n is None else n for n in state["shape"]])
    return nodes[-1], Frame(shape, tuple(map(_operand, state["anchors"])), state["device"])

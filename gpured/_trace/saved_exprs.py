"""The state in an Expr's pickle. This is a stored format: docs/maps.md describes it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import named
from gpured._core import Frame
from gpured._eval.terms import Term, unbroadcast
from gpured._ir.graph import Node, constant, load, nodes_of, value_of
from gpured._memory.chunked import UNKNOWN, Chunked
from gpured._memory.place import Place
from gpured._memory.tables import Table

VERSION = 2  # It added tables. An Expr that has none is saved as version 1.


def _saved_input(leaf: Node) -> Any:
    x = leaf.payload
    if leaf.op == "constant":
        return np.array(value_of(leaf))
    if leaf.op == "counter":
        return x.start, x.shape, x.strides
    if leaf.op == "table":
        is_counter = type(x.data) is _core.Counter
        return _saved_input(load(x.data)) if is_counter else x.data, x.along, x.axis
    return x.array if isinstance(x, Chunked) else unbroadcast(x)


def save(node: Node, frame: Frame) -> dict[str, Any]:
    numbers = {node: i for i, node in enumerate(nodes_of([node]))}
    return {
        "version": VERSION if any(n.op == "table" for n in numbers) else 1,
        "nodes": [
            (n.op, n.dtype.name, tuple(map(numbers.get, n.args)) if n.args else _saved_input(n))
            for n in numbers
        ],
        "shape": tuple([None if n is UNKNOWN else n for n in frame.shape]),
        "anchors": [
            x.array if isinstance(x, Chunked) else Place.of(x).empty_model() for x in frame.anchors
        ],
        "device": frame.device,
    }


def _operand(x: Any) -> Any:
    return x if isinstance(x, (np.ndarray, _core.Strided)) else Chunked.of(x)


def restore(state: dict[str, Any]) -> Term:
    if state["version"] > VERSION:
        raise ValueError(
            f"this Expr was pickled in format {state['version']}: upgrade gpured to read it"
        )
    nodes: list[Node] = []
    for op, dtype, detail in state["nodes"]:
        if op == "constant":
            nodes.append(constant(detail, named(dtype)))
        elif op in ("load", "counter"):
            nodes.append(load(_core.Counter(*detail) if op == "counter" else _operand(detail)))
        elif op == "table":
            data, along, axis = detail
            table = Table(_core.Counter(*data) if type(data) is tuple else data, along, axis)
            nodes.append(Node(op, named(dtype), (), table))
        else:
            nodes.append(Node(op, named(dtype), tuple([nodes[arg] for arg in detail])))
    shape = tuple([UNKNOWN if n is None else n for n in state["shape"]])
    return nodes[-1], Frame(shape, tuple(map(_operand, state["anchors"])), state["device"])

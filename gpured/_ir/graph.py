"""Expression graphs, whose nodes are exactly what a program can do to one element.

A graph knows dtypes but not shapes. Nothing here recurses, so a graph may be of any depth.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured._base.dtypes import INT64, DType, is_integral, supported
from gpured._base.layout import Layout
from gpured._base.messages import warn

if TYPE_CHECKING:
    from gpured._memory.interop import Data


class Node:
    """One value. `op` is "load", "constant", "cast", "select" or a primitive function's name.

    The payload of a load is an array or a counter's Layout; that of a constant is a 0-d array.
    """

    __slots__ = ("args", "depth", "dtype", "op", "payload")

    def __init__(self, op: str, dtype: DType, args: tuple[Node, ...], payload: Any = None) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.payload = payload
        self.depth: int = 0
        for arg in args:
            if arg.depth >= self.depth:
                self.depth = arg.depth + 1

    def loading(self, payload: Any) -> Node:
        """This load, from somewhere else."""
        return Node("load", self.dtype, (), payload)


def load(data: Data) -> Node:
    return Node("load", supported(data.dtype), (), data)


def counter(layout: Layout) -> Node:
    """The int64 whose value at each element is that element's offset in `layout`."""
    return Node("load", INT64, (), layout)


@np.errstate(all="ignore")
def constant(value: Any, dtype: DType) -> Node:
    """A Python int that does not fit is an OverflowError; a NumPy value is cast."""
    return Node("constant", dtype, (), np.array(value, dtype))


@functools.cache
def _is_widening(source: DType, target: DType) -> bool:
    return is_integral(source) == is_integral(target) and np.can_cast(source, target)


def drops_imaginary(source: DType, target: DType) -> bool:
    return source.kind == "c" and target.kind not in "bc"


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    if x.op == "constant":
        return constant(x.payload.real if drops_imaginary(x.dtype, dtype) else x.payload, dtype)
    if x.op == "cast" and _is_widening(x.args[0].dtype, x.dtype):
        return cast(x.args[0], dtype)
    return Node("cast", dtype, (x,))


def astype(x: Node, dtype: DType) -> Node:
    """A cast that the user asked for, with NumPy's warning."""
    if drops_imaginary(x.dtype, dtype):
        message = "Casting complex values to real discards the imaginary part"
        warn(np.exceptions.ComplexWarning(message))
    return cast(x, dtype)


def select(condition: Node, if_true: Node, if_false: Node) -> Node:
    """`condition` is a bool, and the others share a dtype."""
    if condition.op == "constant":
        return if_true if condition.payload else if_false
    return Node("select", if_true.dtype, (condition, if_true, if_false))


_DEPTH = attrgetter("depth")


def postorder(root: Node, done: Container[Node]) -> Iterator[Node]:
    """Yields each node under `root` after its arguments. The caller adds it to `done`.

    The deeper argument comes first, so that few values wait in slots. So does a condition, which
    has to wait in one anyway.
    """
    stack = [root]
    while stack:
        node = stack[-1]
        waiting = [arg for arg in node.args if arg not in done]
        if not waiting:
            stack.pop()
            if node not in done:
                yield node
        elif node.op == "select" and waiting[0] is node.args[0]:
            stack.append(waiting[0])
        else:
            waiting.sort(key=_DEPTH)
            stack += waiting


class Graft:
    """Copies graphs, with `replace(load)` in the place of each load. No two nodes become one."""

    def __init__(self, replace: Callable[[Node], Node]) -> None:
        self._replace = replace
        self._loads: dict[int, Node] = {}  # An array that is loaded twice must stay one operand.
        self.copies: dict[Node, Node] = {}  # Each comes after its arguments.

    def __call__(self, root: Node) -> Node:
        copies = self.copies
        for node in postorder(root, copies):
            like, args = node, tuple([copies[arg] for arg in node.args])
            if node.op == "load":
                if id(node.payload) not in self._loads:
                    self._loads[id(node.payload)] = self._replace(node)
                like = self._loads[id(node.payload)]
                args = like.args
            copies[node] = Node(like.op, like.dtype, args, like.payload)
        return copies[root]


def with_payloads(root: Node, change: Callable[[Any], Any]) -> Node:
    """The same graph, loading `change(payload)` wherever it loaded `payload`."""
    return Graft(lambda old: old.loading(change(old.payload)))(root)

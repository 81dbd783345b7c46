"""Expression graphs, whose nodes are exactly what a program can do to one element.

A graph knows dtypes but not shapes, and may be of any depth. Its form is the graph without its
arrays and constants, which are its inputs: all that is worked out from a graph is cached by that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64, DType, is_integral, supported, widened
from gpured._base.messages import warn
from gpured._core import Node as Node
from gpured._memory.inner import Inner
from gpured._memory.tables import Table

_CONSTANT_BYTES = 16

_supported = functools.lru_cache(maxsize=64)(supported)


def load(data: Any) -> Node:
    """The elements of an array, a Counter or an Inner."""
    if type(data) is _core.Counter:
        return Node("counter", INT64, (), data)
    return Node("inner" if type(data) is Inner else "load", _supported(data.dtype), (), data)


def look_up(table: Table, index: Node) -> Node:
    """The table's elements at some integers, of which the negative ones count from its end."""
    is_counter = type(table.data) is _core.Counter or table.along is not None
    dtype = INT64 if is_counter else _supported(table.data.dtype)
    args = cast(index, widened(index.dtype)), Node("table", dtype, (), table)
    return Node("locate" if is_counter else "gather", dtype, args)


def unmasked(value: Any) -> Any:
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if is_subclass and np.ma.is_masked(value):  # NumPy takes 10 ms to load `ma`.
        raise TypeError("a masked scalar has no value; pass value.filled(other)")
    return value


def constant(value: Any, dtype: DType) -> Node:
    """A Python int that does not fit is an OverflowError; a NumPy value is cast."""
    data = _core.constant_bytes(value, dtype)
    if data is None:
        with np.errstate(all="ignore"):
            data = np.array(unmasked(value), dtype).tobytes().ljust(_CONSTANT_BYTES, b"\0")
    return Node("constant", dtype, (), data)


def value_of(x: Node) -> Any:
    """A constant's value, as a NumPy scalar."""
    return np.frombuffer(x.payload, x.dtype, 1)[0]


@functools.cache
def _is_widening(source: DType, target: DType) -> bool:
    return is_integral(source) == is_integral(target) and np.can_cast(source, target)


def drops_imaginary(source: DType, target: DType) -> bool:
    return source.kind == "c" and target.kind not in "bc"


def warn_of_cast(source: DType, target: DType) -> None:
    if drops_imaginary(source, target):
        message = "Casting complex values to real discards the imaginary part"
        warn(np.exceptions.ComplexWarning(message))


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    if x.op == "constant":
        value = np.array(value_of(x))
        return constant(value.real if drops_imaginary(x.dtype, dtype) else value, dtype)
    if x.op == "cast" and _is_widening(x.args[0].dtype, x.dtype):
        return cast(x.args[0], dtype)
    return Node("cast", dtype, (x,))


def astype(x: Node, dtype: DType) -> Node:
    """A cast that the user asked for, with NumPy's warning."""
    warn_of_cast(x.dtype, dtype)
    return cast(x, dtype)


def select(condition: Node, if_true: Node, if_false: Node) -> Node:
    """`condition` is a bool, and the others share a dtype."""
    if condition.op == "constant":
        return if_true if value_of(condition) else if_false
    return Node("select", if_true.dtype, (condition, if_true, if_false))


def nodes_of(roots: Sequence[Node]) -> list[Node]:
    """Every different node under `roots`, each after its arguments."""
    return _core.graphs(*_core.number(roots))[0]


def has_inner(root: Node) -> bool:
    """Whether a graph reads an inner reduction."""
    return root.op != "load" and Inner in map(type, _core.number([root])[1])


def substituted(roots: Sequence[Node], replace: Callable[[Any], Any]) -> tuple[Node, ...]:
    """The same graphs, with `replace(x)`, another input or a Node, for each operand."""
    form, inputs = _core.number(roots)
    return _core.graphs(form, [x if type(x) in (bytes, Table) else replace(x) for x in inputs])[1]

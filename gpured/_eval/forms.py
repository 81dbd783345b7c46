"""Graphs without their data, so that what is worked out from one can be cached.

Building a graph costs a small call more than its kernel does. Where a known function meets plain
arrays and scalars, their dtypes say what the graph would be, and it is not built again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, supported
from gpured._base.layout import Layout
from gpured._eval.elementwise import overlapping
from gpured._eval.terms import WEAK_SCALARS, Shape, broadcast_shapes
from gpured._ir.compiler import Numbering, Value, compile_store
from gpured._ir.graph import Node
from gpured._memory.place import Place

if TYPE_CHECKING:
    from gpured._memory.interop import Data


class Form(NamedTuple):
    values: tuple[Value, ...]
    roots: tuple[int, ...]

    def graphs(self) -> list[Node]:
        """The roots, with each operand's index in its place; a counter's is a Layout's offset."""
        nodes: list[Node] = []
        for op, dtype_id, args, detail in self.values:
            dtype, payload = np.dtype(_core.DTYPES[dtype_id]), None
            if op == "load":
                payload = Layout(detail[0], (), ()) if detail[1] else detail[0]
            elif op == "constant":
                payload = np.frombuffer(detail, dtype).reshape(())
            nodes.append(Node(op, dtype, tuple([nodes[arg] for arg in args]), payload))
        return [nodes[root] for root in self.roots]


def form_of(roots: Iterable[Node]) -> tuple[Form, list[Any]]:
    """The form of some graphs, and their operands."""
    numbering = Numbering()
    numbers = tuple([numbering.number(root) for root in roots])
    return Form(tuple(numbering.values), numbers), numbering.operands


def scalar_key(x: Any) -> tuple[Any, str]:
    """Tells 1 from 1.0, and 0.0 from -0.0."""
    return x, repr(x)


class Plain(NamedTuple):
    """Arguments that are Python scalars, and ndarrays and Arrays on one device."""

    key: tuple[Any, ...]  # For an array, its dtype and where it is in `arrays`.
    arrays: list[Data]
    shape: Shape


def as_plain(operands: Iterable[Any]) -> Plain | None:
    key: list[Any] = []
    arrays: list[Data] = []
    indices: dict[int, int] = {}
    shape: Shape = ()
    for x in operands:
        if type(x) is np.ndarray or isinstance(x, _core.Strided):
            if not arrays:
                shape = x.shape
            elif x.device == arrays[0].device:
                shape = broadcast_shapes(shape, x.shape)
            else:
                return None
            key.append((x.dtype, indices.setdefault(id(x), len(arrays))))
            arrays.append(x)
        elif type(x) in WEAK_SCALARS:
            key.append(scalar_key(x))
        else:
            return None
    return Plain(tuple(key), arrays, shape) if arrays else None


def stand_ins(key: Sequence[Any]) -> list[Any]:
    """Arguments like those that `key` came from, whose loads hold indices into their arrays."""
    return [x if isinstance(i, str) else Node("load", supported(x), (), i) for x, i in key]


@functools.lru_cache(maxsize=1024)
def _storing(
    build: Callable[..., Node], key: tuple[Any, ...]
) -> tuple[_core.Program, list[int], DType] | None:
    node = build(*stand_ins(key))
    compiled = compile_store(node)
    return None if compiled.exponents else (compiled.program, compiled.operands, node.dtype)


def apply_plainly(build: Callable[..., Node], operands: Sequence[Any], out: Any = None) -> Any:
    """`build` of plain operands, one an Array, or None where it takes the general path.

    An `out` qualifies if it is one of the operands, as in `x += y`.
    """
    plain = as_plain(operands)
    if plain is None:
        return None
    key, arrays, shape = plain
    leaders = [x for x in arrays if type(x) is not np.ndarray]
    if not leaders or not (storing := _storing(build, key)):
        return None
    program, order, dtype = storing
    place = Place(leaders)
    if out is None:
        result = place.empty(shape, dtype)
    elif (
        any(x is out for x in leaders)
        and out._writable
        and (out.shape, out.dtype) == (shape, dtype)
        and all(x is out for x in overlapping(out, arrays))
    ):
        result = out
    else:
        return None
    _core.run(program, [arrays[i] for i in order], [result], shape, (), place.device)
    return place.wrap(result) if out is None else out

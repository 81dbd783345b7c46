"""The modules that pickles from release 0.1.0 name, and that have since moved or gone.

Its Expr had no format: the pickle held private classes. Stand-ins for those gather the same
attributes, and `_term_of_last` turns them into a state of version 1.
"""

import sys
from types import ModuleType
from typing import Any, NamedTuple

from gpured._api import array
from gpured._trace import functions


class _Node:
    __slots__ = ("args", "depth", "dtype", "op", "payload")


class _Chunked:
    array: Any


class _Layout(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Frame(NamedTuple):
    shape: tuple[int, ...]
    anchors: tuple[Any, ...]
    device: str | None


def _unwrapped(x: Any) -> Any:
    return x.array if isinstance(x, _Chunked) else x


def _term_of_last(nodes: list[Any], frame: _Frame) -> dict[str, Any]:
    numbers = {node: i for i, node in enumerate(nodes)}
    rows = [
        (
            "counter" if isinstance(n.payload, _Layout) else n.op,
            n.dtype.name,
            tuple(map(numbers.get, n.args)) or _unwrapped(n.payload),
        )
        for n in nodes
    ]
    anchors = list(map(_unwrapped, frame.anchors))
    return {"version": 1, "nodes": rows, **frame._asdict(), "anchors": anchors}


sys.modules["gpured._array"], sys.modules["gpured._functions"] = array, functions
_OLD_MODULES: dict[str, dict[str, Any]] = {
    "gpured._graph": {"Node": _Node},
    "gpured._chunked": {"Chunked": _Chunked},
    "gpured._layout": {"Layout": _Layout},
    "gpured._terms": {"Frame": _Frame, "_term_of_last": _term_of_last},
}
for _name, _contents in _OLD_MODULES.items():
    vars(sys.modules.setdefault(_name, ModuleType(_name))).update(_contents)

"""Terms: graphs with a shape and a place, made from whatever the user passes as an array."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import supported
from gpured._base.layout import Layout
from gpured._ir.graph import Node, constant, load, postorder, with_payloads
from gpured._memory.chunked import Chunked, is_dask_array
from gpured._memory.interop import as_data
from gpured._memory.place import Place

if TYPE_CHECKING:
    from gpured._memory.interop import Data

Shape = tuple[int, ...]
WEAK_SCALARS = (int, float, complex)


def broadcast_shapes(a: Shape, b: Shape) -> Shape:
    # NumPy's function takes at most 32 dimensions, and several microseconds.
    if a == b or not b:
        return a
    ndim = max(len(a), len(b))
    pairs = list(zip((1,) * (ndim - len(a)) + a, (1,) * (ndim - len(b)) + b, strict=True))
    if any(m != n and m != 1 and n != 1 for m, n in pairs):
        raise ValueError(f"operands could not be broadcast together with shapes {a} {b}")
    return tuple([n if m == 1 else m for m, n in pairs])


class Frame(NamedTuple):
    """The shape that a graph's operands broadcast to, and what decides where it is evaluated.

    The graph itself cannot say: an operand that a map ignores still counts.
    """

    shape: Shape
    anchors: tuple[Data, ...] = ()  # The first array on each device.
    device: str | None = None  # The device= of a counting or a constant.

    def join(self, other: Frame) -> Frame:
        if other is self or other is SCALAR:
            return self
        if self is SCALAR:
            return other
        anchors = self.anchors
        for anchor in other.anchors:
            if anchor.device not in [a.device for a in anchors]:
                anchors += (anchor,)
        if anchors is self.anchors and other.device is None and other.shape == self.shape:
            return self
        gpus = {self.device, other.device} - {None, "cpu"}
        if len(gpus) > 1:
            raise ValueError(f"operands are on {self.device} and {other.device}; use one GPU")
        device = gpus.pop() if gpus else self.device or other.device
        return Frame(broadcast_shapes(self.shape, other.shape), anchors, device)

    def enclose(self, other: Frame, what: str) -> Frame:
        """`join`, for an operand that may not enlarge the shape."""
        joined = self.join(other)
        if joined.shape != self.shape:
            raise ValueError(f"{what} of shape {other.shape} does not broadcast to {self.shape}")
        return joined

    @property
    def is_chunked(self) -> bool:
        return Chunked in map(type, self.anchors)

    def place(self, device: str | None = None) -> Place:
        return Place(self.anchors, device, self.device)


SCALAR = Frame(())


class Term(NamedTuple):
    node: Node
    frame: Frame

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle recurses, unless it meets each node after its arguments.
        nodes: dict[Node, None] = {}
        for node in postorder(self.node, nodes):
            nodes[node] = None
        return _term_of_last, (list(nodes), self.frame)

    def viewed(self, change: Callable[[Layout], Layout]) -> Term:
        """The term indexed, transposed or reshaped, which is to do so to each of its operands."""
        shape = self.frame.shape

        def view(payload: Any) -> Any:
            if isinstance(payload, Layout):
                return change(_layout.broadcast(payload, shape))
            if isinstance(payload, Chunked):
                return payload.viewed(shape, change)
            layout = change(_layout.broadcast(Layout(0, payload.shape, payload.strides), shape))
            if isinstance(payload, _core.Strided):
                return payload._view(*layout, payload.dtype)
            return np.asarray(_HostView(payload, layout)).view(payload.dtype)

        changed = change(Layout(0, shape, (0,) * len(shape))).shape
        return Term(with_payloads(self.node, view), self.frame._replace(shape=tuple(changed)))


def _term_of_last(nodes: list[Node], frame: Frame) -> Term:
    return Term(nodes[-1], frame)


class _HostView:
    """Another layout over an ndarray's memory, which it keeps alive."""

    def __init__(self, base: np.ndarray[Any, Any], layout: Layout) -> None:
        self.base = base
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"|V{base.itemsize}",  # bfloat16 has no type string.
            "data": (base.ctypes.data + layout.offset, True),
            "shape": tuple(layout.shape),
            "strides": tuple(layout.strides),
        }


class Symbolic:
    """What an Expr and a placeholder share: they stand for a term."""

    __slots__ = ("_term",)

    def __init__(self, term: Term) -> None:
        if not isinstance(term, Term):
            raise TypeError("an Expr is made by gr.lazy, gr.counting or gr.constant")
        self._term = term

    def _as_input(self) -> Term:
        return self._term


def data_term(data: Data) -> Term:
    return Term(load(data), Frame(data.shape, (data,)))


def as_term(x: Any) -> Term:
    if isinstance(x, Symbolic):
        return x._as_input()
    if type(x) is not np.ndarray and is_dask_array(x):
        as_data(x._meta)  # Refuses chunks that are masked, say.
        return data_term(Chunked(x))  # type: ignore[arg-type]
    return data_term(as_data(x))


def as_argument(x: Any) -> tuple[Any, Frame]:
    """An argument of an elementwise function: scalars are constants, and Python's stay weak."""
    if isinstance(x, Symbolic):
        return x._term
    if type(x) in WEAK_SCALARS:
        return x, SCALAR
    if isinstance(x, (np.generic, bool)):
        return constant(x, supported(np.asarray(x).dtype)), SCALAR
    return as_term(x)


def combine(build: Callable[..., Node], operands: Iterable[Any]) -> Term:
    """Applies a function on graphs to operands, broadcasting them against each other."""
    args, frame = [], SCALAR
    for operand in operands:
        arg, other = as_argument(operand)
        args.append(arg)
        frame = frame.join(other)
    return Term(build(*args), frame)

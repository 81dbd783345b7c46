"""Which axes each node of a graph follows, and storing the nodes that follow only a few."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from gpured import _core
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape, unbroadcast
from gpured._ir.graph import Node, load, substituted
from gpured._memory.inner import SMALL_BYTES, Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place

# Some of the axes of a shape, with a bit for each. The last axis has the lowest.
Span: TypeAlias = int

# Elements are pairs if there are this many for each element of any array.
_LEAST_MEETINGS = 8
# Fewer elements than this do not repay more passes.
LEAST_ELEMENTS = 1 << 18


def span_of(x: Any) -> Span:
    """The axes that an input moves along."""
    return _span_of_layout(x.shape, x.strides) if hasattr(x, "strides") else 0


@functools.lru_cache(maxsize=1024)
def _span_of_layout(shape: Shape, strides: Shape) -> Span:
    return span_along(tuple([axis for axis, stride in enumerate(strides) if stride]), shape)


@functools.lru_cache(maxsize=1024)
def span_along(axes: Shape | range, shape: Shape) -> Span:
    return sum(1 << (len(shape) - 1 - axis) for axis in axes if shape[axis] > 1)


def joined(spans: Iterable[Span]) -> Span:
    return functools.reduce(operator.or_, spans, 0)


def shape_of(span: Span, shape: Shape) -> Shape:
    """The shape with 1 for the other axes."""
    return tuple([n if span >> (len(shape) - 1 - axis) & 1 else 1 for axis, n in enumerate(shape)])


@functools.lru_cache(maxsize=1024)
def size_of(span: Span, shape: Shape) -> int:
    return math.prod(shape_of(span, shape))


class Layout(NamedTuple):
    """All that a choice of route depends on of an input. Choices are cached by these."""

    span: Span
    is_inner: bool


def layouts_of(inputs: Iterable[Any]) -> tuple[Layout, ...]:
    return tuple([Layout(span_of(x), type(x) is Inner) for x in inputs])


def spans_of(form: bytes, layouts: Sequence[Layout]) -> dict[Node, Span]:
    """Each node of a form in order, with its layout as the payload of a leaf, and its span."""
    spans: dict[Node, Span] = {}
    for node in _core.graphs(form, layouts)[0]:
        spans[node] = joined(map(spans.__getitem__, node.args)) if node.args else node.payload.span
    return spans


def span_under(node: Node) -> Span:
    return joined(map(span_of, _core.number([node])[1] if node.args else [node.payload]))


def most_held(layouts: Iterable[Layout], shape: Shape) -> int:
    """The size of the largest array or counter."""
    return max([size_of(x.span, shape) for x in layouts if not x.is_inner], default=1)


def are_pairs(inputs: Iterable[Any], shape: Shape) -> bool:
    """Whether the elements are made by small arrays meeting each other."""
    return _LEAST_MEETINGS * most_held(layouts_of(inputs), shape) <= math.prod(shape)


def over_its_span(node: Node, shape: Shape, place: Place) -> Data:
    """A graph's elements, with one for each axis that it does not follow."""
    (node,) = substituted([node], lambda x: unbroadcast(x) if hasattr(x, "strides") else x)
    return evaluate(node, shape_of(span_under(node), shape), place)


@functools.lru_cache(maxsize=256)
def _common(form: bytes, layouts: tuple[Layout, ...], shape: Shape) -> dict[int, Span]:
    """The last nodes that many elements have in common, by their numbers."""
    spans, common = spans_of(form, layouts), set[Node]()
    for node, span in spans.items():
        is_shared = _LEAST_MEETINGS * size_of(span, shape) <= math.prod(shape)
        if is_shared and node.op != "inner" and common.issuperset(node.args):
            common.add(node)
    within = {arg for node in common for arg in node.args}
    read = {arg for node in spans if node not in common for arg in node.args}
    last = (common & read) | (common - within)
    return {i: spans[node] for i, node in enumerate(spans) if node in last}


def _is_worth_hoisting(node: Node, place: Place) -> bool:
    if node.op != "load" or place.device != "cpu":
        return bool(node.args) or node.op == "counter"
    # The CPU would gather a strided array for each block.
    x = node.payload
    steps = [abs(stride) for n, stride in zip(x.shape, x.strides, strict=True) if n > 1 and stride]
    return bool(min(steps, default=0) > x.itemsize)


def hoisted(form: bytes, inputs: Sequence[Any], shape: Shape, place: Place) -> Sequence[Node]:
    """The graphs, with what many elements have in common worked out beforehand; or else none."""
    if math.prod(shape) < LEAST_ELEMENTS:
        return ()
    (nodes, roots), room, changed = _core.graphs(form, inputs), SMALL_BYTES, {}
    for number, span in _common(form, layouts_of(inputs), shape).items():
        node = nodes[number]
        needed = size_of(span, shape) * node.dtype.itemsize
        if needed <= room and _is_worth_hoisting(node, place):
            changed[node], room = load(over_its_span(node, shape, place)), room - needed
    if not changed:
        return ()
    for node in nodes:
        if node.args and node not in changed:
            changed[node] = Node(node.op, node.dtype, tuple([changed.get(x, x) for x in node.args]))
    return [changed.get(root, root) for root in roots]


@functools.lru_cache(maxsize=256)
def shared_axis(
    form: bytes, layouts: tuple[Layout, ...], shape: Shape, axes: Shape, longest: int
) -> int | None:
    """A short kept axis along which the work for a pair is the same, as a force's length is."""
    short = [axis for axis, n in enumerate(shape) if axis not in axes and 1 < n <= longest]
    whole, spans = span_along(range(len(shape)), shape), set(spans_of(form, layouts).values())
    for axis in sorted(short, key=shape.__getitem__):
        rest = whole & ~span_along((axis,), shape)
        if rest in spans and size_of(rest, shape) > most_held(layouts, shape):
            return axis
    return None

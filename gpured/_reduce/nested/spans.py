"""Which axes each node of a graph follows, and storing the nodes that follow only a few."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from gpured import _core
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape
from gpured._ir.graph import Node, load, nodes_of
from gpured._memory.inner import SMALL_BYTES, Inner, held_size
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


def spans_of(nodes: Sequence[Node]) -> dict[Node, Span]:
    """For nodes that each come after their arguments."""
    spans: dict[Node, Span] = {}
    for node in nodes:
        spans[node] = joined(map(spans.__getitem__, node.args)) | span_of(node.payload)
    return spans


def span_under(node: Node) -> Span:
    return joined(map(span_of, _core.number([node])[1]))


def most_held(inputs: Iterable[Any]) -> int:
    """The size of the largest array or counter among some inputs."""
    return max(
        [held_size(x) for x in inputs if hasattr(x, "shape") and type(x) is not Inner], default=1
    )


def are_pairs(inputs: Iterable[Any], shape: Shape) -> bool:
    """Whether the elements are made by small arrays meeting each other."""
    return _LEAST_MEETINGS * most_held(inputs) <= math.prod(shape)


def _is_best_read_as_it_is(leaf: Node, place: Place) -> bool:
    x = leaf.payload
    if leaf.op != "load" or place.device != "cpu":
        return leaf.op != "counter"
    steps = [abs(stride) for n, stride in zip(x.shape, x.strides, strict=True) if n > 1]
    # Otherwise the CPU would gather it for each block.
    return bool(min(steps, default=0) <= x.itemsize)


def hoisted(roots: Sequence[Node], shape: Shape, place: Place) -> Sequence[Node]:
    """The same graphs, with what many elements have in common worked out beforehand."""
    size, room = math.prod(shape), SMALL_BYTES
    if size < LEAST_ELEMENTS:
        return roots
    nodes, roots = _core.graphs(*_core.number(roots))
    spans = spans_of(nodes)
    common: set[Node] = set()
    changed: dict[Node, Node] = {}

    @functools.cache
    def stored(node: Node) -> Node:
        nonlocal room
        own = shape_of(spans[node], shape)
        needed = math.prod(own) * node.dtype.itemsize
        if needed > room or (not node.args and _is_best_read_as_it_is(node, place)):
            return node
        room -= needed
        return load(evaluate(node, own, place))

    def final(node: Node) -> Node:
        return stored(node) if node in common else changed[node]

    for node in nodes:
        is_shared = _LEAST_MEETINGS * size_of(spans[node], shape) <= size
        if is_shared and node.op != "inner" and common.issuperset(node.args):
            common.add(node)
        elif node.args:
            changed[node] = Node(node.op, node.dtype, tuple(map(final, node.args)))
        else:
            changed[node] = node
    return list(map(final, roots))


def shared_axis(roots: Sequence[Node], shape: Shape, axes: Shape, longest: int) -> int | None:
    """A short kept axis along which the work for a pair is the same, as a force's length is."""
    short = [axis for axis, n in enumerate(shape) if axis not in axes and 1 < n <= longest]
    nodes = nodes_of(roots) if short else []
    whole, spans = span_along(range(len(shape)), shape), set(spans_of(nodes).values())
    inputs = [node.payload for node in nodes if not node.args]
    for axis in sorted(short, key=shape.__getitem__):
        rest = whole & ~span_along((axis,), shape)
        if rest in spans and size_of(rest, shape) > most_held(inputs):
            return axis
    return None

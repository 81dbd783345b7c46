"""Inner reductions over pairs of rows: those that have a named loop, and those that unroll.

These round in their own ways. So each is always worked out in the way that was first chosen for
it, whatever reads it and in whatever blocks, and equals itself: `d == d.min(1, keepdims=True)`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import FLOAT32, FLOAT64, DType, is_short_float, widened
from gpured._core import Frame
from gpured._eval.terms import Shape, indexed, opened
from gpured._ir.graph import Node, cast, load, substituted
from gpured._ir.lowering import call, primitive
from gpured._memory.inner import Inner, Reduction
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.nested.spans import (
    Layout,
    Span,
    joined,
    layouts_of,
    most_held,
    over_its_span,
    size_of,
    span_along,
    span_under,
)

SHORT = 16  # The most terms that the job over pairs takes, or that are unrolled.
# A named loop of up to this many terms is never cut, and so has the same bits in any block.
LONGEST_WHOLE = 4096
# What an unrolled reduction may take of a program's limits.
_MOST_OPERANDS, _MOST_NODES = 28, 400
# A named loop needs about this much of a tile, both along its longer side and in the other two.
_LEAST_TILE = 16

_LOOPS = ("distance", "dot")
_SUMS = ("sum", "add", "+")
_JOINS = {
    **dict.fromkeys((*_SUMS, "mean", "average", "vector_norm"), "add"),
    **dict.fromkeys(("prod", "multiply", "*"), "multiply"),
    **dict.fromkeys(("min", "amin", "minimum"), "minimum"),
    **dict.fromkeys(("max", "amax", "maximum"), "maximum"),
    **dict.fromkeys(("any", "logical_or"), "logical_or"),
    **dict.fromkeys(("all", "logical_and"), "logical_and"),
}


def sides_of(term: Node, loop: str) -> Sequence[Node]:
    """The x and y of a term that is `(x - y) ** 2` or `x * y`; or nothing, if it is not that."""
    if loop == "dot":
        return term.args if term.op == "multiply" else ()
    is_square = term.op == "square" or (term.op == "multiply" and term.args[0] is term.args[1])
    if not is_square or term.dtype.kind == "c":
        return ()
    gap = term.args[0]
    gap = gap.args[0] if gap.op == "absolute" and gap.args[0].dtype == gap.dtype else gap
    return gap.args if gap.op == "subtract" else ()


class _Outline(NamedTuple):
    """A reduction without its operands."""

    how: str | None
    dtype: DType
    form: bytes
    layouts: tuple[Layout, ...]
    shape: Shape  # With the inner axes.
    extents: Shape

    @property
    def inner(self) -> Span:
        return span_along(range(len(self.shape))[len(self.shape) - len(self.extents) :], self.shape)

    def _fills_tiles(self, sides: Sequence[Node]) -> bool:
        shape, inner = self.shape, self.inner
        layouts = [_core.number([side])[1] for side in sides]
        x, y = (joined(layout.span for layout in own) for own in layouts)
        if not inner or x & y & inner != inner or x | y != span_along(range(len(shape)), shape):
            return False
        for own, span, other in zip(layouts, (x, y), (y, x), strict=True):
            # A side that is itself made of pairs is stored only if it then meets many rows.
            is_made = size_of(span, shape) > 2 * most_held(own, shape)
            if is_made and size_of(other & ~span, shape) <= _LEAST_TILE:
                return False
        few, many = sorted([size_of(x & ~y, shape), size_of(y & ~x, shape)])
        return few > 1 and min(many, few * math.prod(self.extents)) >= _LEAST_TILE

    def loop(self) -> str | None:
        (term,), is_short = (
            _core.graphs(self.form, self.layouts)[1],
            math.prod(self.extents) <= SHORT,
        )
        is_served = term.dtype in (FLOAT32, FLOAT64) or (term.dtype.kind == "c" and not is_short)
        if self.how not in _SUMS or term.dtype != self.dtype or not is_served:
            return None
        if is_short and len(self.extents) > 1:
            return None
        loops = (loop for loop in _LOOPS if sides_of(term, loop))
        return next((loop for loop in loops if self._fills_tiles(sides_of(term, loop))), None)

    def unrolls(self) -> bool:
        nodes, length = _core.graphs(self.form, self.layouts)[0], math.prod(self.extents)
        if self.how not in _JOINS or not 0 < length <= SHORT:
            return False
        if self.how == "vector_norm" and nodes[-1].dtype != FLOAT32:
            return False  # Only its squares have a wider dtype to be safe in.
        spans = [node.payload.span for node in nodes if node.op in ("load", "counter", "inner")]
        n_operands = sum(length if span & self.inner else 1 for span in spans)
        if n_operands > _MOST_OPERANDS or len(nodes) * length > _MOST_NODES:
            return False
        # Where an operand has all the elements, a fold reads it better than a program could.
        return all(2 * size_of(span, self.shape) <= math.prod(self.shape) for span in spans)


@functools.lru_cache(maxsize=256)
def _way_for(outline: _Outline) -> str:
    return outline.loop() or ("unrolled" if outline.unrolls() else "fold")


def way_of(base: Reduction) -> str:
    """The name of its loop; or else "unrolled", or "fold"."""
    if base.way is None:
        how, shape = (
            base.op.how if isinstance(base.op.how, str) else None,
            base.shape + base.extents,
        )
        layouts = layouts_of(base.inputs)
        base.way = _way_for(_Outline(how, base.dtype, base.form, layouts, shape, base.extents))
    return base.way


def is_named(x: Any) -> bool:
    """Whether an input is an inner result with a named loop."""
    return type(x) is Inner and way_of(x.base) in _LOOPS


def is_unrolled(x: Any) -> bool:
    return type(x) is Inner and way_of(x.base) == "unrolled"


def is_cheap(base: Reduction) -> bool:
    """Whether a result takes about as long to work out as to store and read."""
    return base.depth == 1 and way_of(base) != "fold" and math.prod(base.extents) <= SHORT


def unrolled(inner: Inner) -> Node:
    """Its elements, as a graph with a copy of its term for each step along the inner axes."""
    how, dtype, extents = inner.base.op.how, inner.dtype, inner.base.extents
    wide = FLOAT64 if how == "vector_norm" else widened(dtype) if is_short_float(dtype) else dtype
    node = (
        cast(opened(inner), wide)
        if inner.base.op.dtype is None
        else cast(cast(opened(inner), dtype), wide)
    )
    term = call("square", node) if how == "vector_norm" else node, Frame(inner.shape + extents)
    steps = [indexed(term, (..., *at))[0] for at in itertools.product(*map(range, extents))]
    total = functools.reduce(functools.partial(call, _JOINS[str(how)]), steps)
    if how == "vector_norm":
        total = primitive("sqrt", total)
    elif how in ("mean", "average"):
        total = call("divide", total, len(steps))
    return cast(total, dtype)


def with_short_axes_unrolled(roots: Sequence[Node]) -> Sequence[Node]:
    return substituted(roots, lambda x: unrolled(x) if is_unrolled(x) else x)


def is_at(side: Node, place: Place) -> bool:
    return side.op == "load" and _core.is_addressable(side.payload, place.device)


def side_at(side: Node, shape: Shape, place: Place) -> Data:
    """One side of a named loop as an array, with all the axes of `shape`."""
    if not is_at(side, place):
        return over_its_span(side, shape, place)
    x: Data = side.payload
    return x if x.ndim == len(shape) else x[(None,) * (len(shape) - x.ndim)]


def named_sides(inner: Inner) -> tuple[str, Sequence[Node], Shape]:
    """The loop, its sides, and the shape that those broadcast to."""
    loop = way_of(inner.base)
    if not inner.sides:
        (term,) = _core.graphs(*_core.number([opened(inner)]))[1]  # Equal nodes are now one.
        inner.sides = sides_of(term, loop)
    return loop, inner.sides, inner.shape + inner.base.extents


def with_small_sides_stored(inner: Inner, place: Place, most_bytes: int) -> Inner:
    """So that no block has to work them out, or upload them, again."""
    loop, sides, shape = named_sides(inner)
    stored = [
        load(side_at(side, shape, place))
        if not is_at(side, place)
        and size_of(span_under(side), shape) * side.dtype.itemsize <= most_bytes
        else side
        for side in sides
    ]
    if stored == list(sides):
        return inner
    term = Node("multiply" if loop == "dot" else "subtract", inner.dtype, tuple(stored))
    term = term if loop == "dot" else Node("square", inner.dtype, (term,))
    return inner.base.of_graph(term, inner.shape, inner.base.way)

"""An inner reduction as an operand of a graph. gpured/_reduce/nested/ works out its elements."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from gpured import _core
from gpured._base.dtypes import DType
from gpured._memory.tables import Table
from gpured._memory.views import View

# An inner result of this size may always be stored.
SMALL_BYTES = 64 << 20


class InnerOp(NamedTuple):
    # The name of an op or of a ufunc; or a custom op's graph, whose leaves hold 0 and 1.
    how: str | _core.Node
    dtype: DType | None = None
    ddof: float = 0.0


def _held_bytes(x: Any) -> int:
    """The size of an operand, not counting the elements that it only repeats."""
    steps = getattr(x, "strides", x.shape)
    return math.prod(itertools.compress(x.shape, steps), start=x.dtype.itemsize)  # type: ignore[no-any-return]


def operands_in(inputs: Iterable[Any]) -> list[Any]:
    """Whatever has elements among a graph's inputs, and in their tables."""
    return [x.data if type(x) is Table else x for x in inputs if type(x) is not bytes]


class Reduction:
    """`op` of a graph over `shape + extents`, along the axes of `extents`."""

    def __init__(
        self,
        op: InnerOp,
        node: _core.Node,
        shape: tuple[int, ...],
        extents: tuple[int, ...],
        dtype: DType,
        may_fail: bool,
    ) -> None:
        """`may_fail` says whether some values of its operands would make it raise."""
        self.op, self.node, self.shape, self.extents, self.dtype = op, node, shape, extents, dtype
        self.way: str | None = None  # Chosen once, by gpured/_reduce/nested/pairwise.py.
        self.form, self.inputs = _core.number([node])
        self.operands = operands_in(self.inputs)
        # These take in the reductions under it.
        self.may_fail: bool = may_fail or Table in map(type, self.inputs)
        self.depth, self.most_bytes, self.is_chunked = 1, SMALL_BYTES, False
        for x in self.operands:
            if type(x) is Inner:
                self.may_fail |= x.base.may_fail
                self.is_chunked |= x.base.is_chunked
                self.depth = max(self.depth, x.base.depth + 1)
                self.most_bytes = max(self.most_bytes, x.base.most_bytes)
            elif hasattr(x, "device"):
                self.is_chunked |= x.device == "dask"
                self.most_bytes = max(self.most_bytes, _held_bytes(x))

    def of_graph(self, node: _core.Node, shape: tuple[int, ...], way: str | None = None) -> Inner:
        """The same reduction of another graph of this one's dtype, over `shape + extents`."""
        base = Reduction(self.op, node, shape, self.extents, self.dtype, self.may_fail)
        base.way = way
        return Inner.of(base)


class Inner(View):
    """A view of the results of a Reduction."""

    base: Reduction
    sides: Sequence[_core.Node] = ()  # Of a named loop, once they have been looked for.
    # These lead to the reductions, so they are set from above, by gpured/_api/nested.py.
    reducing: ClassVar[Callable[..., Any]]  # Makes an Expr's reduction along some axes.
    settled: ClassVar[Callable[..., Any]]  # Some graphs, with their small inner results stored.
    chunks: ClassVar[Callable[..., Any]]  # A term's elements, as a Dask array.
    stored: ClassVar[Callable[..., Any]]  # Its elements, at a place.
    run: ClassVar[Callable[..., Any]]  # Stands in for `run`, if any input is an Inner.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * int(self.dtype.itemsize)

    @property
    def is_small(self) -> bool:
        """Whether it may be held whole."""
        return self.nbytes <= self.base.most_bytes

    @functools.cached_property
    def strides(self) -> tuple[int, ...]:
        """Those that its elements have once they are stored."""
        lengths = [max(n, 1) for n in self.shape]
        return tuple([self.dtype.itemsize * math.prod(lengths[a + 1 :]) for a in range(self.ndim)])


def reductions_under(inputs: Sequence[Any]) -> Iterator[Reduction]:
    """Each that some inputs depend on, once. It keeps its own stack, as they nest to any depth."""
    seen, waiting = set(), operands_in(inputs)
    while waiting:
        x = waiting.pop()
        if type(x) is Inner and x.base not in seen:
            seen.add(x.base)
            waiting += x.base.operands
            yield x.base

"""Which inner results are stored, and storing each of those once.

The work is in two sweeps with no recursion, as reductions nest to any depth. The first goes inwards
and finds the **parts** of each reduction that are read. The second comes back out, and stores them.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._eval.terms import Shape, opened, unbroadcast
from gpured._ir.graph import Node, constant, load
from gpured._memory.inner import SMALL_BYTES, Inner, Reduction, reductions_under
from gpured._memory.interop import Data
from gpured._memory.tables import Table
from gpured._reduce.nested.pairwise import is_cheap, way_of

# A cheap inner result is worked out this many times over, sooner than be stored.
_MOST_CHEAP_REPEATS = 4


class _Use(NamedTuple):
    view: Inner
    count: float  # Of the elements that read it. A table's are read in no order, and count as inf.
    is_fused: bool  # Whether what reads it is itself not stored.


class _Part(NamedTuple):
    """Some of a reduction's results, and the graph that they are reduced from."""

    view: Inner
    form: bytes
    inputs: list[Any]
    is_stored: bool


def _sliced(view: Inner) -> Inner:
    """The same elements, in the order of their base."""
    return Inner.of(view.base)[view.steps()[0]]


def _inner_in(x: Any) -> Inner | None:
    x = x.data if type(x) is Table else x
    return x if type(x) is Inner else None


class _Plan:
    def __init__(self) -> None:
        self.parts: list[_Part] = []  # Each comes before those that it reads.
        self.sources: dict[Inner, Inner] = {}  # The part that each view is taken from.
        self.readers: collections.Counter[Inner] = collections.Counter()  # Of each part.
        self._uses: dict[Reduction, list[_Use]] = collections.defaultdict(list)

    def read(self, inputs: Sequence[Any], shape: Shape, is_fused: bool) -> None:
        for x in inputs:
            if (view := _inner_in(x)) and view.size and (0 not in shape or view is not x):
                count = math.prod(shape) if view is x else math.inf
                self._uses[view.base].append(_Use(view, count, is_fused))

    def cut(self, base: Reduction) -> None:
        """Settles the parts of a reduction, once all that reads it is known."""
        whole, by_part = Inner.of(base), collections.defaultdict(list)
        for use in self._uses.pop(base, ()):
            by_part[use.view if use.view is whole else _sliced(use.view)].append(use)
        if whole.is_small and sum(part.size for part in by_part) >= whole.size > 0:
            by_part = {whole: [use for uses in by_part.values() for use in uses]}  # type: ignore[assignment]
        for part, uses in by_part.items():
            self.sources.update({use.view: part for use in uses})
            self.readers[part] = len(uses)
            is_stored = self._is_worth_storing(part, uses)
            form, inputs = _core.number([opened(part)])
            self.parts.append(_Part(part, form, inputs, is_stored))
            self.read(inputs, part.shape + base.extents, not is_stored)

    def _is_worth_storing(self, part: Inner, uses: list[_Use]) -> bool:
        repeats = sum(use.count for use in uses) / part.size
        if repeats == math.inf or not part.is_small:
            return repeats == math.inf
        if is_cheap(part.base):
            return repeats > _MOST_CHEAP_REPEATS
        # Storing every other level of a chain bounds the depth of recursion.
        is_chained = part.nbytes <= SMALL_BYTES and any(use.is_fused for use in uses)
        return repeats > 1 or (is_chained and part.base.depth > 1)


def settled(
    form: bytes,
    inputs: Sequence[Any],
    shape: Shape,
    store: Callable[[Inner], Data],
) -> tuple[Node, ...]:
    """Graphs over `shape` in which each inner result that is left can be taken a block at a time."""
    plan, results = _Plan(), {}
    plan.read(inputs, shape, False)
    for base in sorted(reductions_under(inputs), key=lambda base: -base.depth):
        plan.cut(base)

    def taken(view: Inner) -> Any:
        part = plan.sources[view]
        key, order, spread = view.steps()
        x = results[part][*key, ...] if part is Inner.of(view.base) else results[part]
        return x.transpose(order)[*spread, ...]

    def replaced(x: Any, shape: Shape) -> Any:
        if (view := _inner_in(x)) is None:
            return unbroadcast(x) if hasattr(x, "strides") else x
        if not view.size or (0 in shape and view is x):
            return constant(0, view.dtype)
        found, part = taken(view), plan.sources[view]
        plan.readers[part] -= 1
        if not plan.readers[part]:
            del results[part]
        return load(found) if view is x else Table(found, x.along, x.axis)

    def graphs(form: bytes, inputs: Sequence[Any], shape: Shape) -> tuple[Node, ...]:
        return _core.graphs(form, [replaced(x, shape) for x in inputs])[1]

    def result_of(part: _Part) -> Any:
        base, shape = part.view.base, part.view.shape
        inner = base.of_graph(graphs(part.form, part.inputs, shape + base.extents)[0], shape, way_of(base))
        return store(inner) if part.is_stored else inner

    for part in reversed(plan.parts):
        results[part.view] = result_of(part)
    return graphs(form, inputs, shape)

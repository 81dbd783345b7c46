"""Which inner results are stored, and storing each of those once.

The work is in two sweeps with no recursion, as reductions nest to any depth. The first goes inwards
and finds the **parts** of each reduction that are read. The second comes back out, and stores them.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._eval.terms import Shape, opened
from gpured._ir.graph import Node, constant, load
from gpured._memory import inner
from gpured._memory.inner import Inner, Reduction, reductions_under
from gpured._memory.interop import Data
from gpured._memory.tables import Table
from gpured._reduce.nested.pairwise import is_cheap, way_of

# A cheap inner result is worked out this many times over, sooner than be stored.
_MOST_CHEAP_REPEATS = 4
# One that takes this share of what may be stored is stored even if it is read once.
_TINY_SHARE = 1 / 16

Store = Callable[[Sequence[Inner]], Sequence[Data]]


class _Use(NamedTuple):
    view: Inner
    reads: float  # How many elements read it. A table is read in no order, which counts as inf.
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


def _is_read(x: Any, shape: Shape) -> bool:
    """Whether an input of a graph over `shape` is an inner result of which anything is read."""
    view = _inner_in(x)
    return view is not None and view.size > 0 and (view is not x or 0 not in shape)


class _Plan:
    def __init__(self) -> None:
        self.parts: list[_Part] = []  # Each comes before those that it reads.
        self.sources: dict[Inner, Inner] = {}  # The part that each view is taken from.
        self.readers: collections.Counter[Inner] = collections.Counter()  # Of each part.
        self._uses: dict[Reduction, list[_Use]] = collections.defaultdict(list)

    def read(self, inputs: Sequence[Any], shape: Shape, is_fused: bool) -> None:
        for x in inputs:
            if (view := _inner_in(x)) and _is_read(x, shape):
                reads = math.prod(shape) if view is x else math.inf
                self._uses[view.base].append(_Use(view, reads, is_fused))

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
        repeats = sum(use.reads for use in uses) / part.size
        if repeats == math.inf or not part.is_small:
            return repeats == math.inf
        if is_cheap(part.base):
            return repeats > _MOST_CHEAP_REPEATS
        # Storing every other level of a chain bounds the depth of recursion.
        is_chained = part.base.depth > 1 and any(use.is_fused for use in uses)
        is_tiny = way_of(part.base) == "fold" and part.nbytes <= _TINY_SHARE * inner.SMALL_BYTES
        return repeats > 1 or is_chained or is_tiny


class _Results:
    """What each part has become, an array or an Inner of such arrays, until it is last read."""

    def __init__(self, plan: _Plan) -> None:
        self._plan = plan
        self.of: dict[Inner, Any] = {}

    def _taken(self, view: Inner) -> Any:
        part, readers = self._plan.sources[view], self._plan.readers
        readers[part] -= 1
        result = self.of[part] if readers[part] else self.of.pop(part)
        if view is part:
            return result
        if part is Inner.of(view.base):
            return view.applied_to(result)
        _, order, spread = view.steps()
        return result.transpose(order)[*spread, ...]

    def _replaced(self, x: Any, shape: Shape) -> Any:
        if (view := _inner_in(x)) is None:
            return x
        if not _is_read(x, shape):
            return constant(0, view.dtype)
        return load(self._taken(view)) if view is x else Table(self._taken(view), x.along, x.axis)

    def graphs(self, form: bytes, inputs: Sequence[Any], shape: Shape) -> tuple[Node, ...]:
        return _core.graphs(form, [self._replaced(x, shape) for x in inputs])[1]

    def add(self, parts: Sequence[_Part], store: Store) -> None:
        """Parts that reduce one graph along the same axes are stored together."""
        roots = [
            self.graphs(x.form, x.inputs, x.view.shape + x.view.base.extents)[0] for x in parts
        ]
        siblings = collections.defaultdict(list)
        for part, node in zip(parts, _core.graphs(*_core.number(roots))[1], strict=True):
            view, base = part.view, part.view.base
            self.of[view] = base.of_graph(node, view.shape, way_of(base))
            if part.is_stored:
                siblings[node, view.shape, base.extents].append(view)
        for views in siblings.values():
            self.of.update(zip(views, store([self.of[view] for view in views]), strict=True))


def _stays(x: Any, shape: Shape) -> bool:
    is_read_little = type(x) is Inner and 0 < math.prod(shape) <= _MOST_CHEAP_REPEATS * x.size
    return is_read_little and is_cheap(x.base)


def settled(form: bytes, inputs: Sequence[Any], shape: Shape, store: Store) -> tuple[Node, ...]:
    """Graphs over `shape` whose remaining inner results can be taken a block at a time.

    It gives none, in a fraction of the time, if the graphs are plainly so already.
    """
    if all(_stays(x, shape) for x in inputs if _inner_in(x)):
        return ()
    plan = _Plan()
    plan.read(inputs, shape, False)
    for base in sorted(reductions_under(inputs), key=lambda base: -base.depth):
        plan.cut(base)
    results = _Results(plan)
    for _, parts in itertools.groupby(reversed(plan.parts), key=lambda x: x.view.base.depth):
        results.add(list(parts), store)
    return results.graphs(form, inputs, shape)

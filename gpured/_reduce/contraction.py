"""Sums of products of operands whose axes are labelled, as in Einstein's notation."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, DType, is_short_float, widened
from gpured._core import Frame
from gpured._eval.terms import combine
from gpured._ir.graph import Node, cast
from gpured._ir.lowering import call
from gpured._ir.statistics import Options
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.tiled import tiled
from gpured._trace.expr import Expr
from gpured._trace.tracing import Traced

Labels = Sequence[Any]


def as_operand(x: Any) -> Any:
    """An Expr as it is, and anything else as stored data."""
    return x if isinstance(x, Expr) else as_data(x)


def home_of(operands: Iterable[Any]) -> Frame:
    """What decides the device and the kind of a result. Any Array leads, as for an operator."""
    home = _core.SCALAR
    for x in sorted(operands, key=lambda x: getattr(x, "_library", True) is not None):
        home = home.join(x._frame.reshaped(()) if isinstance(x, Expr) else Frame((), (x,)))
    return home


def product(loop: DType, *factors: Node) -> Node:
    """The factors cast to `loop`, and multiplied with nothing rounded to under 32 bits."""
    wide = [cast(cast(x, loop), BOOL if loop == BOOL else widened(loop)) for x in factors]
    return functools.reduce(functools.partial(call, "multiply"), wide)


class Factor(NamedTuple):
    """An operand, with a different label for each of its axes."""

    values: Any
    labels: Labels

    def along(self, labels: Labels) -> Any:
        """A view with an axis for each of `labels`, which hold its own."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        key = [slice(None) if label in self.labels else None for label in labels]
        return self.values.transpose(order)[*key, ...]


def _labels_of(factors: Iterable[Factor]) -> list[Any]:
    return list(dict.fromkeys(label for x in factors for label in x.labels))


def _without_units(x: Factor, extents: dict[Any, int]) -> Factor:
    """Drops the axes that only broadcast, so that a factor has just the labels that it follows."""
    follows = [n == extents[label] for label, n in zip(x.labels, x.values.shape, strict=True)]
    if all(follows):
        return x
    key = [slice(None) if kept else 0 for kept in follows]
    return Factor(x.values[*key, ...], list(itertools.compress(x.labels, follows)))


class _Contraction:
    def __init__(self, factors: Sequence[Factor], output: Labels, dtype: DType) -> None:
        self.output, self.dtype = output, dtype
        self.home = home_of([x.values for x in factors])
        self.extents: dict[Any, int] = {}
        for x in factors:
            for label, n in zip(x.labels, x.values.shape, strict=True):
                if self.extents.get(label, 1) == 1:
                    self.extents[label] = n
        self.factors = [_without_units(x, self.extents) for x in factors]

    def size(self, labels: Labels) -> int:
        return math.prod([self.extents[label] for label in labels])

    def sum(self, factors: Sequence[Factor], kept: Labels, dtype: DType) -> Any:
        """One pass over all of the factors' labels, which is rounded to `dtype` at its end."""
        labels = [*kept, *(label for label in _labels_of(factors) if label not in kept)]
        views, inner = [x.along(labels) for x in factors], tuple(range(len(kept), len(labels)))
        if len(views) == 2 and not any(isinstance(x, Expr) for x in views):
            place = Place(self.home)
            if sums := tiled("dot", views[0], views[1], inner, place, dtype=self.dtype):
                return place.wrap(sums.stored(dtype))
        loop = widened(self.dtype) if is_short_float(self.dtype) else self.dtype
        node, frame = combine(functools.partial(product, loop), views)
        traced = Traced((node,), self.home.join(frame))
        return Call("einsum").reduce("dot", traced, inner, options=Options(dtype), names=("dot",))

    def _still_needed(self, chosen: Sequence[int]) -> list[Any]:
        others = _labels_of(x for i, x in enumerate(self.factors) if i not in chosen)
        labels = _labels_of(self.factors[i] for i in chosen)
        return [label for label in labels if label in self.output or label in others]

    def _merge(self, chosen: Sequence[int]) -> None:
        """Replaces some factors with their product, summed along what no other has."""
        kept = self._still_needed(chosen)
        dtype = widened(self.dtype) if is_short_float(self.dtype) else self.dtype
        merged = self.sum([self.factors[i] for i in chosen], kept, dtype)
        self.factors = [x for i, x in enumerate(self.factors) if i not in chosen]
        self.factors.append(Factor(as_operand(merged), kept))

    def _cost(self, pair: Sequence[int]) -> tuple[int, int]:
        """The elements that merging a pair would add to those stored, and then its terms."""
        factors = [self.factors[i] for i in pair]
        freed = sum(self.size(x.labels) for x in factors)
        return self.size(self._still_needed(pair)) - freed, self.size(_labels_of(factors))

    def _next_merge(self) -> Sequence[int]:
        """None is needed if one pass would have no more terms than an array has elements."""
        sizes = [self.size(x.labels) for x in self.factors]
        if self.size(_labels_of(self.factors)) <= max(*sizes, self.size(self.output)):
            return ()
        for i, size in enumerate(sizes):
            if self.size(self._still_needed([i])) < size:
                return (i,)
        if len(sizes) < 3:
            return ()
        return min(itertools.combinations(range(len(sizes)), 2), key=self._cost)

    def result(self) -> Any:
        while chosen := self._next_merge():
            self._merge(chosen)
        return self.sum(self.factors, self.output, self.dtype)


def contract(factors: Sequence[Factor], output: Labels, dtype: DType) -> Any:
    """The product of the factors as `dtype`, summed along every label that is not in `output`.

    Axes with one label have one length, or else 1.
    """
    factors = [x if np.can_cast(x.values.dtype, dtype) else _cast(x, dtype) for x in factors]
    return _Contraction(factors, output, dtype).result()


def _cast(x: Factor, dtype: DType) -> Factor:
    return x._replace(values=x.values.astype(dtype))

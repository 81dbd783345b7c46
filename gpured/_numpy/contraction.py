"""Sums of products of operands whose axes are labelled, as in Einstein's notation."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._api.pairs import vecdot
from gpured._base.dtypes import DType, is_short_float, widened
from gpured._core import Frame
from gpured._eval.terms import Shape, combine
from gpured._ir.composites import product
from gpured._ir.statistics import Options
from gpured._memory.inner import SMALL_BYTES
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.nested.blocks import GPU_OPERATIONS
from gpured._reduce.pairing import Pairing
from gpured._reduce.tiled import row_sums, tiled
from gpured._trace.expr import Expr
from gpured._trace.tracing import trace

Labels = Sequence[Any]

_MOST_FACTORS = 16  # For one program.


def as_operand(x: Any) -> Any:
    """An Expr as it is, and anything else as stored data."""
    return x if isinstance(x, Expr) else as_data(x)


def as_stored(x: Any) -> Any:
    """An operand as data, which is computed if it is an Expr."""
    return as_data(x.compute()) if isinstance(x, Expr) else x


def home_of(operands: Iterable[Any]) -> Frame:
    """What decides the device and the kind of a result. Any Array leads, as for an operator."""
    home = _core.SCALAR
    for x in sorted(operands, key=lambda x: getattr(x, "_library", True) is not None):
        home = home.join(x._frame.reshaped(()) if isinstance(x, Expr) else Frame((), (x,)))
    return home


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


def extents_of(operands: Sequence[tuple[Shape, Labels]]) -> dict[Any, int]:
    """The length that the axes with each label broadcast to."""
    extents: dict[Any, int] = {}
    for shape, labels in operands:
        for label, n in zip(labels, shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = n
            elif n not in (1, extents[label]):
                shapes = " ".join(str(each) for each, _ in operands)
                raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
    return extents


def _without_units(x: Factor, extents: dict[Any, int]) -> Factor:
    """Drops the axes that only broadcast, so that a factor has just the labels that it follows."""
    follows = [n == extents[label] for label, n in zip(x.labels, x.values.shape, strict=True)]
    if all(follows):
        return x
    key = [slice(None) if kept else 0 for kept in follows]
    return Factor(x.values[*key, ...], list(itertools.compress(x.labels, follows)))


def _products(views: Sequence[Any], dtype: DType, home: Frame) -> Expr:
    node, frame = combine(functools.partial(product, dtype), views)
    return Expr(node, home.join(frame))


def lazy_sum(views: Sequence[Any], inner: Any, dtype: DType, home: Frame = _core.SCALAR) -> Expr:
    """The sums of the views' products as `dtype`, which are yet to be rounded to it."""
    products = _products(views, dtype, home)
    return products.sum(inner, dtype=products.dtype)


def _is_long(n_terms: int, dtype: DType, device: str) -> bool:
    """Whether one launch would keep Ctrl-C waiting."""
    return device != "cpu" and n_terms * widened(dtype).itemsize ** 2 > 32 * GPU_OPERATIONS


class _Contraction:
    def __init__(self, factors: Sequence[Factor], output: Labels, dtype: DType) -> None:
        self.output, self.result_dtype = output, dtype
        self.dtype = widened(dtype) if is_short_float(dtype) else dtype
        self.home = home_of([x.values for x in factors])
        self.extents = extents_of([(x.values.shape, x.labels) for x in factors])
        self.factors = [_without_units(x, self.extents) for x in factors]

    def size(self, labels: Labels) -> int:
        return math.prod([self.extents[label] for label in labels])

    def sum(self, factors: Sequence[Factor], kept: Labels, dtype: DType) -> Any:
        """One pass over all of the factors' labels, which is rounded to `dtype` at its end."""
        labels = [*kept, *(label for label in _labels_of(factors) if label not in kept)]
        views, inner = [x.along(labels) for x in factors], tuple(range(len(kept), len(labels)))
        if len(views) == 2 and inner and self._needs_blocks(views, self.size(labels)):
            return lazy_sum(views, inner, self.dtype, self.home).astype(dtype).compute()
        if len(views) == 2 and inner:
            place = Place(self.home)
            if sums := tiled("dot", views[0], views[1], inner, place, dtype=self.dtype):
                return place.wrap(sums.stored(dtype))
        traced = trace(_products(views, self.dtype, self.home))
        return Call("einsum").reduce("dot", traced, inner, options=Options(dtype), names=("dot",))

    def _needs_blocks(self, views: Sequence[Any], n_terms: int) -> bool:
        """Whether a product would take too long, or too large a copy, to be done all at once."""
        if any(isinstance(x, Expr) for x in views):
            return True
        device, wide = Place(self.home).device, widened(self.dtype)
        copied = sum(x.size for x in views if (x.dtype, x.device) != (wide, device))
        return copied * wide.itemsize > SMALL_BYTES or _is_long(n_terms, wide, device)

    def _still_needed(self, chosen: Sequence[int]) -> list[Any]:
        others = _labels_of(x for i, x in enumerate(self.factors) if i not in chosen)
        labels = _labels_of(self.factors[i] for i in chosen)
        return [label for label in labels if label in self.output or label in others]

    def _merge(self, chosen: Sequence[int]) -> None:
        """Replaces some factors with their product, summed along what no other has."""
        kept = self._still_needed(chosen)
        merged = self.sum([self.factors[i] for i in chosen], kept, self.dtype)
        self.factors = [x for i, x in enumerate(self.factors) if i not in chosen]
        self.factors.append(Factor(as_operand(merged), kept))

    def _cost(self, pair: Sequence[int]) -> tuple[bool, int, int]:
        """Of merging a pair: its terms, and then its results. An outer product comes last."""
        x, y = factors = [self.factors[i] for i in pair]
        is_outer = set(x.labels).isdisjoint(y.labels)
        return is_outer, self.size(_labels_of(factors)), self.size(self._still_needed(pair))

    def _next_merge(self) -> Sequence[int]:
        """None is needed if one pass would have no more terms than an array has elements."""
        sizes = [self.size(x.labels) for x in self.factors]
        if self.size(_labels_of(self.factors)) <= max(*sizes, self.size(self.output)):
            return range(_MOST_FACTORS) if len(sizes) > _MOST_FACTORS else ()
        for i, size in enumerate(sizes):
            if self.size(self._still_needed([i])) < size:
                return (i,)
        if len(sizes) < 3:
            return ()
        return min(itertools.combinations(range(len(sizes)), 2), key=self._cost)

    def result(self) -> Any:
        while chosen := self._next_merge():
            self._merge(chosen)
        return self.sum(self.factors, self.output, self.result_dtype)


class _Step(NamedTuple):
    """A contraction that is one product of views of its two operands."""

    layouts: list[tuple[Shape, Shape]]
    is_tiled: bool
    is_swapped: bool
    shape: list[int]

    def run(self, a: Any, b: Any) -> Any:
        x, y = a._view(0, *self.layouts[0], a.dtype), b._view(0, *self.layouts[1], b.dtype)
        if not self.is_tiled:
            return vecdot(x, y).reshape(self.shape)
        sums = row_sums(y, x, a) if self.is_swapped else row_sums(x, y, a)
        return (_core.from_numpy(sums, True) if a.device == "cpu" else sums).reshape(self.shape)


@functools.lru_cache(maxsize=512)
def _lone_step(
    operands: tuple[Any, ...], output: Labels, dtype: DType, device: str
) -> _Step | None:
    """Each operand is its labels, shape and strides. The views are worked out on counters."""
    factors = [Factor(_core.Counter(0, *layout), labels) for labels, *layout in operands]
    inner = [label for label in _labels_of(factors) if label not in output]
    x, y = (z.along([*output, *inner]) for z in factors)
    if 0 in x.shape + y.shape or x.shape[len(output) :] != y.shape[len(output) :]:
        return None
    pairing = Pairing.of(x, y, range(len(output), x.ndim))
    if _is_long(math.prod(pairing.shape), dtype, device):
        return None
    is_tiled = pairing.suits_tiles(dtype, device)
    try:
        if is_tiled:
            x, y = x._broadcast(pairing.shape), y._broadcast(pairing.shape)
            x, y = pairing.matrices(x), pairing.swapped().matrices(y)
        else:
            x, y = (z.reshape(*z.shape[: len(output)], -1) for z in (x, y))
    except ValueError:  # That takes a copy.
        return None
    kept = (pairing.swapped() if pairing.is_transposed else pairing).kept
    if (kept != sorted(kept) or dtype != widened(dtype)) if is_tiled else dtype.kind in "cV":
        return None
    layouts = [(z.shape, z.strides) for z in (x, y)]
    return _Step(layouts, is_tiled, pairing.is_transposed, pairing.shape_without(pairing.inner))


def contract(factors: Sequence[Factor], output: Labels, dtype: DType) -> Any:
    """The product of the factors as `dtype`, summed along every label that is not in `output`.

    Axes with one label have one length, or else 1.
    """
    if len(factors) == 2:
        (a, a_labels), (b, b_labels) = factors
        if _is_ready(a, dtype) and _is_ready(b, dtype) and a.device == b.device:
            operands = (tuple(a_labels), a.shape, a.strides), (tuple(b_labels), b.shape, b.strides)
            if step := _lone_step(operands, tuple(output), dtype, a.device):
                return step.run(a, b)
    factors = [x if np.can_cast(x.values.dtype, dtype) else _cast(x, dtype) for x in factors]
    return _Contraction(factors, output, dtype).result()


def _is_ready(x: Any, dtype: DType) -> bool:
    return isinstance(x, _core.Strided) and x._library is None and x.dtype == dtype


def _cast(x: Factor, dtype: DType) -> Factor:
    return x._replace(values=x.values.astype(dtype))

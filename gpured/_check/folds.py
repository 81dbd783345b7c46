"""Every reducer and named variant, against NumPy in double precision.

The data makes most results exact, so that one element lost or read twice shows at any length.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT64, DType, is_integral
from gpured._check.case import Case, NDArray, Trial, dtypes_in, runner, upload, within
from gpured._check.shapes import AWKWARD, EDGES, PATTERNS, Shape, rows
from gpured._ir.folds import Fold, Result, folds_of
from gpured._ir.graph import Node, load

# Each fold takes one in this many of the edge shapes, and the next fold the next ones.
TURNS = 11

_REDUCERS = {reducer.name: reducer for reducer in _core.REDUCERS}


class Data:
    """Makes values of one dtype and shape. Each public method is one kind."""

    def __init__(self, dtype: DType, shape: Shape, seed: int) -> None:
        self.dtype, self.shape, self.rng = dtype, shape, np.random.default_rng(seed)

    def chance(self, p: float) -> NDArray:
        return self.rng.random(self.shape.extents, np.float32) < p

    def rare(self) -> NDArray:
        """True about once for each output."""
        return self.chance(0.7 / self.shape.length)

    def bits(self) -> NDArray:
        if self.dtype.kind == "b":
            return self.chance(0.5)
        limits = np.iinfo(self.dtype)
        return np.asarray(
            self.rng.integers(limits.min, limits.max, self.shape.extents, self.dtype, True)
        )

    def eighths(self) -> NDArray:
        return np.asarray(self.rng.integers(1, 33, self.shape.extents, np.int8) / 8)

    def terms(self) -> NDArray:
        if is_integral(self.dtype):
            return self.bits()
        signed = self.eighths() - 1.0625
        return signed + 1j * self.eighths() if self.dtype.kind == "c" else signed

    def spread(self) -> NDArray:
        return (
            self.bits()
            if is_integral(self.dtype)
            else self.terms() * 2 ** (self.eighths() * 8 // 3)
        )

    def mostly_zeros(self) -> NDArray:
        return self.bits() * self.rare()

    def mostly_ones(self) -> NDArray:
        return ~self.mostly_zeros()

    def factors(self) -> NDArray:
        if is_integral(self.dtype):
            return ~self.rare() if self.dtype.kind == "b" else self.bits() | 1
        turns = np.where(self.chance(0.5), 1j if self.dtype.kind == "c" else -1, 1)
        return np.where(self.rare(), 2 * turns, turns)


def _sum(x: NDArray, keep: NDArray, least: bool = False) -> Any:
    """NumPy adds pairwise only along a contiguous axis, and with no `where`."""
    return np.ascontiguousarray(np.where(keep, x, x.dtype.type(0))).sum(-1)


def _variance(x: NDArray, keep: NDArray, least: bool) -> Any:
    count = keep.sum(-1)
    return _sum((x - (_sum(x, keep) / count)[..., None]) ** 2, keep) / count


@np.errstate(invalid="ignore")
def _standardized_moment(order: int, x: NDArray, keep: NDArray) -> Any:
    count = keep.sum(-1)
    for _ in range(2):  # The second time takes away the rounding error of the mean.
        x = x - (_sum(x, keep) / count)[..., None]
    return _sum(x**order, keep) / count / (_sum(x**2, keep) / count) ** (order / 2)


def _skewness(x: NDArray, keep: NDArray, least: bool) -> Any:
    return _standardized_moment(3, x, keep)


def _kurtosis(x: NDArray, keep: NDArray, least: bool) -> Any:
    return _standardized_moment(4, x, keep) - 3


def _with(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x, keep, least: ufunc.reduce(x, -1, where=keep)


def _position(x: NDArray, keep: NDArray, least: bool) -> Any:
    """Elements that are left out are given the value of the first that is kept, and never win."""
    first = keep.argmax(-1)[..., None]
    filled = np.where(keep, x, np.take_along_axis(x, first, -1))
    return np.maximum(filled.argmin(-1) if least else filled.argmax(-1), first[..., 0])


def _extreme(x: NDArray, keep: NDArray, least: bool) -> Any:
    return np.take_along_axis(x, _position(x, keep, least)[..., None], -1)[..., 0]


class Rule(NamedTuple):
    """How to check one kind of result of a reducer."""

    data: Callable[[Data], NDArray]
    reference: Callable[[NDArray, NDArray, bool], Any]  # Over the last axis, where `keep` is set.
    kind: str = "VALUE"
    rounds: bool = False
    scale: float = 1  # If it rounds: the size of the terms from which a small result is made.


RULES = {
    "count": [Rule(Data.terms, lambda x, keep, least: keep.sum(-1))],
    "int_sum": [Rule(Data.terms, _sum)],
    "int_prod": [Rule(Data.factors, _with(np.multiply))],
    "bit_and": [Rule(Data.mostly_ones, _with(np.bitwise_and))],
    "bit_or": [Rule(Data.mostly_zeros, _with(np.bitwise_or))],
    "bit_xor": [Rule(Data.bits, _with(np.bitwise_xor))],
    "sum": [Rule(Data.terms, _sum)],
    "long_sum": [Rule(Data.terms, _sum)],
    "checked_sum": [Rule(Data.terms, _sum)],
    "complex_sum": [Rule(Data.terms, _sum)],
    "prod": [Rule(Data.factors, _with(np.multiply))],
    "complex_prod": [Rule(Data.factors, _with(np.multiply))],
    "extreme": [Rule(Data.spread, _extreme)],
    "arg_extreme": [Rule(Data.spread, _position, "INDEX")],
    "complex_extreme": [Rule(Data.terms, _position, "INDEX")],
    "moments": [Rule(Data.terms, _variance, "VARIANCE", rounds=True)],
    "higher_moments": [
        Rule(Data.terms, _skewness, "SKEWNESS", rounds=True),
        Rule(Data.terms, _kurtosis, "KURTOSIS", rounds=True, scale=3),
    ],
    "log_sum": [Rule(Data.terms, lambda x, keep, _: np.log(_sum(np.exp(x), keep)), rounds=True)],
    "norm": [Rule(Data.terms, lambda x, keep, _: np.sqrt(_sum(x * x, keep)), rounds=True)],
}


class Variant(NamedTuple):
    reducer: str
    rule: Rule
    dtype: DType
    least: bool = False
    skips_nan: bool = False
    masked: bool = False
    counted: bool = False  # Divided by a count that is folded beside it.
    map: str | None = None  # "float64", or a function.

    def __str__(self) -> str:
        kinds = [self.rule.kind.lower()] if len(RULES[self.reducer]) > 1 else []
        maps = [f"map={self.map}"] if self.map else []
        flags = [
            name for name in ("least", "skips_nan", "masked", "counted") if getattr(self, name)
        ]
        return " ".join([self.reducer, *kinds, self.dtype.name, *maps, *flags])


def _inputs(variant: Variant, shape: Shape) -> tuple[NDArray, NDArray]:
    """The values and the mask. No output is left with nothing to fold."""
    data = Data(variant.dtype, shape, zlib.crc32(f"{variant}{shape}".encode()))
    is_function = variant.map not in (None, "float64")
    make = Data.eighths if is_function else variant.rule.data
    values = make(data).astype(variant.dtype)
    droppable = np.ones(shape.extents, bool)
    firsts = tuple(0 if axis in shape.axes else slice(None) for axis in range(values.ndim))
    droppable[shape.view][firsts] = False
    if variant.skips_nan:
        values[data.chance(0.2) & droppable] = np.nan
    elif not is_integral(variant.dtype) and values.size >= 4 * shape.length:
        values.flat[values.size // 2] = np.nan
    return values, ~(data.chance(0.3) & droppable) if variant.masked else np.ones_like(droppable)


def _expected(variant: Variant, x: NDArray, keep: NDArray) -> tuple[NDArray, Any]:
    """The result for rows of values, and its tolerance."""
    rule = variant.rule
    epsilon = float(np.finfo(np.float64 if x.dtype.itemsize >= 8 else np.float32).eps)
    if variant.map or not is_integral(x.dtype):
        x = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)
    size: Any = 0
    if variant.map not in (None, "float64"):
        x = getattr(np, variant.map)(x)
        size = np.nansum(abs(x), -1)
    if variant.skips_nan:
        keep = keep & ~np.isnan(x)
    want = np.asarray(rule.reference(x, keep, variant.least))
    if variant.counted:
        want = np.asarray(want / keep.sum(-1))
    if rule.rounds or variant.counted:
        size = abs(want) + rule.scale
    if _REDUCERS[variant.reducer].is_extreme and rule.kind == "VALUE":
        want = want.astype(variant.dtype)
    return want, 32 * epsilon * size


def _trial(variant: Variant, shape: Shape, device: str) -> Trial:
    values, mask = _inputs(variant, shape)
    want, tolerance = _expected(variant, rows(values, shape), rows(mask, shape))

    node = load(upload(values, device)[shape.view])
    if variant.map == "float64":
        node = Node("cast", FLOAT64, (node,))
    elif variant.map:
        node = Node(variant.map, node.dtype, (node,))
    roots = [node, load(upload(mask, device)[shape.view])] if variant.masked else [node]

    def compiled(value: Node, where: Node | None = None) -> _core.Program:
        fold = Fold(variant.reducer, value, where, variant.least, variant.skips_nan)
        result = Result(variant.rule.kind, want.dtype, fold)
        if variant.counted:
            result = result._replace(kind="MEAN", second=fold._replace(reducer="count"))
        return _core.compile_folds(folds_of([result]), [result])

    run = runner(compiled, roots, values[shape.view].shape, shape.axes, want, device)
    return Trial(run, want, within(want, tolerance))


def _flagged(variant: Variant) -> Iterator[Variant]:
    leasts = [False, True] if _REDUCERS[variant.reducer].is_extreme else [False]
    skips = [False] if is_integral(variant.dtype) else [False, True]
    for least, skips_nan in itertools.product(leasts, skips):
        yield variant._replace(least=least, skips_nan=skips_nan)


def _variants(quick: bool) -> Iterator[Variant]:
    for name, function, reducer, counted, _ in _core.named_variants():
        dtypes = dtypes_in(1 << _core.DTYPES.index(name))
        for rule, dtype in itertools.product(RULES[reducer], dtypes):
            named = Variant(reducer, rule, dtype, counted=counted, map=function)
            yield from [named._replace(skips_nan=counted)] if quick else _flagged(named)
    for row in _core.REDUCERS:
        if row.words == 0:  # The fields of a custom op have no state.
            continue
        dtypes = dtypes_in(row.dtypes)
        for rule, dtype in itertools.product(RULES[row.name], dtypes[-1:] if quick else dtypes):
            yield Variant(row.name, rule, dtype, masked=True)
            if not quick:
                yield from _flagged(Variant(row.name, rule, dtype))


def cases(quick: bool) -> Iterator[Case]:
    for i, variant in enumerate(dict.fromkeys(_variants(quick))):
        more = [AWKWARD[i % len(AWKWARD)]] if quick else AWKWARD + EDGES[i % TURNS :: TURNS]
        for shape in PATTERNS + more:
            yield Case(f"fold {variant} {shape}", partial(_trial, variant, shape))

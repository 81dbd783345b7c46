"""Exact sums by `fractions.Fraction`, and data on which anything less goes wrong."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
from support import COMPLEXES, quietly


def rounded(total, dtype):
    """A Fraction to the nearest float of the dtype, with ties to even."""
    info = ml_dtypes.finfo(dtype)
    exponent = total.numerator.bit_length() - total.denominator.bit_length()
    exponent -= abs(total) < Fraction(2) ** exponent
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = round(total / ulp) * ulp
    if abs(nearest) > float(info.max):
        return math.inf if total > 0 else -math.inf
    return float(nearest)


def _sum_of(values, dtype):
    if special := [x for x in values if not math.isfinite(x)]:
        return math.nan if math.isnan(sum(special)) else special[0]
    ratios = map(float.as_integer_ratio, values)
    return rounded(Fraction(sum((n << 1074) // d for n, d in ratios), 2**1074), dtype)


def exact_sum(a, axis=None, dtype=None):
    dtype = np.dtype(dtype or a.dtype)
    if dtype in COMPLEXES:
        parts = [exact_sum(part, axis, np.finfo(dtype).dtype) for part in (a.real, a.imag)]
        return np.stack(parts, axis=-1).view(dtype)[..., 0]
    axes = tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    with quietly():
        rows = np.moveaxis(a.astype("f8"), axes, range(-len(axes), 0))
    shape = rows.shape[: a.ndim - len(axes)]
    sums = [_sum_of(rows[at].ravel().tolist(), dtype) for at in np.ndindex(shape)]
    return np.array(sums).reshape(shape).astype(dtype)


def scattered(dtype, shape, seed=0, span=None):
    """Random floats over `span` binades about 1, or over all that the dtype has."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype in COMPLEXES:
        return scattered(np.finfo(dtype).dtype, (*shape, 2), seed, span).view(dtype)[..., 0]
    info = ml_dtypes.finfo(dtype)
    low, high = info.minexp - info.nmant, info.maxexp
    if span is not None:
        low, high = max(low, -span // 2), min(high, span // 2)
    fractions = rng.uniform(1, 2 - float(info.eps), shape) * rng.choice([-1, 1], shape)
    return np.ldexp(fractions, rng.integers(low, high, shape)).astype(dtype)


def cancelling(dtype, shape, axis=0, seed=0, span=None):
    """Scattered values, most of which meet their negatives along `axis`; the least are left."""
    a = np.moveaxis(scattered(dtype, shape, seed, span), axis, 0)
    a = np.take_along_axis(a, np.argsort(np.abs(a.real.astype("f8")), axis=0), axis=0)
    pairs = max(len(a) - 3, 0) // 2
    if pairs:
        a[-2 * pairs : -pairs] = -a[-pairs:]
    shuffled = np.random.default_rng(seed).permutation(a)
    return np.ascontiguousarray(np.moveaxis(shuffled, 0, axis))

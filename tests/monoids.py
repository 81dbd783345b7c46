"""Associative ops on tuples, written so that they run on placeholders and on NumPy values alike."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from support import case, check, quietly


@dataclasses.dataclass(frozen=True)
class Monoid:
    lift: Callable  # From an int32 to a state.
    op: Callable
    eps: int = 0

    def fold(self, a, *initial):
        """`functools.reduce` over axis 0 of `a`."""
        with quietly():
            return functools.reduce(self.op, zip(*self.lift(a), strict=True), *initial)

    def check(self, results, expected):
        assert type(results) is tuple
        for field, (result, value) in enumerate(zip(results, expected, strict=True)):
            with case(f"field {field}"):
                check(result, value, eps=self.eps, scale=1)


def _box(v):
    x, y = (v >> 8).astype("f4"), (v << 8 >> 8).astype("f4")
    return x, y, x, y


def _enclose(a, b):
    return (*map(np.minimum, a[:2], b[:2]), *map(np.maximum, a[2:], b[2:]))


def _welford(dtype):
    def lift(v):
        x = (v >> 24).astype(dtype) / 64
        return x * 0 + 1, x, x * 0

    def merge(a, b):
        count, gap = a[0] + b[0], b[1] - a[1]
        return count, a[1] + gap * (b[0] / count), a[2] + b[2] + gap * gap * (a[0] * b[0] / count)

    return Monoid(lift, merge, eps=2_000)  # The left fold that checks it drifts this far.


def _matrix(v):
    """Its determinant is 1, so that a long product does not wrap to zero."""
    p, q = v.astype("u4"), (v >> 7).astype("u4")
    return p * q + 1, p, q, p * 0 + 1


def _multiply(a, b):
    return tuple(a[i] * b[j] + a[i + 1] * b[j + 2] for i in (0, 2) for j in (0, 1))


def _multiply_two(a, b):
    return _multiply(a[:4], b[:4]) + _multiply(b[4:], a[4:])


def _subarray(a, b):
    """The total, the best prefix, the best suffix and the best stretch."""
    return (
        a[0] + b[0],
        np.maximum(a[1], a[0] + b[1]),
        np.maximum(b[2], a[2] + b[0]),
        np.maximum(np.maximum(a[3], b[3]), a[2] + b[1]),
    )


def _compose(a, b):
    """x -> scale * x + shift, with `a` applied first, and the number of maps."""
    return a[0] * b[0], a[1] * b[0] + b[1], a[2] + b[2]


AFFINE = Monoid(lambda v: (v | 1, v >> 3, v * 0 + 1), _compose)
MONOIDS = {
    "affine maps, 12 bytes": AFFINE,
    "Welford, 12 bytes": _welford("f4"),
    "bounding box, 16 bytes": Monoid(_box, _enclose),
    "2x2 matrices, 16 bytes": Monoid(_matrix, _multiply),
    "maximum subarray, 16 bytes": Monoid(lambda v: ((v >> 24) + (v & 1),) * 4, _subarray),
    "Welford, 24 bytes": _welford("f8"),
    "affine maps, 24 bytes": Monoid(lambda v: AFFINE.lift(v.astype("i8")), _compose),
    "2x2 matrices, 64 bytes": Monoid(
        lambda v: tuple(field.astype("u8") for field in _matrix(v) + _matrix(~v)), _multiply_two
    ),
}

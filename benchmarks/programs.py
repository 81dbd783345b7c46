"""Programs as users write them, none of which has a named kernel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import gpured as gr
from benchmarks import namespaces
from benchmarks.case import Case, Function, Operand, shrunk

FLAT, SQUARE = (2**27,), (8192, 16384)
_LAZY = namespaces.numpy_like(np, gr.logsumexp)
_LAZY.together = gr.reduce


def _huber(xp: Any, x: Any, y: Any) -> Any:
    gap = xp.abs(x - y)
    return xp.mean(xp.where(gap < 1, 0.5 * gap * gap, gap - 0.5))


def _gaussian(xp: Any, x: Any, mean: Any, sigma: Any) -> Any:
    return xp.sum(-0.5 * ((x - mean) / sigma) ** 2 - xp.log(sigma) - math.log(2 * math.pi) / 2)


def _pinball(xp: Any, x: Any, y: Any) -> Any:
    return xp.mean(xp.maximum(0.9 * (x - y), -0.1 * (x - y)), axis=0)


def _logistic(xp: Any, z: Any, y: Any) -> Any:
    return xp.mean(xp.clip(z, 0, None) - z * y + xp.log1p(xp.exp(-xp.abs(z))))


def _polynomial(xp: Any, x: Any) -> Any:
    return xp.sum(((((0.1 * x + 0.2) * x - 0.3) * x + 0.4) * x - 0.5) * x + 0.6, axis=1)


def _sum_and_max(xp: Any, x: Any, y: Any) -> Any:
    return xp.together(("sum", "max"), (x - y) * (x + y), axis=1)


def _like(shape: tuple[int, ...], *kinds: str) -> list[Operand]:
    """Each kind is a dtype or a fill."""
    is_dtype = np.sctypeDict.__contains__
    return [
        Operand(shape, kind, parameter=i) if is_dtype(kind) else Operand(shape, "float32", kind, i)
        for i, kind in enumerate(kinds)
    ]


def _rows(width: int, *kinds: str) -> list[Operand]:
    return _like((2**27 // width, width), *kinds)


PAIR = ("random", "random")
CUBE = (256, 721, 1440)

# Columns: name, formula, operands.
PROGRAMS: list[tuple[str, Function, list[Operand]]] = [
    ("Huber loss", _huber, _like(FLAT, *PAIR)),
    (
        "cross-entropy of probabilities",
        lambda xp, p, y: -xp.mean(y * xp.log(p) + (1 - y) * xp.log(1 - p)),
        _like(FLAT, "shares", "shares"),
    ),
    ("logistic loss", _logistic, _like(FLAT, "random", "shares")),
    ("Gaussian log-likelihood", _gaussian, _like(FLAT, *PAIR, "shares")),
    ("pinball loss, axis=0", _pinball, _like(SQUARE, *PAIR)),
    (
        "KL divergence, axis=1",
        lambda xp, p, q: xp.sum(p * xp.log(p / q), axis=1),
        _like(SQUARE, "shares", "shares"),
    ),
    ("polynomial, axis=1", _polynomial, _like((16383, 16387), "random")),
    (
        "Student's t log-likelihood",
        lambda xp, x: xp.sum(xp.log1p(((x - 0.3) / 1.7) ** 2 / 5)),
        _like((2**28,), "random"),
    ),
    (
        "float64 Poisson deviance",
        lambda xp, y, mean: 2 * xp.sum(y * xp.log(y / mean) - (y - mean)),
        [Operand((2**26,), "float64", "shares", seed) for seed in (0, 1)],
    ),
    (
        "sum(x * w, axis=(1, 2)), w of shape (n, 1)",
        lambda xp, x, w: xp.sum(x * w, axis=(1, 2)),
        [Operand(CUBE), Operand((CUBE[1], 1), fill="shares")],
    ),
    (
        "standardised squares, axis=(0, 2, 3)",
        lambda xp, x, mean, scale: xp.sum(((x - mean) * scale) ** 2, axis=(0, 2, 3)),
        [Operand((1024, 64, 56, 56)), *_like((64, 1, 1), "random", "shares")],
    ),
    (
        "weighted squared error, w of shape (m,)",
        lambda xp, x, y, w: xp.sum(w * (x - y) ** 2),
        [*_rows(1000, *PAIR), Operand((1000,), fill="shares")],
    ),
    (
        "float32 where an int64 matches",
        lambda xp, x, k: xp.sum(xp.where(k == 7, x * x, 0.0)),
        _like((2**26,), "random", "int64"),
    ),
    (
        "float16 squared error, axis=1",
        lambda xp, x, y: xp.mean((x - y) ** 2, axis=1),
        _like((16384, 16384), "float16", "float16"),
    ),
    (
        "uint8 comparisons",
        lambda xp, a, b: xp.sum((a > 40) & (a < 100) & (a != b)),
        _like((2**29,), "uint8", "uint8"),
    ),
    (
        "complex64 correlation, axis=1",
        lambda xp, a, b: xp.sum(a * xp.conj(b), axis=1),
        _like((4096, 16384), "complex64", "complex64"),
    ),
    (
        "complex64 power",
        lambda xp, a: xp.sum(xp.abs(a) ** 2),
        _like((2**27,), "complex64"),
    ),
    (
        "distances, rows of 12",
        lambda xp, x, y: xp.sum((x - y) ** 2, axis=1),
        _rows(12, *PAIR),
    ),
    (
        "entropy, rows of 50",
        lambda xp, p: xp.sum(-p * xp.log(p), axis=1),
        _rows(50, "shares"),
    ),
    (
        "scaled maxima, rows of 300",
        lambda xp, x, mean, scale: xp.max(xp.abs(x - mean) * scale, axis=1),
        [*_rows(300, "random"), *_like((300,), "random", "shares")],
    ),
    (
        "mean, var and max of errors",
        lambda xp, x, y: xp.together(("mean", "var", "max"), xp.abs(x - y)),
        _like(FLAT, *PAIR),
    ),
    ("sum and max, rows of 128", _sum_and_max, _rows(128, *PAIR)),
]

STORES: list[tuple[str, Function, list[Operand]]] = [
    (
        "GELU, stored",
        lambda xp, x: 0.5 * x * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x))),
        _like(FLAT, "random"),
    ),
    (
        "scaled and shifted rows, stored",
        lambda xp, x, scale, shift: x * scale + shift,
        [*_rows(4096, "random"), *_like((4096,), *PAIR)],
    ),
    ("uint8 mask, stored", lambda xp, a, b: (a > 40) & (a != b), _like((2**29,), "uint8", "uint8")),
]


def _case(name: str, formula: Function, operands: list[Operand], divisor: int) -> Case:
    def ours(*arrays: Any) -> Any:
        result = formula(_LAZY, *map(gr.lazy, arrays))
        return result.compute() if isinstance(result, gr.Expr) else result

    # Every operand that has the longest axis loses as much of it.
    whole = operands[0].shape
    small = shrunk(whole, divisor)
    fitted = [
        replace(o, shape=tuple(map(min, o.shape, small[len(whole) - len(o.shape) :])))
        for o in operands
    ]
    return Case(name, tuple(fitted), ours, formula)


def programs(divisor: int) -> Iterator[Case]:
    return (_case(*row, divisor) for row in PROGRAMS)


def stores(divisor: int) -> Iterator[Case]:
    return (_case(*row, divisor) for row in STORES)

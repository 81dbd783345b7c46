"""The cases of products. torch's float32 ones use no TF32 by default, and nor do ours."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.case import Case, Function, Operand


def _case(name: str, formula: Function, *operands: Operand) -> Case:
    return Case(name, operands, lambda *xs: formula(np, *xs), formula, takes_arrays=True)


def _matmul(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def products(divisor: int) -> Iterator[Case]:
    def operand(*shape: int, dtype: str = "float32", seed: int = 0) -> Operand:
        """Every long axis shrinks alike, so that those of two operands still match."""
        extents = [n if n <= 128 else max(n // divisor, math.isqrt(n) // 8, 3) for n in shape]
        return Operand(tuple(extents), dtype, parameter=seed)

    def matmul(a: tuple[int, ...], b: tuple[int, ...], dtype: str = "float32") -> Case:
        name = " @ ".join("x".join(map(str, shape)) for shape in (a, b))
        name += f", {dtype}" * (dtype != "float32")
        return _case(name, _matmul, operand(*a, dtype=dtype), operand(*b, dtype=dtype, seed=1))

    for n in (4096, 1024, 256):
        yield matmul((n, n), (n, n))
    yield _case("a @ a.T, 4095x4095", lambda xp, a: a @ a.T, operand(4095, 4095))
    for dtype in ("float64", "complex64"):
        yield matmul((2048, 2048), (2048, 2048), dtype)
    for width in (128, 10):
        yield matmul((10**6, 128), (128, width))
    yield matmul((16, 8192), (8192, 8192))
    yield matmul((16384, 16384), (16384,))
    yield matmul((16384,), (16384, 16384))
    for n, d in ((10**6, 256), (4 * 10**6, 64), (10**7, 16), (5 * 10**7, 3)):
        yield _case(f"x.T @ x, {n}x{d}", lambda xp, x: x.T @ x, operand(n, d))
    for batch, n in ((4096, 128), (50_000, 32), (10**6, 8), (10**7, 3)):
        yield matmul((batch, n, n), (batch, n, n))
    yield _case(
        "einsum bhid,bhjd->bhij, 8x16x1024x64",
        lambda xp, q, k: xp.einsum("bhid,bhjd->bhij", q, k),
        *(operand(8, 16, 1024, 64, seed=seed) for seed in (0, 1)),
    )
    yield _case("cov, 1000000x100", lambda xp, x: xp.cov(x.T), operand(10**6, 100, dtype="float64"))

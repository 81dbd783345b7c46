"""The cases of nested reductions. On a CPU they have a thousandth of the pairs.

A case is one formula over rows `x` and whatever follows them, for every library.
"""

import functools
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

import gpured as gr
from benchmarks import namespaces
from benchmarks.case import Case, Function, Operand

N = 10**5
_CHECKED_ROWS = 64
# Libraries that store the pairs take so many terms at a time: NumPy in its cache, the rest in 8 GB.
_HOST_TERMS, _DEVICE_TERMS, _COMPILED_PAIRS = 2**17, 2**28, 2**31


def _numpy_least(x: Any, k: int) -> Any:
    return np.sort(np.partition(x, k - 1, 1)[:, :k], 1)


_OURS = SimpleNamespace(
    exp=np.exp,
    sqrt=np.sqrt,
    min=gr.min,
    logsumexp=gr.logsumexp,
    least=lambda x, k: gr.topk(x, k, largest=False).values,
)
_NUMPY = SimpleNamespace(
    exp=np.exp, sqrt=np.sqrt, min=np.min, logsumexp=namespaces.logsumexp, least=_numpy_least
)


def _torch(torch: Any) -> Any:
    return SimpleNamespace(
        exp=torch.exp,
        sqrt=torch.sqrt,
        min=torch.amin,
        logsumexp=torch.logsumexp,
        least=lambda x, k: x.topk(k, largest=False).values,
    )


def _jax(jax: Any) -> Any:
    return SimpleNamespace(
        exp=jax.numpy.exp,
        sqrt=jax.numpy.sqrt,
        min=jax.numpy.min,
        logsumexp=jax.nn.logsumexp,
        least=lambda x, k: -jax.lax.top_k(-x, k)[0],
    )


def _in_chunks(formula: Function, xp: Any, join: Function, rows: int, x: Any, *rest: Any) -> Any:
    return join([formula(xp, x[i : i + rows], *rest) for i in range(0, len(x), rows)])


def _case(
    name: str,
    formula: Function,
    *operands: Operand,
    fuses: bool = False,
    has_compilers: bool = True,
) -> Case:
    """`fuses` says that the compilers store no pairs, and so need no chunks."""
    (n, d), m = operands[0].shape, operands[1].shape[0]
    stride = max(n // _CHECKED_ROWS, 1)
    compiled_rows = n if fuses else min(n, max(_COMPILED_PAIRS // m, 1))

    def ours(x: Any, *rest: Any) -> Any:
        result = formula(_OURS, gr.lazy(x), *map(gr.lazy, rest))
        return result.compute() if isinstance(result, gr.Expr) else result

    def by_numpy(np: Any, *arrays: Any) -> Any:
        return _in_chunks(formula, _NUMPY, np.concatenate, -(-_HOST_TERMS // (m * d)), *arrays)

    def by_torch(rows: int, torch: Any, *arrays: Any) -> Any:
        return _in_chunks(formula, _torch(torch), torch.cat, rows, *arrays)

    def by_jax(jax: Any, x: Any, *rest: Any) -> Any:
        if fuses:
            return formula(_jax(jax), x, *rest)
        return jax.lax.map(
            lambda row: formula(_jax(jax), row[None], *rest)[0], x, batch_size=compiled_rows
        )

    def reference(xp: Any, x: Any, *rest: Any) -> Any:
        arrays = [xp.asarray(a, dtype=xp.float64) for a in (x[::stride], *rest)]
        if isinstance(x, np.ndarray):
            return by_numpy(np, *arrays)
        import torch

        return by_torch(-(-_DEVICE_TERMS // (m * d)), torch, *arrays)

    peers: dict[str, Function] = {"numpy": by_numpy}
    if has_compilers:
        peers |= {"torch.compile": functools.partial(by_torch, compiled_rows), "jax.jit": by_jax}
    label = f"{name}, {n} x {m}, d = {d}" + ", float64" * (operands[0].dtype == "float64")
    return Case(label, operands, ours, None, peers, reference, checked_stride=stride)


def _squares(x: Any, y: Any) -> Any:
    return ((x[:, None] - y) ** 2).sum(-1)


def _gaussian(xp: Any, x: Any, y: Any, w: Any) -> Any:
    return (xp.exp(-_squares(x, y) / 2) * w).sum(1)


def _logsumexp(xp: Any, x: Any, y: Any, w: Any) -> Any:
    return xp.logsumexp(w - _squares(x, y), 1)


def _argmin(xp: Any, x: Any, y: Any) -> Any:
    return _squares(x, y).argmin(1)


def _nearest(xp: Any, x: Any, y: Any) -> Any:
    return xp.least(_squares(x, y), min(10, len(y)))


def _forces(xp: Any, x: Any, y: Any, mass: Any) -> Any:
    gaps = y - x[:, None]
    return (gaps * (mass * ((gaps**2).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)


def _forces_by_division(xp: Any, x: Any, y: Any, mass: Any) -> Any:
    gaps = y - x[:, None]
    softened = (gaps**2).sum(-1) + 0.01
    return (gaps * (mass / (softened * xp.sqrt(softened)))[..., None]).sum(1)


def _smoothed(xp: Any, x: Any, y: Any, signals: Any) -> Any:
    return (xp.exp(-_squares(x, y) / 2)[..., None] * signals).sum(1)


def _manhattan(xp: Any, x: Any, y: Any) -> Any:
    return xp.min(abs(x[:, None] - y).sum(-1), 1)


def nested(divisor: int, is_cpu: bool = False) -> Iterator[Case]:
    scale = math.isqrt(divisor * (1024 if is_cpu else 1))

    def points(n: int, m: int, d: int, dtype: str = "float32") -> tuple[Operand, Operand]:
        n, m = (max(count // scale, min(count, 16)) for count in (n, m))
        return Operand((n, d), dtype), Operand((m, d), dtype, parameter=1)

    def weighted(n: int, m: int, d: int, *width: int, dtype: str = "float32") -> list[Operand]:
        x, y = points(n, m, d, dtype)
        return [x, y, Operand((y.shape[0], *width), dtype, "shares", 2)]

    yield _case("Gaussian sum", _gaussian, *weighted(N, N, 3), fuses=True)
    yield _case("logsumexp", _logsumexp, *weighted(N, N, 3))
    yield _case("argmin", _argmin, *points(N, N, 3), fuses=True)
    yield _case("10 nearest", _nearest, *points(N, N, 3))
    yield _case("N-body forces", _forces, *weighted(N, N, 3))
    yield _case("argmin", _argmin, *points(10**6, 1000, 64), fuses=True)
    yield _case("10 nearest", _nearest, *points(10**4, 10**6, 32))
    other = functools.partial(_case, has_compilers=False)  # They take seconds to compile each.
    yield other("Gaussian sum", _gaussian, *weighted(100, 10**7, 3))
    yield other("argmin", _argmin, *points(10**7, 100, 3))
    yield other("Gaussian sum", _gaussian, *weighted(N // 2, N // 2, 3, dtype="float64"))
    yield other("Gaussian sum", _gaussian, *weighted(N // 2, N // 2, 64))
    yield other("Gaussian sum of 4 signals", _smoothed, *weighted(N, N, 3, 4))
    yield other("N-body forces by a root and a division", _forces_by_division, *weighted(N, N, 3))
    yield other("least L1 distance", _manhattan, *points(N, N, 3))
    yield other("least L1 distance", _manhattan, *points(N // 5, N // 5, 64))
    if not is_cpu:
        yield other("Gaussian sum", _gaussian, *weighted(10 * N, 10 * N, 3))

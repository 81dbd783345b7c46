"""The cases of scans. On a CPU they are a sixteenth of the size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk
from benchmarks.custom import compose

N, SIDE = 2**28, 2**14
# torch scans each column in one thread, and takes seconds over longer ones. It is left out there.
_LONGEST_FOR_TORCH = 2**20


def _cumsum(shape: tuple[int, ...], axis: int, dtype: str = "float32", **keywords: Any) -> Case:
    def formula(xp: Any, x: Any) -> Any:
        return xp.cumsum(x, axis)

    name = f"cumsum {dtype}, {' x '.join(map(str, shape))}" + f", axis {axis}" * (len(shape) > 1)
    operands = (Operand(shape, dtype),)
    if len(shape) > 1 and shape[axis] > _LONGEST_FOR_TORCH:
        peers = {"numpy": formula, "jax.jit": lambda jax, x: formula(jax.numpy, x)}
        return Case(name, operands, lambda x: gr.cumsum(x, axis), peers=peers, reference=_by_rows)
    return Case(name, operands, lambda x: gr.cumsum(x, axis), formula, **keywords)


def _by_rows(xp: Any, x: Any) -> Any:
    """The sums down long columns, which every library finds sooner one column at a time."""
    wide = xp.asarray(x, dtype=xp.float64)
    for column in wide.T:
        column[...] = xp.cumsum(column, 0)
    return wide


def _running(op: str, operand: Operand, in_torch: Function, **peers: Function) -> Case:
    def reference(xp: Any, x: Any) -> Any:
        x = xp.asarray(x, dtype=xp.float64)
        return getattr(np, op).accumulate(x) if isinstance(x, np.ndarray) else in_torch(x)

    peers |= {
        "numpy": lambda np, x: getattr(np, op).accumulate(x),
        "torch": lambda torch, x: in_torch(x),
    }
    name = f"{op}.accumulate {operand.dtype}"
    return Case(name, (operand,), lambda x: gr.scan(op, x), peers=peers, reference=reference)


def _recurrence(shape: tuple[int, ...]) -> Case:
    def reference(xp: Any, a: Any, x: Any) -> Any:
        a, x = (xp.asarray(v, dtype=xp.float64) for v in (a, x))
        for log2 in range(shape[1].bit_length()):
            d = 2**log2
            a[:, d:], x[:, d:] = compose((a[:, :-d], x[:, :-d]), (a[:, d:], x[:, d:]))
        return a, x

    def in_torch(torch: Any, a: Any, x: Any) -> Any:
        return torch._higher_order_ops.associative_scan(compose, (a, x), dim=1)

    return Case(
        f"y = a * y + x, {shape[0]} x {shape[1]}, axis 1",
        (Operand(shape, fill="shares"), Operand(shape, parameter=1)),
        lambda a, x: gr.mapscan(lambda p, q: (p, q), compose, a, x, axis=1),
        peers={
            "jax.jit": lambda jax, a, x: jax.lax.associative_scan(compose, (a, x), axis=1),
            "torch.compile": in_torch,
        },
        reference=reference,
    )


def _by_segment(n: int) -> Case:
    def reference(xp: Any, x: Any) -> Any:
        return xp.cumsum(xp.asarray(x, dtype=xp.float64).reshape(-1, 32), 1).reshape(-1)

    def ours(x: Any) -> Any:
        return gr.scan("add", x, offsets=gr.counting(n // 32 + 1, device=gr.asarray(x).device) * 32)

    return Case("cumsum float32, segments of 32", (Operand((n,)),), ours, reference=reference)


def scans(divisor: int, is_cpu: bool = False) -> Iterator[Case]:
    divisor *= 16 if is_cpu else 1
    n = max(N // divisor, 64)
    whole = Operand((n,))
    yield _cumsum((n,), 0, peers={"cub": lambda cub, x: cub.scan("add", x)})
    yield _running(
        "maximum",
        whole,
        lambda x: x.cummax(0).values,
        cub=lambda cub, x: cub.scan("maximum", x),
        **{"jax.jit": lambda jax, x: jax.lax.cummax(x)},
    )
    yield Case(
        "cumsum(x * x) float32",
        (whole,),
        lambda x: gr.cumsum(np.square, x),
        lambda xp, x: xp.cumsum(x * x, 0),
    )
    yield _by_segment(n)
    yield _running("logaddexp", Operand((n // 4,)), lambda x: x.logcumsumexp(0))
    for shape in [(SIDE, SIDE), (N // 16, 16), (N // 1000, 1000)]:
        yield from (_cumsum(shrunk(shape, divisor), axis) for axis in (1, 0))
    yield from (_cumsum((n // 2,), 0, dtype) for dtype in ("float64", "int64", "int32"))
    yield Case(
        "cumprod float32, axis 0",
        (Operand(shrunk((2520, 100_000), divisor), fill="near_one"),),
        lambda x: gr.cumprod(x, 0),
        lambda xp, x: xp.cumprod(x, 0),
    )
    yield _recurrence(shrunk((SIDE // 2, SIDE), divisor))

"""The cases of medians, quantiles and top-k. On a CPU they are a sixteenth of the size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk


def _by_sorting(x: Any, q: list[float], axis: int | None) -> Any:
    """Quantiles of a torch tensor without its NaNs. torch's own refuses large input."""
    ranked = (x.ravel() if axis is None else x.movedim(axis, 0)).sort(0).values
    last = ((~ranked.isnan()).sum(0) - 1).double()
    rank = last.new_tensor(q).reshape(-1, *[1] * last.ndim) * last
    low, high = (ranked.gather(0, r.long()).double() for r in (rank.floor(), rank.ceil()))
    return low + (high - low) * (rank % 1)


def _median(name: str, x: Operand, axis: int | None = None) -> Case:
    def reference(xp: Any, x: Any) -> Any:
        return np.median(x, axis) if isinstance(x, np.ndarray) else _by_sorting(x, [0.5], axis)[0]

    peers = dict.fromkeys(("numpy", "cupy", "bottleneck"), lambda m, x: m.median(x, axis))
    # torch's median is the lower of the two middle values, so it serves only an odd length.
    is_odd = axis is not None and x.view is None and x.shape[axis] % 2
    peers["torch"] = lambda torch, x: x.median(axis).values if is_odd else reference(torch, x)
    return Case(f"median, {name}", (x,), lambda x: gr.median(x, axis), None, peers, reference)


def _nanquantiles(name: str, x: Operand, q: list[float], axis: int | None = None) -> Case:
    def reference(xp: Any, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return np.nanquantile(x.astype(float), q, axis)
        return _by_sorting(x, q, axis)

    peers = {
        "numpy": lambda np, x: np.nanquantile(x, q, axis),
        "numbagg": lambda numbagg, x: numbagg.nanquantile(x, q, axis=axis),
        "torch": lambda torch, x: _by_sorting(x, q, axis),
    }
    return Case(name, (x,), lambda x: gr.nanquantile(x, q, axis), None, peers, reference)


def _topk(name: str, x: Operand, k: int, axis: int = -1) -> Case:
    """Only the values are compared, since the peers settle ties in any way."""

    def by_numpy(np: Any, x: Any) -> Any:
        best = np.take(np.argpartition(x, -k, axis), np.arange(-k, 0), axis)
        return np.flip(np.sort(np.take_along_axis(x, best, axis), axis), axis)

    def reference(xp: Any, x: Any) -> Any:
        return by_numpy(np, x) if isinstance(x, np.ndarray) else x.topk(k, axis).values

    peers = {"numpy": by_numpy, "torch": lambda torch, x: x.topk(k, axis).values}
    return Case(
        f"top {k}, {name}", (x,), lambda x: gr.topk(x, k, axis).values, None, peers, reference
    )


def _of_magnitudes(case: Case) -> Case:
    def mapped(f: Function) -> Function:
        return lambda module, x: f(module, abs(x))

    assert case.reference
    return replace(
        case,
        name=f"{case.name}, of abs",
        ours=lambda x: case.ours(abs(gr.lazy(x))),
        peers={name: mapped(f) for name, f in case.peers.items()},
        reference=mapped(case.reference),
    )


def _hard(*shape: int) -> Iterator[tuple[str, Operand]]:
    for fill in ("sorted", "constant", "few_values"):
        vector = Operand((math.prod(shape),), fill=fill, view=lambda x: x.reshape(shape))
        yield fill.replace("_", " "), vector


def ranks(divisor: int, is_cpu: bool = False) -> Iterator[Case]:
    divisor *= 16 if is_cpu else 1
    n = 2**28 // divisor
    side = math.isqrt(n)
    whole, square = Operand((n,)), Operand((side, side))
    yield _median("whole", whole)
    yield _of_magnitudes(_median("whole", whole))
    yield _nanquantiles("5 quantiles, whole", whole, [0.01, 0.25, 0.5, 0.75, 0.99])
    yield _nanquantiles("99 quantiles, whole", whole, [i / 100 for i in range(1, 100)])
    yield _topk("whole", whole, min(100, n))
    yield _topk("whole", whole, min(10_000, n))
    for axis in (1, 0):
        yield _median(f"{side}x{side} axis={axis}", square, axis)
    yield _of_magnitudes(_median(f"{side}x{side} axis=1", square, 1))
    yield _topk(f"rows of {side}", square, min(10, side))
    yield _of_magnitudes(_topk(f"rows of {side}", square, min(10, side)))
    yield _topk("rows of 64", Operand((max(n // 64, 1), 64)), 8)
    stack = _median("31xN axis=0", Operand((31, max(n // 32, 1))), 0)
    yield from (stack, _of_magnitudes(stack))
    years = Operand((365, *shrunk((720, 1024), divisor)), fill="with_nans")
    yield _nanquantiles("3 nanquantiles, 365xN axis=0", years, [0.1, 0.5, 0.9], 0)
    for dtype in ("uint8", "float16", "float64"):
        yield _median(f"whole, {dtype}", Operand((n // 2 if dtype == "float64" else n,), dtype))
    for name, x in _hard(n):
        yield _median(f"whole, {name}", x)
        yield _topk(f"whole, {name}", x, min(100, n))
    for name, x in _hard(side, side):
        yield _median(f"axis=1, {name}", x, 1)
        yield _median(f"axis=0, {name}", x, 0)
        yield _topk(f"rows, {name}", x, min(10, side))

"""Scans against NumPy's accumulate, in each of their kernels and layouts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, dtypes_in, small_numbers, upload, within
from gpured._check.gpu_paths import SCAN_PATHS
from gpured._check.tiers import Call, TierCase

# Shapes, with the axis scanned: one line, long and short rows, and wide, narrow and short columns.
LAYOUTS = [((1301,), 0), ((2, 601), 1), ((190, 7), 1), ((41, 35), 0), ((401, 3), 0), ((3, 401), 0)]
# Each has blocks that wait for each other, however blocks are tuned.
LONG_LAYOUTS = [((70_001,), 0), ((3, 33_001), 1), ((2101, 40), 0)]


def _ops() -> Iterator[tuple[str, str]]:
    """Every op and dtype with a kernel or a loop of its own, and some without."""
    inexact = [dtype.name for dtype in dtypes_in() if dtype.kind not in "biu"]
    yield from itertools.product(("add", "multiply"), inexact)
    yield from (("logaddexp", name) for name in inexact if not name.startswith("complex"))
    yield from itertools.product(("add",), ("bool", "int32", "int64", "uint8"))
    yield from itertools.product(("minimum", "maximum"), ("float32", "float64", "int32", "int64"))
    yield from [("multiply", "int16"), ("bitwise_xor", "int8"), ("subtract", "int32")]


def _by_ufunc(op: str, dtype: str, extents: tuple[int, ...], axis: int, device: str) -> Trial:
    numbers = small_numbers(extents, "int8")
    if op == "multiply":
        numbers = np.sign(numbers)
    values = (numbers > 0 if dtype == "bool" else numbers).astype(dtype)
    if values.dtype.kind == "c":
        values[::3] *= 1j
    ufunc, x = getattr(np, op), upload(values, device)
    is_exact = values.dtype.kind in "biu"
    wide = values if is_exact else values.astype(complex if values.dtype.kind == "c" else float)
    want = ufunc.accumulate(wide, axis)
    want = want if is_exact else want.astype(dtype)
    eps = 2.0**-7 if values.itemsize == 2 else 2.0 ** (-22 if values.itemsize == 4 else -44)
    tolerance = eps * (1 + abs(want.astype(float))) if op == "logaddexp" else 0
    return Trial(lambda: gr.asnumpy(ufunc.accumulate(x, axis)), want, within(want, tolerance))


def _compose(p: Any, q: Any) -> Any:
    return p[0] * q[0], q[0] * p[1] + q[1]


def _recurrence(extents: tuple[int, ...], axis: int, device: str) -> Trial:
    """An op that does not commute, backwards, by segments and from an initial value."""
    a, x = (small_numbers(extents, "int32", seed) for seed in (1, 2))
    length = extents[axis]
    offsets = np.unique(np.array([0, 1, 2, length // 5, length - 2, length]))
    want = np.empty_like(x)
    scales, terms, ys = (np.moveaxis(array, axis, 0) for array in (a, x, want))
    for i in reversed(range(length)):
        ys[i] = scales[i] * (7 if i + 1 in offsets else ys[i + 1]) + terms[i]
    given = upload(a, device), upload(x, device)
    keywords = {"axis": axis, "reverse": True, "offsets": offsets, "initial": (1, 7)}

    def run() -> NDArray:
        scanned = gr.mapscan(lambda *xs: xs, lambda p, q: _compose(q, p), *given, **keywords)
        return gr.asnumpy(scanned[1])

    return Trial(run, want, within(want))


def _narrow_sum(device: str) -> Trial:
    values = small_numbers((1301,), "int32")
    x, want = upload(values, device), values.cumsum(dtype="int32")
    return Trial(lambda: gr.asnumpy(gr.cumsum(x, dtype="int32")), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    yield Case("scan by add in int32", _narrow_sum)
    for i, (op, dtype) in enumerate(_ops()):
        layouts = [LAYOUTS[i % len(LAYOUTS)]] if quick else LAYOUTS
        for extents, axis in layouts + LONG_LAYOUTS * (not quick and op == "add"):
            name = f"scan by {op} {dtype} {extents} axis={axis}"
            yield Case(name, functools.partial(_by_ufunc, op, dtype, extents, axis))
    for extents, axis in LAYOUTS:
        name = f"scan by a custom op {extents} axis={axis}"
        yield Case(name, functools.partial(_recurrence, extents, axis))


def _on_noise(scan: Callable[[Any], Any], extents: tuple[int, ...], device: str) -> Call:
    x = upload(np.random.default_rng(0).normal(size=extents).astype(np.float32), device)
    return lambda: scan(x)


def tier_cases(quick: bool) -> Iterator[TierCase]:
    def smooth(x: Any, **keywords: Any) -> Any:
        return gr.mapscan(lambda v: (np.cos(v), v), _compose, x, **keywords)

    scans: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
        "a recurrence": (smooth, (3001,)),
        "a mapped sum": (lambda x: gr.cumsum(np.exp, x, axis=0), (301, 9)),
        "a recurrence by segments": (lambda x: smooth(x, axis=1, offsets=[0, 9, 700]), (5, 700)),
        "a recurrence along short rows": (lambda x: smooth(x, axis=1, reverse=True), (700, 5)),
        "a mapped product": (lambda x: gr.cumprod(lambda v: 1 + v.astype(float) / 9, x), (3001,)),
        "half hypotenuses": (lambda x: gr.scan(np.hypot, x.T, dtype="f2", axis=None), (61, 50)),
    }
    for name, (scan, extents) in itertools.islice(scans.items(), 2 if quick else None):
        prepare = functools.partial(_on_noise, scan, extents)
        yield TierCase(f"scan: {name}", prepare, SCAN_PATHS["named, a deep tree"])

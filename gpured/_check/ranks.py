"""Quantiles and top-k, down each of their paths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, dtypes_in, upload, within
from gpured._check.gpu_paths import RANK_PATHS
from gpured._check.tiers import Call, TierCase

_QUANTILES = (0.5, 0.93)
_K = 9


def _data(shape: tuple[int, int], dtype: str) -> NDArray:
    """With ties, and with NaN if the dtype has it."""
    rng = np.random.default_rng(0)
    a = rng.normal(60, 20, shape)
    if np.dtype(dtype).kind not in "biu":
        a[rng.random(shape) < 0.1] = np.nan
    return np.asarray(a > 60 if dtype == "bool" else a.clip(0, 127), dtype)


def _quantiles(shape: tuple[int, int], axis: int, dtype: str, device: str) -> Trial:
    a = _data(shape, dtype)
    x = upload(a, device)
    want = np.nanquantile(a.astype(float), _QUANTILES, axis, method="higher").astype(dtype)
    call = partial(gr.nanquantile, x, _QUANTILES, axis, method="higher")
    return Trial(lambda: gr.asnumpy(call()), want, within(want))


def _topk(shape: tuple[int, int], axis: int, dtype: str, device: str) -> Trial:
    a = _data(shape, dtype)
    x = upload(a, device)
    want = np.argsort(a.astype(float), axis, kind="stable").take(range(_K), axis)
    return Trial(lambda: gr.asnumpy(gr.topk(x, _K, axis, largest=False)[1]), want, within(want))


def _mapped_median(shape: tuple[int, int], axis: int, dtype: str, device: str) -> Trial:
    a = _data(shape, dtype)
    x, want = upload(a, device), np.nanmedian(a.astype(float), axis)
    return Trial(
        lambda: gr.asnumpy(gr.nanmedian(gr.lazy(x).astype(float), axis)), want, within(want)
    )


def cases(quick: bool) -> Iterator[Case]:
    real = [dtype.name for dtype in dtypes_in() if dtype.kind != "c"]
    for dtype in ("float32", "float64") if quick else real:
        for shape, axis in (((5, 13), 1), ((100, 9), 0), ((1, 9000), 1)):
            for name, trial in (
                ("quantiles", _quantiles),
                ("topk", _topk),
                ("median", _mapped_median),
            ):
                yield Case(f"{name} {shape} {dtype}", partial(trial, shape, axis, dtype))


def _of_distances(call: Callable[[Any], Any], shape: tuple[int, int], device: str) -> Call:
    a = _data(shape, "float32")
    return partial(call, abs(gr.lazy(upload(a, device)) - upload(a[:, :1].copy(), device)))


def tier_cases(quick: bool) -> Iterator[TierCase]:
    """Between them they generate each kernel that reads a map."""
    quantiles, topk = partial(gr.nanquantile, q=_QUANTILES, axis=1), partial(gr.topk, k=_K)
    for path, settings in RANK_PATHS.items():
        if path == "bracketed" or not quick:
            prepare = partial(_of_distances, quantiles, (3, 3000))
            yield TierCase(f"quantiles of a map, {path}", prepare, settings)
    for shape in [] if quick else [(5, 13), (5, 200)]:
        yield TierCase(f"quantiles of a map, {shape}", partial(_of_distances, quantiles, shape))
    for shape in [(5, 13)] if quick else [(5, 13), (2, 3000)]:
        yield TierCase(f"topk of a map, {shape}", partial(_of_distances, topk, shape))

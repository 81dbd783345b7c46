"""Reductions over pairs of points of a few dimensions, which a GPU runs in its pairwise pattern."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, small_numbers, upload, within
from gpured._check.tiers import Call, TierCase

Formula = Callable[[Any, Any], Any]


def _squares(x: Any, y: Any) -> Any:
    return ((x[..., None, :] - y[..., None, :, :]) ** 2).sum(-1)


def _nearest(x: Any, y: Any) -> Any:
    if isinstance(x, np.ndarray):
        return np.argsort(_squares(x, y), stable=True)[..., :7]
    return gr.topk(_squares(x, y), 7, largest=False)[1]


def _forces(x: Any, y: Any) -> Any:
    gaps = y - x[:, None]
    return np.sum(gaps / ((gaps**2).sum(-1, keepdims=True) + 1) ** 1.5, axis=1)


# With the shapes of x and y, and the error that is allowed for float32.
_FORMULAS: dict[str, tuple[Formula, tuple[int, ...], tuple[int, ...], float]] = {
    "weighted sums": (lambda x, y: np.sum(_squares(x, y) * y[:, 0], 1), (140, 3), (333, 3), 0),
    "few rows": (lambda x, y: np.argmin(_squares(x, y), 1), (9, 5), (2500, 5), 0),
    "few columns": (lambda x, y: np.max((x[:, None] * y).sum(-1), 1), (600, 16), (5, 16), 0),
    "7 nearest": (_nearest, (20, 4), (1300, 4), 0),
    "7 nearest in batches": (_nearest, (3, 37, 2), (3, 70, 2), 0),
    "forces": (_forces, (290, 3), (310, 3), 1e-5),
}


def _lazily(arrays: list[NDArray], device: str) -> list[Any]:
    return [gr.lazy(upload(a, device)) for a in arrays]


def _trial(name: str, dtype: str, device: str) -> Trial:
    formula, x_shape, y_shape, tolerance = _FORMULAS[name]
    arrays = [small_numbers(x_shape, dtype), small_numbers(y_shape, dtype, seed=1)]
    want = formula(*(a.astype(np.float64) for a in arrays))
    want = want.astype(dtype) if want.dtype.kind == "f" else want
    x, y = _lazily(arrays, device)
    return Trial(lambda: gr.asnumpy(formula(x, y)), want, within(want, tolerance))


def cases(quick: bool) -> Iterator[Case]:
    for name in _FORMULAS:
        for dtype in ("float32", "float64"):
            yield Case(f"pairs: {name}, {dtype}", partial(_trial, name, dtype))


def _bound(formula: Formula, dtype: str, device: str) -> Call:
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(n, 3)).astype(dtype) for n in (100, 900)]
    return partial(formula, *_lazily(arrays, device))


# Any launch then counts as filling the device, so that a thread takes several rows.
_FULL = {"pair_filling_threads": 1}


def tier_cases(quick: bool) -> Iterator[TierCase]:
    calls: dict[str, tuple[Formula, str]] = {
        "forces": (_forces, "float32"),
        "7 nearest": (_nearest, "float32"),
        "logsumexp": (lambda x, y: gr.logsumexp(y[:, 0] - _squares(x, y), axis=1), "float32"),
        "kernel sums": (lambda x, y: gr.sum(np.exp(-_squares(x, y)), axis=0), "float64"),
    }
    for name, (formula, dtype) in list(calls.items())[: 2 if quick else None]:
        yield TierCase(f"pairs: {name}, {dtype}", partial(_bound, formula, dtype), _FULL)

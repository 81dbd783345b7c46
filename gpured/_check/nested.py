"""Nested reductions that have no kernel of their own: stored, unrolled, or taken in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, Trial, small_numbers, upload, within


def _gaps(x: Any, y: Any) -> Any:
    return abs(x[:, None] - y).sum(-1)


_FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "less the extremes": lambda x, y: np.sum((x - x.min(0)) * x.max(0), 1),
    "unrolled distances": lambda x, y: np.argmin(_gaps(x[:, :3], y[:, :3]), 1),
    "Hausdorff distance": lambda x, y: np.max(_gaps(x, y).min(1), keepdims=True),
    "ties for the nearest": lambda x, y: np.sum(_gaps(x, y) == _gaps(x, y).min(0), 0),
    "gathered by the nearest": lambda x, y: np.sum(y[_gaps(x, y).argmin(1)] - x, 0),
}


def _trial(formula: Callable[[Any, Any], Any], dtype: str, device: str) -> Trial:
    a, b = small_numbers((70, 19), dtype), small_numbers((45, 19), dtype, seed=1)
    x, y, want = gr.lazy(upload(a, device)), gr.lazy(upload(b, device)), formula(a, b)
    return Trial(lambda: gr.asnumpy(formula(x, y)), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for name, formula in _FORMULAS.items():
        for dtype in ("float32",) if quick else ("float32", "float64", "int16"):
            yield Case(f"nested, {name}, {dtype}", partial(_trial, formula, dtype))

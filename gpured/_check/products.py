"""Products, and long squared distances, which a GPU sums in tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, Trial, small_numbers, upload, within


def _distances(x: Any, y: Any) -> Any:
    x = gr.lazy(x) if isinstance(x, gr.Array) else x
    return ((x[:, None] - y) ** 2).sum(-1)


def _nearest(x: Any, y: Any) -> Any:
    if isinstance(x, gr.Array):
        return gr.topk(_distances(x, y), 5, largest=False)[1]
    return np.argsort(_distances(x, y), stable=True)[:, :5]


_FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "x @ y.T": lambda x, y: x @ y.T,
    "x.T @ x": lambda x, y: x.T @ x,
    "stored distances": _distances,
    "argmin of distances": lambda x, y: np.argmin(_distances(x, y), axis=1),
    "5 nearest": _nearest,
}


def _trial(formula: Callable[[Any, Any], Any], dtype: str, device: str) -> Trial:
    a, b = small_numbers((70, 36), dtype), small_numbers((135, 36), dtype, seed=1)
    x, y, want = upload(a, device), upload(b, device), formula(a, b)
    return Trial(lambda: gr.asnumpy(gr.asarray(formula(x, y))), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for name, formula in _FORMULAS.items():
        for dtype in ("float32", "float64"):
            yield Case(f"{name}, {dtype}, 36 terms", partial(_trial, formula, dtype))
    for dtype in ("int32", "int64", "float16", "complex64"):
        yield Case(f"x @ y.T, {dtype}", partial(_trial, _FORMULAS["x @ y.T"], dtype))

"""Histograms with each kind of ruler and of cell, and searches of each size of element."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, upload, within
from gpured._check.tiers import Call, TierCase

_SHAPE = (5, 1300)
_UNEVEN = np.array([1, 2, 2, 7, 30.5, 31, 64, 90])


def _values(dtype: str) -> NDArray:
    """Whole numbers, so that sums are exact, and a third of them equal."""
    values = np.random.default_rng(0).integers(0, 150, _SHAPE)
    values = np.where(values < 100, values, 7).astype(dtype)
    if values.dtype.kind == "f":
        values[2:, 5] = np.nan, np.inf, -np.inf
    return values


def _along(xp: Any, x: Any, axis: int) -> Any:
    if xp is gr:
        return gr.histogram(x, 9, (5, 95), axis=axis)[0]
    counts = np.apply_along_axis(lambda line: np.histogram(line, 9, (5, 95))[0], axis, x)
    return np.moveaxis(counts, axis, -1)


# Each takes NumPy or gpured, and a matrix of that kind. It is tried on the dtypes after it.
_CALLS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "even": (lambda xp, x: xp.histogram(x, 16, (4, 68))[0], "float32 float64 float16 int32"),
    "uneven": (lambda xp, x: xp.histogram(x, _UNEVEN)[0], "float32 float64 int8"),
    "rows": (partial(_along, axis=1), "float32 int64"),
    "columns": (partial(_along, axis=0), "float64 uint8"),
    "weights": (lambda xp, x: xp.histogram(x, 8, (0, 64), weights=x)[0], "float32 float64 int64"),
    "pairs": (lambda xp, x: xp.histogram2d(x[0], x[1], (300, _UNEVEN))[0], "float32 float64"),
    "bincount": (lambda xp, x: xp.bincount(x.reshape(-1)), "uint8 int32 int64 int16"),
    "searchsorted": (lambda xp, x: xp.searchsorted(_UNEVEN.astype(x.dtype), x), "float32 int64"),
    "digitize": (lambda xp, x: xp.digitize(x, _UNEVEN[::-1]), "float64 uint8"),
}


def _trial(call: Callable[[Any, Any], Any], dtype: str, device: str) -> Trial:
    a = _values(dtype)
    x, want = upload(a, device), call(np, a)
    return Trial(lambda: gr.asnumpy(call(gr, x)), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for name, (call, dtypes) in _CALLS.items():
        for dtype in dtypes.split()[: 3 if quick else None]:
            yield Case(f"counts {name} {dtype}", partial(_trial, call, dtype))


def _bound(call: Callable[[Any], Any], device: str) -> Call:
    return partial(call, gr.lazy(upload(_values("float32"), device)))


def tier_cases(quick: bool) -> Iterator[TierCase]:
    calls: dict[str, Callable[[Any], Any]] = {
        "a map": lambda x: gr.histogram(abs(x - 50), 16, (0, 40), axis=1),
        "weighted pairs": lambda x: gr.histogram2d(x[0], x[1], (3000, _UNEVEN), weights=x[1]),
    }
    for name, call in calls.items():
        yield TierCase(f"counts of {name}", partial(_bound, call))

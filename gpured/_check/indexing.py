"""Indexing by arrays: gathers in each width of value, masks, and moves of each size of unit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, Trial, dtypes_in, small_numbers, upload, within
from gpured._check.gpu_paths import tuned
from gpured._check.tiers import Call, TierCase

_ROWS = 700


def _assigned(x: Any, index: Any) -> Any:
    x = x.copy()
    x[index] = x[: len(index)]
    return x


@tuned(marked_keys=0)
def _assigned_after_marking(x: Any, index: Any) -> Any:
    """By indices that repeat, and then by some that do not."""
    return _assigned(_assigned(x, index), np.arange(len(x))[::-1])


def _added_at(x: Any, index: Any) -> Any:
    x = x.copy()
    np.add.at(x, index, x[: len(index)])
    return x


def _lazy(x: Any) -> Any:
    return gr.lazy(x) if isinstance(x, gr.Array) else x


# Each takes a matrix and indices of its rows, which are both NumPy's or both ours.
_CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "elements": lambda x, index: x[index, 1],
    "rows": lambda x, index: x[index],
    "mask": lambda x, index: x[x.real > 0],
    "mask of rows": lambda x, index: x[_lazy(x)[:, 0].real > 0],
    "assignment": _assigned,
    "few assigned": lambda x, index: _assigned(x, index[:50] // 100),
    "assignment after marking": _assigned_after_marking,
    "add.at": _added_at,
    "fused": lambda x, index: np.max(_lazy(x)[index], axis=0),
}


def _trial(call: Callable[[Any, Any], Any], dtype: str, device: str) -> Trial:
    a = small_numbers((_ROWS, 3), dtype)
    index = np.random.default_rng(0).integers(-_ROWS, _ROWS, _ROWS - 100, np.int32)
    x, ours, want = upload(a, device), upload(index, device), call(a, index)
    return Trial(lambda: gr.asnumpy(call(x, ours)), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for i, (name, call) in enumerate(_CALLS.items()):
        dtypes = [dtype.name for dtype in dtypes_in()]
        for dtype in dtypes[i % 5 :: 5] if quick else dtypes:
            yield Case(f"index {name} {dtype}", partial(_trial, call, dtype))


def _gathering(read: Callable[[Any], Any], dtype: str, index_dtype: str, device: str) -> Call:
    x = gr.lazy(upload(small_numbers((100, 3), dtype), device))
    index = upload(
        np.random.default_rng(0).integers(-100, 100, (40, 301)).astype(index_dtype), device
    )
    return lambda: read(x[index, 1] * x[gr.lazy(index) // 2, gr.lazy(index) % 3])


def tier_cases(quick: bool) -> Iterator[TierCase]:
    readers: list[tuple[str, Callable[[Any], Any], str, str]] = [
        ("sum", gr.sum, "float32", "int32"),
        ("store", gr.Expr.compute, "float16", "int64"),
        ("short rows", lambda e: gr.max(e[:, :9], axis=1), "int8", "int16"),
        ("columns", lambda e: gr.mean(e, axis=0), "complex64", "int8"),
    ]
    for name, read, dtype, index_dtype in readers[: 2 if quick else None]:
        yield TierCase(f"index fused, {name}", partial(_gathering, read, dtype, index_dtype))

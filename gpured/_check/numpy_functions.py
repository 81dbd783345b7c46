"""NumPy's other functions. They have no kernels, so there is one case for each way to build one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, Trial, small_numbers, upload, within

_CALLS: dict[str, Callable[[Any], Any]] = {
    "stack": lambda x: np.stack([x, x[::-1]], axis=-1),
    "pad": lambda x: np.pad(x, 3, "reflect"),
    "repeat": lambda x: np.repeat(x, range(len(x)), axis=0),
    "tril": np.tril,
    "gradient": lambda x: np.gradient(x, axis=0),
    "interp": lambda x: np.interp(x, [-4, 0, 2], [1, 5, 0]),
    "sliding_window_view": lambda x: np.lib.stride_tricks.sliding_window_view(x, 5, 1).max(-1),
}


def _trial(call: Callable[[Any], Any], device: str) -> Trial:
    a = small_numbers((9, 70), "float32")
    x, want = upload(a, device), call(a)
    return Trial(lambda: gr.asnumpy(call(x)), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for name, call in _CALLS.items():
        yield Case(f"np.{name}", partial(_trial, call))

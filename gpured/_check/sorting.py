"""Sorts and tallies, for each width of element."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, dtypes_in, upload, within
from gpured._reduce.distinct import LEAST_TALLIED

_ONE_OF_EACH_WIDTH = ("int8", "float16", "float32", "int64")


def _noise(dtype: str, shape: tuple[int, ...], n_values: int) -> tuple[NDArray, NDArray]:
    """Some values of any bits, at random; and the same in a dtype that NumPy can rank."""
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    noise = rng.integers(0, 2 if dtype == "bool" else 256, n_values * size, np.uint8)
    a = rng.choice(noise.view(dtype), shape)
    return a, a.astype(np.float32) if dtype == "bfloat16" else a


def _argsort(dtype: str, shape: tuple[int, ...], device: str) -> Trial:
    a, ranked = _noise(dtype, shape, 999)
    x, want = upload(a, device), np.argsort(ranked, stable=True)
    return Trial(lambda: gr.asnumpy(gr.argsort(x)), want, within(want))


def _sort(dtype: str, shape: tuple[int, ...], device: str) -> Trial:
    a, ranked = _noise(dtype, shape, 999)
    x, want = upload(a, device), np.take_along_axis(a, np.argsort(ranked, stable=True), -1)
    return Trial(lambda: gr.asnumpy(gr.sort(x)), want, within(want))


def _descending(device: str) -> Trial:
    a = _noise("int8", (2, 301), 20)[0]
    x, want = upload(a, device), np.argsort(~a, stable=True)
    return Trial(lambda: gr.asnumpy(gr.array_api.argsort(x, descending=True)), want, within(want))


def _unique(dtype: str, device: str) -> Trial:
    a, ranked = _noise(dtype, (LEAST_TALLIED,), 50)
    x, want = upload(a, device), np.stack(np.unique(ranked, True, False, True)[1:])

    def run() -> NDArray:
        return np.stack([gr.asnumpy(each) for each in gr.unique(x, True, False, True)[1:]])

    return Trial(run, want, within(want))


def _isin(dtype: str, n_tests: int, device: str) -> Trial:
    a, ranked = _noise(dtype, (900,), 200)
    x, want = upload(a, device), np.isin(ranked, ranked[:n_tests])
    return Trial(lambda: gr.asnumpy(gr.isin(x, x[:n_tests])), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for dtype in _ONE_OF_EACH_WIDTH if quick else [dtype.name for dtype in dtypes_in()]:
        yield Case(f"sort {dtype}", partial(_sort, dtype, (2, 301)))
        yield Case(f"argsort {dtype}", partial(_argsort, dtype, (301,) if quick else (2, 9001)))
        if not dtype.startswith("complex"):
            yield Case(f"unique {dtype}", partial(_unique, dtype))
    for dtype, n_tests in (("float32", 3), ("int8", 60), ("int64", 60)):
        yield Case(f"isin {n_tests} of {dtype}", partial(_isin, dtype, n_tests))
    yield Case("array_api.argsort, descending", _descending)
    yield Case("argsort of a long row", partial(_argsort, "uint16", (4500,)))

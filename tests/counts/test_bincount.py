"""`bincount`."""

import numpy as np
import pytest
from support import BOOL, INTEGERS, case, check, histogram_paths, put, sample

import gpured as gr
from gpured._api import histograms


@pytest.mark.parametrize("dtype", [BOOL, *INTEGERS], ids=str)
def test_every_dtype_and_least_length(device, dtype):
    a, w = (sample("u1", 1500) % 120).astype(dtype)[::-1], sample("f4", 1500)
    x = put(a, device)
    for least in (0, 5, 120, 300):
        check(np.bincount(x, minlength=least), np.bincount(a.astype(int), minlength=least))
    check(gr.bincount(x, put(w, device), 125), np.bincount(a.astype(int), w, 125))


def test_hard_data_on_every_path(device):
    spread = sample("u2", 5000).astype("i4")
    inputs = [
        spread,
        np.sort(spread),
        spread * 0 + 9,
        spread % 5 * 999,
        spread * (spread % 10 == 0),
    ]
    inputs.append(sample("u1", 5003)[3:])
    for path in histogram_paths(device):
        for i, a in enumerate(inputs):
            with case(path, i):
                check(gr.bincount(put(a, device)), np.bincount(a))
                check(gr.bincount(put(a, device), spread), np.bincount(a, spread))


def test_a_sample_never_decides_the_size(device, monkeypatch):
    monkeypatch.setattr(histograms, "_MANY_LABELS", 1)
    monkeypatch.setattr(histograms, "_SAMPLED_LABELS", 8)
    a = sample("u1", 3000).astype("i4")
    for unsampled in (5, 300, 9999):
        a[-2] = unsampled
        check(gr.bincount(put(a, device)), np.bincount(a))
    a[-2] = -1
    with pytest.raises(ValueError, match="negative"):
        gr.bincount(put(a, device))


def test_maps_and_nothing(device):
    a = sample("i2", 100)
    check(gr.bincount(lambda x: x % 3, put(a, device)), np.bincount(a % 3))
    for dtype in ("u1", "i8"):
        check(gr.bincount(gr.zeros(0, dtype, device=device)), [], "i8")
        check(gr.bincount(gr.zeros(0, dtype, device=device), minlength=2), [0, 0])
    check(gr.bincount([]), [], "i8")
    check(gr.bincount([], [], 1), [0.0])


def test_bad_input(device):
    for dtype in ("i1", "i4", "i8"):
        for keywords in ({}, {"minlength": 300}, {"weights": [1, 2]}):
            with pytest.raises(ValueError, match="not be negative, and one is -1"):
                gr.bincount(put(np.array([1, -1], dtype), device), **keywords)
    x = put([1, 2], device)
    for error, arguments in [
        (TypeError, (x * 1.0,)),
        (TypeError, (x, x * 1j)),
        (TypeError, (x, None, 1.5)),
        (ValueError, (x[None],)),
        (ValueError, (x, [1])),
        (ValueError, (x, None, -1)),
        (MemoryError, (x << 45,)),
        (MemoryError, (x << 45, None, 5)),
    ]:
        with pytest.raises(error):
            gr.bincount(*arguments)


def test_streamed(gpu, monkeypatch):
    monkeypatch.setenv("GPURED_STREAM_BYTES", "16384")
    for a in (sample("u1", 20_000), sample("u2", 9000)):
        check(gr.bincount(a, device=gpu), np.bincount(a))
        check(gr.bincount(a, a / 2, device=gpu), np.bincount(a, a / 2))


def test_dask():
    da = pytest.importorskip("dask.array")
    a, w = sample("u1", 500) // 2, sample("f8", 500)
    check(gr.bincount(da.from_array(a, 70)).compute(), np.bincount(a))
    check(gr.bincount(da.from_array(a, 70), w, 200).compute(), np.bincount(a, w, 200))
    with pytest.raises(ValueError, match="negative"):
        gr.bincount(da.from_array(a.astype(int) - 9, 70), minlength=200)

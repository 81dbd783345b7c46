"""Selection on a GPU reads a map in its own kernels, once those are compiled."""

import numpy as np
import pytest
from ranked import check_topk, rank_paths
from support import EMULATED, check

import gpured as gr
from gpured._reduce import slices

Q = (0.0, 0.31, 0.5)


@pytest.fixture(autouse=True)
def _never_in_pieces(monkeypatch):
    monkeypatch.delattr(slices.Cutter, "reading")
    with gr.compiling("wait"):
        yield


def operands(gpu, shape, seed=0):
    """A matrix with ties and NaNs, a row and a column: in NumPy, and lazily on the GPU."""
    rng = np.random.default_rng(seed)
    a = rng.integers(-300, 300, shape).astype(np.float32)
    a[rng.random(shape) < 0.02] = np.nan
    a[0] = a[:, 0] = 1
    arrays = a, rng.integers(0, 9, shape[1], np.uint8), rng.integers(0, 9, (shape[0], 1), np.int16)
    return arrays, [gr.lazy(gr.asarray(each, device=gpu)) for each in arrays]


def distances(x, row, column):
    return abs(x - row) * column


def test_quantiles_down_every_path(gpu):
    host, lazy = operands(gpu, (3, 2500))
    want = np.nanquantile(distances(*host), Q, 1, method="lower")
    for _ in rank_paths(gpu):
        check(gr.nanquantile(distances(*lazy), Q, 1, method="lower"), want)


@pytest.mark.parametrize("shape", [(70, 25), (37, 130)] + [(1100, 1300)] * (not EMULATED))
def test_along_any_axes(gpu, shape):
    host, lazy = operands(gpu, shape)
    for axis in (0, None) if EMULATED else (0, 1, None):
        check(gr.nanmedian(distances(*lazy), axis), np.nanmedian(distances(*host), axis))


@pytest.mark.parametrize("axis", [None] if EMULATED else [0, 1, None])
@pytest.mark.parametrize("shape", [(9, 40), (20, 700)])
def test_topk_of_reversed_views(gpu, shape, axis):
    host, lazy = operands(gpu, shape)
    a, x = (distances(*each)[::-1, ::-1].T for each in (host, lazy))
    for largest in (True, False):
        check_topk(gr.topk(x, 7, axis, largest=largest), a, 7, axis, largest)


@pytest.mark.parametrize(
    "dtype", ["int64", "float16"] + ["bool", "int8", "float64"] * (not EMULATED)
)
def test_values_of_each_width_from_counters_and_gathers(gpu, dtype):
    table = np.random.default_rng(0).integers(-99, 99, 50)
    x = gr.lazy(gr.asarray(table, device=gpu))[gr.counting(300, step=7) % 50].astype(dtype)
    a = table[np.arange(300) * 7 % 50].astype(dtype)
    check_topk(gr.topk(x, 40), a, 40)


def test_a_stored_array_whose_axes_do_not_merge(gpu):
    a = np.random.default_rng(0).normal(size=(6, 5, 4, 7))
    x = gr.asarray(a, device=gpu)[:, ::-1]
    check(gr.median(x, (0, 2)), np.median(a[:, ::-1], (0, 2)))


def test_bad_data_raises(gpu):
    x = gr.lazy(gr.asarray(np.arange(-2, 9), device=gpu))
    with pytest.raises(IndexError):
        gr.median(x[x * 2])
    with pytest.raises(ValueError, match="negative"):
        gr.median(x**x)

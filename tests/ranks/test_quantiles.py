"""Medians and quantiles of stored arrays and maps."""

import numpy as np
import pytest
from hard_data import KINDS, hard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from ranked import METHODS, REALS, check_linear, rank_paths, shrink_pieces
from support import EMULATED, axis_subsets, case, check, layouts, put, quietly, sample

import gpured as gr

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")
nan, inf = np.nan, np.inf
Q = [0.5, 0, 1, 63 / 64, 0.25]


def with_nans(a, share=0.2):
    return np.where(np.random.default_rng(2).random(a.shape) < share, nan, a).astype(a.dtype)


@pytest.mark.parametrize("dtype", REALS[1:], ids=str)
def test_hard_data_down_every_path(device, dtype):
    turn = REALS.index(dtype)
    for i, kind in enumerate(KINDS):
        if EMULATED and device != "cpu" and (i + turn) % 4:
            continue
        rows = hard(kind, dtype, (9, 150 + 301 * (i % 3)))
        axis, q = (i + turn // 4) % 2, Q[i % 3 :: 2]
        x = put(rows if axis else rows.T.copy(), device)
        for path in rank_paths(device):
            with case(kind, axis, path):
                check_linear(gr.nanquantile(x, q, axis), rows, q, True)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_lengths_around_each_threshold(device, dtype):
    for n in (1, 2, 3, 8, 9, 16, 17, 32, 33, 64, 65, 256, 257, 512, 513, 1024, 1025, 4097):
        rows = hard("special", dtype, (35 if n < 40 else 9 if n < 2000 else 3, n))
        for axis, a in enumerate((rows.T.copy(), rows)):
            with case(n, axis):
                check_linear(gr.nanquantile(put(a, device), Q[axis:], axis), rows, Q[axis:], True)


@pytest.mark.parametrize("kind", ["random", "rising", "tied", "clustered"])
def test_a_long_slice(device, kind):
    a = hard(kind, "f4", 20_001 if EMULATED else 3_000_001)
    numbers = np.sort(a[~np.isnan(a)])
    x, ranks = put(a, device), [0, len(numbers) // 2, len(numbers) - 1, 7]
    q = (np.array(ranks) + 0.5) / len(numbers)
    for path in rank_paths(device):
        with case(path):
            check(gr.nanquantile(x, q, method="inverted_cdf"), numbers[ranks])


@pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
def test_many_quantiles_in_any_order(device, dtype):
    rows = hard("special", dtype, (2, 1100))
    q = np.random.default_rng(0).integers(0, 129, 70) / 128
    for path in rank_paths(device):
        if "bracket" not in path:
            with case(path):
                check_linear(gr.nanquantile(put(rows, device), q, 1), rows, q, True)


def test_every_instruction_set(isa):
    for dtype in ("u1", "f2", "f4", "f8"):
        for shape in ((40, 31), (3, 3000)):
            rows = hard("special", dtype, shape)
            for path in rank_paths("cpu"):
                with case(dtype, shape, path):
                    check_linear(gr.nanquantile(rows, Q[1:], 1), rows, Q[1:], True)


@pytest.mark.parametrize("method", METHODS)
def test_methods_give_numpys_bits(device, method):
    a, q = with_nans(np.random.default_rng(0).normal(size=(12, 10)), 0.4), np.arange(81) / 80
    with quietly():
        expected = np.nanquantile(a, q, 1, method=method)
    check(gr.nanquantile(put(a, device), q, 1, method=method), expected)


def test_a_nan_spreads_unless_it_is_skipped(device):
    a = sample("f4", (9, 700))
    a[1, 5], a[2, -1], a[3] = nan, -nan, nan
    for path in rank_paths(device):
        with case(path), quietly():
            check(gr.median(put(a, device), 1), np.median(a, 1))
            check(gr.nanmedian(put(a, device), 1), np.nanmedian(a, 1))


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8"])
def test_dtypes_and_shapes_are_numpys(device, dtype):
    a = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    x = put(a, device)
    check(gr.median(x, 0), np.median(a, 0))
    for q in (0.5, 1, [0.5], [0, 1], np.float32([0.25]), np.float64(0.5), [[0.5], [1]], []):
        for method in ("lower", "linear", "hazen")[: 1 if dtype == "?" else 3]:
            for name in ("quantile", "percentile"):
                with case(q, method, name):
                    expected = getattr(np, name)(a, q, 1, method=method, keepdims=True)
                    check(getattr(gr, name)(x, q, 1, method=method, keepdims=True), expected, eps=4)


def test_any_axes_and_layout(device):
    a = with_nans(sample("f4", (4, 5, 6)))
    for name, b in layouts(a).items():
        x = put(b, device)
        for axis in axis_subsets(3):
            with case(name, axis), quietly():
                check(gr.nanquantile(x, [0.25, 0.5], axis), np.nanquantile(a, [0.25, 0.5], axis))
        check(x, a)
    check(gr.median(put(a, device), ()), a)
    check(gr.median(put(np.float32(3), device)), np.float32(3))
    check(gr.median(gr.broadcast_to(put(a[0, 0], device), (9, 6)), 0), a[0, 0])


def test_swapped_and_unaligned_input(device):
    a = sample("f8", (9, 11))
    unaligned = np.frombuffer(b"\0" + a.tobytes(), "f8", offset=1).reshape(a.shape)
    for b in (a.astype(">f8"), unaligned):
        check(gr.median(b, 1, device=device), np.median(a, 1))


@pytest.mark.parametrize("piece_bytes", [256, 4096, 1 << 20])
def test_maps_are_stored_in_pieces(device, monkeypatch, piece_bytes):
    shrink_pieces(monkeypatch, piece_bytes)
    a, b = sample("f4", (3, 20, 9)), sample("f4", 9, seed=1)
    x, y = put(a, device), put(b, device)
    for axis in (None, 1, (0, 2), (1, 2)):
        with case(axis):
            check(gr.median(lambda p, q: abs(p - q), x, y, axis=axis), np.median(abs(a - b), axis))
    check(gr.quantile(gr.counting(1001, device=device), 0.25), 250.0)


def test_the_middle_of_extreme_values(device):
    most, least = np.finfo(float).max, np.finfo(float).smallest_subnormal
    pairs = [(most, most), (most / 2, most), (-most, most), (least, least), (1, inf), (-inf, inf)]
    x, expected = put(np.array(pairs), device), [most, 0.75 * most, 0, least, inf, nan]
    check(gr.median(x, 1), expected)
    check(gr.quantile(x, 0.5, 1), expected)
    check(gr.quantile(x, 0, 1), np.array(pairs)[:, 0])
    check(gr.median(put(np.float16([49152, 57344]), device)), np.float16(53248))
    big = np.array([2**64 - 1, 2**64 - 2, 2**64 - 3], "u8")
    check(gr.quantile(put(big, device), 0.5, method="lower"), big[1])


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("piece_bytes", [16, 1 << 20], ids=["searched", "whole"])
def test_complex_medians(device, monkeypatch, dtype, piece_bytes):
    shrink_pieces(monkeypatch, piece_bytes * np.dtype(dtype).itemsize)
    for n in (7, 8):
        z = (sample("f4", (9, n)).round() // 2 + 1j * sample("f4", (9, n), seed=1)).astype(dtype)
        check(gr.median(put(z, device), 1), np.median(z, 1))
        z[0, 0], z[1, 1], z[2, :5] = complex(nan, 1), complex(1, nan), complex(1, nan)
        check(gr.nanmedian(put(z, device), 1), np.array([np.median(r[r == r]) for r in z]))
        assert np.isnan(gr.asnumpy(gr.median(put(z, device), 1))).tolist() == [1] * 3 + [0] * 6


def test_out_dims_and_numpys_spelling(device):
    a = sample("f4", (5, 6))
    x, out = put(a, device), gr.empty((2, 5), "f8", device=device)
    assert gr.percentile(x, [25, 50], dims=1, out=out) is out
    check(out, np.percentile(a, [25, 50], 1))
    result = np.nanmedian(x, axis=[0], overwrite_input=True)
    assert result.device == x.device
    check(result, np.median(a, 0))
    check(gr.quantile(x, put(np.float32([0.5]), device)), np.quantile(a, np.float32([0.5])))
    gr.median(x, 0, out=x[0])
    check(x[0], np.median(a, 0))


def test_empty_input(device):
    x = gr.empty((0, 3), "f4", device=device)
    check(gr.median(x, 1), np.empty(0, "f4"))
    check(gr.quantile(x, [0.5, 1], 1), np.empty((2, 0)))
    with pytest.warns(RuntimeWarning, match="empty slice"):
        check(gr.median(x, 0), np.full(3, nan, "f4"))
    with pytest.warns(RuntimeWarning, match="empty slice"):
        check(gr.nanquantile(x.astype("i4"), [0.5], 0, method="lower"), np.full((1, 3), nan))
    with pytest.raises(IndexError):
        gr.quantile(x, 0.5)


def test_the_cpu_warns_of_a_slice_of_nans():
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        check(gr.nanmedian([[nan, nan], [1, nan]], 1), [nan, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: gr.quantile(x, 1.5), ValueError, r"range \[0, 1\]"),
        (lambda x: gr.quantile(x, [0.5, nan]), ValueError, "range"),
        (lambda x: gr.percentile(x, -1), ValueError, r"range \[0, 100\]"),
        (lambda x: gr.quantile(x, [[[0.5]]]), ValueError, "scalar or 1d"),
        (lambda x: gr.quantile(x, 0.5j), TypeError, "real"),
        (lambda x: gr.quantile(x, 0.5, method="median"), ValueError, "unknown method"),
        (lambda x: gr.quantile(x * 1j, 0.5), TypeError, "real numbers"),
        (lambda x: gr.quantile(x > 0, 0.5), TypeError, "bools"),
        (lambda x: gr.median(x, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: gr.median(x, (0, 0)), ValueError, "duplicate"),
        (lambda x: gr.median(x, 0, out=x), ValueError, "out has shape"),
        (lambda x: gr.median(lambda v: (v, v), x), ValueError, "tuple"),
        (lambda x: gr.median(gr.lazy(x)[0, [1, 9]]), IndexError, "9"),
        (lambda x: gr.median(np.ma.array([1, 2], mask=[0, 1])), TypeError, "mask"),
    ],
)
def test_bad_input(device, call, error, words):
    with pytest.raises(error, match=words):
        call(put(sample("f4", (2, 3)), device))


@settings(max_examples=40 if EMULATED else 200)
@given(st.data())
def test_agrees_with_numpy(device, data):
    dtype = np.dtype(data.draw(st.sampled_from(["u1", "i2", "i8", "f4", "f8"])))
    elements = st.integers(0, 100)
    if dtype.kind == "f":
        elements = st.integers(-800, 800).map(lambda i: i / 8) | st.just(nan)
    a = data.draw(hnp.arrays(dtype, hnp.array_shapes(max_dims=4, max_side=7), elements=elements))
    axis = data.draw(st.none() | hnp.valid_tuple_axes(a.ndim, min_size=1))
    q = data.draw(st.lists(st.floats(0, 1), min_size=1, max_size=3))
    name, method = (data.draw(st.sampled_from(x)) for x in (["quantile", "nanquantile"], METHODS))
    with quietly():
        expected = getattr(np, name)(a.astype(float), q, axis, method=method)
    result = getattr(gr, name)(put(a, device), q, axis, method=method)
    check(gr.asnumpy(result).astype(float), expected)


@pytest.mark.huge
def test_past_32_bits(gpu):
    n = 2**32 + 2**20 + 1
    # The multiplier is odd and has no factor in common with n, so these are 0 to n - 1, shuffled.
    shuffled = gr.counting(n, device=gpu) * 1_000_003 % n
    assert np.gcd(1_000_003, n) == 1
    x = (shuffled // 4).astype("i4").compute()
    check(gr.median(x), float(n // 2 // 4))
    check(gr.quantile(x, 1 - 1001 / n, method="lower"), np.int32((n - 1002) // 4))
    del x
    x = gr.zeros(n, "u1", device=gpu)
    x[-2:] = 9, 7
    check(gr.quantile(x, [1 - 2.5 / n, 1 - 1.5 / n, 1], method="inverted_cdf"), np.uint8([0, 7, 9]))
    check(gr.topk(x, 3).indices, [n - 2, n - 1, 0])
    check(gr.median(gr.lazy(x) + 1), 1.0)

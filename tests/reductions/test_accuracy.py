"""Sums within 8 eps of the sum of magnitudes, and statistics that neither cancel nor overflow."""

import math

import numpy as np
import pytest
import scipy.special
from support import BFLOAT16, EMULATED, FLOATS, case, check, epsilon, paths, put, widen

import gpured as gr

LONG = 30_011 if EMULATED else 1_000_003


def assert_accurate(result, exact, magnitude, dtype):
    """The rule itself, with no allowance added."""
    got = gr.asnumpy(result)
    assert got.dtype == dtype
    error = np.abs(widen(got) - exact) / (epsilon(dtype) * magnitude)
    assert np.all(error <= 8), f"{np.max(error):.1f} eps out"


def hard_terms(n):
    """Each makes a running total drift one way."""
    yield "tenths", np.full(n, 0.1)
    yield "uniform", np.random.default_rng(0).random(n)
    for dtype in ("f4", "f8"):
        yield (
            f"one, then terms under half an eps of {dtype}",
            np.r_[1, [0.49 * epsilon(dtype)] * (n - 1)],
        )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_sums_along_either_axis(device, dtype):
    for label, terms in hard_terms(LONG):
        terms = terms.astype(dtype)
        exact = math.fsum(terms.tolist())
        columns = np.repeat(terms[:, None], 3, axis=1)
        for a, axis in [(terms, None), (columns, 0), (columns.T.copy(), 1), (columns[:, 1], 0)]:
            x = put(a, device)
            with case(label, a.shape, a.strides):
                assert_accurate(gr.sum(x, axis=axis), exact, exact, dtype)
                assert_accurate(gr.nansum("abs", x, axis=axis), exact, exact, dtype)
                assert_accurate(gr.mean(x, axis=axis), exact / LONG, exact / LONG, dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_sums_are_accurate_down_every_path(device, dtype):
    for n in (31, 250, 4_099):
        for label, terms in hard_terms(n):
            terms = (terms * (1 + 1j) if dtype[0] == "c" else terms).astype(dtype)
            exact = terms.astype(np.result_type(dtype, np.longdouble)).sum()
            columns = np.repeat(terms[:, None], 20, axis=1)
            placed = [(put(columns, device), 0), (put(columns.T.copy(), device), 1)]
            for path in paths(device):
                for x, axis in placed:
                    with case(label, n, path, f"axis={axis}"):
                        assert_accurate(gr.sum(x, axis=axis), exact, abs(exact), dtype)


@pytest.mark.huge
def test_float32_columns_that_numpy_sums_half_wrong(device):
    """NumPy's total stalls at 2**24. The rows repeat, so that the test takes little memory."""
    block = np.random.default_rng(0).random((2**20, 4), np.float32)
    exact = 64 * block.sum(axis=0, dtype="f8")
    x = gr.empty((64, *block.shape), "f4", device=device)
    x[...] = put(block, device)
    assert_accurate(gr.sum(x.reshape(2**26, 4), axis=0), exact, exact, "f4")


def test_column_means_of_a_tall_matrix_on_an_offset(device):
    a = np.random.default_rng(0).random((LONG, 3), np.float32) + np.float32(1_000)
    exact, x = a.mean(axis=0, dtype="f8"), put(a, device)
    for mean in (gr.mean, gr.nanmean, gr.average):
        with case(mean.__name__):
            assert_accurate(mean(x, axis=0), exact, exact, "f4")
    assert_accurate(
        gr.average(x, axis=0, weights=gr.ones(LONG, "f4", device=device)), exact, exact, "f4"
    )


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_16_bit_floats_never_accumulate_in_their_own_width(device, dtype):
    ones = gr.ones((5_000, 3), dtype, device=device)
    check(gr.sum(ones, axis=0), [5_000] * 3, dtype)
    check(gr.sum("multiply", ones, ones, axis=0), [5_000] * 3, dtype)
    # The total and the squares pass float16's largest value, and the results do not.
    a = np.random.default_rng(0).uniform(2e4, 6e4, (700, 9)).astype(dtype)
    for name in ("mean", "nanmean", "average", "std", "nanstd"):
        for axis in (None, 0, 1):
            with case(name, axis):
                expected = getattr(np, name)(widen(a), axis=axis)
                check(getattr(gr, name)(put(a, device), axis=axis), expected, dtype, eps=1)
    check(gr.sum(put(np.array([6e4, 6e4, -6e4]).astype(dtype), device)), 6e4, dtype)


def test_a_float32_mean_whose_total_would_overflow(device):
    for shape, axis in [((5_000,), None), ((70, 40), 0), ((70, 40), 1), ((70, 3), 1)]:
        a = np.full(shape, 3e38, "f4")
        with case(shape, axis):
            check(gr.mean(put(a, device), axis=axis), a.max(axis=axis), eps=8)


@pytest.mark.parametrize(
    ("dtype", "mean", "spread"), [("f4", 1e4, 0.01), ("f8", 3e7, 0.02), ("f8", 1e12, 0.01)]
)
def test_variance_does_not_cancel_when_the_mean_dwarfs_the_spread(device, dtype, mean, spread):
    for shape in [(5_003, 4), (70, 70)]:
        a = np.random.default_rng(0).normal(mean, spread, shape).astype(dtype)
        x, centered = put(a, device), a.astype(np.longdouble) - mean
        for axis in (None, 0, 1):
            expected = centered.var(axis=axis, ddof=1)
            for path in paths(device):
                with case(shape, f"axis={axis}", path):
                    check(gr.var(x, axis=axis, ddof=1), expected, dtype, eps=64)
                    check(gr.nanstd(x, axis=axis, ddof=1), np.sqrt(expected), dtype, eps=64)


def test_variance_with_an_outlier_first_and_of_equal_values(device):
    for dtype in ("f4", "f8"):
        a = np.random.default_rng(0).normal(size=(2, 20_011)).astype(dtype)
        a[0, 0], a[1] = 1e6, 0.1
        expected = [a[0].astype(np.longdouble).var(), 0]
        check(gr.var(put(a, device), axis=1), expected, dtype, eps=256)
        check(gr.var(put(a.T.copy(), device), axis=0), expected, dtype, eps=256)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16"])
def test_a_norm_that_fits_neither_overflows_nor_underflows(device, dtype):
    limits = np.finfo(dtype)
    shape = np.random.default_rng(0).uniform(0.5, 1, (3, 300))
    for size in (float(limits.max) / 512, float(limits.smallest_normal) * 4):
        a = (shape * size * (0.6 + 0.8j if dtype[0] == "c" else 1)).astype(dtype)
        unit = np.abs(a.astype(np.result_type(dtype, np.longdouble))) / size
        for order in (2, 1, 3, np.inf):
            for axis in (None, 0, 1):
                expected = np.linalg.vector_norm(unit, axis=axis, ord=order) * size
                # The logarithm of a huge value carries its rounding into an uncommon norm.
                eps = 8 if order != 3 or limits.bits < 32 else 2 * abs(math.log(size))
                with case(size, f"ord={order}", f"axis={axis}"):
                    got = gr.vector_norm(put(a, device), axis=axis, ord=order)
                    check(got, expected, limits.dtype, eps=eps)


def test_a_norm_of_values_far_apart(device):
    a = np.full(1_000, 1e-200)
    a[[7, 500, 900]] = 3e200, 1, 4e200
    check(gr.vector_norm(put(a, device)), 5e200, eps=4)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_logsumexp_of_terms_that_exp_cannot_hold(device, dtype):
    a = np.stack([np.linspace(start, start + 50, 2_053) for start in (-900, -25, 750)])
    a = np.r_[a, a[:, ::-1]].astype(dtype)
    expected = scipy.special.logsumexp(widen(a), axis=1)
    check(gr.logsumexp(put(a, device), axis=1), expected, dtype, eps=4)
    check(gr.logsumexp(put(a.T.copy(), device), axis=0), expected, dtype, eps=4)


def test_logsumexp_keeps_terms_far_below_the_largest(device):
    check(gr.logsumexp(put(np.array([0.0, -50, -50]), device)), 2 * math.exp(-50), eps=8)

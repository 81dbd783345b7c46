"""Float scans: their error, their monotony, their special values and their bits."""

import numpy as np
import pytest
from running import scan_paths
from support import BFLOAT16, EMULATED, bits, case, check, epsilon, put, thread_counts

import gpured as gr

inf, nan = np.inf, np.nan


def shapes(device):
    """Each with the axis to scan."""
    n = 2100 if EMULATED and device != "cpu" else 300_001
    return [((n,), 0), ((2, n // 2), 1), ((n // 3, 3), 0), ((n // 35, 35), 0), ((n // 50, 50), 1)]


def exact_prefixes(a, axis):
    """Within far less than one rounding of float64: each term is split in two that sum exactly."""
    a = a.astype("f8")
    unit = np.abs(a).sum() * 2.0**-50
    unit = 2.0 ** np.ceil(np.log2(unit))
    coarse = np.round(a / unit) * unit
    return coarse.cumsum(axis) + (a - coarse).cumsum(axis)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_terms_too_small_for_the_total_still_count(device, dtype):
    for shape, axis in shapes(device):
        a = np.full(shape, epsilon(dtype) * 0.49, dtype)
        np.moveaxis(a, axis, 0)[0] = 1
        for path in scan_paths(device):
            with case(shape, path):
                check(gr.cumsum(put(a, device), axis), exact_prefixes(a, axis), dtype, eps=4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_prefix_of_mixed_terms_is_within_the_bound(device, dtype):
    rng = np.random.default_rng(3)
    for shape, axis in shapes(device):
        a = (rng.normal(0.5, 1, shape) * np.exp(rng.normal(0, 2, shape))).astype(dtype)
        exact, bound = exact_prefixes(a, axis), 8 * epsilon(dtype) * abs(a).cumsum(axis, "f8")
        for path in scan_paths(device):
            with case(shape, path):
                assert (abs(gr.asnumpy(gr.cumsum(put(a, device), axis)) - exact) <= bound).all()


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_16_bit_floats_never_accumulate_in_their_own_width(device, dtype):
    x, counts = put(np.ones(5000, dtype), device), np.arange(1.0, 5001)
    check(gr.cumsum(x), counts, dtype)
    check(np.logaddexp.accumulate(x), 1 + np.log(counts), dtype, eps=1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_of_non_negative_terms_never_fall_and_are_level_across_zeros(device, dtype):
    rng = np.random.default_rng(1)
    for shape, axis in shapes(device):
        a = (np.exp(rng.normal(0, 6, shape)) * (rng.random(shape) < 0.5)).astype(dtype)
        cut = shape[axis] // 3
        for path in scan_paths(device):
            for offsets in (None, [0, cut, shape[axis]]):
                with case(shape, path, offsets):
                    sums = gr.asnumpy(gr.scan("add", put(a, device), axis=axis, offsets=offsets))
                    steps = np.delete(np.diff(sums, axis=axis), cut - 1 if offsets else [], axis)
                    terms = np.delete(a, [0, cut] if offsets else 0, axis)
                    assert (steps >= 0).all()
                    assert not steps[terms == 0].any()


def test_bits_repeat_with_any_threads(device):
    rng = np.random.default_rng(2)
    for shape, axis in shapes(device)[:3]:
        x = put(rng.normal(size=shape), device)
        for op in ("add", "multiply", "logaddexp", np.hypot):
            for path in scan_paths(device) if device == "cpu" else ["default"]:
                with case(shape, op, path):
                    assert len({bits(gr.scan(op, x, axis=axis)) for _ in thread_counts()}) == 1


def test_infinities_nan_and_signed_zeros(device):
    rows = [[-0.0, -0.0, 1, inf, 1, -inf], [1, nan, 2, 3, 4, 5], [-inf, 0, inf, -7, nan, 2]]
    for dtype in ("f4", "f8"):
        a = np.repeat(np.array(rows, dtype), 50, axis=1)
        for ufunc in (np.add, np.maximum, np.minimum, np.fmax, np.logaddexp):
            with np.errstate(invalid="ignore"):
                expected = ufunc.accumulate(a.astype("f8"), 1)
            for path in scan_paths(device):
                with case(dtype, ufunc, path):
                    check(ufunc.accumulate(put(a, device), 1), expected, dtype, eps=32, scale=1)
        assert np.signbit(gr.asnumpy(gr.cumsum(put(a[0], device)))[:100]).all()


def test_a_stretch_may_overflow_where_no_prefix_does(device):
    for dtype in ("f4", "f8", "c16"):
        a = np.full(2500, 2, dtype)
        a[0] = 0
        check(gr.cumprod(put(a, device)), np.zeros_like(a))
    a = np.tile([2.0**-1000, 2.0**1000, 2.0**1000, 2.0**-1000], 50)
    check(gr.cumprod(put(a, device)), a.cumprod())
    a = np.tile(np.float32([-3e38, 3e38, 3e38, -3e38]), 50)
    check(gr.cumsum(put(a, device)), a.cumsum())


def test_float32_sums_near_the_largest_float(device):
    """A GPU changes to float64 for each run of them that might overflow."""
    rng = np.random.default_rng(4)
    a = (rng.random(5000) * (rng.random(5000) < 0.5) * 2.0**117).astype("f4")
    for path in scan_paths(device):
        with case(path), np.errstate(over="ignore"):
            sums = gr.asnumpy(gr.cumsum(put(a, device)))
            check(sums, a.cumsum(dtype="f8"), "f4", eps=1)
            assert (np.diff(sums) >= 0).all()
            assert not np.diff(sums)[a[1:] == 0].any()


def test_float32_products_are_rounded_once_across_their_whole_range(device):
    """The prefixes swing between 2^-200 and 2^200, and some of the factors are subnormal."""
    rng = np.random.default_rng(5)
    for shape, axis in shapes(device):
        swing = np.resize([-140, -60, 120, 120, 120, 40, -100, -100], shape[axis])
        noise = np.diff(rng.uniform(-1, 1, shape), axis=axis, prepend=0)
        sizes = np.exp2(noise + swing.reshape(-1, *[1] * (len(shape) - 1 - axis)))
        a = (sizes * rng.choice([-1, 1], shape)).astype("f4")
        for path in scan_paths(device):
            with case(shape, path), np.errstate(over="ignore"):
                want = a.cumprod(axis, "f8").astype("f4")
                np.testing.assert_array_max_ulp(gr.asnumpy(gr.cumprod(put(a, device), axis)), want)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_products_of_zeros_and_infinities_keep_their_signs(device, dtype):
    rows = [[3, -0.0, -2, 0.5, inf, 1], [-3, inf, 0.25, -1, 0, 1], [0.5, nan, 2, 0, 1, 1]]
    a = np.repeat(np.array(rows, dtype), 5, axis=1)
    a = np.insert(a, [7] * 300, 1, axis=1)
    with np.errstate(invalid="ignore"):
        want = a.cumprod(1, "f8").astype(dtype)
    got = gr.asnumpy(gr.cumprod(put(a, device), 1))
    check(got, want, eps=1)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_float32_logaddexp_stays_accurate(device):
    n = shapes(device)[0][0][0]
    noise = np.random.default_rng(6).normal(size=n)
    lines = {
        "noise": noise,
        "log-probabilities": noise - np.logaddexp.reduce(noise),
        "equal": np.full(n, -np.log(n)),
        "slowly rising": np.linspace(-12, -9, n),
        "rising": np.linspace(-300, 300, n),
        "a late peak": np.append(noise - np.log(n) - 1, -0.3),
        "huge": noise * 5e37,
    }
    for name, line in lines.items():
        a = line.astype("f4")
        want = np.logaddexp.accumulate(a.astype("f8"))
        for path in scan_paths(device):
            with case(name, path):
                check(np.logaddexp.accumulate(put(a, device)), want, "f4", eps=2, scale=1)


def test_float32_logaddexp_keeps_terms_far_below_a_zero(device):
    a = np.float32([-70, 0, *np.linspace(-80, -1, 500)])
    check(
        np.logaddexp.accumulate(put(a, device)), np.logaddexp.accumulate(a, dtype="f8"), "f4", eps=4
    )


def test_float32_sums_by_segment_near_the_largest_float(device):
    a = np.tile(np.float32([3e38, 3e38, -3e38, 1, -0.0, 2]), 100)
    offsets = np.arange(0, 601, 3)
    with np.errstate(over="ignore"):
        want = a.reshape(-1, 3).cumsum(1, "f8").astype("f4").ravel()
    for path in scan_paths(device):
        with case(path):
            check(gr.scan("add", put(a, device), offsets=offsets), want)

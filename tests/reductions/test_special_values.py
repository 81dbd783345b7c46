"""NumPy's corners that depend on the data: NaN, infinities, ties, zeros and empty input."""

import warnings

import numpy as np
import pytest
from reference import BINARY_OPS, REDUCTIONS, Expected, agree, takes_axis
from support import (
    COMPLEXES,
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    case,
    check,
    layouts,
    paths,
    put,
    sample,
)

import gpured as gr

NAN, INF = np.nan, np.inf
EVERYTHING = [*REDUCTIONS, *BINARY_OPS]
LONG = 300_007


def special_rows(n):
    """Rows of ones, with each special value at each end, alone and against the others."""
    pairs = [(p, q) for p in (NAN, INF, -INF, 0.5) for q in (NAN, INF, -INF, 0.5)]
    a = np.ones((len(pairs) + 2, n))
    a[:-2, [0, -1]] = pairs
    a[-2], a[-1] = INF, -INF
    return a


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_infinities_in_every_reduction(device, dtype):
    for n in (3, 333):
        a = special_rows(n).astype(dtype)
        for name in EVERYTHING:
            agree(name, device, a, axis=1)
            agree(name, device, a.T.copy(), axis=0)


def test_nan_and_infinities_down_every_path(device):
    for dtype in ("f4", "f8"):
        a = special_rows(70).astype(dtype)
        placed = [(put(a, device), 1), (put(a.T.copy(), device), 0)]
        for name in "sum min argmax var nanmax nanargmin nanvar logsumexp vector_norm".split():
            expected = Expected(name, a, axis=1)
            for path in paths(device):
                for x, axis in placed:
                    with case(name, dtype, path, f"axis={axis}"):
                        expected.check(x, axis=axis)


def test_slices_that_are_all_nan(device):
    for dtype in INEXACT:
        a = sample(dtype, (3, 100))
        a[1] = NAN
        for name in [name for name in EVERYTHING if name.startswith(("nan", "fm"))]:
            agree(name, device, a, axis=1)
            agree(name, device, a[1])
    agree("nanmax", device, np.full(5, NAN), initial=0)


def test_the_first_nan_wins_an_arg_reduction(device):
    for dtype in FLOATS:
        a = sample(dtype, LONG)
        a[[5, 6]] = INF, -INF
        a[[LONG // 4, LONG // 4 + 1, LONG // 2, -1]] = -NAN, NAN, NAN, NAN
        for name in ("argmin", "argmax"):
            agree(name, device, a)
            agree(name, device, a[::-1])
            agree(name, device, a[: LONG // 3 * 3].reshape(-1, 3), axis=0)


def test_an_arg_reduction_of_nothing_but_the_worst_value(device):
    for dtype in DTYPES:
        if dtype in INTEGERS:
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        elif dtype in COMPLEXES:
            ends = complex(-INF, -INF), complex(INF, INF)
        else:
            ends = (-INF, INF) if dtype in FLOATS else (False, True)
        for names, value in zip([("argmax", "max"), ("argmin", "min")], ends, strict=True):
            for n in (1, 1_003):
                for name in (*names, "nan" + names[0]):
                    for axis in (None, 0, 1):
                        agree(name, device, np.full((3, n), value, dtype), axis=axis)


def test_ties_go_to_the_first_in_logical_order_whatever_the_strides(device):
    for dtype in ("i4", "f4", "c8"):
        a = np.zeros((37, 211), dtype)
        a[2, 150] = a[30, 4] = a[30, 150] = 9
        a[1, 200] = a[36, 7] = a[1, 7] = -9
        for view in layouts(a).values():
            for axis in (None, 0, 1):
                agree("argmax", device, view, axis=axis)
                agree("argmin", device, view.T, axis=axis)


def test_zeros_of_either_sign(device):
    for dtype in FLOATS:
        for zeros in ([0.0, -0.0], [-0.0, 0.0]):
            for name in ("argmin", "argmax", "any", "count_nonzero"):
                agree(name, device, np.array(zeros * 40).astype(dtype))
        assert not np.signbit(gr.asnumpy(gr.sum(put(np.array([-0.0]).astype(dtype), device))))


def test_subnormal_values_are_not_flushed(device):
    for dtype in ("f2", "f4", "f8"):
        a = np.arange(100).astype(dtype) * np.finfo(dtype).smallest_subnormal
        for name in ("max", "argmax", "count_nonzero"):
            agree(name, device, a)
        check(gr.sum(put(a[:40], device)), a[:40].sum())


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_extremes_go_by_real_then_imaginary_part(device, dtype):
    a = np.full(9_001, 1 + 50j, dtype)
    a[[10, 8_000, 20, 7_000]] = 2 - 3j, 2 - 1j, -4 + 2j, -4 + 1j
    with_nan = a.copy()
    with_nan[[300, 6_000]] = complex(1.5, NAN), complex(NAN, 8)
    for name in ("min", "max", "argmin", "argmax", "nanmax", "nanargmin", "nansum"):
        for values in (a, with_nan, with_nan[::-1]):
            agree(name, device, values)


def test_a_complex_product_multiplies_the_identity_in(device):
    check(gr.prod(put(np.array([complex(INF, 0)]), device)), complex(INF, NAN))


def test_logsumexp_with_infinite_terms(device):
    for dtype in ("f4", "f8"):
        a = np.full((4, 4_099), -INF, dtype)
        a[1, -2:] = -900, -901
        a[2, [3, 4_000]] = INF
        a[3, 2_000] = 0
        for name in ("logsumexp", "logaddexp"):
            agree(name, device, a, axis=1)
            agree(name, device, a.T.copy(), axis=0)


@pytest.mark.parametrize("dtype", ["?", "u2", "f4", "c16"])
def test_empty_input(device, dtype):
    """An empty kept axis gives an empty result; an empty reduced axis needs an identity."""
    for name in EVERYTHING:
        for shape, axes in [((0,), [None]), ((4, 0, 3), [1, 2, (0, 1), (0, 2)]), ((0, 0), [0])]:
            for axis in axes:
                if takes_axis(name, axis) and (name, dtype) != ("ptp", "?"):  # Doubly wrong.
                    agree(name, device, np.empty(shape, dtype), axis=axis)
    for name in ("min", "nanmax", "sum", "prod"):
        agree(name, device, np.empty((4, 0, 3), dtype), axis=(0, 1), initial=1, keepdims=True)


def test_one_element_and_no_axes(device):
    for name in EVERYTHING:
        for dtype in ("i1", "f4"):
            for axis in (None, 0, -1, (0,), ()):
                if takes_axis(name, axis):
                    agree(name, device, np.array(3, dtype), axis=axis)
            agree(name, device, sample(dtype, (2, 3)), axis=())
            agree(name, device, np.array(3, dtype), keepdims=True)


def test_warnings_that_the_shape_decides(device):
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        gr.mean(gr.zeros((0, 3), device=device), axis=0)
    with pytest.warns(RuntimeWarning, match="Degrees of freedom <= 0"):
        gr.var(gr.zeros(2, device=device), ddof=2)


def test_warnings_that_the_data_decides_are_for_the_cpu_only(device):
    x = put(np.array([[NAN, NAN], [1, 2]]), device)
    for reduce, message in [
        (gr.nanmax, "All-NaN slice"),
        (gr.nanmin, "All-NaN slice"),
        (gr.nanmean, "Mean of empty slice"),
        (gr.nanvar, "Degrees of freedom <= 0"),
        (gr.nanstd, "Degrees of freedom <= 0"),
    ]:
        with case(reduce.__name__), warnings.catch_warnings(record=True, action="always") as seen:
            reduce(x, axis=0)
            assert not seen
            reduce(x, axis=1)
            assert [message in str(w.message) for w in seen] == [True] * (device == "cpu")
            assert all(w.filename == __file__ for w in seen)


def test_floating_point_flags_raise_no_warning(device):
    x = put(np.array([3e38, 3e38, 0, -1], "f4"), device)
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        results = [gr.sum(x), gr.sum("log", x), gr.sum(lambda v: 1 / v, x), gr.nansum(x * NAN)]
        np.add(np.ones(3), 1)  # A flag left set would surface in NumPy's next call.
    for result, expected in zip(results, [INF, NAN, INF, 0], strict=True):
        check(result, expected, "f4")

"""A GPU folds tiles of float32 in float32, and has to be as good as if it had used float64."""

import numpy as np
import pytest
import scipy.special
from support import EMULATED, case, check, paths, put, quietly

import gpured as gr

LENGTH = 4_099 if EMULATED else 300_007
TINY, HUGE = np.finfo("f4").smallest_subnormal, np.finfo("f4").max


def offsets_of(rows, device):
    return put(np.arange(len(rows) + 1) * rows.shape[1], device)


def check_rows(device, op, rows, reference, **tolerance):
    """Along each axis on every path, by segment, and with each fifth value left out."""
    a = np.asarray(rows, "f4")
    kept = np.arange(a.shape[1]) % 5 != 3
    with quietly():
        whole, part = (reference(each.astype("f8"), axis=1) for each in (a, a[:, kept]))
        x, columns = put(a, device), put(a.T.copy(), device)
        for path in paths(device):
            with case(op, path):
                check(gr.reduce(op, x, axis=1), whole, "f4", **tolerance)
                check(gr.reduce(op, columns, axis=0), whole, "f4", **tolerance)
        by_segment = gr.reduce_by_segment(offsets_of(a, device), x.reshape(-1), op)
        check(by_segment, whole, "f4", **tolerance)
        check(gr.reduce(op, x, axis=1, where=put(kept, device)), part, "f4", **tolerance)


@pytest.mark.parametrize("length", [7, 50, LENGTH])
def test_a_norm_is_rounded_once(gpu, length):
    rng = np.random.default_rng(0)
    sizes = [1, 1e-20, 1e20, 1e-37, HUGE / 4 / length]
    rows = [rng.normal(size=length) * size for size in sizes]
    rows += [np.full(length, 0.1), np.exp(rng.normal(0, 15, length)), np.zeros(length)]
    rows += [np.r_[1, np.full(length - 1, 2.0**-12.5)], np.r_[np.ones(length - 1), HUGE]]
    rows += [np.r_[np.ones(length - 1), special] for special in (np.inf, -np.inf, np.nan)]
    check_rows(gpu, "vector_norm", rows, np.linalg.norm, eps=0.51)


@pytest.mark.parametrize("length", [7, 50, LENGTH])
def test_a_product_is_rounded_once(gpu, length):
    rng = np.random.default_rng(0)
    rows = [np.exp(rng.normal(0, length**-0.5, length)) * rng.choice([-1, 1], length)]
    rows += [rng.permutation(np.resize([1.07, 1 / 1.07], length)), np.full(length, 1 + 3 / length)]
    rows += [np.r_[rows[0][1:], last] for last in (0, np.inf, np.nan)]
    check_rows(gpu, "prod", rows, np.prod, eps=0.51)


def test_a_product_may_leave_the_range_of_float32_on_the_way(gpu):
    factors = [[1e30, 1e-30], [1e-20, 1e20], [1e-13, 1e13], [TINY * 12345, 3e38], [1e-7, 1e7]]
    rows = [np.r_[np.repeat(pair, n), [1.1] * (40 - 2 * n)] for pair in factors for n in (2, 3, 5)]
    check_rows(gpu, "prod", rows, np.prod, eps=0.51)


@pytest.mark.parametrize("length", [7, 50, LENGTH])
def test_deviations(gpu, length):
    rng, ramp = np.random.default_rng(0), np.arange(length)
    rows = [ramp, 1e4 + ramp * 1e-3, rng.normal(size=length) * 1e30, (ramp > length / 2) * 1e37]
    rows += [rng.normal(size=length) + offset for offset in (0, 1e6)]
    rows += [np.r_[1 + 2.0**-23, np.ones(length - 1)]]
    check_rows(gpu, "std", rows, np.std, eps=2)


def test_equal_values_of_any_size_have_no_spread(gpu):
    values = np.geomspace(float(TINY), float(HUGE), 150).astype("f4")
    for length in (3, 7, 23, 101):
        x = put(np.repeat(values[:, None], length, axis=1), gpu)
        for path in paths(gpu):
            with case(length, path):
                assert not gr.asnumpy(gr.std(x, axis=1)).any()
        assert not gr.asnumpy(gr.reduce_by_segment(offsets_of(x, gpu), x.reshape(-1), "std")).any()


@pytest.mark.parametrize("length", [7, 50, LENGTH])
def test_logsumexp_of_values_that_keep_rising(gpu, length):
    """Each new greatest value scales the sum so far."""
    rows = [np.linspace(-span, 0, length) for span in (1e-3, 0.3, 5, 80, length / 20, length)]
    rows += [row[::-1] for row in rows]
    check_rows(gpu, "logsumexp", rows, scipy.special.logsumexp, eps=2, scale=1)

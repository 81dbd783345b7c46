"""logsumexp with weights, against decimal arithmetic."""

import decimal

import numpy as np
import pytest
import scipy.special
from support import case, check, put, quietly

import gpured as gr

inf, nan = np.inf, np.nan


def exact(a, b):
    with decimal.localcontext(prec=1200):
        top = decimal.Decimal(max(a))
        terms = (
            decimal.Decimal(w) * (decimal.Decimal(x) - top).exp() for x, w in zip(a, b, strict=True)
        )
        total = sum(terms)
        return nan if total < 0 else float(total.ln() + top)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([2.0] * 3, [1, 2, -3]),
        ([7.0] * 4, [0.1, 0.2, -0.1, -0.2]),
        ([90.0, 90.0, -3.0], [2, -2, 1]),
        ([300.0, 1.0, 300.0, 2.0], [1, 3, -1, -1]),
        ([-5e8, -5e8], [1 + 2.0**-50, -1]),
        ([9.0, 3.0, 3.0, -20.0], [0, 1e6, -1e6, 1]),
        ([800.0, 800.0, 0.0], [1, -1, 1]),
        ([700.0, 700.0, -700.0], [2, -2, 1e308]),
        ([1.0, 1.0, 0.0, -745.0], [-1e300, 1e300, 3, -1e300]),
        ([0.0, -2000.0], [5e-324, -1]),
        ([2.0, 2.0, 1.0], [1.5e308, 1.5e308, -1e308]),
        ([0.0, -45.0], [1, 1]),
        ([0.0, 1.0], [1, -1]),
        ([1.0, 0.5], [-1, 5]),
        ([1.0, 2.0], [1.5e308, 1.5e308]),
        ([800.0, 0.0], [1e-300, 1e300]),
        ([5.0, 4.0], [5e-324, 1e-323]),
    ],
)
def test_weights_that_cancel_or_are_extreme(device, a, b):
    expected, tolerance = exact(a, b), {"eps": 8, "scale": abs(max(a))}
    for order in (1, -1):
        x, weights = np.array(a[::order]), np.array(b[::order], float)
        check(gr.logsumexp(put(x, device), b=weights), expected, **tolerance)
        rows = gr.logsumexp(put(np.stack([x, x]), device), 1, weights, keepdims=True)
        check(rows, np.full((2, 1), expected), **tolerance)


def test_special_values_are_scipys(device):
    for a, b in [
        ([inf, 1.0], [1, 1]),
        ([inf, 1.0], [0, 1]),
        ([nan, 1.0], [0, 2]),
        ([nan, 1.0], [1, 2]),
        ([1.0, 1.0], [nan, 2]),
        ([1.0, 2.0], [inf, 2]),
        ([1.0, 2.0], [inf, inf]),
        ([1.0, 2.0], [-inf, inf]),
        ([1.0, 2.0], [nan, inf]),
        ([-inf, 2.0], [nan, 1]),
        ([-inf, -inf], [-1, -2]),
        ([-inf, -inf], [1, 2]),
        ([1.0, 2.0], [0, 0]),
        ([inf, inf], [1, -1]),
    ]:
        with case(a, b), quietly():
            x, weights = np.array(a), np.array(b, float)
            kept = weights != 0
            expected = np.log(np.sum(np.exp(x[kept]) * weights[kept]))
            check(gr.logsumexp(put(x, device), b=weights), expected, eps=4)
    check(gr.logsumexp(put(np.ones((2, 0)), device), 1, np.ones(0)), np.full(2, -inf))


def test_ordinary_weights(device):
    rng = np.random.default_rng(0)
    for dtype in ("f4", "f8"):
        a, b = (rng.random((7, 300)).astype(dtype) * scale for scale in (30, 2))
        for axis in (None, 0, 1):
            expected = scipy.special.logsumexp(a.astype("f8"), axis, b.astype("f8"))
            check(gr.logsumexp(put(a, device), axis, put(b, device)), expected, dtype, eps=4)

"""A call that raises leaves `out` as it was, however late it finds out."""

import warnings

import numpy as np
import pytest
from support import case, check, put

import gpured as gr

GAPS = np.array([[np.nan, 1.0], [np.nan, 2.0]])


def test_errors_that_depend_on_the_data(device):
    exponents = put(np.array([[1, 2], [3, -1]]), device)
    for error, call in [
        (ValueError, lambda out: gr.nanargmax(put(GAPS, device), 0, out)),
        (ValueError, lambda out: gr.sum(2 ** gr.lazy(exponents), 0, out=out)),
        (ValueError, lambda out: gr.reduce(lambda a, b: a**b, exponents, axis=0, out=out)),
        (ValueError, lambda out: gr.reduce(np.lcm, exponents, axis=0, where=[1, 0], out=out)),
        (
            ValueError,
            lambda out: gr.reduce(lambda a, b: b**a, exponents[:1], axis=0, initial=-1, out=out),
        ),
        (
            ValueError,
            lambda out: gr.reduce(lambda a, b: a + b ** np.array(-1), exponents, axis=0, out=out),
        ),
        (ValueError, lambda out: np.power(2, exponents[1], out=out)),
    ]:
        out = gr.full(2, 7, device=device)
        for _ in range(2):
            with case(call.__code__.co_firstlineno), pytest.raises(error):
                call(out)
        check(out, np.full(2, 7))


def test_warnings_that_are_errors():
    clean, z = np.ones((2, 2)), np.ones((2, 2), complex)
    for data, call in [
        (GAPS, lambda x, out: gr.nanmax(x, 0, out)),
        (GAPS, lambda x, out: gr.nanmean(x, 0, out=out)),
        (GAPS, lambda x, out: gr.mean(x, 0, out=out, where=x > 0)),
        (clean[:1], lambda x, out: gr.var(x, 0, out=out, ddof=1)),
        (z, lambda x, out: gr.sum(x, 0, out=out)),
        (z, lambda x, out: gr.sum(x, 0, float, out)),
    ]:
        call(clean, np.empty(2))  # The shortcut has now seen a call like it.
        out = np.full(2, 7.0)
        for _ in range(2):
            with (
                case(call.__code__.co_firstlineno),
                warnings.catch_warnings(action="error"),
                pytest.raises(Warning),
            ):
                call(data, out)
        check(out, np.full(2, 7.0))


def test_a_later_out_of_a_tuple_fails(device):
    x = put(np.ones((2, 3), complex), device)
    repeats = np.lib.stride_tricks.as_strided(np.zeros(1, complex), (3,), (0,))
    for error, second in [
        (np.exceptions.ComplexWarning, gr.zeros(3, device=device)),
        (ValueError, repeats),
        (ValueError, np.zeros(4, complex)),
    ]:
        for op, f in ((("sum", "max"), None), (lambda a, b: a, lambda v: (v, v))):
            first = gr.full(3, 7j, device=device)
            with warnings.catch_warnings(action="error"), pytest.raises(error):
                gr.mapreduce(f, op, x, axis=0, out=(first, second))
            check(first, np.full(3, 7j))

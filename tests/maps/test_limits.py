"""Programs as large as promised work, and larger ones get a quick error with a remedy."""

import functools
import operator

import numpy as np
import pytest
from support import case, check, put, sample

import gpured as gr


def chain(v, steps):
    for i in range(steps // 2):
        v = v * 3 + i
    return v


def test_16_operands_of_mixed_dtypes(device):
    dtypes = ["i1", "f4", "u2", "f8"] * 4
    arrays = [sample(dtype, (9, 70), seed=i) for i, dtype in enumerate(dtypes)]
    xs = [put(a, device) for a in arrays]
    expected = sum(a.astype("f8") for a in arrays)
    for axis in (None, 0, 1):
        got = gr.sum(lambda *vs: sum(v.astype("f8") for v in vs), *xs, axis=axis)
        check(got, expected.sum(axis=axis))


def test_200_operations(device):
    for dtype in ("i1", "u4", "i8"):
        a = sample(dtype, (9, 70))
        with case(dtype):
            check(
                gr.max(lambda v: chain(v, 200), put(a, device), axis=0), chain(a, 200).max(axis=0)
            )


def test_200_operations_that_each_round_to_float16(device):
    def damped(v):
        for i in range(100):
            v = v * 0.9 + i / 7
        return v

    a = sample("f2", 300)
    check(damped(gr.lazy(put(a, device))).compute(), damped(a))


@pytest.mark.parametrize("dtype", ["i4", "i8", "c16"])
def test_200_operations_whose_values_all_stay_live(device, dtype):
    def f(v):
        terms = [v + i for i in range(66)]
        return functools.reduce(operator.add, terms) - functools.reduce(operator.sub, terms[::-1])

    a = sample(dtype, (9, 300))
    for axis in (0, 1):
        check(gr.sum(f, put(a, device), axis=axis), f(a).sum(axis=axis))


def test_too_many_operands(device):
    xs = [gr.ones(3, device=device) for _ in range(100)]
    with pytest.raises(ValueError, match=r"compute\(\)"):
        gr.sum(lambda *vs: sum(vs), *xs)


def test_too_many_operations(device):
    with pytest.raises(ValueError, match=r"compute\(\)"):
        gr.sum(lambda v: chain(v, 5_000), gr.ones(3, "i8", device=device))


def test_too_many_ops():
    with pytest.raises(ValueError, match="the limit is"):
        gr.reduce(("sum",) * 100, np.ones(3), initial=tuple(range(100)))


def test_an_expression_100_000_deep_does_not_crash():
    def build_and_use():
        expression = gr.lazy(np.ones(3))
        for _ in range(100_000):
            expression = -expression
        assert "Expr" in repr(expression)
        gr.sum(expression[1:])

    with pytest.raises(ValueError, match=r"compute\(\)"):
        build_and_use()
    check(gr.sum(np.ones(3)), 3.0)

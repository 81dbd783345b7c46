"""The ways to name an op, and ufuncs as ops at the smallest sizes."""

import functools
import itertools
import math

import numpy as np
import pytest
import scipy.special
from reference import BINARY_OPS
from support import BFLOAT16, DTYPES, bits, case, check, put, quietly, sample

import gpured as gr

UFUNCS = [*BINARY_OPS, "copysign", "gcd", "hypot", "lcm", "logaddexp2"]


def edges(dtype):
    if dtype.kind in "fc":
        return np.array([-2.5, 3, np.inf, -np.inf, np.nan], dtype)
    return np.array([-14, 0, 9, 1]).astype(dtype)


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc_of_no_one_or_two_elements_is_its_reduce(device, name):
    ufunc = getattr(np, name)
    for dtype, size in itertools.product(set(DTYPES) - {BFLOAT16}, (0, 1, 2)):
        a = np.array(list(itertools.product(edges(dtype), repeat=size)), dtype)
        for keywords in ({}, {"initial": 2}):
            if name == "multiply" and dtype.kind == "c" and size + len(keywords) > 1:
                a = np.nan_to_num(
                    a, posinf=5, neginf=-5
                )  # Which parts would be NaN is unspecified.
            with case(dtype, size, keywords), quietly():
                try:
                    expected = ufunc.reduce(a, axis=1, **keywords)
                except (TypeError, ValueError) as error:
                    with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
                        gr.reduce(ufunc, put(a, device), axis=1, **keywords)
                else:
                    check(gr.reduce(ufunc, put(a, device), axis=1, **keywords), expected, eps=4)


def test_a_ufunc_works_in_the_dtype_of_a_wider_out(device):
    check(gr.reduce(np.lcm, put(np.int8([100, 3]), device), out=np.zeros((), int)), 300)


def test_a_ufuncs_identity_enters_everywhere(device):
    x = put(np.array([-14, 21, -9]), device)
    check(gr.reduce_by_segment([0, 2, 2, 3], x, np.gcd), np.array([7, 0, 9]))
    check(gr.reduce_by_key([1, 2, 2], x, math.gcd)[1], np.array([14, 3]))
    check(gr.reduce(np.hypot, x, where=[False, False, True]), 9.0)
    check(gr.reduce(np.hypot, x, where=False), 0.0)
    total = gr.Accumulator(np.hypot)
    total.update(x[:0])
    check(total.result(), 0.0)
    total.update(x[2:])
    check(total.result(), 9.0)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        *[(getattr(np, n), n) for n in "sum mean std nanmax argmin ptp count_nonzero".split()],
        (np.amax, "amax"),
        (np.linalg.vector_norm, "vector_norm"),
        (scipy.special.logsumexp, "logsumexp"),
        (gr.var, "var"),
        (sum, "sum"),
        (any, "any"),
        (math.prod, "prod"),
    ],
)
def test_a_reducing_function_names_its_op(device, function, name):
    x, labels = put(sample("f4", (6, 3)), device), [1, 0, 1, 0, 2, 2]
    assert bits(gr.reduce(function, x, axis=0)) == bits(gr.reduce(name, x, axis=0))
    assert bits(gr.reduce((function, "min"), x)[0]) == bits(gr.reduce((name, "min"), x)[0])
    check(gr.reduce_by_group(labels, x, function), gr.reduce_by_group(labels, x, name), eps=2)
    assert repr(gr.Accumulator(function)) == repr(gr.Accumulator(name))


def test_a_function_of_the_users_own_with_such_a_name_is_traced():
    def mean(a, b):
        return a * b

    assert gr.reduce(mean, [2, 3, 4]) == 24


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_each_op_of_a_tuple_treats_special_values_as_it_does_alone(device, dtype):
    names = ("mean", "var", "sum", "min", "argmin", "max", "argmax", "ptp", "nanmean", "nanstd")
    huge = np.finfo(dtype).max / 2
    values = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, huge, -huge]
    x = put(np.array(list(itertools.product(values, repeat=2)), dtype), device)
    with quietly():
        for name, result in zip(names, gr.reduce(names, x, axis=1), strict=True):
            with case(name):
                alone = gr.asnumpy(gr.reduce(name, x, axis=1))
                check(result, alone)
                is_zero = alone == 0
                check(np.signbit(gr.asnumpy(result))[is_zero], np.signbit(alone)[is_zero])


def test_a_tuple_of_our_arrays_is_stacked_with_a_warning():
    a, b = np.array([1, 2]), np.array([30, 4])
    for wrap in (gr.asarray, gr.lazy):
        with pytest.warns(UserWarning, match="gr.mapreduce") as caught:
            assert gr.reduce(("sum", "max"), (wrap(a), wrap(b))) == (37, 30)
        assert [w.filename for w in caught] == [__file__]
    with np.testing.assert_no_warnings():
        assert gr.reduce(("sum", "max"), (a, b)) == (37, 30)
        assert gr.reduce("sum", (gr.asarray(a), gr.asarray(b))) == 37


def test_any_binary_ufunc_reduces_an_array(device):
    binary = {n for n in gr.functions if getattr(getattr(np, n, None), "nin", 0) == 2}
    others = sorted(binary - {*BINARY_OPS, "ldexp"})  # Its two operands never have one dtype.
    for name, dtype in itertools.product(others, ("?", "u1", "i8", "f4")):
        ufunc, a = getattr(np, name), np.array([[96, 2, 3], [4, 1, 2]]).astype(dtype)
        with case(name, dtype), quietly():
            try:
                columns = a.T.astype(ufunc.reduce(a, axis=-1).dtype)
            except TypeError:
                with pytest.raises(TypeError):
                    ufunc.reduce(put(a, device), axis=-1)
            else:
                # On some CPUs, NumPy's own arctan2.reduce skips the middle element.
                expected = functools.reduce(ufunc, columns)
                check(ufunc.reduce(put(a, device), axis=-1), expected, eps=4)


def test_the_keywords_of_a_reduce_that_goes_in_turn(device):
    a = sample("i2", (3, 4, 5))
    x = put(a, device)
    for keywords in (
        {},
        {"axis": 1, "keepdims": True},
        {"axis": (2,), "initial": 7, "dtype": "f8"},
        {"axis": (), "initial": 7},
    ):
        with case(keywords):
            result = np.subtract.reduce(x, **keywords)
            assert result.device == device
            check(result, np.subtract.reduce(a, **keywords))
    out = gr.empty((4, 5), "i8", device=device)
    assert np.subtract.reduce(x, out=out) is out
    check(out, np.subtract.reduce(a, out=np.empty((4, 5), "i8")))
    check(np.subtract.reduce(x[:0], initial=2), np.full((4, 5), 2, "i2"))
    check(np.subtract.reduce(x[0, 0, 0]), a[0, 0, 0])
    with pytest.raises(ValueError, match="no identity"):
        np.subtract.reduce(x[:0])
    with pytest.raises(ValueError, match="at most one axis"):
        np.subtract.reduce(x, axis=None)
    with pytest.raises(TypeError, match="no where="):
        np.subtract.reduce(x, where=x > 0, initial=0)

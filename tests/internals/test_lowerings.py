"""A lowering that C repeats gives the very graph that Python would."""

import copy
import itertools
import sys

import numpy as np
import pytest
from support import DTYPES, case, check, quietly

import gpured as gr
from gpured import _core
from gpured._ir.lowering import RULES, call
from gpured._trace.operators import Operators

BINARY = "add sub mul truediv floordiv mod pow lshift and_ lt ge eq".split()
NUMBERS = [3, 11, -3, -11, 0, 1, 2, -1, 127, 129, 300, 70_000, 2**24 + 1, 2**31 + 5, 2**63, True]
NUMBERS += [0.7, 1e5 / 3, -0.7, -9.1, 0.5, 0.5 + 1e-12, 2 - 1e-12, 0.0, -0.0, 3e300, 3e-300, np.nan]
NUMBERS += [t(v) for t in (np.float16, np.float32, np.int8, np.uint64) for v in (3, 100, 2)]


def graph_of(function, *args):
    try:
        with quietly():
            result = function(*args)
    except (TypeError, ValueError, OverflowError) as error:
        return type(error), str(error)
    if result is NotImplemented:
        return result
    form, inputs = _core.number([result._node])
    return form, [x if type(x) is bytes else id(x) for x in inputs], result.shape


def agree(function, general, *args):
    """The second call learns, and the third repeats."""
    with case(function, args):
        expected = graph_of(general, *args)
        assert [graph_of(function, *args) for _ in range(3)] == [expected] * 3


def agree_on_operator(name, *args):
    name = f"__{name.rstrip('_')}__"
    if hasattr(Operators, name):
        agree(getattr(gr.Expr, name), getattr(Operators, name), *args)


def agree_on_ufunc(ufunc, x, *args):
    agree(gr.Expr.__array_ufunc__, Operators.__array_ufunc__, x, ufunc, "__call__", *args)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_with_numbers(dtype):
    x = gr.lazy(np.ones(2, dtype))
    for name, number in itertools.product(BINARY, NUMBERS):
        agree_on_operator(name, x, number)
        agree_on_operator("r" + name, x, number)


def test_operands_that_a_lowering_looks_into():
    array = np.ones((3, 1), "f4")
    x, i = gr.lazy(np.ones(2, "f4")), gr.lazy(np.ones(2, "i1"))
    wide, narrow = i.astype("f4"), x.astype("i1")
    operands = [x, -x, -x, x + 1, i, i.astype("i4"), narrow, narrow.astype("i8"), wide, -wide]
    operands += [gr.constant(2.0, 2), gr.constant(0.7, 2), gr.lazy(np.ones(3))]
    others = [*operands, array, array.astype(">f8"), gr.asarray(array), 0.7, 9.1, 2]
    for name, a, b in itertools.product(("mul", "truediv", "pow", "lt"), operands, others):
        agree_on_operator(name, a, b)


@pytest.mark.parametrize("dtype", ["?", "u1", "u4", "i8", "f2", "f4"])
def test_ufuncs_where_and_clip(dtype):
    x = gr.lazy(np.ones(2, dtype))
    numbers = [3, 300, -7, 0, 0.7, 9.1, 1e-60, np.float32(0.3)]
    for ufunc in {rule.ufunc for rule in RULES.values()}:
        for number in numbers if ufunc.nin == 2 else ():
            agree_on_ufunc(ufunc, x, x, number)
            agree_on_ufunc(ufunc, x, number, x)
        agree_on_ufunc(ufunc, x, *[x] * ufunc.nin)
    for function, a, b in itertools.product((np.where, np.clip), *[[*numbers, None, x]] * 2):
        for args in ((x, a, b), (a, x, b)):
            given = x, function, (gr.Expr,), args, {}
            agree(gr.Expr.__array_function__, Operators.__array_function__, *given)


def test_a_repeated_trace_lowers_nothing_and_sees_each_calls_values():
    x, w, entered = np.arange(1.0, 4.0), np.ones(3), []

    def f(v):
        return np.where(v > limit, np.exp(-v * v / 2) * w, (v - mean) ** 2 / limit)

    for turn, limit in enumerate((1.1, 1.3, 2.7, 1.7)):
        mean, w = np.float64(limit + 9), w + 1
        sys.setprofile(lambda frame, event, _: entered.append(frame.f_code))
        try:
            entered.clear()
            total = gr.sum(f, x)
        finally:
            sys.setprofile(None)
        check(total, f(x).sum(), eps=8)
        assert f.__code__ in entered
        assert turn < 2 or call.__code__ not in entered


def test_a_function_that_fails_is_called_once():
    calls = []

    def f(v):
        calls.append(copy.copy(v))
        raise TypeError("mine")

    with pytest.raises(TypeError, match=r"^mine$"):
        gr.sum(f, np.ones(3))
    assert len(calls) == 1


def test_an_expr_with_no_graph_is_refused():
    for _ in range(3):
        with pytest.raises(AttributeError):
            gr.Expr.__new__(gr.Expr) + 1
        with pytest.raises(TypeError, match="initialised"):
            gr.sum(gr.Expr.__new__(gr.Expr))

"""NumPy's own functions, and ndarray's methods, run on a gr.Array where it is."""

import numpy as np
import pytest
from reference import BINARY_OPS, REDUCTIONS, Expected, data_for
from support import case, check, put, sample

import gpured as gr


def assert_in_place(result, device):
    assert (type(result), result.device) == (gr.Array, device)


def test_numpys_reductions_dispatch_to_ours(device):
    for name in set(REDUCTIONS) - {"logsumexp"}:
        a = data_for(name, "f4", (9, 40))
        for keywords in ({}, {"axis": 1}, {"axis": 0, "keepdims": True}):
            with case(name, keywords):
                result = REDUCTIONS[name](put(a, device), **keywords)
                assert_in_place(result, device)
                Expected(name, a, **keywords).check_result(result)


def test_arguments_arrive_as_written(device):
    a = sample("f4", (9, 40))
    x = put(a, device)
    check(np.sum(x, 1, np.float64, None, True), np.sum(a, 1, np.float64, None, True))
    check(np.sum(a=x, where=x > 0, initial=2), np.sum(a, where=a > 0, initial=2))
    check(np.vecdot(x, x), np.vecdot(a, a))
    check(np.linalg.vecdot(x, a, axis=0), np.vecdot(a, a, axis=0))
    assert np.allclose(x, a)
    assert not np.array_equal(x, a + 1)


def test_methods(device):
    for name in [name for name in REDUCTIONS if name != "ptp" and hasattr(np.ndarray, name)]:
        a = data_for(name, "f8", (9, 40))
        method = getattr(put(a, device), name)
        with case(name):
            assert_in_place(method(), device)
            Expected(name, a).check_result(method())
            Expected(name, a, axis=1).check_result(method(1, out=None))
            Expected(name, a, axis=0, keepdims=True).check_result(method(dims=0, keepdims=True))


def test_ufunc_reduce_takes_axis_0_by_default(device):
    for name in BINARY_OPS:
        a = data_for(name, "i2", (9, 40))
        x, reduce = put(a, device), getattr(np, name).reduce
        with case(name):
            assert_in_place(reduce(x), device)
            Expected(name, a, axis=0).check_result(reduce(x))
            Expected(name, a, axis=None).check_result(reduce(x, axis=None))
            Expected(name, a, axis=1, initial=1).check_result(reduce(x, 1, initial=1))


def test_host_input_with_our_out_or_where(device):
    a = sample("f4", (9, 40))
    for call in (lambda out: np.sum(a, axis=0, out=out), lambda out: a.sum(axis=0, out=out)):
        out = gr.zeros(40, "f4", device=device)
        assert call(out) is out
        check(out, a.sum(axis=0))
    check(a.sum(where=put(a > 0, device)), a.sum(where=a > 0))


def test_a_function_that_we_lack_never_downloads_quietly(device):
    x = put(sample("f4", (4, 4)), device)
    for function in (
        np.i0,
        np.linalg.inv,
        np.fft.fft,
        lambda v: np.subtract.reduceat(v, [0, 2]),
    ):
        with case(function), pytest.raises(TypeError):
            function(x)


def test_another_array_type_gets_its_turn():
    class Other:
        def __array_function__(self, function, types, args, kwargs):
            return "theirs"

        def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
            return "theirs"

    x = gr.ones(3, device="cpu")
    assert np.allclose(x, Other()) == "theirs"
    assert np.add(x, Other()) == "theirs"


def test_clip_casts_into_out_as_a_ufunc_does(device):
    x, out = put([0.5, 7.5], device), gr.zeros(2, "i4", device=device)
    with pytest.raises(TypeError, match="same_kind"):
        np.clip(x, 1, 5, out)
    check(np.clip(x, 1, 5, out, casting="unsafe"), [1, 5], "i4")


def test_assigning_an_ndarray_of_a_dtype_that_we_lack(device):
    x = gr.zeros(4, "i2", device=device)
    x[:2], x[[3, 2]] = np.array([1, 2], object), np.array(["4", "-3"])
    with pytest.raises(ValueError, match="invalid literal"):
        x[:2] = np.array(["5", "six"])
    check(x, [1, 2, -3, 4], "i2")

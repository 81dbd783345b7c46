"""NumPy's keywords for the whole family: initial, where, out, ddof, weights, ord and the rest."""

import inspect

import numpy as np
import pytest
from reference import BINARY_OPS, REDUCTIONS, Expected, agree, data_for, outcome
from support import BFLOAT16, DTYPES, case, check, layouts, put, quietly, sample

import gpured as gr


def taking(keyword):
    return [n for n, f in REDUCTIONS.items() if keyword in inspect.signature(f).parameters]


VARIANCES = taking("ddof")


def test_signatures_are_numpys_plus_dims_and_device():
    functions = REDUCTIONS | {"allclose": np.allclose, "array_equal": np.array_equal}
    del functions["logsumexp"]
    for name, function in functions.items():
        ours = inspect.signature(getattr(gr, name)).parameters
        theirs = inspect.signature(function).parameters
        with case(name):
            assert set(list(theirs)[1:]) | {"dims", "device"} <= set(ours)


def test_positional_arguments_come_in_numpys_order(device):
    a = sample("f4", (3, 8))
    x = put(a, device)
    for name, arguments in [
        ("sum", (1, "f8", None, True, 2.5, [True, False] * 4)),
        ("nanprod", (0, "f8", None, True, 2.0)),
        ("max", (1, None, True, 3.5, [True, False] * 4)),
        ("ptp", (1, None, True)),
        ("any", (0, None, True)),
        ("argmin", (1, None)),
        ("mean", (1, "f8", None, True)),
        ("var", (1, "f8", None, 1, True)),
        ("average", (0, [1, 2, 1])),
        ("count_nonzero", (1,)),
    ]:
        with case(name):
            check(getattr(gr, name)(x, *arguments), getattr(np, name)(a, *arguments), eps=8)


def test_initial_enters_each_output_once_however_the_work_is_split(device):
    long = 300_007
    for shape in [(19, 1), (3, long), (long, 3), (1_001, 33)]:
        a = sample("i8", shape)
        for axis in (None, 0, 1):
            agree("sum", device, a, axis=axis, initial=1_000)
            agree("prod", device, a | 1, axis=axis, initial=3)
            agree("bitwise_xor", device, a, axis=axis, initial=5)
            with case(shape, axis):
                got = gr.mapreduce(np.square, "add", put(a, device), dims=axis, initial=1_000)
                check(got, np.sum(a * a, axis=axis, initial=1_000))


def test_initial_is_cast_to_the_accumulator(device):
    initials = [0, 2, -1, 300, 1.9, -np.inf, np.nan, True, None, np.float32(2.5), np.int64(3), 1j]
    for name in [*taking("initial"), *BINARY_OPS]:
        for dtype in ("?", "i1", "u8", "f4", "c8"):
            a = data_for(name, dtype, (2, 5))
            for initial in initials:
                agree(name, device, a, axis=1, initial=initial)


def test_an_initial_of_none_removes_the_identity(device):
    agree("sum", device, np.empty(0), initial=None)
    agree("sum", device, np.ones(3), initial=None, where=np.ones(3, bool))


def test_where_in_every_reduction_that_takes_it(device):
    for name in [*taking("where"), *BINARY_OPS]:
        keywords = {"initial": 1} if "min" in name or "max" in name else {}
        for dtype in ("i2", "f4", "c16"):
            a = data_for(name, dtype, (6, 70))
            mask = sample("?", a.shape, seed=1)
            mask[2] = False
            for where in (mask, mask[0], mask[:, :1], False, True):
                agree(name, device, a, axis=1, where=where, **keywords)
            agree(name, device, a, axis=0, where=mask)


def test_masked_out_values_have_no_effect(device):
    a = sample("f4", (40, 70))
    mask = sample("?", a.shape, seed=1)
    dirty = np.where(mask, a, np.random.default_rng(0).choice([np.nan, np.inf, -3e38], a.shape))
    x, where = put(dirty.astype("f4"), device), put(mask, device)
    for name, keywords in [("sum", {}), ("mean", {}), ("var", {}), ("max", {"initial": -9})]:
        for axis in (None, 0, 1):
            with case(name, axis):
                expected = Expected(name, a, axis=axis, where=mask, **keywords)
                expected.check(x, axis=axis, where=where, **keywords)


def test_a_broadcast_mask_is_counted_in_full(device):
    a = sample("f8", (5, 7, 300))
    for shape in [(300,), (7, 1), (5, 1, 300), ()]:
        mask = np.asarray(sample("?", shape, seed=1) | (shape == ()))
        for axis in (2, (0, 2), None):
            for name in ("mean", "nanmean", "var", "nanstd"):
                agree(name, device, a, axis=axis, where=mask)


def test_what_where_may_be(device):
    a = sample("f4", (2, 3))
    for where in (None, [1, 0, 1], 1, np.array([1, 0, 1]), np.ones((4, 2, 3), bool), np.True_):
        agree("sum", device, a, where=where)
    check(gr.sum(put(a, device), where=a > 0), a.sum(where=a > 0))
    with pytest.raises(TypeError):
        gr.argmax(put(a, device), where=True)


def test_the_result_is_out_whatever_its_strides(device):
    for name in taking("out"):
        a = data_for(name, "f4", (6, 9, 5))
        for keepdims in (False, True):
            expected = Expected(name, a, axis=1, keepdims=keepdims)
            for how, view in layouts(sample(expected.dtype, expected.values.shape)).items():
                with case(name, how, f"keepdims={keepdims}"):
                    out = put(view, device)
                    reduce = getattr(gr, name)
                    assert reduce(put(a, device), axis=1, keepdims=keepdims, out=out) is out
                    expected.check_result(out)


def test_out_of_another_dtype(device):
    dtypes = [dtype for dtype in DTYPES if dtype != BFLOAT16]
    for name in ("sum", "max", "any", "mean", "argmax", "nansum", "ptp"):
        for source in ("?", "i2", "f4", "f8"):
            a = np.random.default_rng(0).choice([0, 0.75, 1.5, 3], (4, 6)).astype(source)
            for target in dtypes:
                expected = outcome(REDUCTIONS[name], a, axis=1, out=np.zeros(4, target))
                out = gr.zeros(4, target, device=device)
                with case(name, source, target), quietly():
                    if isinstance(expected, type):
                        with pytest.raises(expected):
                            getattr(gr, name)(put(a, device), axis=1, out=out)
                    else:
                        getattr(gr, name)(put(a, device), axis=1, out=out)
                        check(out, expected, eps=8)


def test_std_refuses_an_integer_out(device):
    with pytest.raises(TypeError):
        gr.std(gr.ones(3, device=device), out=gr.zeros((), "i8", device=device))


def test_out_sets_the_precision(device):
    out = gr.zeros((), "i8", device=device)
    check(gr.sum(put(np.full(3, 0.6), device), out=out), np.int64(1))
    out = gr.zeros((), "f8", device=device)
    check(gr.sum(put(np.array([2**24, 1], "f4"), device), out=out), 2.0**24 + 1)


def test_a_host_out_of_any_kind(device):
    a = sample("f4", (5, 6))
    unaligned = np.zeros(25, np.uint8)[1:].view("f4")
    for out in (np.zeros(6, "f4"), np.zeros(6, ">f4"), unaligned, np.zeros(6, "u1,f4")["f1"]):
        with case(out.dtype, out.strides):
            assert gr.sum(put(a, device), axis=0, out=out) is out
            check(out.astype("f4"), a.sum(axis=0))


def test_a_reversed_view_into_out_sees_both_ends(device):
    for dtype in ("u1", "i4", "f8"):
        a = np.linspace(0, 250, 6 * 131).reshape(6, 131).astype(dtype)
        for index in (np.s_[::-1, ::-2], np.s_[:, ::-1], np.s_[::-1]):
            for name, axis in [("min", 0), ("min", 1), ("max", 0), ("max", 1)]:
                expected = getattr(np, name)(a[index].copy(), axis=axis, keepdims=True)
                out = gr.full(expected.shape, 77, dtype, device=device)
                getattr(gr, name)(put(a, device)[index], axis=axis, keepdims=True, out=out)
                with case(dtype, index, name, axis):
                    check(out, expected)


def test_out_may_overlap_the_input(device):
    n = 1_030
    a = sample("i8", (n, n))
    for axis in (0, 1):
        for index in (np.s_[:, n // 2], np.s_[0], np.s_[-1, ::-1]):
            x, expected = put(a, device), a.copy()
            expected[index] = a.sum(axis=axis)
            gr.sum(x, axis=axis, out=x[index])
            with case(axis, index):
                check(x, expected)


def test_out_may_overlap_the_mask_or_a_captured_array(device):
    a, mask = sample("?", (70, 70)), sample("?", (70, 70), seed=1)
    where = put(mask, device)
    gr.reduce("logical_xor", put(a, device), axis=0, where=where, out=where[:, 3])
    check(where[:, 3], np.logical_xor.reduce(a, axis=0, where=mask))
    b = sample("i8", 70)
    y = put(b, device)
    gr.sum(lambda v: v * y, put(a, device), axis=1, out=y)
    check(y, (a * b).sum(axis=1))


def test_ddof_correction_and_mean(device):
    for name in VARIANCES:
        for dtype in ("i2", "f4", "c16"):
            a = data_for(name, dtype, (4, 9))
            a[1] = 2
            for ddof in (1, 0.5, -1, 9, 12):
                agree(name, device, a, axis=1, ddof=ddof)
            agree(name, device, a, axis=1, correction=1)
            agree(name, device, a, axis=1, correction=1, ddof=1)
            # Not the true mean, so that ignoring it would show.
            mean = sample(np.mean(a).dtype, (4, 1), seed=1)
            agree(name, device, a, axis=1, mean=mean, ddof=1)


def test_average_with_weights(device):
    for dtype in ("?", "i2", "f2", "f4", "c8"):
        a = sample(dtype, (4, 5, 6))
        for weight_dtype in ("u1", "f4", "f8"):
            w = np.random.default_rng(1).integers(1, 9, a.shape).astype(weight_dtype)
            for axis, weights in [
                (None, w),
                (1, w),
                (1, w[0, :, 0]),
                ((0, 2), w[:, 0]),
                ((2, 0), w[:, 0].T),
                (None, w[0, 0]),
                (1, w[0, 0]),
            ]:
                agree("average", device, a, axis=axis, weights=weights)


def test_average_returns_the_sum_of_weights(device):
    a, w = sample("f4", (4, 6)), np.arange(1, 7)
    for keywords in ({}, {"axis": 1}, {"axis": 1, "weights": w, "keepdims": True}):
        got = gr.average(put(a, device), returned=True, **keywords)
        for ours, theirs in zip(got, np.average(a, returned=True, **keywords), strict=True):
            with case(keywords):
                check(ours, theirs, eps=8)


def test_weights_that_sum_to_zero(device):
    agree("average", device, np.ones((2, 2)), axis=1, weights=np.array([[1, 2], [1, -1]]))


def test_every_order_of_norm(device):
    for dtype in ("?", "i1", "f2", "f4", "f8", "c8"):
        a = sample(dtype, (3, 4, 20))
        for order in (2, 1, 0, np.inf, -np.inf, 3, 0.5, -1, -2, "fro"):
            for axis in (2, (0, 1)):
                agree("vector_norm", device, a, axis=axis, ord=order)


def test_logsumexp_with_weights(device):
    a = sample("f8", (4, 50))
    a[0, 3], a[1, 4] = np.inf, 900
    b = np.random.default_rng(1).choice([0.5, 1, 3], a.shape)
    b[0, 3] = b[1, 4] = 0
    b[2, 5] = -0.01
    b[3] *= -1
    for keywords in ({"b": b}, {"b": b[2]}, {"b": 2.0}, {"b": b, "keepdims": True}):
        agree("logsumexp", device, a, axis=1, **keywords)
    agree("logsumexp", device, a[2], axis=1, b=b[2:])


def test_vecdot(device):
    for first, second in [(d, d) for d in DTYPES if d != BFLOAT16] + [("i1", "f4"), ("f8", "c8")]:
        a, b = sample(first, (5, 1, 40), seed=1), sample(second, (3, 40), seed=2)
        agree("vecdot", device, a, b)
    a, b = sample("c16", (40, 3), seed=1), sample("c16", (40,), seed=2)
    agree("vecdot", device, a, b, axis=0)
    agree("vecdot", device, a, a, keepdims=True)
    agree("vecdot", device, a, b)
    agree("vecdot", device, a, a[:, :1])
    agree("vecdot", device, a, np.array(1.0))


def test_allclose_and_array_equal(device):
    a = sample("f8", (7, 300))
    variants = [a, a + 1e-9, a + 1e-3, a.astype("f2"), a[0], a[:3], a.astype("c8"), a.astype("i4")]
    for special in (np.nan, np.inf, -np.inf):
        variants.append(a.copy())
        variants[-1][-1, -1] = special
    for name in ("allclose", "array_equal"):
        for first in (a, *variants[-3:]):
            for second in variants:
                for equal_nan in (False, True):
                    agree(name, device, first, second, equal_nan=equal_nan)
    for keywords in ({"rtol": 0.1, "atol": 0}, {"rtol": 0, "atol": 0.95}):
        agree("allclose", device, np.array([9.05]), np.array([10.0]), **keywords)
        agree("allclose", device, np.array([10.0]), np.array([9.05]), **keywords)

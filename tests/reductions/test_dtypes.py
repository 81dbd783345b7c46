"""Every reduction and every binary op on every dtype: NumPy's result dtype, value or refusal."""

import operator

import numpy as np
import pytest
from reference import BINARY_OPS, REDUCTIONS, Expected, agree, data_for
from support import BFLOAT16, COMPLEXES, DTYPES, INTEGERS, bits, case, check, put, quietly, sample

import gpured as gr


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_and_op(device, dtype):
    for name in [*REDUCTIONS, *BINARY_OPS]:
        a = data_for(name, dtype, (19, 70))
        for axis in (None, 0, 1):
            agree(name, device, a, axis=axis)


def test_every_spelling_of_an_op(device):
    spellings = {name: [getattr(np, name)] for name in BINARY_OPS}
    spellings["add"] += ["+", "sum", operator.add]
    spellings["multiply"] += ["*", "prod", operator.mul]
    spellings["minimum"] += ["min", min]
    spellings["maximum"] += ["max", max]
    spellings["bitwise_and"] += ["&", operator.and_]
    spellings["bitwise_or"] += ["|", operator.or_]
    spellings["bitwise_xor"] += ["^", operator.xor]
    for name, ops in spellings.items():
        a = data_for(name, "i2", (5, 9))
        for op in ops:
            with case(name, op):
                Expected(name, a, axis=1).check_result(gr.reduce(op, put(a, device), axis=1))


def test_a_reduction_is_an_op_by_its_name(device):
    for name in REDUCTIONS:
        x = put(data_for(name, "f4", (5, 40)), device)
        with case(name):
            assert bits(gr.reduce(name, x, dims=1)) == bits(getattr(gr, name)(x, axis=1))


def test_count_includes_nan_and_obeys_where(device):
    a = data_for("nansum", "f4", (5, 40))
    x = put(a, device)
    check(gr.reduce("count", x), np.int64(200))
    check(gr.reduce("count", x, axis=0), np.full(40, 5, np.int64))
    check(gr.reduce("count", x, axis=1, where=put(a > 0, device)), (a > 0).sum(axis=1))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "nansum", "nanmean"])
def test_the_dtype_keyword_from_each_dtype_to_each(device, name):
    for source in DTYPES:
        # Small and not negative, since casting a float that does not fit is undefined.
        a = np.random.default_rng(0).choice([0.75, 1, 1, 1.5, 2], (4, 6)).astype(source)
        for target in DTYPES:
            if BFLOAT16 not in (source, target):
                agree(name, device, a, axis=1, dtype=target)


def test_the_dtype_keyword_casts_each_element_first(device):
    x = put(np.full(3, 0.6), device)
    check(gr.sum(x, dtype=np.int64), np.int64(0))
    check(gr.sum(x, dtype=bool), np.True_)
    check(gr.sum(x, dtype=BFLOAT16), 3 * float(BFLOAT16.type(0.6)), BFLOAT16)
    check(gr.sum(put(np.array([1, -1]), device), dtype=bool), np.True_)
    check(gr.sum(put(np.full(300, 1, "i1"), device), dtype="i1"), np.int8(44))
    with pytest.warns(np.exceptions.ComplexWarning):
        check(gr.sum(put(np.array([1 + 2j, 3j]), device), dtype="f8"), 1.0)
    with pytest.raises(TypeError):
        gr.sum(x, dtype=np.dtype("f8").newbyteorder())
    with pytest.raises(TypeError):
        gr.max(x, dtype="f4")


def test_the_dtype_keyword_of_the_variances(device):
    for name in ("var", "std", "nanvar", "nanstd"):
        for source, target in [("f2", "f4"), ("f4", "f8"), ("f8", "f4"), ("i1", "f4")]:
            agree(name, device, data_for(name, source, (4, 30)), axis=1, dtype=target)


def test_integers_wrap_silently_and_their_mean_does_not(device):
    for dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        for values in ([high] * 70_001, [low] * 70_001, [low, high]):
            for name in ("sum", "ptp", "mean"):
                agree(name, device, np.array(values, dtype))


def test_64_bit_integers_never_pass_through_a_double(device):
    for dtype in (np.int64, np.uint64):
        a = np.iinfo(dtype).max - np.random.default_rng(0).permutation(500).astype(dtype)
        for name in ("min", "max", "argmin", "argmax", "ptp", "sum"):
            agree(name, device, a)


def test_any_nonzero_byte_of_a_bool_is_one(device):
    raw = np.random.default_rng(0).choice(np.array([0, 1, 2, 128, 255], np.uint8), (70, 130))
    x = gr.asarray(raw.view(bool), device=device)
    for name in "sum mean var prod all argmax argmin max bitwise_and logical_xor".split():
        for axis in (None, 0, 1):
            with case(name, axis):
                Expected(name, raw != 0, axis=axis).check(x, axis=axis)
    check(gr.sum(gr.ones(x.shape, "i4", device=device), where=x), np.count_nonzero(raw), "i8")


def test_bitwise_and_starts_from_all_ones(device):
    for dtype in INTEGERS:
        ones = np.array(-1).astype(dtype)
        for shape in [(0,), (1,), (3_001,), (3, 700), (700, 3)]:
            a = np.full(shape, ones)
            a.flat[-1:] = ones ^ 16
            agree("bitwise_and", device, a, axis=0)
            with case(dtype, shape):
                got = gr.mapreduce(lambda v: v, "bitwise_and", put(a, device), axis=0)
                check(got, np.bitwise_and.reduce(a, axis=0))


def test_a_complex_number_is_true_if_either_part_is(device):
    for dtype in COMPLEXES:
        for name in ("any", "all", "count_nonzero", "logical_xor"):
            agree(name, device, np.array([[0, 1j], [2j, 3], [0, -0.0]], dtype), axis=1)


def test_bfloat16_is_a_float_like_any_other(device):
    a = sample(BFLOAT16, 3000)
    a[::7] = np.nan
    with quietly():
        for name in ("nansum", "nanmean", "nanstd", "nanmax", "nanargmin", "max", "argmax"):
            agree(name, device, a)

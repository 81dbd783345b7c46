"""A keyed result has the same bits on every run, in either tier, and beside any other ops."""

from functools import partial

import numpy as np
import pytest
from support import EMULATED, case, check, put, quietly, sample

import gpured as gr
from gpured._check import tiers
from gpured._check.gpu_paths import tuned
from gpured._check.keyed_tiers import draw, reducer_of, tier_case

ROWS = 6000 if EMULATED else 3_000_000


def bits(result):
    return gr.asnumpy(result).tobytes()


def noisy(dtype, shape):
    """Values of many sizes, so that even sums of floats in doubles depend on their order."""
    rng = np.random.default_rng(0)
    return (rng.normal(0, 1, shape) * np.exp(rng.normal(0, 8, shape))).astype(dtype)


def calls(gpu, n_rows):
    """By name, functions of the values and the op."""
    rng = np.random.default_rng(1)
    for length in (3, 50, n_rows // 3):
        keys = np.cumsum(rng.random(n_rows) < 1 / length)
        offsets = put(np.append(np.unique(keys, return_index=True)[1], n_rows), gpu)
        yield f"segments of {length}", partial(gr.reduce_by_segment, offsets)
    keys = put(np.cumsum(rng.random(n_rows) < 0.05), gpu)
    yield "runs", partial(gr.reduce_by_key, keys, return_keys=False)
    for size in (24, 128):
        labels = put(rng.permutation(n_rows) % size, gpu)
        yield f"{size} groups", partial(gr.reduce_by_group, labels)


@pytest.fixture(params=[0, 1000], ids=["slow doubles", "quick doubles"])
def either_kind_of_gpu(request):
    with tuned(slow_double_ratio=request.param):
        yield


@pytest.mark.usefixtures("either_kind_of_gpu")
@pytest.mark.parametrize(("dtype", "row"), [("f4", ()), ("f8", ()), ("f4", (5,))], ids=str)
def test_each_op_of_a_tuple_gives_what_it_gives_alone(gpu, dtype, row):
    """Alone, most of these have a named kernel. The last op widens the tuple's interpreter."""
    ops = ("sum", "mean", "std", "argmax", "logsumexp", "skew")
    n_rows = ROWS // (4 if row else 1)
    x = put(noisy(dtype, (n_rows, *row)), gpu)
    for name, call in calls(gpu, n_rows):
        alone = {op: bits(call(x, op)) for op in ops}
        for some in (ops, ops[1:3]):
            for op, result in zip(some, call(x, some), strict=True):
                with case(name, op, some):
                    assert bits(result) == alone[op]


@pytest.mark.parametrize("row", [(), (5,)], ids=str)
@pytest.mark.parametrize("op", ["sum", "nanmean", "nanstd"])
def test_maps_of_floats_give_the_bits_of_the_general_interpreter(gpu, op, row):
    a = noisy("f4", (ROWS // 4, *row))
    a[::7] = np.nan if op.startswith("nan") else 0
    x, y = gr.lazy(put(a, gpu)), gr.lazy(put(a[::-1].copy(), gpu))
    values = np.tanh(x) * y - x
    for name, call in calls(gpu, len(a)):
        for options in ({}, {"where": y > 0}):
            with quietly(), case(name, options):
                lean = bits(call(values, op, **options))
                with tuned(width_part=1):
                    assert bits(call(values, op, **options)) == lean


def test_a_tuple_of_arrays_that_lie_in_different_ways(gpu):
    a = noisy("f8", (ROWS // 4, 6))
    arrays = put(a, gpu), put(np.asfortranarray(a), gpu)
    for name, call in calls(gpu, len(a)):
        for x, result in zip(arrays, call(arrays, ("var", "var")), strict=True):
            with case(name):
                assert bits(result) == bits(call(x, "var"))


@pytest.mark.parametrize("size", [1, 32, 33, 64, 65, 128])
@pytest.mark.parametrize("row", [(), (11,)], ids=str)
def test_few_groups_take_every_row_of_every_piece_of_lazy_labels(gpu, size, row):
    rng = np.random.default_rng(size)
    labels = rng.permutation(np.arange(1400) % (size + 1) - 1).astype(np.int16)
    a = rng.normal(1e3, 1, (len(labels), *row)).astype("f4")
    with tuned(log2_piece_rows=9):
        spread, where = gr.reduce_by_group(put(labels, gpu), put(a, gpu), ("std", "argmin"))
    rows = [np.flatnonzero(labels == k) for k in range(size)]
    check(spread, np.array([a[r].std(0, "f8") for r in rows], "f4"), eps=2)
    check(where, np.array([r[a[r].argmin(0)] for r in rows]))


@pytest.mark.parametrize("row", [(), (4,), (45,)], ids=str)
def test_runs_of_one_label_give_the_bits_of_the_interpreter(gpu, row):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 30 if row == (45,) else 400, 20)
    labels = np.repeat(np.arange(20) % 6 - 1, lengths)
    a = noisy("f4", (len(labels), *row))
    a[rng.random(a.shape) < 0.1] = np.nan
    for op, x in (("nansum", a), ("nanmean", a), ("std", np.nan_to_num(a))):
        call = partial(gr.reduce_by_group, put(labels, gpu), put(x, gpu), op)
        with case(op), quietly():
            named = bits(call())
            with tuned(named=0):
                assert bits(call()) == named


@pytest.mark.parametrize("size", [40, 128])
@pytest.mark.parametrize("row", [(), (3,), (20,)], ids=str)
def test_lanes_that_want_the_same_bin_take_turns(gpu, size, row):
    """The last label has the low bits of -1."""
    labels = np.random.default_rng(0).choice([-1, 0, 1, size - 1], 900).astype("i4")
    a = sample("f8", (len(labels), *row))
    got = gr.reduce_by_group(put(labels, gpu), put(a, gpu), ("sum", "var"), fill_value=0)
    for result, reference in zip(got, (np.sum, np.var), strict=True):
        want = np.zeros((size, *row))
        want[[0, 1, -1]] = [reference(a[labels == k], 0) for k in (0, 1, size - 1)]
        check(result, want, eps=32)


@pytest.mark.parametrize("bad", [-2, 5, 2**32, 2**32 - 1, -(2**32) + 1, -(2**63)])
@pytest.mark.parametrize("row", [(), (3,), (40,)], ids=str)
def test_a_label_whose_low_word_looks_good_is_refused(gpu, bad, row):
    labels = np.arange(3000) % 6 - 1
    labels[[1234, 2999]] = bad
    with pytest.raises(ValueError, match="1234"):
        gr.reduce_by_group(put(labels, gpu), put(np.ones((3000, *row), "f4"), gpu), size=5)


@pytest.mark.usefixtures("either_kind_of_gpu")
def test_sums_of_floats_by_segment_keep_the_range_and_the_bits_of_doubles(gpu):
    a = np.tile(np.float32([3e38, 3e38, -3e38, -2e38] + [0] * 36 + [1, 1e-5, -1] + [0] * 37), 50)
    got = gr.reduce_by_segment(put(np.arange(0, len(a) + 1, 40), gpu), put(a, gpu), "sum")
    check(got, a.reshape(-1, 40).sum(1, "f8"), "f4", eps=1)


@pytest.mark.usefixtures("either_kind_of_gpu")
def test_variances_of_floats_survive_a_first_value_far_from_the_rest(gpu):
    """Their sums are taken about the first value that a thread meets."""
    a = np.random.default_rng(0).normal(1e4, 0.01, ROWS).astype("f4")
    a[0] = 0
    want = np.array([a.var(dtype="f8")], "f4")
    check(gr.reduce_by_segment(put([0, ROWS], gpu), put(a, gpu), "var"), want, eps=2)
    check(gr.reduce_by_group(put(np.zeros(ROWS, "i4"), gpu), put(a, gpu), "var"), want, eps=2)


@pytest.mark.usefixtures("either_kind_of_gpu")
@pytest.mark.parametrize("scale", [1, -(2.0**-128), 2.0**127])
def test_variances_of_floats_that_differ_only_in_bits_that_the_pivot_lacks(gpu, scale):
    a = np.full((2, ROWS // 2), (2 - 2.0**-23) * scale, "f4")
    a[1, 1::1000] = np.nextafter(a[0, 0], np.float32(0))
    want, x = a.std(1, dtype="f8").astype("f4"), put(a.ravel(), gpu)
    labels = put(np.repeat([0, 1], ROWS // 2), gpu)
    check(gr.reduce_by_segment(put([0, ROWS // 2, ROWS], gpu), x, "std"), want, eps=2)
    check(gr.reduce_by_group(labels, x, "std"), want, eps=2)


@pytest.mark.parametrize("seed", [seed for seed in range(32) if seed % 4 < 3])
def test_random_calls_repeat_their_bits_at_every_width(gpu, seed):
    drawn = draw(seed, ROWS // 3)
    reduce = reducer_of(drawn, gpu)
    with quietly(), case(drawn):
        alone = [bits(reduce(op)) for op in drawn.ops]
        for part in (0, 1, 2):
            with tuned(width_part=part):
                assert [bits(result) for result in reduce(drawn.ops)] == alone


@pytest.mark.huge
@pytest.mark.parametrize("first_seed", [100, 124])
def test_random_calls_give_the_same_bits_in_both_tiers(gpu, first_seed):
    seeds = range(first_seed, first_seed + 24)
    cases = [tier_case(draw(seed, (3000, 70_000, 1_000_000)[seed % 3])) for seed in seeds]
    with quietly():
        assert tiers.failures_of(cases, gpu) == []

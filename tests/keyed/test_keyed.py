"""Keyed reductions as they are called: kinds of key, keywords, bad input, and huge sizes."""

import functools

import numpy as np
import pytest
from monoids import AFFINE
from support import DTYPES, case, check, put, sample

import gpured as gr


def runs_of(*keys):
    """The first row of each run."""
    changes = functools.reduce(np.logical_or, [k[1:] != k[:-1] for k in keys])
    return np.flatnonzero(np.concatenate([[True], changes]))


def by_key(*args, **keywords):
    return gr.reduce_by_key(*args, return_keys=False, **keywords)


@pytest.fixture(params=["key", "segment", "group"])
def reduce_2_1_3(request, device):
    """Reduces six rows in parts of two, one and three."""
    function, keys = {
        "key": (by_key, [4, 4, 9, 4, 4, 4]),
        "segment": (gr.reduce_by_segment, [0, 2, 3, 6]),
        "group": (gr.reduce_by_group, [0, 0, 1, 2, 2, 2]),
    }[request.param]
    return functools.partial(function, put(keys, device))


# Scalars and bools


@pytest.mark.parametrize("scalar", [3, 0.5, True, np.float32(2), 1j], ids=repr)
def test_a_scalar_is_the_value_of_every_row(device, reduce_2_1_3, scalar):
    totals = np.array([np.sum([scalar] * n) for n in (2, 1, 3)])
    for value in (scalar, np.array(scalar), put(scalar, device)):
        check(reduce_2_1_3(value), totals)
        check(reduce_2_1_3(value, "last"), np.full(3, scalar))
    keep = put(np.array([1, 0, 0, 1, 1, 0], bool), device)
    check(reduce_2_1_3(scalar, "count", where=keep), [1, 0, 2])


def test_a_scalar_by_segment_is_as_long_as_the_offsets_or_the_mask(device):
    offsets = put([1, 3, 3, 4], device)
    check(gr.reduce_by_segment(offsets, 1), [2, 0, 1])
    check(gr.reduce_by_segment(offsets, 1, where=np.arange(9) > 1), [1, 0, 1])
    with pytest.raises(ValueError, match=r"offsets\[1\] is -2"):
        gr.reduce_by_segment(put([0, -2], device), 1)


def test_bools_are_labels(device):
    x = put([1.0, -2.0, 4.0, -8.0], device)
    for labels in (put([True, False, True, False], device), gr.lazy(x) > 0):
        check(gr.reduce_by_group(labels, x), [-10.0, 5.0])
        check(gr.reduce_by_group(labels, x, "median", size=3, fill_value=9), [-5.0, 2.5, 9.0])
    check(gr.reduce_by_group(gr.lazy(x) > 9, x), [-5.0])
    with pytest.raises(ValueError, match=r"labels\[0\] is 1"):
        gr.reduce_by_group(gr.lazy(x) > 0, x, size=1)


# Keys


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_keys_of_any_dtype(device, dtype):
    keys = np.repeat(
        sample(dtype, 700), np.random.default_rng(0).integers(1, np.arange(700) // 80 + 2)
    )
    for view in (keys, keys[::-1], keys[1::2]):
        starts = runs_of(view)
        run_keys, counts = gr.reduce_by_key(put(view, device), gr.constant(1, len(view)))
        check(run_keys, view[starts])
        check(counts, np.diff(starts, append=len(view)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_each_nan_is_a_run_and_a_run_of_zeros_keeps_its_first(device, dtype):
    keys = np.array([np.nan, np.nan, -0.0, 0.0, 1, np.nan], dtype)
    run_keys, totals = gr.reduce_by_key(put(keys, device), np.arange(6))
    assert gr.asnumpy(run_keys).tobytes() == keys[[0, 1, 2, 4, 5]].tobytes()
    check(totals, [0, 1, 5, 4, 5])


@pytest.mark.parametrize("return_keys", [False, True])
@pytest.mark.parametrize("lazy", [(), (0,), (1,), (0, 1)], ids=str)
@pytest.mark.parametrize("n", [10, 5000])
def test_distinct_pairs_of_keys_have_every_result_written(device, n, lazy, return_keys):
    """Elsewhere stored pairs, with constant values and no keys returned, gave 1 -1 -1 ..."""
    keys = [
        gr.counting(n, device=device) if i in lazy else put(np.arange(n), device) for i in (0, 1)
    ]
    gr.full(n, -1, device=device)  # The results are likely to be given this memory.
    results = gr.reduce_by_key(tuple(keys), gr.constant(1, n), return_keys=return_keys)
    if return_keys:
        run_keys, results = results
        assert type(run_keys) is tuple
        for part in run_keys:
            check(part, np.arange(n))
    check(results, np.ones(n, np.int64))


def test_runs_that_end_around_tile_edges(device):
    """Elsewhere a run that crossed a tile's edge lost a part, as did a long last run."""
    lengths = np.array([127, 1, 129, 255, 512, 1, 1023, 2048, 2049, 30_000])
    wide = np.repeat(np.arange(10) // 2, lengths).astype(np.int32)
    narrow = np.repeat([0, 1, 1, 2, 2, 3, 3, 4, 4, 5], lengths).astype(np.int8)
    values = gr.counting(lengths.sum(), start=1, device=device)
    (first, second), totals = gr.reduce_by_key((put(wide, device), put(narrow, device)), values)
    starts = np.cumsum(lengths) - lengths
    check(first, wide[starts])
    check(second, narrow[starts])
    check(totals, np.add.reduceat(np.arange(1, lengths.sum() + 1), starts))


def test_mapped_keys_give_the_mapped_key(device):
    keys = np.sort(sample("i2", 3000))
    coarse = keys // 1000 + np.array([5], np.int8)
    lazy = gr.lazy(put(keys, device)) // 1000 + np.array([5], np.int8)
    run_keys, counts = gr.reduce_by_key(lazy, put(keys, device), "count")
    check(run_keys, np.unique(coarse))
    check(counts, np.unique_counts(coarse).counts)


@pytest.mark.parametrize("n", [0, 1, 511, 512, 513])
def test_one_key_throughout(device, n):
    for keys in (gr.constant(7, n, device=device), gr.full(n, 7, device=device)):
        run_keys, totals = gr.reduce_by_key(keys, np.ones(n, np.float32))
        check(run_keys, np.full(min(n, 1), 7))
        check(totals, np.full(min(n, 1), n, np.float32))


def test_results_hold_only_their_own_memory(gpu):
    keys, values = gr.zeros(2**18, np.int32, device=gpu), gr.ones(2**18, device=gpu)
    before = gr.memory_info(gpu).in_use
    results = gr.reduce_by_key(keys, values)
    assert gr.memory_info(gpu).in_use - before < 4096
    check(results[1], [2.0**18])


def test_host_keys_as_users_hold_them():
    record = np.zeros(4, [("pad", "u1"), ("key", ">i4"), ("value", ">f8")])
    record["key"], record["value"] = [0, 0, 2, 3], [1, 2, 4, 8]
    keys, values = record["key"], record["value"]
    run_keys, totals = gr.reduce_by_key(keys, values)
    check(run_keys, np.array([0, 2, 3], np.int32))
    check(totals, [3.0, 4, 8])
    check(gr.reduce_by_segment(keys, values), [0.0, 3, 4])
    check(gr.reduce_by_group(keys, values), [3.0, 0, 4, 8])
    check(gr.reduce_by_group((0, 0, 2, 3), (1, 2, 4, 8)), [3, 0, 4, 8])
    check(gr.reduce_by_group([], []), np.zeros(0))


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.kind in "iu"], ids=str)
def test_offsets_and_labels_of_any_integer_dtype(device, dtype):
    keys, values = np.array([0, 9, 1, 9, 1, 9, 4, 9], dtype), put([1, 2, 4, 8], device)
    for form in (put(keys[::2], device), gr.lazy(put(keys[::2] + 1, device)) - 1):
        check(gr.reduce_by_segment(form, values), [1, 0, 14])
        check(gr.reduce_by_group(form, values), [1, 6, 0, 0, 8])


def test_results_are_the_kind_of_array_that_went_in(device):
    keys, values = np.array([0, 0, 1]), np.ones(3)
    for given, kind in [(values, np.ndarray), (put(values, device), gr.Array)]:
        first = keys if kind is np.ndarray else put(keys, device)
        results = [
            *gr.reduce_by_key(first, given, device=device),
            gr.reduce_by_segment(first, given, device=device),
            gr.reduce_by_group(first, given, device=device),
        ]
        assert all(type(result) is kind for result in results)
        assert kind is np.ndarray or all(result.device == device for result in results)


# Ops and keywords

SIX = np.array([3.0, 1, 4, 1, 5, 9])
DROPS_THE_MIDDLE = np.array([1, 1, 0, 1, 0, 1], bool)


def test_a_tuple_of_ops(reduce_2_1_3):
    low, mean, again, count, where = reduce_2_1_3(SIX, ("min", "mean", "min", "count", "argmax"))
    check(low, [1.0, 4, 1])
    check(mean, [2.0, 4, 5])
    check(count, [2, 1, 3])
    check(where, [0, 2, 5])
    low[...] = 0
    check(again, [1.0, 4, 1])


def test_a_value_for_each_op(reduce_2_1_3):
    totals, tops = reduce_2_1_3(
        (gr.lazy(SIX) ** 2, np.arange(6)), ("add", "max"), initial=(1, None)
    )
    check(totals, [11.0, 17, 108])
    check(tops, [1, 2, 5])


def test_dtype_casts_each_value(reduce_2_1_3):
    check(reduce_2_1_3(SIX + 0.5, dtype=np.int16), [4, 4, 15], np.int16)
    check(reduce_2_1_3(SIX, "mean", dtype=np.int16), [2, 4, 5], np.int16)


def test_an_empty_result_is_the_fill_value_then_initial_then_the_identity(reduce_2_1_3):
    reduce = functools.partial(reduce_2_1_3, SIX, where=DROPS_THE_MIDDLE)
    check(reduce("multiply"), [3.0, 1, 9])
    check(reduce("multiply", initial=2), [6.0, 2, 18])
    check(reduce("multiply", initial=2, fill_value=-1), [6.0, -1, 18])
    check(reduce("min", initial=2), [1.0, 2, 1])
    check(reduce("argmin", fill_value=-1), [1, -1, 3])
    check(reduce("mean", fill_value=0), [2.0, 0, 5])
    check(reduce("count"), [2, 0, 2])
    low, count = reduce(("min", "count"), fill_value=(np.nan, None))
    check(low, [1, np.nan, 1])
    check(count, [2, 0, 2])
    for op in ("min", "nanmax", "ptp", "argmax"):
        with case(op), pytest.raises(ValueError, match=r" 1 is empty.*fill_value"):
            reduce(op)


def test_where_may_differ_by_column(reduce_2_1_3):
    values, keep = np.stack([SIX, -SIX]), np.stack([DROPS_THE_MIDDLE, ~DROPS_THE_MIDDLE])
    check(reduce_2_1_3(values, "max", axis=1, where=keep, fill_value=0), [[3.0, 0, 9], [0, -4, -5]])


def test_a_part_of_only_nans_is_not_empty(reduce_2_1_3):
    values = np.where(DROPS_THE_MIDDLE, SIX, np.nan)
    check(reduce_2_1_3(values, "nansum", fill_value=-1), [4.0, 0, 10])
    check(reduce_2_1_3(values, "count"), [2, 1, 3])
    with pytest.raises(ValueError, match="All-NaN"):
        reduce_2_1_3(values, "nanargmax", fill_value=-1)


def test_an_empty_mean_warns_on_the_cpu():
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        check(gr.reduce_by_group([1], [2.0], "mean"), [np.nan, 2])


def test_no_columns(reduce_2_1_3):
    check(reduce_2_1_3(np.ones((6, 0)), "max"), np.ones((3, 0)))


def test_empty_segments_over_no_values(device):
    """Elsewhere empty values gave no results at all."""
    offsets, values = gr.zeros(6, np.int64, device=device), gr.empty(0, device=device)
    check(gr.reduce_by_segment(offsets, values), np.zeros(5))
    check(gr.reduce_by_segment(offsets, values, "multiply"), np.ones(5))
    check(gr.reduce_by_segment(offsets, values, "maximum", initial=-2), np.full(5, -2.0))
    with pytest.raises(ValueError, match="segment 0 is empty"):
        gr.reduce_by_segment(offsets, values, "maximum")


@pytest.mark.parametrize("at", [0, 30, 31, 255, 256, 998, 999])
def test_a_lone_empty_segment_is_found_anywhere(device, at):
    offsets = np.insert(np.arange(1000), at, at)
    values = gr.ones(999, np.float32, device=device)
    got = gr.reduce_by_segment(put(offsets, device), values, "min", fill_value=0)
    check(got, np.arange(1000) != at, np.float32)


def test_bools_are_counted_by_group(device):
    """Elsewhere the sum was kept in a byte."""
    labels, flags = sample("u1", 30_000) % 4, sample(bool, 30_000, seed=1)
    got = gr.reduce_by_group(put(labels, device), put(flags, device), size=5)
    check(got, np.bincount(labels[flags], minlength=5))


def test_a_nan_stays_in_its_group(device):
    """Elsewhere an atomic maximum never returned once its bin held a NaN."""
    values = sample("f4", (3000, 4))
    values[0, 0] = values[-1, 1] = values[:, 2] = np.nan
    labels = gr.counting(values.size, device=device) % 4
    for op in (np.minimum, np.maximum):
        check(gr.reduce_by_group(labels, put(values.ravel(), device), op), op.reduce(values))


def test_a_custom_op_runs_in_order(device):
    lengths = [1, 700, 2, 40]
    a, starts = sample("i4", sum(lengths)), np.cumsum([0, *lengths])
    values = tuple(put(field, device) for field in AFFINE.lift(a))
    expected = np.array([AFFINE.fold(part) for part in np.split(a, starts[1:-1])]).T
    keys = put(np.repeat([5, 6, 5, 6], lengths), device)
    AFFINE.check(by_key(keys, values, AFFINE.op), expected)
    AFFINE.check(
        gr.reduce_by_segment(put(starts.astype("i4"), device), values, AFFINE.op), expected
    )


def test_a_custom_op_with_keywords(device):
    def last(a, b):
        return b

    values = put(SIX, device)
    check(gr.reduce_by_segment([0, 2, 2, 6], values, last, fill_value=-1), [1.0, -1, 9])
    check(by_key([1, 1, 2, 3, 3, 3], values, last, where=DROPS_THE_MIDDLE, initial=0), [1.0, 0, 9])


# Bad input


@pytest.mark.parametrize("op", ["add", "var", lambda a, b: a + b], ids=["add", "var", "custom"])
@pytest.mark.parametrize(
    ("at", "offset", "message"),
    [
        (0, -1, r"offsets\[0\] is -1, outside"),
        (1500, 7, r"offsets\[1500\] is 7, after 1499; offsets must not fall"),
        (1500, 2**62, r"offsets\[1500\] is 4611686018427387904, outside the values: 0 to 3000"),
        (1500, -(2**63), r"offsets\[1500\] is -9223372036854775808, outside"),
        (3000, 3001, r"offsets\[3000\] is 3001, outside"),
    ],
)
def test_the_first_bad_offset_is_named(device, op, at, offset, message):
    offsets = np.arange(3001)
    offsets[2900 if at < 2900 else at] = 0
    offsets[at] = offset
    with pytest.raises(ValueError, match=message):
        gr.reduce_by_segment(put(offsets, device), gr.ones(3000, device=device), op)


@pytest.mark.parametrize("size", [0, 3, 1000, 100_000])
@pytest.mark.parametrize(
    ("dtype", "label"),
    [("i4", -2), ("i4", 2**31 - 1), ("i8", 2**32), ("i8", -(2**63)), ("i1", -128)],
)
def test_the_first_bad_label_is_named(device, dtype, label, size):
    labels = np.full(9000, min(size - 1, 2), dtype)
    labels[4321::77] = label
    wide = gr.broadcast_to(gr.ones(16, device=device), (9000, 16))  # Its labels are checked first.
    narrow = gr.ones(9000, device=device), gr.ones((9000, 2), np.int8, device=device)
    for values in (*narrow, wide) if size <= 3 else narrow:
        with pytest.raises(ValueError, match=rf"labels\[4321\] is {label}; with size={size}"):
            gr.reduce_by_group(put(labels, device), values, size=size)


def test_labels_at_the_edges_of_the_range(device):
    values = put([1, 2], device)
    with pytest.raises(ValueError, match=r"labels\[1\] is 3;"):
        gr.reduce_by_group([2, 3], values, size=3)
    with pytest.raises(ValueError, match=rf"labels\[1\] is {2**64 - 1};"):
        gr.reduce_by_group(np.array([0, 2**64 - 1], np.uint64), values, size=3)
    with pytest.raises(ValueError, match=r"labels\[0\] is -5;"):
        gr.reduce_by_group([-5, -1], values)
    check(gr.reduce_by_group([-1, -1], values), np.zeros(0, np.int64))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: by_key([1, 2], x), ValueError, "2 keys for 3 values"),
        (lambda x: by_key(([1, 2, 3], [1]), x), ValueError, "1 keys for 3 values"),
        (lambda x: by_key([[1, 2, 3]], x), ValueError, "keys must be one-dimensional"),
        (lambda x: by_key([1, 2, 3], x, axis=1), np.exceptions.AxisError, "axis 1"),
        (lambda x: by_key([1, 2, 3], x[0], axis=1), np.exceptions.AxisError, "axis 1"),
        (lambda x: gr.reduce_by_segment([False, True], x), TypeError, "offsets must be integers"),
        (lambda x: by_key([1, 2, 3], x, "meen"), ValueError, "did you mean 'mean'"),
        (lambda x: by_key([1, 2, 3], x, where=[True, False]), ValueError, "broadcast"),
        (lambda x: by_key([1, 2, 3], x, fill_value=2**70), OverflowError, "int"),
        (lambda x: gr.reduce_by_segment([], x), ValueError, "offsets cannot be empty"),
        (lambda x: gr.reduce_by_segment([0.0, 3.0], x), TypeError, "offsets must be integers"),
        (lambda x: gr.reduce_by_segment([[0, 3]], x), ValueError, "one-dimensional"),
        (lambda x: gr.reduce_by_group([0, 1], x), ValueError, "2 labels for 3 values"),
        (lambda x: gr.reduce_by_group([0.0, 1, 2], x), TypeError, "labels must be integers"),
        (lambda x: gr.reduce_by_group([0, 1, 2], x, size=-1), ValueError, "size must be"),
        (lambda x: gr.reduce_by_group([0, 1, 2], x, size=2.0), TypeError, "integer"),
        (lambda x: gr.reduce_by_group([0, 1, 2], x, size=2**50), MemoryError, "allocate"),
        (lambda x: gr.reduce_by_group([0, 1, 2], x, size=2**80), ValueError, "size must be"),
        (lambda x: gr.reduce_by_group([0, 1, 2], x, lambda a, b: b), TypeError, "no custom op"),
    ],
)
def test_other_bad_input(device, call, error, message):
    with pytest.raises(error, match=message):
        call(put([1, 2, 3], device))


# More than 2**31 rows

HUGE = 2**31 + 5


@pytest.mark.huge
def test_huge_runs(device):
    rows = gr.counting(HUGE, device=device)
    run_keys, lasts = gr.reduce_by_key(rows >> 30, rows, "argmax")
    check(run_keys, [0, 1, 2])
    check(lasts, [2**30 - 1, 2**31 - 1, HUGE - 1])


@pytest.mark.huge
def test_huge_segments(device):
    offsets = [3, 2**31 + 1, 2**31 + 1, 2**31 + 4]
    totals = gr.reduce_by_segment(offsets, gr.counting(HUGE), device=device)
    check(totals, np.diff([n * (n - 1) // 2 for n in offsets]))


@pytest.mark.huge
def test_huge_groups(device):
    rows = gr.counting(HUGE, device=device)
    totals = gr.reduce_by_group(rows >> 30, rows, size=3)
    check(totals, np.diff([n * (n - 1) // 2 for n in (0, 2**30, 2**31, HUGE)]))


@pytest.mark.huge
def test_more_than_2_to_the_32_runs_and_groups(gpu):
    n = 2**32 + 3
    rows = gr.counting(n, device=gpu)
    marked = rows == n - 2
    check(gr.argmax(by_key(rows, marked, "any")), np.intp(n - 2))
    got = gr.reduce_by_group([n - 2, 5], gr.ones(2, bool, device=gpu), "any", size=n)
    check(gr.sum(rows, where=got), np.int64(n + 3))

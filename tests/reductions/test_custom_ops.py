"""Custom associative ops, on scalars and on tuples: functools.reduce over the axes in C order."""

import functools
import itertools

import numpy as np
import pytest
from monoids import AFFINE, MONOIDS
from support import (
    DTYPES,
    EMULATED,
    axis_subsets,
    bits,
    case,
    check,
    layouts,
    paths,
    put,
    sample,
    thread_counts,
)

import gpured as gr

EDGES = sorted({2**power + step for power in range(1, 15) for step in (-1, 0, 1)} | {96, 3 * 2**12})


def first(a, b):
    return a


def last(a, b):
    return b


def reduced_first(a, axis):
    """`a` with its reduced axes joined, in C order, as axis 0."""
    axes = np.arange(a.ndim) if axis is None else np.sort(np.atleast_1d(axis))
    moved = np.moveaxis(a, axes, range(len(axes)))
    return moved.reshape(-1, *moved.shape[len(axes) :])


def affine_in_halves(a):
    """AFFINE.fold for lengths at which Python would be slow."""
    state = AFFINE.lift(a)
    while len(state[0]) > 1:
        even = len(state[0]) // 2 * 2
        pairs = AFFINE.op([f[0:even:2] for f in state], [f[1:even:2] for f in state])
        state = [np.concatenate([p, f[even:]]) for p, f in zip(pairs, state, strict=True)]
    return tuple(field[0] for field in state)


@pytest.mark.parametrize("name", MONOIDS)
def test_lengths_around_every_warp_tile_and_block_edge(device, name):
    monoid, a = MONOIDS[name], sample("i4", EDGES[-1])
    x, expected = put(a, device), monoid.fold(a[:1])
    for before, n in itertools.pairwise([1, *EDGES]):
        expected = monoid.fold(a[before:n], expected)
        with case(n):
            monoid.check(gr.mapreduce(monoid.lift, monoid.op, x[:n]), expected)


@pytest.mark.parametrize("name", MONOIDS)
def test_rows_and_columns_of_every_proportion(device, name):
    monoid = MONOIDS[name]
    for length, count in [(1, 70), (2, 4_099), (3, 1_500), (33, 257), (130, 33), (1_025, 3)]:
        a = sample("i4", (length, count))
        expected = monoid.fold(a)
        for view, axis in [(a, 0), (a.T.copy(), 1)]:
            with case(view.shape, f"axis={axis}"):
                got = gr.mapreduce(monoid.lift, monoid.op, put(view, device), axis=axis)
                monoid.check(got, expected)


@pytest.mark.huge
def test_lengths_that_are_split_among_blocks_and_threads(device):
    for shape in [(3_000_017,), (500_009, 3), (4_001, 700), (5, 700_001)]:
        a = sample("i4", shape)
        expected = affine_in_halves(a)
        for view, axis in [(a, 0), (a.T.copy(), -1)]:
            with case(view.shape, f"axis={axis}"):
                got = gr.mapreduce(AFFINE.lift, AFFINE.op, put(view, device), axis=axis)
                AFFINE.check(got, expected)


@pytest.mark.huge
def test_more_than_2_to_the_32_elements(gpu):
    n = 2**32 + 3
    start, end, steps = gr.mapreduce(
        lambda v: (v, v, v * 0),
        lambda a, b: (a[0], b[1], a[2] + b[2] + (b[0] == a[1] + 1)),
        gr.counting(n, device=gpu),
    )
    assert (int(start), int(end), int(steps)) == (0, n - 1, n - 1)


def test_the_order_is_c_order_whatever_the_strides(device):
    a = sample("i4", (4, 5, 3, 19))
    views = {how: put(view, device) for how, view in layouts(a).items()}
    for axis in [*axis_subsets(a.ndim), (3, 0)]:
        expected = AFFINE.fold(reduced_first(a, axis))
        for how, x in views.items():
            with case(how, f"axis={axis}"):
                AFFINE.check(gr.mapreduce(AFFINE.lift, AFFINE.op, x, dims=axis), expected)


def test_every_path_keeps_the_order(device):
    for shape in [(3, 2_100), (530, 3), (66, 70)]:
        a = sample("i4", shape)
        x = put(a, device)
        for axis in (None, 0, 1):
            expected = affine_in_halves(reduced_first(a, axis))
            for path in paths(device):
                with case(shape, f"axis={axis}", path):
                    AFFINE.check(gr.mapreduce(AFFINE.lift, AFFINE.op, x, axis=axis), expected)


def test_a_scalar_op_on_every_dtype(device):
    for dtype in DTYPES:
        a = sample(dtype, (70, 9))
        x = put(a, device)
        for axis in (0, 1):
            with case(dtype, f"axis={axis}"):
                check(gr.reduce(first, x, axis=axis), a.take(0, axis))
                check(gr.reduce(last, x, axis=axis, keepdims=True), a.take([-1], axis))
                check(gr.reduce(lambda p, q: np.maximum(p, q), x, axis=axis), a.max(axis))


def test_16_fields_of_mixed_dtypes(device):
    def op(a, b):
        return tuple(np.where(b[0], q, p) for p, q in zip(a, b, strict=True))

    a = sample("i4", (3, 2_500)) & 63
    for dtypes in ([*DTYPES, "f4"], ["?"] + ["c16"] * 15):

        def lift(v, dtypes=dtypes):
            return (v > 60, *((v + i).astype(dtype) for i, dtype in enumerate(dtypes[1:])))

        latest = np.array([row[row > 60][-1] for row in a])
        results = gr.mapreduce(lift, op, put(a, device), axis=1)
        for result, expected in zip(results, lift(latest), strict=True):
            check(result, expected)


def test_initial_enters_once_on_the_left(device):
    initial = tuple(np.int32([3, 5, 1_000]))
    for shape in [(1, 4), (40, 300), (9_000, 2), (0, 4)]:
        a = sample("i4", shape)
        expected = np.broadcast_arrays(*AFFINE.fold(a, initial), np.zeros(shape[1]))[:-1]
        with case(shape):
            got = gr.mapreduce(
                AFFINE.lift, AFFINE.op, put(a, device), axis=0, initial=(3, 5, 1_000)
            )
            AFFINE.check(got, expected)
    check(gr.reduce(first, gr.ones(5, "f4", device=device), initial=7), np.float32(7))


def test_where_drops_elements_with_no_identity_to_replace_them(device):
    for shape in [(3, 9_000), (300, 5), (40, 70)]:
        for share in (0.001, 0.5):
            a, mask = sample("i4", shape), np.random.default_rng(0).random(shape) < share
            mask[np.arange(shape[0]), np.arange(shape[0]) * 7 % shape[1]] = True
            rows = [affine_in_halves(row[kept]) for row, kept in zip(a, mask, strict=True)]
            for order in "CF":
                x, where = put(a.copy(order), device), put(mask, device)
                with case(shape, share, order):
                    got = gr.mapreduce(AFFINE.lift, AFFINE.op, x, axis=1, where=where)
                    AFFINE.check(got, np.transpose(rows))


def test_an_output_with_no_elements_needs_initial(device):
    x = put(np.arange(6).reshape(2, 3), device)
    check(gr.reduce(last, x, axis=1, where=x > 3, initial=-1), [-1, 5])
    check(gr.reduce(last, x[:0], axis=1), np.empty(0, int))
    for call in (lambda: gr.reduce(last, x, axis=1, where=x > 3), lambda: gr.reduce(last, x[:0])):
        with pytest.raises(ValueError, match="initial"):
            call()


def test_dtype_out_and_the_kind_of_result(device):
    a = sample("u1", (5, 300))
    x, out = put(a, device), gr.zeros(10, "f8", device=device)[::2]
    check(gr.reduce(lambda p, q: p + q, x), a.sum(dtype="u1"))
    check(gr.reduce(lambda p, q: p + q, x, dtype="i4"), a.sum(dtype="i4"))
    assert gr.reduce(last, x, axis=1, out=out) is out
    check(out, a[:, -1], "f8")
    gr.reduce(last, x[:, :5], axis=0, out=x[:, 4])
    check(x[:, 4], a[-1, :5])
    assert type(gr.reduce(last, a, device=device)) is np.uint8
    check(gr.reduce(last, a.astype(">i4"), axis=0, device=device), a[-1], "i4")
    assert gr.reduce(last, x).device == device


def test_a_captured_scalar_is_seen_each_time(device):
    a = np.arange(1, 3_000)
    for modulus in (1_000_003, np.int64(998_244_353), np.array(65_537)):

        def op(p, q, modulus=modulus):
            return p * q % modulus

        check(gr.reduce(op, put(a, device)), functools.reduce(op, a))


def test_an_integer_power_in_the_op(device):
    def digits(a, b):
        return a[0] * 10 ** b[1] + b[0], a[1] + b[1]

    x = put(np.arange(1, 10), device)
    number, _ = gr.mapreduce(lambda v: (v, 1), digits, x, where=x != 5, initial=(7, 1))
    check(number, np.int64(712346789))
    number, _ = gr.mapreduce(lambda v: (v, np.where(v == 5, -1, 1)), digits, x, where=x != 5)
    check(number, np.int64(12346789))
    with pytest.raises(ValueError, match="negative"):
        gr.mapreduce(lambda v: (v, np.where(v == 2, -1, 1)), digits, x)


def test_the_same_bits_on_every_run_and_with_any_number_of_threads(device):
    a = np.random.default_rng(0).normal(size=60_000 if EMULATED else 1_500_000).astype("f4")
    for shape, axis in [((-1,), 0), ((-1, 3), 0), ((3, -1), 1), ((-1, 500), 0)]:
        x = put(a.reshape(shape), device)
        with case(shape):
            totals = {bits(gr.reduce(lambda p, q: p + q, x, axis=axis)) for _ in thread_counts()}
            assert len(totals) == 1


def test_bad_ops_say_what_is_wrong(device):
    x = gr.ones(5, "i4", device=device)

    def pair(v):
        return v, v

    for f, op, keywords, error, message in [
        (None, lambda p, q: p / q, {}, TypeError, "int32.*float64|float64.*int32"),
        (pair, lambda p, q: (p[0], p[1] > q[1]), {}, TypeError, "field 1"),
        (pair, lambda p, q: p[0], {}, TypeError, "tuple of 2"),
        (pair, lambda p, q: p + q, {}, TypeError, "tuple of 2"),
        (None, lambda p, q: (p, q), {}, TypeError, "one value"),
        (None, lambda p, q: p if p > q else q, {}, TypeError, r"np\.where"),
        (None, lambda p: p, {}, TypeError, "argument"),
        (None, lambda p, q: p + q + x, {}, ValueError, "captur"),
        (pair, first, {"initial": 0}, TypeError, "initial"),
        (pair, first, {"initial": (0, 0, 0)}, TypeError, "initial"),
        (None, first, {"initial": 2**40}, OverflowError, "int32"),
        (lambda v: (v,) * 17, first, {}, ValueError, "16"),
    ]:
        with case(message), pytest.raises(error, match=message):
            gr.mapreduce(f or "identity", op, x, **keywords)


def test_an_initial_value_can_be_the_ops_condition(device):
    def first_set(a, b):
        return a[0] | b[0], np.where(a[0], a[1], b[1])

    x = put(np.array([0, 0, 7, 3]), device)
    for initial, expected in [((False, -1), 7), ((True, -1), -1)]:
        check(gr.mapreduce(lambda v: (v > 0, v), first_set, x, initial=initial)[1], expected)


def test_an_out_may_have_any_layout(device):
    a = np.arange(60.0).reshape(3, 4, 5)
    out = put(np.zeros((4, 3)), device).T
    assert gr.reduce(lambda p, q: q, put(a, device), axis=2, out=out) is out
    check(out, a[..., -1])

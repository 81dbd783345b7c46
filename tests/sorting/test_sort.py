"""sort, argsort, partition and argpartition, against NumPy's stable sort and bit for bit."""

import itertools

import numpy as np
import pytest
from hard_data import KINDS, assert_same_bits, hard, sort_paths, stable_order
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import (
    BFLOAT16,
    DTYPES,
    EMULATED,
    bits,
    case,
    check,
    layouts,
    put,
    sample,
    thread_counts,
)

import gpured as gr
from gpured import _core
from gpured._eval.sorting import sorted_with_order
from gpured._eval.terms import as_term
from gpured._memory.place import Place


def check_sorts(a, x, axis=-1):
    order = stable_order(a, axis)
    check(gr.argsort(x, axis=axis), order)
    assert_same_bits(gr.sort(x, axis=axis), np.take_along_axis(a, order, axis))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_on_every_path(device, dtype):
    a = hard("special", dtype, 700)
    for path in sort_paths(device):
        with case(path):
            check_sorts(a, put(a, device))


@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(device, kind):
    for dtype, length in [("f4", 9001), ("i8", 4100), ("f8", 300)]:
        a = hard(kind, dtype, length)
        term = as_term(put(a, device))
        for path in itertools.islice(sort_paths(device), 1 if EMULATED else None):
            with case(dtype, path):
                values, order = sorted_with_order(term, 0, Place(term[1]))
                check(order, stable_order(a))
                assert_same_bits(values, a[stable_order(a)])
                assert_same_bits(gr.sort(put(a, device)), values)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_rows_on_both_sides_of_each_size(device, dtype):
    for length in (1, 2, 3, 31, 32, 33, 1025, 2048, 2049, 4096, 4097):
        a = sample(dtype, (max(4200 // length, 2), length))
        with case(length):
            check_sorts(a, put(a, device))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", "f8"])
def test_few_values_are_counted_and_keep_their_bits(dtype):
    values = [0.0, -0.0, 1, 3, 100] + [-2, np.inf, np.nan, -np.nan] * (dtype[0] == "f")
    a = np.random.default_rng(0).choice(np.array(values).astype(dtype), (2, 9001))
    for path in sort_paths("cpu"):
        with case(path):
            check_sorts(a, a)
            check_sorts(abs(a[0]), abs(a[0]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_zeros_and_nans_keep_their_order_at_any_density(isa, dtype):
    rng = np.random.default_rng(0)
    for length, share in itertools.product((7, 8, 9, 40, 1001), (0.02, 0.5, 1)):
        ties = rng.choice(np.array([0.0, -0.0, np.nan, -np.nan], dtype), (30, length))
        others = rng.choice(np.array([-np.inf, -1, 1, np.inf], dtype), ties.shape)
        a = np.where(rng.random(ties.shape) < share, ties, others)
        with case(length, share):
            check_sorts(a, a)


@pytest.mark.parametrize("length", [2**16 - 1, 2**16, 2**17 + 5])
def test_few_values_among_others_that_a_sample_misses(length):
    rng = np.random.default_rng(0)
    for n_others in (0, 300, 3000):
        a = rng.normal(size=length).round().astype("f4")
        unsampled = np.setdiff1d(np.arange(length), (length - 1) * np.arange(1024) // 1023)
        a[rng.choice(unsampled, n_others)] = rng.normal(size=n_others)
        expected = np.sort(a, kind="stable")
        for threads in thread_counts():
            with case(n_others, threads):
                assert_same_bits(gr.sort(a), expected)


def test_a_block_sorts_several_tiles_of_its_split(device):
    a = sample("u1", (20, 8300) if EMULATED else (1100, 8300))
    check(gr.argsort(put(a, device)), stable_order(a))


@pytest.mark.huge
@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "i8", "f8", "c8"])
def test_long_rows(device, dtype):
    n = 50 if device == "cpu" else 700
    for kind, shape in [("random", 3001 * n), ("special", (3, 701 * n)), ("tied", (n, 5000))]:
        a = hard(kind, dtype, shape)
        x, order = put(a, device), stable_order(a)
        for path in itertools.islice(sort_paths(device), 1 if device == "cpu" else None):
            with case(kind, path):
                check(gr.argsort(x), order)
                assert_same_bits(gr.sort(x), np.take_along_axis(a, order, -1))


@pytest.mark.huge
def test_more_elements_than_32_bits_count(gpu):
    n = 251 * 17_200_000
    try:
        x = (gr.counting(n, device=gpu) % 251).astype("u1").compute()
        assert gr.all(gr.lazy(gr.sort(x)) == gr.counting(n) // (n // 251))
    except MemoryError:
        pytest.skip("needs 9 GB on the GPU")
    x[-1] = 255
    values, firsts, counts = gr.unique(x, return_index=True, return_counts=True)
    check(values, [*range(251), 255], "u1")
    check(firsts, [*range(251), n - 1])
    check(counts, [*[n // 251] * 250, n // 251 - 1, 1])


@pytest.mark.parametrize("dtype", ["i2", "c8"])
def test_any_axis_and_layout(device, dtype):
    a = sample(dtype, (5, 6, 7))
    for (name, view), axis in itertools.product(layouts(a).items(), range(3)):
        with case(name, axis):
            x = put(view, device)
            check_sorts(a, x, axis)
            assert gr.sort(x, axis=axis).strides == a.strides
            check(x, a)
    check(gr.sort(put(a.T, device), axis=None), np.sort(a.T, axis=None))
    check(gr.argsort(put(a.T, device), axis=None), np.argsort(a.T, axis=None, stable=True))
    check(gr.sort(put(a, device), dims=0), np.sort(a, 0))
    check(gr.sort(gr.broadcast_to(put(a[0], device), a.shape), dim=1), np.sort(a[[0] * 5], 1))


def test_host_arrays_in_any_byte_order_or_alignment(device):
    a = sample("f8", 50)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), "f8", offset=1)
    for x in (a.astype(">f8"), unaligned, a.tolist()):
        result = gr.sort(x, device=device)
        assert type(result) is np.ndarray
        check(result, np.sort(a))


def test_any_byte_but_zero_is_one_true(device):
    a = np.array([2, 0, 255, 1, 0] * 30, "u1")
    for path in sort_paths(device):
        with case(path):
            x = put(a, device)._view(0, a.shape, a.strides, np.dtype(bool))
            check(gr.argsort(x), stable_order(a != 0))
            assert bits(gr.sort(x)) == a[stable_order(a != 0)].tobytes()


def test_empty_arrays_and_scalars(device):
    for shape, axis in itertools.product([(0, 0), (0, 3), (3, 0)], (0, 1)):
        for dtype in ("f4", "c8"):
            a = np.empty(shape, dtype)
            check_sorts(a, put(a, device), axis)
        check(gr.partition(put(a, device), 5, axis), np.partition(a, 5, axis))
    scalar = put(np.float32(2), device)
    check(gr.argsort(scalar), [0])
    check(gr.sort(scalar, axis=None), np.float32([2]))
    with pytest.raises(np.exceptions.AxisError):
        gr.sort(scalar)


def test_a_map_or_an_expr_is_sorted(device):
    a, b = sample("f4", (4, 9)), sample("f4", 9, seed=1)
    x, y = put(a, device), put(b, device)
    check(gr.sort(lambda p, q: abs(p - q), x, y, axis=0), np.sort(abs(a - b), 0))
    check(gr.argsort(-gr.lazy(x)), stable_order(-a))
    check(gr.partition(np.abs, x, kth=2)[:, 2], np.sort(abs(a))[:, 2])
    check(gr.sort(gr.counting(5, 9, -2, device=device)), [1, 3, 5, 7, 9])


def test_several_keys(device):
    keys = [sample("i1", 500) % 3, hard("special", "c8", 500), sample("f2", 500)]
    order = np.arange(500)
    for key in reversed(keys):
        order = order[stable_order(key[order])]
    check(np.lexsort([put(key, device) for key in reversed(keys)]), order)


def test_numpys_spellings_stay_on_the_device(device):
    a = sample("i4", (3, 8))
    x = put(a, device)
    for result, expected in [
        (np.sort(x, 0, "heapsort"), np.sort(a, 0)),
        (np.argsort(x, stable=False), stable_order(a)),
        (x.argsort(0), stable_order(a, 0)),
        (np.partition(x, 3)[:, 3], np.sort(a)[:, 3]),
        (x.argpartition(0)[:, 0], a.argmin(1)),
    ]:
        assert result.device == device
        check(result, expected)
    assert x[:, ::2].sort() is None
    a[:, ::2].sort()
    check(x, a)
    assert x.partition(1, axis=0) is None
    check(x[1], np.sort(a, 0)[1])


def test_what_only_numpy_can_sort_is_left_to_it():
    check(gr.argsort(np.array(["b", "c", "a"])), [2, 0, 1])
    assert gr.sort(np.ma.array([3, 1, 2], mask=[0, 1, 0])).tolist() == [2, 3, None]
    with pytest.raises(TypeError, match="MaskedArray"):  # NumPy would ignore the mask.
        gr.partition(np.ma.array([3, 1, 2], mask=[0, 1, 0]), 1)


@pytest.mark.parametrize("dtype", ["u1", BFLOAT16, "f4", "i8", "c16"], ids=str)
def test_a_partition_has_each_rank_in_its_place(device, dtype):
    a = hard("special", dtype, (3, 400))
    x, ranked = put(a, device), np.take_along_axis(a, stable_order(a), -1)
    for kth in (0, 150, -1, [7, -90], put(np.array([3]), device)):
        positions = gr.asnumpy(gr.argpartition(x, kth))
        check(np.sort(positions), np.tile(np.arange(400), (3, 1)))
        for got in (gr.asnumpy(gr.partition(x, kth)), np.take_along_axis(a, positions, -1)):
            for k in np.ravel(gr.asnumpy(kth)) % 400:
                for part in (np.s_[:, :k], np.s_[:, k : k + 1], np.s_[:, k:]):
                    order = stable_order(got[part])
                    check(np.take_along_axis(got[part], order, -1), ranked[part])
    check(x, a)


def test_bad_arguments_raise_what_numpy_does(device):
    x = put(sample("f4", (2, 3)), device)
    for error, call in [
        (np.exceptions.AxisError, lambda: gr.sort(x, axis=2)),
        (TypeError, lambda: gr.sort(x, axis=(0, 1))),
        (TypeError, lambda: gr.sort(x, axis=0, dims=1)),
        (TypeError, lambda: x.sort(None)),
        (ValueError, lambda: gr.sort(x, kind="bogus")),
        (ValueError, lambda: gr.argsort(x, kind="stable", stable=True)),
        (ValueError, lambda: gr.sort(x, order="name")),
        (ValueError, lambda: gr.sort(lambda v: (v, v), x)),
        (ValueError, lambda: gr.broadcast_to(x, (2, 2, 3)).sort()),
        (ValueError, lambda: gr.partition(x, 3)),
        (ValueError, lambda: gr.argpartition(x, [0, -4])),
        (ValueError, lambda: gr.partition(x, [[0]])),
        (ValueError, lambda: gr.partition(x, 0, kind="quicksort")),
        (TypeError, lambda: gr.partition(x, 1.0)),
        (MemoryError, lambda: gr.sort(gr.counting(2**50, device=device))),
    ]:
        with case(f"line {call.__code__.co_firstlineno}"), pytest.raises(error):
            call()


def test_the_core_refuses_arrays_that_it_could_overrun(device):
    x, room = gr.zeros((2, 6), "i8", device=device), gr.zeros((2, 6), "i8", device=device)
    table = gr.zeros((3, _core.TALLY_SLOTS), "i8", device=device)
    for call in [
        lambda: _core.sort_rows(x[:, ::2], room[0], None),
        lambda: _core.sort_rows(x[0, 0], room[0, 0], None),
        lambda: _core.sort_rows(x, room[0], None),
        lambda: _core.sort_rows(x, None, x),
        lambda: _core.sort_rows(x, room, room),
        lambda: _core.sort_rows(x, None, room.astype("i4")),
        lambda: _core.sort_rows(x.astype("c8"), None, room),
        lambda: _core.tally(x, table[1:]),
        lambda: _core.tally(x[:0], table),
        lambda: _core.tally(table[0], table),
    ]:
        with case(f"line {call.__code__.co_firstlineno}"), pytest.raises((TypeError, ValueError)):
            call()


@settings(max_examples=30 if EMULATED else 200)
@given(data=st.data())
def test_random_arrays(device, data):
    dtype = data.draw(st.sampled_from([d for d in DTYPES if d != BFLOAT16]))
    a = data.draw(hnp.arrays(dtype, hnp.array_shapes(max_dims=3, max_side=12)))
    check_sorts(a, put(a, device), data.draw(st.integers(-a.ndim, a.ndim - 1)))

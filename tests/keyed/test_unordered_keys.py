"""`reduce_by_key(..., consecutive=False)`."""

from functools import partial

import numpy as np
import pytest
from support import DTYPES, case, check, put, quietly, sample, widen

import gpured as gr
from gpured._reduce.distinct import LEAST_TALLIED

group_by = partial(gr.reduce_by_key, consecutive=False)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_keys_of_any_dtype(device, dtype):
    keys = np.random.default_rng(0).choice(sample(dtype, 150), 1500)
    for view in (keys, keys[::-2]):
        _, firsts, counts = np.unique(widen(view), return_index=True, return_counts=True)
        found, sizes = group_by(put(view, device), 1)
        check(found, view[firsts])
        check(sizes, counts)


@pytest.mark.parametrize("n_ids", [5, 50_000])
def test_sparse_ids(device, n_ids):
    rng = np.random.default_rng(0)
    ids = rng.choice(sample("i8", n_ids), LEAST_TALLIED + 11)
    a = sample("f8", len(ids))
    distinct, firsts, labels = np.unique(ids, return_index=True, return_inverse=True)
    found, (totals, first) = group_by(put(ids, device), put(a, device), ("sum", "first"))
    check(found, distinct)
    check(totals, np.bincount(labels, a))
    check(first, a[firsts])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nans_are_one_last_group_and_zeros_are_one(device, dtype):
    keys = np.array([-np.nan, np.inf, -0.0, np.nan, 0.0, -np.inf], dtype)
    found, totals = group_by(put(keys, device), 2 ** np.arange(6))
    check(found, np.array([-np.inf, 0, np.inf, np.nan], dtype))
    assert np.signbit(gr.asnumpy(found)[1])
    check(totals, [32, 20, 2, 9])


def test_tuples_of_keys_are_sorted_by_the_first_and_then_the_next(device):
    rng = np.random.default_rng(0)
    keys = [rng.choice(each, 400) for each in ([2**62, -5, 7], [np.nan, 1.5, -1], [True, False])]
    rows = np.stack([keys[0], np.nan_to_num(keys[1], nan=9), keys[2]], 1)
    _, firsts, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    given = put(keys[0], device), gr.lazy(put(keys[1], device)) * 1, put(keys[2], device)
    found, sizes = group_by(given, 1)
    for got, key in zip(found, keys, strict=True):
        check(got, key[firsts])
    check(sizes, counts)


def test_dates_and_strings(device):
    days = np.array(["2024-03-01", "NaT", "2020-01-01", "2024-03-01", "NaT"], "datetime64[D]")
    names, x = np.array(["b", "a", "b", "a", "a"]), put([1, 2, 4, 8, 16], device)
    found, totals = group_by(days, x)
    np.testing.assert_array_equal(found, days[[2, 0, 1]], strict=True)
    check(totals, [4, 9, 18])
    (name, day), totals = group_by((names, days), x)
    np.testing.assert_array_equal(name, ["a", "a", "b", "b"])
    np.testing.assert_array_equal(day, days[[0, 1, 2, 0]])
    check(totals, [8, 18, 4, 1])


def test_keywords_and_positions_are_those_of_the_rows_as_given(device):
    keys, a = put([9, 3, 9, 3, 5], device), np.array([[1, 7, 4, 7, 0], [6, 2, 5, 8, 3]])
    x = put(a, device)
    check(group_by(keys, x, "argmax", axis=1, return_keys=False), [[1, 4, 2], [3, 4, 0]])
    found, least = group_by(keys, x, "min", axis=-1, where=a > 2, fill_value=-1)
    check(found, [3, 5, 9])
    check(least, [[7, -1, 4], [8, 3, 5]])
    with pytest.raises(ValueError, match="group 1 is empty"):
        group_by(keys, x, "min", axis=1, where=a > 2)
    with pytest.raises(ValueError, match="4 keys for 5 values"):
        group_by(keys[1:], x, axis=1)


def test_a_custom_op_takes_each_groups_rows_in_order(device):
    keys, digits = put([8, 2, 8, 8, 2, 5], device), put([1, 2, 3, 4, 5, 6], device)

    def append(a, b):
        return a[0] * b[1] + b[0], a[1] * b[1]

    for where, want in ((True, [25, 6, 134]), (gr.lazy(digits) != 3, [25, 6, 14])):
        found, (numbers, _) = group_by(keys, (digits, 10), append, where=where, initial=(0, 1))
        check(found, [2, 5, 8])
        check(numbers, want)


@pytest.mark.parametrize("op", ["mean", "median", "last", np.hypot], ids=str)
def test_no_keys(device, op):
    with case(op), quietly():
        found, results = group_by(put(np.zeros(0, "i2"), device), np.zeros((0, 2), "f4"), op)
    check(found, np.zeros(0, "i2"))
    check(results, np.zeros((0, 2), "f4"))

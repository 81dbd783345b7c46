"""unique in all its forms, by sorting and by tallying."""

import itertools

import numpy as np
import pytest
from hard_data import KINDS, assert_same_bits, hard, sort_paths
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import BFLOAT16, DTYPES, EMULATED, case, check, put, quietly, sample

import gpured as gr
from gpured._reduce import distinct


@pytest.fixture
def routes(monkeypatch):
    """Has any length tallied first, and lists the calls that went on to sort."""
    sorts, by_sort = [], distinct._by_sort
    monkeypatch.setattr(distinct, "LEAST_TALLIED", 1)
    monkeypatch.setattr(distinct, "_by_sort", lambda *args: sorts.append(args) or by_sort(*args))
    return sorts


def check_unique(a, x, equal_nan=True):
    with quietly():
        known = a.astype("f4") if a.dtype == BFLOAT16 else a
        _, *expected = np.unique(known, True, True, True, equal_nan=equal_nan)
    values, *others = gr.unique(x, True, True, True, equal_nan=equal_nan)
    assert_same_bits(values, a.ravel()[expected[0]])
    for got, want in zip(others, expected, strict=True):
        check(got, want)
    assert_same_bits(gr.unique(x, equal_nan=equal_nan), values)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a = hard("special", dtype, (9, 40))
    for equal_nan in (True, False):
        check_unique(a, put(a, device), equal_nan)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.kind != "c"], ids=str)
def test_few_values_are_tallied(device, dtype, routes):
    a = np.random.default_rng(0).choice(hard("special", dtype, 300), 5000)
    for path in itertools.islice(sort_paths(device), 3 if device == "cpu" else 1):
        with case(path):
            check_unique(a, put(a, device))
    assert not routes
    if dtype.itemsize == 2:
        check_unique(a, put(a, device), equal_nan=False)


@pytest.mark.parametrize("order", [np.sort, np.random.default_rng(0).permutation])
def test_values_that_crowd_the_tally_are_sorted(device, routes, order):
    a = order(np.repeat(sample("u2", 5000), 2))
    values, counts = gr.unique_counts(put(a, device))
    check(values, np.unique(a))
    check(counts, np.unique_counts(a).counts)
    assert len(routes) == 1


@pytest.mark.huge
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(device, kind):
    for dtype, equal_nan in [("f4", False), ("i8", True), ("f2", True)]:
        a = hard(kind, dtype, 100_003)
        with case(dtype):
            check_unique(a, put(a, device), equal_nan)


def test_the_named_forms_are_numpys_and_stay_on_the_device(device):
    a = np.array([[2, np.nan, -0.0], [0, 2, np.nan]]).T
    x = put(a, device)
    for function in (np.unique_counts, np.unique_inverse, np.unique_all):
        results, expected = function(x), function(a)
        assert results._fields == expected._fields
        for got, want in zip(results, expected, strict=True):
            assert got.device == device
            check(got, want)
    check(np.unique_values(x), [0, 2, np.nan, np.nan])
    check(np.unique(x), [0, 2, np.nan])
    check(x, a)


def test_empty_arrays_scalars_and_maps(device):
    for a in (np.empty((0, 3), "f4"), np.empty(0, "c8"), np.array(7), np.array([7])):
        check_unique(a, put(a, device))
    assert type(gr.unique_inverse(np.array(7), device=device).inverse_indices) is np.ndarray
    a = sample("i4", 100)
    check(gr.unique(lambda v: v % 7, put(a, device)), np.unique(a % 7))
    check(gr.unique_counts(gr.lazy(put(a, device)) > 0).counts, np.unique_counts(a > 0).counts)


def test_an_axis_is_refused_and_other_dtypes_are_left_to_numpy(device):
    with pytest.raises(TypeError, match="no axis"):
        gr.unique(gr.ones((2, 2), device=device), axis=0)
    assert gr.unique_counts(np.array(["b", "a", "b"])).counts.tolist() == [1, 2]


@settings(max_examples=20 if EMULATED else 200)
@given(data=st.data())
def test_random_arrays(device, data):
    dtype = data.draw(st.sampled_from([d for d in DTYPES if d != BFLOAT16]))
    a = data.draw(hnp.arrays(dtype, hnp.array_shapes(max_dims=2, min_side=0, max_side=12)))
    check_unique(a, put(a, device), data.draw(st.booleans()))

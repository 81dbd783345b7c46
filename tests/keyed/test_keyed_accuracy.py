"""Keyed sums within 8 eps of the sum of magnitudes, for any number of groups and any labels."""

import math

import numpy as np
import pytest
from support import EMULATED, case, check, keyed_paths, put, sample

import gpured as gr
from gpured._check.gpu_paths import tuned

ROWS = 20_000 if EMULATED else 2**18
EPS = np.finfo("f8").eps


def labellings(n_rows):
    """Labels below 64, by name."""
    rows, rng = np.arange(n_rows), np.random.default_rng(0)
    return {
        "in turn": rows % 64,
        "three": rng.integers(0, 3, n_rows),
        "sorted": rows * 5 // n_rows,
        "one hot": np.where(rng.random(n_rows) < 0.9, 7, rows % 64),
    }


def by_label(function, labels, a):
    """`function` of each column of each group that has rows, and those groups."""
    present = np.unique(labels)
    return np.array([np.apply_along_axis(function, 0, a[labels == k]) for k in present]), present


def assert_within(eps, result, expected, present=slice(None)):
    """For positive terms, whose sum is also the sum of their magnitudes."""
    error = np.max(abs(gr.asnumpy(result)[present] - expected) / abs(expected)) / EPS
    assert error <= eps, f"{error:.1f} eps out"


def drifting(labels):
    """Terms that each make a running total drift one way, by name."""
    one_first = np.full(len(labels), 0.49 * EPS)
    one_first[np.unique(labels, return_index=True)[1]] = 1
    return {"tenths": np.full(len(labels), 0.1), "one, then terms under half an eps": one_first}


# On a GPU, these take bins for each warp, for each block, and only in global memory.
@pytest.mark.parametrize("size", [8, 1000, 2**17])
def test_sums_by_group(device, size):
    for name, labels in labellings(ROWS).items():
        labels %= size
        for terms_name, terms in drifting(labels).items():
            exact, present = by_label(math.fsum, labels, terms)
            with case(name, terms_name):
                got = gr.reduce_by_group(put(labels, device), put(terms, device), size=size)
                assert_within(8, got, exact, present)


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_every_op_that_sums_by_group_on_every_path(device, columns):
    labels = labellings(ROWS // 2 // min(columns, 8))["one hot"] % 9
    counts = np.bincount(labels)[:, None]
    terms = np.full((len(labels), columns), 0.1) * (1 + np.arange(columns))
    exact, _ = by_label(math.fsum, labels, terms)
    keys, x, z = (put(a, device) for a in (labels, terms, terms * (1 + 1j)))
    integers = put(np.full(terms.shape, 2**53 // 10 * 3), device)
    for path in keyed_paths(device):
        with case(path):
            total, mean, nanmean = gr.reduce_by_group(keys, x, ("nansum", "mean", "nanmean"))
            assert_within(8, total, exact)
            assert_within(8, mean, exact / counts)
            assert_within(8, nanmean, exact / counts)
            assert_within(8, gr.reduce_by_group(keys, x, "mean"), exact / counts)
            assert_within(8, gr.reduce_by_group(keys, x, ("mean", "var"))[0], exact / counts)
            assert_within(8, gr.reduce_by_group(keys, z), exact * (1 + 1j))
            assert_within(8, gr.reduce_by_group(keys, integers, "mean"), 2**53 // 10 * 3)


@pytest.mark.parametrize("length", [5, 1000, ROWS])
def test_sums_by_segment_and_by_key(device, length):
    labels = np.arange(ROWS // length * length) // length
    offsets = np.arange(0, len(labels) + 1, length)
    for name, terms in drifting(labels).items():
        exact, x = math.fsum(terms[:length]), put(terms, device)
        with case(name):
            assert_within(8, gr.reduce_by_segment(put(offsets, device), x), exact)
            assert_within(8, gr.reduce_by_key(put(labels, device), x, "mean")[1], exact / length)


@pytest.mark.parametrize("size", [8, 1000, 2**17])
def test_other_sums_of_doubles_do_not_drift_on_a_gpu(gpu, size):
    for name, labels in labellings(ROWS).items():
        labels %= size
        terms = np.where(np.random.default_rng(1).random(ROWS) < 0.5, 0.1, 0.7)
        references = {
            "vector_norm": (8, lambda a: math.sqrt(math.fsum(a * a))),
            "logsumexp": (8, lambda a: math.log(math.fsum(np.exp(a)))),
            "var": (32, lambda a: math.fsum((a - math.fsum(a) / len(a)) ** 2) / len(a)),
        }
        results = gr.reduce_by_group(
            put(labels, gpu), put(terms, gpu), tuple(references), size=size, fill_value=0
        )
        for result, (op, (eps, reference)) in zip(results, references.items(), strict=True):
            with case(name, op):
                assert_within(eps, result, *by_label(reference, labels, terms))


def test_infinities_and_nans_stay_in_their_groups(device):
    labels = np.arange(4000) % 4
    terms = np.full(4000, 0.1)
    terms[[0, 1, 5, 2]] = np.inf, np.inf, -np.inf, np.nan
    for path in keyed_paths(device):
        with case(path):
            got = gr.reduce_by_group(put(labels, device), put(terms, device))
            check(got, [np.inf, np.nan, np.nan, 100], eps=8)


@pytest.mark.parametrize("cache_bytes", [0, 200, 2000, 20_000])
@pytest.mark.parametrize("columns", [1, 5, 70])
def test_locked_bins_lose_nothing_however_small_their_cache(gpu, cache_bytes, columns):
    n_rows = ROWS // 4 // min(columns, 8)
    a = sample("f8", (n_rows, columns))
    z = a + 1j * a[::-1]
    for name, labels in labellings(n_rows).items():
        keys = put(labels, gpu)
        with tuned(few_groups=0, bin_bytes=cache_bytes, lone_bin_bytes=cache_bytes), case(name):
            variance, total = gr.reduce_by_group(keys, put(a, gpu), ("var", "sum"), fill_value=0)
            greatest = gr.reduce_by_group(keys, put(z, gpu), "max", fill_value=0)
            for result, function, values, eps in [
                (variance, np.var, a, 256),
                (total, np.sum, a, 0),
                (greatest, np.max, z, 0),
            ]:
                expected, present = by_label(function, labels, values)
                check(gr.asnumpy(result)[present], expected, eps=eps)


@pytest.mark.huge
@pytest.mark.parametrize("size", [8, 1000, 2**20])
def test_a_very_long_sum_by_group(gpu, size):
    n_rows, n_groups = 2**28, min(size, 64)
    labels = gr.counting(n_rows, device=gpu) % n_groups
    got = gr.reduce_by_group(labels, gr.full(n_rows, 0.1, device=gpu), size=size)
    assert_within(8, got, 0.1 * (n_rows // n_groups), slice(n_groups))

"""The CPU's ways to fold keyed rows: scattered, in stretches, and as ragged rows."""

import math
import warnings

import numpy as np
import pytest
from support import bits, case, check, quietly, sample, thread_counts
from test_keyed_results import Split

import gpured as gr
from gpured import _core

pytestmark = pytest.mark.usefixtures("isa")
OPS = ["add", "nanmean", "min", "argmax", "var", "prod"]


def with_gaps(dtype, shape):
    values = sample(dtype, shape)
    if values.dtype.kind == "f":
        values.flat[5::97] = np.nan
    return values


@pytest.mark.parametrize("dtype", ["i1", "u4", "f4", "f8"])
@pytest.mark.parametrize(
    "lengths",
    [[2] * 9, [3] * 9, [0, 15, 16, 0, 17, 1, 300, 0], [1] * 30 + [15, 16, 0, 1]],
    ids=["short", "just ragged", "ragged", "mixed"],
)
def test_segments_around_each_threshold(dtype, lengths):
    split = Split("segment", lengths)
    values = sample(dtype, split.n_rows)
    for op in OPS:
        for keep in (None, np.arange(split.n_rows) % 5 > 0):
            with case(op, keep is None):
                split.agree(op, values, "cpu", keep=keep)


def test_more_segments_than_a_block_has_lanes():
    for length in (1, 3, 5):
        values = sample("i1", 3000 * length)
        got = gr.reduce_by_segment(np.arange(3001) * length, values)
        check(got, values.reshape(-1, length).sum(axis=1))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 7, 8, 63, 64])
def test_groups_of_every_width_with_rows_left_out(width, shuffled):
    split = Split("group", [63, 0, 64, 7, 8, 1100 // width], seed=width, shuffled=shuffled)
    values = with_gaps("f8", (split.n_rows, width))
    for op in ("nansum", "argmin", "var"):
        for keep in (None, np.arange(split.n_rows) % 3 > 0):
            if keep is None or op != "argmin":
                with case(op, keep is None):
                    split.agree(op, values, "cpu", keep=keep)


def test_the_first_of_equal_values_wins_a_group():
    labels = np.arange(40) % 2
    zeros = np.where(np.arange(40) < 2, -0.0, 0.0)
    for values in (zeros, np.zeros(40, np.uint64), np.full(40, np.nan), np.full(40, -np.inf)):
        check(gr.reduce_by_group(labels, values, "argmax"), [0, 1])
        check(gr.reduce_by_group(labels, -values, "argmin"), [0, 1])


def test_scattered_sums_stay_accurate():
    rng = np.random.default_rng(0)
    labels = np.arange(2**18) % 2
    for values in (np.full(2**18, 0.1), rng.lognormal(0, 8, 2**18) * rng.choice([-1, 1], 2**18)):
        for group, got in enumerate(gr.reduce_by_group(labels, values)):
            part = values[group::2]
            assert abs(got - math.fsum(part)) <= 8 * 2**-52 * np.abs(part).sum()


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_the_first_bad_label_is_named(dtype):
    limits = np.iinfo(dtype)
    for bad in (-2, 3, limits.min, limits.max):
        labels = (np.arange(9000) % 4 - 1).astype(dtype)
        labels[[4200, 8999]] = bad
        with pytest.raises(ValueError, match=rf"labels\[4200\] is {bad};"):
            gr.reduce_by_group(labels, np.ones(9000), size=3)


@pytest.mark.parametrize(
    ("size", "width", "n_rows"),
    [(2**16 - 1, 1, 9000), (2**17 + 1, 1, 9000), (2**15, 3, 3000), (1100, 64, 600)],
)
def test_groups_give_the_same_bits_in_any_number_of_shards(size, width, n_rows):
    edges = [size * i // n + d for n in (2, 3, 4) for i in range(n + 1) for d in (-1, 0, 1)]
    present = np.unique(np.clip(edges, 0, size - 1))
    compact = np.random.default_rng(0).integers(-1, len(present), n_rows)
    compact[100:400] = np.repeat([0, len(present) - 1, -1], 100)  # Stretches of one label.
    labels = np.where(compact < 0, -1, present[compact])
    x = sample("f8", (n_rows, width))
    x.flat[[7, 8, 9]] = np.nan, np.inf, 1e300
    keep = np.arange(n_rows)[:, None] % 5 > 0
    for op, values, where in [
        ("sum", x, True),
        ("nanvar", x, keep),
        (("argmax", "mean", "var"), x, True),
        ("max", x + 1j, keep),
    ]:
        with quietly():
            keywords = {"where": where, "fill_value": -7}
            few = np.array(gr.reduce_by_group(compact, values, op, **keywords))
            expected = np.full((*few.shape[:-2], size, width), -7, few.dtype)
            expected[..., present, :] = few
            for threads in thread_counts():
                with case(op, threads):
                    got = gr.reduce_by_group(labels, values, op, size=size, **keywords)
                    assert bits(np.array(got)) == bits(expected)


def test_shards_of_several_splits_are_merged():
    size = 2**16 + 3
    labels, x = np.arange(16 * size + 5) * 7919 % size, np.arange(16 * size + 5.0)
    for threads in thread_counts():
        with case(threads):
            check(gr.reduce_by_group(labels, x), np.bincount(labels, x))


@pytest.mark.parametrize("size", [3, 12, 500])
def test_variances_have_the_same_bits_by_fours_and_singly(isa, size):
    rng = np.random.default_rng(size)
    labels, x = rng.integers(0, size, 6001), 1e9 + rng.normal(size=6001)
    huge = x * np.where(labels == 1, 1e140, 1)
    huge[np.flatnonzero(labels == 2)[[3, 5]]] = np.inf, np.nan
    for values in (x, huge):
        got = gr.reduce_by_group(labels, values, "std", size=size)
        with quietly():  # Less their first, the values of a group are exact.
            parts = [values[labels == k] - values[labels == k][0] for k in range(size)]
            check(got, [np.std(part) for part in parts], eps=64)
        _core.force_cpu_isa("baseline")
        check(gr.reduce_by_group(labels, values, "std", size=size), got, eps=0)
        _core.force_cpu_isa(isa)


def test_a_variance_warns_by_the_count_in_its_moments():
    labels, x = np.array([0, 1, 0, 1, 1]), np.array([1e300, 1, 2e300, np.nan, 3])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check(gr.reduce_by_group(labels, x, "nanstd", ddof=1), [1e300 / 2**0.5, 2**0.5], eps=8)
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        gr.reduce_by_group(labels[[1, 1, 1, 0, 0, 0]], x[[1, 3, 4, 1, 1, 1]], "nanstd", ddof=2)

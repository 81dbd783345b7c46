"""The CPU's ways to fold keyed rows: scattered, in stretches, and as ragged rows."""

import math

import numpy as np
import pytest
from support import case, check, sample
from test_keyed_results import Split

import gpured as gr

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

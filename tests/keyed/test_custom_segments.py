"""Custom ops by segment and by key: each result is functools.reduce over its own elements."""

import itertools

import numpy as np
import pytest
from monoids import AFFINE, MONOIDS
from support import EMULATED, bits, case, check, paths, put, sample, thread_counts

import gpured as gr

IDENTITY = (1, 0, 0)


def lengths_to_try(total):
    rng = np.random.default_rng(0)
    yield "ones", np.ones(total, int)
    yield "tiny or empty", rng.integers(0, 4, total // 2)
    yield "around powers of two", [2**p + step for p in range(11) for step in (-1, 0, 1)]
    yield "power law", np.minimum(rng.zipf(1.4, total // 100) - 1, total // 4)
    yield "one giant", [0, 3, total, 0, 1]
    yield "a run of empty ones", [5, *[0] * total, 700, *[0] * 100]


def affine_by_segment(a, offsets, mask=True):
    """AFFINE over each segment of axis 0, from running products: the scales are odd, so they have
    inverses modulo 2**32."""
    lifted = [
        np.where(mask, f, e).astype("u4") for f, e in zip(AFFINE.lift(a), IDENTITY, strict=True)
    ]
    scale, shift, count = (
        np.insert(f, 0, e, axis=0) for f, e in zip(lifted, IDENTITY, strict=True)
    )
    product = np.cumprod(scale, axis=0, dtype="u4")
    inverse = product.copy()
    for _ in range(4):  # Newton's method doubles the correct bits, of which there are 3 at first.
        inverse *= 2 - product * inverse
    shifts, counts = np.cumsum(shift * inverse, axis=0, dtype="u4"), np.cumsum(count, axis=0)
    start, stop = offsets[:-1], offsets[1:]
    folded = (
        product[stop] * inverse[start],
        product[stop] * (shifts[stop] - shifts[start]),
        counts[stop] - counts[start],
    )
    return [field.astype("i4") for field in folded]


def by_segment(monoid, offsets, a, device, **keywords):
    values = monoid.lift(gr.lazy(put(a, device)))
    return gr.reduce_by_segment(put(offsets, device), values, monoid.op, **keywords)


@pytest.mark.parametrize("name", MONOIDS)
def test_each_segment_is_folded_in_order(device, name):
    monoid = MONOIDS[name]
    offsets = np.cumsum([2, 1, 2, 3, 31, 32, 33, 1, 511, 513, 1, 1, 2_050, 7])
    a = sample("i4", offsets[-1] + 3)
    expected = [monoid.fold(a[start:stop]) for start, stop in itertools.pairwise(offsets)]
    fields = [np.array(field) for field in zip(*expected, strict=True)]
    monoid.check(by_segment(monoid, offsets, a, device), fields)


@pytest.mark.parametrize("columns", [(), (3,), (70,)], ids=str)
def test_any_mix_of_lengths_in_large_and_small_blocks(device, columns):
    for label, lengths in lengths_to_try(600 if columns else 6_000):
        offsets = np.cumsum([3, *lengths])
        a = sample("i4", (offsets[-1] + 2, *columns))
        mask = sample("?", a.shape, seed=1)
        expected, masked = affine_by_segment(a, offsets), affine_by_segment(a, offsets, mask)
        for path in itertools.islice(paths(device), 2):
            for order in "CF"[: a.ndim]:
                with case(label, path, order):
                    arguments = AFFINE, offsets, a.copy(order), device
                    AFFINE.check(by_segment(*arguments, fill_value=IDENTITY), expected)
                    got = by_segment(*arguments, where=put(mask, device), initial=IDENTITY)
                    AFFINE.check(got, masked)


@pytest.mark.huge
def test_segments_that_cross_many_pieces(device):
    for label, lengths in lengths_to_try(400_000):
        offsets = np.cumsum([50_000, *lengths])
        a = sample("i4", offsets[-1] + 50_000)
        with case(label):
            got = by_segment(AFFINE, offsets, a, device, fill_value=IDENTITY)
            AFFINE.check(got, affine_by_segment(a, offsets))


def test_segments_along_a_middle_axis(device):
    a, offsets = sample("i4", (4, 300, 5)), np.array([0, 1, 100, 299])
    expected = affine_by_segment(np.moveaxis(a, 1, 0), offsets)
    got = by_segment(AFFINE, offsets, a[::-1].copy()[::-1], device, axis=1)
    AFFINE.check(got, [np.moveaxis(field, 0, 1) for field in expected])


def test_an_empty_segment_takes_fill_value_or_else_initial(device):
    offsets, x = put(np.array([0, 2, 2, 3]), device), put(np.array([1, 2, 3]), device)

    def first(a, b):
        return a

    check(gr.reduce_by_segment(offsets, x, first, fill_value=-1), [1, -1, 3])
    check(gr.reduce_by_segment(offsets, x, first, initial=7), [7, 7, 7])
    check(gr.reduce_by_segment(offsets, x, first, initial=7, fill_value=-1), [7, -1, 7])
    check(gr.reduce_by_segment(offsets * 0, x[:0], first, fill_value=-1), [-1, -1, -1])
    check(gr.reduce_by_segment(offsets[:1], x, first), np.empty(0, int))
    with pytest.raises(ValueError, match="initial"):
        gr.reduce_by_segment(offsets, x, first)


def test_runs_of_keys(device):
    lengths = np.array([127, 1, 1, 895, 1_025, 2_047, 1, 20_000, 3])
    offsets, names = np.cumsum([0, *lengths]), np.array([4, 2, 4, 0, 1, 0, 9, 3, 4], "i1")
    a = sample("i4", offsets[-1])
    values = AFFINE.lift(gr.lazy(put(a, device)))
    keys, got = gr.reduce_by_key(put(np.repeat(names, lengths), device), values, AFFINE.op)
    check(keys, names)
    AFFINE.check(got, affine_by_segment(a, offsets))


def test_the_same_bits_on_every_run_and_with_any_number_of_threads(device):
    n = 60_000 if EMULATED else 1_000_000
    rng = np.random.default_rng(0)
    x, offsets = put(rng.normal(size=n).astype("f4"), device), np.unique(rng.integers(0, n, 50))
    totals = {bits(gr.reduce_by_segment(offsets, x, lambda p, q: p + q)) for _ in thread_counts()}
    assert len(totals) == 1

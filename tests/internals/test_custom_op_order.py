"""On a GPU a custom op is applied in one tree, whatever kernel runs it.

The ops here are far from associative, so that any other grouping gives other bits.
"""

import itertools
from functools import partial

import numpy as np
import pytest
from support import DTYPES, EMULATED, case, check, layouts, put, sample

import gpured as gr
from gpured._check.gpu_paths import tuned
from gpured._check.tiers import assert_same_bits, compile_together, counted

SMALL = {"log2_threads": 3, "unsplit_batches": 2, "split_pieces": 1}
SETTINGS = [{}, SMALL | {"piece_tiles": 1}, SMALL | {"split_pieces": 3, "piece_tiles": 16}]


def lift(v):
    return v, v >> 5


def scramble(a, b):
    return a[0] * 69_069 + (b[1] ^ b[0] >> 3), (a[1] ^ b[0]) * 1_664_525 + b[1] + 1


def in_tree(a, kept=True):
    """The tree over axis 0: its fields, which are zero where nothing is kept."""
    fields, filled = lift(a), np.broadcast_to(kept, a.shape)
    while len(filled) > 1:
        padding = [(0, len(filled) % 2)] + [(0, 0)] * (a.ndim - 1)
        *fields, filled = (np.pad(x, padding) for x in (*fields, filled))
        left, right = [f[::2] for f in fields], [f[1::2] for f in fields]
        fields = [
            np.where(filled[::2], np.where(filled[1::2], both, p), q)
            for both, p, q in zip(scramble(left, right), left, right, strict=True)
        ]
        filled = filled[::2] | filled[1::2]
    return [np.where(filled[0], field[0], 0) for field in fields]


def in_tree_by_segment(a, offsets, kept):
    """Each segment keeps its place within the least node that holds it."""
    results = []
    for start, stop in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
        first = start & -(1 << (start ^ max(stop - 1, start)).bit_length())
        inside = np.zeros((stop + 1 - first, *a.shape[1:]), bool)
        inside[start - first : -1] = kept[start:stop]
        results.append(in_tree(a[first : stop + 1], inside))
    return np.moveaxis(results, 1, 0)


def check_in_every_setting(call, expected, *arguments, **keywords):
    for mode, settings in itertools.product(["off", "wait"], SETTINGS):
        with case(mode, settings), gr.compiling(mode), tuned(**settings):
            with counted() as launches:
                results = call(*arguments, **keywords)
            assert bool(launches["compiled"]) == (mode == "wait")
            for got, field in zip(results, expected, strict=True):
                check(got, field)


def some_kept(shape, share):
    kept = np.random.default_rng(0).random(shape) < share
    kept[np.arange(shape[1]) * 7 % shape[0], np.arange(shape[1])] = True
    return kept


def test_long_rows_at_any_alignment(gpu):
    a = sample("u4", 40_000)
    x = put(a, gpu)
    for index in np.s_[:512, :513, 1:1_537, :3_584, 3:5_000, ::-3, :]:
        with case(index):
            check_in_every_setting(gr.mapreduce, in_tree(a[index]), lift, scramble, x[index])


def test_short_rows(gpu):
    for length in [3, 17] if EMULATED else [*range(1, 70), 100, 200, 257, 1_000]:
        a = sample("u4", (length, 150))
        x = put(a.T.copy(), gpu)
        with case(length):
            check_in_every_setting(gr.mapreduce, in_tree(a), lift, scramble, x, axis=1)


def test_columns(gpu):
    shapes = [(9, 40), (47, 70), (700, 33), (2_100, 3)]
    if not EMULATED:
        shapes += [(n, width) for n in (2, 5, 100, 9_001) for width in (2, 7, 16, 300)]
    for shape in shapes:
        a = sample("u4", shape)
        x = put(a, gpu)
        with case(shape):
            check_in_every_setting(gr.mapreduce, in_tree(a), lift, scramble, x, axis=0)


def test_several_reduced_axes(gpu):
    for shape in [(3, 2, 1_101), (40, 3, 21)]:
        a = sample("u4", shape)
        expected = in_tree(np.moveaxis(a, 1, 2).reshape(-1, shape[1]))
        for how, view in ({"C": a} if EMULATED else layouts(a)).items():
            x = put(view, gpu)
            with case(shape, how):
                check_in_every_setting(gr.mapreduce, expected, lift, scramble, x, axis=(0, 2))


def test_masked_elements_keep_their_places(gpu):
    for shape, order in [((5_000, 2), "F")] + [((300, 40), "C")] * (not EMULATED):
        for share in (0.003, 0.6):
            a, kept = sample("u4", shape), some_kept(shape, share)
            x, where = put(a.copy(order), gpu), put(kept.copy(order), gpu)
            with case(shape, share):
                check_in_every_setting(
                    gr.mapreduce, in_tree(a, kept), lift, scramble, x, axis=0, where=where
                )


@pytest.mark.parametrize(
    ("columns", "share"),
    [((), 1), ((), 0.3), ((33,), 1)] + [((3,), 1), ((3,), 0.3), ((70,), 0.3)] * (not EMULATED),
    ids=str,
)
def test_segments_keep_their_places(gpu, columns, share):
    rng, long = np.random.default_rng(0), 300 if columns and EMULATED else 9_000
    ragged = [rng.integers(0, most, 40) for most in (3, 60, long // 30)]
    lengths = [*ragged[0], *ragged[1], long, *[0] * 600, *ragged[2], 2 * long, 1]
    offsets = np.cumsum([long // 4, *lengths])
    a = sample("u4", (offsets[-1] + long // 4, *columns))
    kept = rng.random(a.shape) < share
    where = {"where": put(kept, gpu)} if share < 1 else {}
    arguments = put(offsets, gpu), lift(gr.lazy(put(a, gpu))), scramble
    expected = in_tree_by_segment(a, offsets, kept)
    check_in_every_setting(gr.reduce_by_segment, expected, *arguments, fill_value=(0, 0), **where)


@pytest.mark.huge
def test_outputs_in_many_pieces(gpu):
    for shape in [(9_000_017, 1), (1_500_009, 3), (4_001, 2_700), (70, 100_003)]:
        a = sample("u4", shape)
        expected = in_tree(a)
        for view, axis in [(a, 0), (a.T.copy(), 1)]:
            x = put(view, gpu)
            with case(view.shape):
                check_in_every_setting(gr.mapreduce, expected, lift, scramble, x, axis=axis)


@pytest.mark.huge
def test_segments_across_many_pieces(gpu):
    offsets = np.cumsum([70_000, *np.random.default_rng(0).zipf(1.3, 400) % 500_000, 3_000_000])
    a = sample("u4", offsets[-1] + 9)
    expected = in_tree_by_segment(a, offsets, np.ones(a.shape, bool))
    arguments = put(offsets, gpu), lift(gr.lazy(put(a, gpu))), scramble
    check_in_every_setting(gr.reduce_by_segment, expected, *arguments, fill_value=(0, 0))


def random_op(rng, dtypes):
    """Each field takes from the others through comparisons, which any two dtypes allow."""
    count = len(dtypes)
    choices = rng.integers(0, [4, count, count], (count, 3))
    weight = rng.uniform(0.3, 0.7)

    def blend(kind, p, q):
        if p.dtype == bool:
            return p ^ q if kind % 2 else p & ~q
        if p.dtype.kind in "iu":
            return [p * 3 + q, p // 2 - q, p ^ q >> 1, np.maximum(p, q) + p][kind]
        return [p * weight + q, p - q * weight, np.sin(p.real) + q, p / (abs(q) + 1) + q][kind]

    def op(a, b):
        return tuple(
            np.where(a[i].real <= b[j].real, blend(kind, p, q), blend(kind, q, p)).astype(p.dtype)
            for p, q, (kind, i, j) in zip(a, b, choices, strict=True)
        )

    return op


def random_call(seed, device):
    rng = np.random.default_rng(seed)
    dtypes = [DTYPES[i] for i in rng.integers(0, len(DTYPES), rng.choice([1, 2, 2, 3, 5, 16]))]
    ndim, size = rng.integers(1, 4), 2 ** rng.uniform(6, 13 if EMULATED else 19)
    shape = tuple(np.ceil(size ** rng.dirichlet([0.7] * ndim)).astype(int))
    arrays = []
    for i, dtype in enumerate(dtypes):
        views = list(layouts(sample(dtype, shape, seed + i)).values())
        arrays.append(put(views[rng.integers(len(views)) * (rng.random() < 0.5)], device))
    op = random_op(rng, dtypes)
    keywords = {"where": put(rng.random(shape) < 0.7, device)} if rng.random() < 0.3 else {}
    keywords["initial"] = (0,) * len(dtypes)
    axis, kind = int(rng.integers(ndim)), rng.choice(["axes", "axes", "segment", "key"])
    if kind == "axes":
        axes = tuple({axis, *np.flatnonzero(rng.random(ndim) < 0.3).tolist()})
        return lambda: gr.mapreduce(lambda *fields: fields, op, *arrays, axis=axes, **keywords)
    n = shape[axis]
    ends = np.sort(rng.integers(0, n + 1, 2 + int(n ** rng.random())))
    if kind == "segment":
        return partial(gr.reduce_by_segment, ends, tuple(arrays), op, axis=axis, **keywords)
    keys = put(np.searchsorted(ends, np.arange(n)), device)
    return partial(gr.reduce_by_key, keys, tuple(arrays), op, axis=axis, **keywords)


@pytest.mark.parametrize("first", [0, *(pytest.param(i, marks=pytest.mark.huge) for i in (20, 40))])
def test_random_ops_give_the_same_bits_in_both_tiers(gpu, first):
    calls = {seed: random_call(seed, gpu) for seed in range(first, first + (2 if EMULATED else 20))}
    compile_together(calls.values())
    for seed, call in calls.items():
        with case(seed):
            assert_same_bits(call)

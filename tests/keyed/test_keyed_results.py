"""Keyed reductions against NumPy: every op and dtype, every kind of split, and random calls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import BINARY_OPS, REDUCTIONS, Expected, data_for
from support import DTYPES, EMULATED, bits, case, check, keyed_paths, put, quietly, sample

import gpured as gr

OPS = sorted({*REDUCTIONS, *BINARY_OPS} - {"amin", "amax"})
KINDS = ["key", "segment", "group"]
FILL = 3


class Split:
    """Rows dealt into parts of given lengths, as keys, offsets or labels would say it."""

    def __init__(self, kind, lengths, seed=0, shuffled=True):
        rng, lengths = np.random.default_rng(seed), np.asarray(lengths, np.int64)
        self.kind = kind
        if kind == "key":
            lengths = lengths[lengths > 0]
        self.count = len(lengths)
        self.labels = np.repeat(np.arange(self.count), lengths)
        if kind == "key":
            self.keys = (self.labels % 3).astype(np.int32)
        elif kind == "segment":
            before, after = rng.integers(0, 4, 2)
            self.keys = before + np.concatenate([[0], np.cumsum(lengths)])
            self.labels = np.pad(self.labels, (before, after), constant_values=-1)
        else:
            self.labels = np.pad(self.labels, (0, 3), constant_values=-1)
            self.labels = rng.permutation(self.labels) if shuffled else self.labels
            self.keys = self.labels.astype(np.int32 if seed % 2 else np.int64)
        self.n_rows = len(self.labels)

    def reduce(self, values, op, device, **keywords):
        keys = put(self.keys, device)
        if self.kind == "key":
            return gr.reduce_by_key(keys, values, op, return_keys=False, **keywords)
        if self.kind == "segment":
            return gr.reduce_by_segment(keys, values, op, **keywords)
        return gr.reduce_by_group(keys, values, op, size=self.count, **keywords)

    def agree(self, op, values, device, axis=0, keep=None, fills=True):
        """Asserts that each part gives what NumPy gives for its rows, or FILL for none."""
        rows_first = np.moveaxis(values, axis, 0)
        keywords = {"axis": axis, "fill_value": FILL if fills else None}
        labels = self.labels
        if keep is not None:
            labels = np.where(keep, labels, -1)
            keywords["where"] = put(keep.reshape(-1, *[1] * (values.ndim - 1 - axis)), device)
        parts = [np.flatnonzero(labels == part) for part in range(self.count)]
        expected = [Expected(op, rows_first[rows], axis=0) if len(rows) else None for rows in parts]
        whole = Expected(op, np.ones((1,), values.dtype), axis=0)
        refusals = [e.values for e in [whole, *expected] if e and isinstance(e.values, type)]
        if op == "logsumexp" and values.dtype.kind == "c":
            refusals = [TypeError]  # As an op it has one pass, and a complex one takes two.
        with quietly():
            if refusals:
                with pytest.raises(refusals[0]):
                    self.reduce(put(values, device), op, device, **keywords)
                return
            got = gr.asnumpy(self.reduce(put(values, device), op, device, **keywords))
        assert got.shape == (*values.shape[:axis], self.count, *values.shape[axis + 1 :])
        assert got.dtype == whole.dtype
        for part, result in enumerate(np.moveaxis(got, axis, 0)):
            with case(f"part {part}"):
                if expected[part] is None:
                    check(result, np.full(result.shape, FILL, got.dtype))
                    continue
                if "arg" in op:
                    expected[part].values = parts[part][expected[part].values]
                expected[part].check_result(result)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_op_on_every_dtype(device, kind, op):
    split = Split(kind, [5, 0, 700, 3, 40])
    turn = OPS.index(op) % 4
    for dtype in DTYPES[turn::4] if EMULATED else DTYPES:
        with case(dtype):
            split.agree(op, data_for(op, dtype, split.n_rows), device)


@pytest.mark.parametrize("op", ["sum", "prod", "nanmax", "argmin", "var", "logsumexp"])
@pytest.mark.parametrize("kind", KINDS)
def test_states_survive_every_path(device, kind, op):
    split = Split(kind, [2, 1500, 0, 30, 7, 600], seed=1)
    for dtype in ("f4", "c16") if op in ("prod", "argmin") else ("f4",):
        values = data_for(op, dtype, (split.n_rows, 3))
        for path in keyed_paths(device):
            with case(dtype, path):
                split.agree(op, values[:, 0], device)
                split.agree(op, values, device, keep=np.arange(split.n_rows) % 5 > 0)


def _lengths(rng):
    return {
        "ones": np.ones(5000, int),
        "fours": np.full(1300, 4),
        "hundreds": np.full(70, 100),
        "one giant": [40_000],
        "several long": [9000, 3, 12_000, 4500, 10_000],
        "tile edges": [511, 1, 512, 513, 1023, 1, 1024, 255, 257, 128, 16, 17, 96, 97, 4095],
        "mostly empty": rng.integers(0, 9, 6000) * (rng.random(6000) < 0.02),
        "all empty": np.zeros(3000, int),
        "power law": np.minimum(rng.pareto(0.9, 1200), 5000).astype(int),
        "one hot": [*rng.integers(0, 4, 600), 9000, *rng.integers(0, 4, 600)],
        "mostly tiny": [*rng.integers(0, 6, 900), 33, 32, 200, *rng.integers(0, 3, 900), 1000],
        "tiny, then long": [*np.ones(40_000, int), 8193],
        "nothing": [],
    }


LENGTHS = _lengths(np.random.default_rng(2))


@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize("kind", [*KINDS, "sorted group"])
def test_every_row_reaches_its_own_result(device, kind, name):
    split = Split(kind.split()[-1], LENGTHS[name], seed=len(name), shuffled=kind == "group")
    values = sample("i4", split.n_rows)
    totals = np.zeros(split.count + 1, np.int64)
    np.add.at(totals, split.labels, values)
    for path in keyed_paths(device):
        with case(path):
            check(split.reduce(put(values, device), "add", device), totals[:-1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("op", ["sum", "nansum", "mean", "nanmean", "min", "nanmax"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_ops_with_kernels_of_their_own(device, kind, op, dtype):
    split = Split(kind, [3, 2000, 16, 1, 90, 511, 1, 700])
    for shape in [(), (2,), (40,)]:
        with case(shape):
            split.agree(op, data_for(op, dtype, (split.n_rows, *shape)), device, fills=False)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("op", ["sum", "nansum", "mean", "min", "max"])
def test_segments_of_a_few_rows(device, op, dtype):
    split = Split("segment", [*np.arange(200) % 6 + 1, 16, 17, 32, 33, 150], seed=1)
    values = data_for(op, dtype, split.n_rows)
    for offsets_dtype in ("i4", "i8"):
        split.keys = split.keys.astype(offsets_dtype)
        split.agree(op, values, device, fills=False)


@pytest.mark.parametrize("width", [2, 3, 8, 17, 33, 300])
@pytest.mark.parametrize("kind", KINDS)
def test_columns_in_any_layout(device, kind, width):
    split = Split(kind, [1, 0, 70, 2, 19, 0, 150 + 2000 // width], seed=width)
    values = sample("f4", (split.n_rows, width))
    totals = np.zeros((split.count + 1, width), np.float32)
    np.add.at(totals, split.labels, values)
    for path in keyed_paths(device):
        for order in "CF":
            with case(path, order):
                x = put(np.asarray(values, order=order), device)
                check(split.reduce(x, "add", device), totals[:-1])
                check(split.reduce(x.T[::-1], "add", device, axis=-1), totals[:-1].T[::-1])


@given(data=st.data())
def test_random_calls_agree_with_numpy(device, data):
    draw = data.draw
    length = st.integers(0, 4) | st.integers(0, 40) | st.integers(0, 700)
    seed = draw(st.integers(0, 99))
    split = Split(draw(st.sampled_from(KINDS)), draw(st.lists(length, max_size=7)), seed)
    op, dtype = draw(st.sampled_from(OPS)), draw(st.sampled_from(DTYPES))
    shape = draw(st.lists(st.integers(1, 5), max_size=2))
    axis = draw(st.integers(0, len(shape)))
    shape.insert(axis, split.n_rows)
    values = np.asarray(data_for(op, dtype, shape, seed), order=draw(st.sampled_from("CF")))
    values = np.flip(values, draw(st.sampled_from([(), 0, -1])))
    keep = np.random.default_rng(seed).random(split.n_rows) < 0.7 if draw(st.booleans()) else None
    split.agree(op, values, device, axis, keep)


@pytest.mark.parametrize("kind", KINDS)
def test_special_values(device, kind):
    split = Split(kind, [3] * 7, shuffled=False)
    inf, nan = np.inf, np.nan
    parts = [1, nan, 2, inf, 1, 2, -inf, inf, 0, -inf, -inf, -inf, 0, -0.0, 0, 5, 5, 5, 7, nan, nan]
    for dtype in ("f4", "f8"):
        values = np.zeros(split.n_rows, dtype)
        values[split.labels >= 0] = parts
        for op in "sum prod min max argmin argmax nanmax nanmean var logsumexp vector_norm".split():
            with case(dtype, op):
                split.agree(op, values, device)


@pytest.mark.parametrize("kind", KINDS)
def test_statistics_keep_their_range_and_their_digits(device, kind):
    split = Split(kind, [3000, 2, 900])
    noise = np.random.default_rng(3).normal(size=split.n_rows)
    split.agree("vector_norm", noise * 10.0 ** (300 - 300 * split.labels.clip(0)), device)
    split.agree("logsumexp", noise + 1e4, device)
    spread = (1e4 + noise / 100).astype("f4")
    expected = [spread[split.labels == part].astype("f8").var() for part in range(3)]
    check(split.reduce(put(spread, device), "var", device), expected, "f4", eps=8)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("kind", ["key", "segment"])
def test_long_sums_stay_accurate(device, kind, dtype):
    length = 2**14 if EMULATED else 2**19
    split = Split(kind, [length, 3, length])
    tenth = np.array(0.1, dtype)
    got = split.reduce(gr.full(split.n_rows, tenth, device=device), "add", device)
    check(got, np.longdouble(tenth) * np.array([length, 3, length]), dtype, eps=8)


@pytest.mark.parametrize("kind", ["key", "segment"])
def test_200_runs_give_one_bit_pattern(gpu, kind):
    rng = np.random.default_rng(4)
    split = Split(kind, np.minimum(rng.pareto(0.8, 50 if EMULATED else 20_000), 1e6).astype(int))
    split.keys = put(split.keys, gpu)
    values = put(rng.lognormal(0, 8, split.n_rows) * rng.choice([-1, 1], split.n_rows), gpu)
    reduce = gr.reduce_by_segment if kind == "segment" else lambda *a: gr.reduce_by_key(*a)[1]
    for x, op in [(values.astype("f4"), "add"), (values, "add"), (values, "var")]:
        assert len({bits(reduce(split.keys, x, op)) for _ in range(3 if EMULATED else 200)}) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_thread_count_leaves_the_bits_alone(kind):
    rng = np.random.default_rng(5)
    split = Split(kind, rng.integers(0, 60_000, 30))
    values = rng.lognormal(0, 8, split.n_rows)
    before, patterns = gr.get_num_threads(), set()
    try:
        for threads in (1, 2, 5):
            gr.set_num_threads(threads)
            patterns.add(bits(split.reduce(values, "var", "cpu")))
    finally:
        gr.set_num_threads(before)
    assert len(patterns) == 1

"""`gr.lazy(v)[indices]`, fused into each kind of call that can read it."""

import pickle
import tracemalloc

import numpy as np
import pytest
from support import DTYPES, INTEGERS, case, check, keyed_paths, paths, put, sample, widen

import gpured as gr
from gpured._check.tiers import counted

RNG = np.random.default_rng(0)
V, INDEX = sample("f4", 50), RNG.integers(-50, 50, (7, 300)).astype("i4")
OFFSETS, LABELS = np.array([0, 0, 20, 21, 300]), RNG.integers(0, 4, 300)


def first_and_last(a, b):
    return a[0], b[1]


def accumulated(e):
    total = gr.Accumulator("max", axis=0)
    total.update(e[:3])
    total.update(e[3:])
    return total.result()


def stored_in_out(e):
    out = gr.zeros(e.shape, e.dtype, device=gr.asarray(e[:0]).device)
    return np.add(e, 1, out=out)


# Each takes an Expr of the shape of INDEX, and reads all of it.
READERS = {
    "store": lambda e: (e * 2).compute(),
    "out": stored_in_out,
    "whole": gr.sum,
    "rows": lambda e: gr.argmax(e, axis=1),
    "columns": lambda e: gr.min(e, axis=0),
    "tuple": lambda e: gr.reduce(("sum", "logsumexp", "argmin"), e.T)[2],
    "fsum": lambda e: gr.fsum(e * 1e30 + e),
    "where": lambda e: gr.sum(gr.constant(1, e.shape), where=e > 0),
    "custom": lambda e: gr.mapreduce(lambda x: (x, x), first_and_last, e, axis=1)[1],
    "segments": lambda e: gr.reduce_by_segment(OFFSETS, e, axis=1),
    "custom segments": lambda e: gr.reduce_by_segment(OFFSETS[1:], e, lambda a, b: b, axis=1),
    "groups": lambda e: gr.reduce_by_group(LABELS, e, "max", axis=1),
    "labels": lambda e: gr.reduce_by_group((e[3] > 0).astype(int), e, axis=1),
    "runs": lambda e: gr.reduce_by_key(LABELS, e, axis=1)[1],
    "keys": lambda e: gr.reduce_by_key(e[3], LABELS)[0],
    "accumulator": accumulated,
    "mask": lambda e: np.argwhere(e > 0),
    "vector mask": lambda e: np.flatnonzero(e[3] > 0),
}


@pytest.mark.parametrize("name", READERS)
def test_every_reader_fuses_it_and_names_a_bad_index(device, name):
    read, v = READERS[name], gr.lazy(put(V, device))
    check(read(v[put(INDEX, device)]), gr.asnumpy(read(gr.lazy(put(V[INDEX], device)))))
    bad = INDEX.copy()
    bad[3, 299] = -51
    with pytest.raises(IndexError, match=r"^index -51 is out of bounds for axis 0 with size 50$"):
        read(v[put(bad, device)])


def test_every_dtype_of_table_and_index(device):
    for i, dtype in enumerate(DTYPES * 2):
        a, index = sample(dtype, 100)[::-1], (INDEX[0] + 50).astype(INTEGERS[i % len(INTEGERS)])
        with case(dtype, index.dtype):
            e = gr.lazy(put(a, device))[put(index, device)]
            check(e, a[index])
            check(e + e, a[index] + a[index])


def test_on_every_path(device):
    e, want = gr.lazy(put(V, device))[put(INDEX, device)], widen(V[INDEX])
    for path in paths(device):
        with case(path):
            total, largest = gr.reduce(("sum", "argmax"), e, axis=0)
            check(total, want.sum(0), "f4")
            check(largest, want.argmax(0))
    for path in keyed_paths(device):
        with case(path):
            sums = gr.reduce_by_segment(OFFSETS[1:], e[0] * e[1])
            check(sums, np.add.reduceat(want[0] * want[1], OFFSETS[1:-1]), "f4")


def test_a_tuple_in_several_passes_keeps_each_table():
    a, b = sample("f8", 50), sample("f8", 60, 1)
    index = np.resize(INDEX, 400_000)
    x, y = gr.lazy(a)[index] * 3, gr.lazy(b)[index] + 2
    got = gr.mapreduce(lambda p, q: (p, q), ("sum", "logsumexp"), x, y)
    assert got == (gr.sum(gr.lazy(a[index]) * 3), gr.logsumexp(gr.lazy(b[index]) + 2))


def test_the_partial_tile_raises_no_false_alarm(device):
    """A GPU maps zeros past the end of the indices, and here those would be out of range."""
    index = put(np.arange(1000, 1037), device)
    check(gr.sum(gr.lazy(put(V, device))[gr.lazy(index) - 1000]), widen(V)[:37].sum(), "f4")


def test_an_expression_of_any_operands_can_be_gathered(device):
    a, row, column = sample("f8", (4, 5)), sample("f8", 5, 1), sample("f8", (4, 1), 2)
    e = gr.lazy(put(a, device)) * put(row, device) - column + gr.counting(20).reshape(4, 5)
    want = a * row - column + np.arange(20).reshape(4, 5)
    for key in ([3, -1], np.s_[:, [[0], [4]]], np.s_[[1, 2], [4, 0]], want > 3):
        check(e[key], want[key])
    check(e[[2, 1, 0]][:, [4, 4, 1]].T[::-1, None], want[[2, 1, 0]][:, [4, 4, 1]].T[::-1, None])


def test_an_index_is_checked_though_no_operand_needs_it(device):
    for e in (
        gr.constant(2, (5, 1), device=device),
        gr.lazy(gr.broadcast_to(put(2, device), (5, 1))),
    ):
        check(e[[4, -5], [0, -1]], [2, 2])
        for key, message in [([5], "5 .* axis 0"), (np.s_[0, [1]], "1 .* axis 1")]:
            with pytest.raises(IndexError, match=message):
                gr.sum(e[key])


def test_a_vector_of_one_element_or_of_one_repeated(device):
    for x in (put([7], device), gr.broadcast_to(put(7, device), (3,))):
        check(x[put([[0, -1]], device)], [[7, 7]])
        check(gr.lazy(x)[put(0, device)], 7)
        with pytest.raises(IndexError, match=f"index 3 .* axis 0 with size {x.size}"):
            x[put([0, 3], device)]


def test_it_reads_its_arrays_when_it_runs(device):
    v, index = put(V, device), put([0, 99], device)
    e = gr.lazy(v)[index]
    index[1], v[1] = 1, 9
    check(e, [V[0], 9], "f4")


def test_a_bad_index_leaves_out_unchanged(device):
    out = gr.ones(2, "f4", device=device)
    e = gr.lazy(put(V, device))[[[0], [50]]]
    with pytest.raises(IndexError):
        gr.sum(e, axis=1, out=out)
    with pytest.raises(IndexError):
        out[...] = e[:, 0]
    check(out, [1, 1], "f4")


def test_cross_entropy_and_a_sparse_product_make_no_temporary():
    n = 200_000
    logits, labels = sample("f4", (n, 4)), RNG.integers(0, 4, n)
    data, columns = sample("f4", n), RNG.integers(0, 50, n)
    tracemalloc.start()
    chosen = gr.sum(gr.lazy(logits)[gr.counting(n), labels])
    product = gr.reduce_by_segment([0, 5, n], data * gr.lazy(V)[columns])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * 2
    check(chosen, widen(logits)[np.arange(n), labels].sum(), "f4")
    check(product, np.add.reduceat(widen(data) * V[columns], [0, 5]), "f4")


def test_a_traced_function_may_index_by_its_arguments(device):
    a, index = sample("f8", (50, 3)), put(INDEX, device)
    x = put(a, device)
    check(
        gr.sum(lambda i: x[i, 2] * gr.lazy(x)[-1 - i, i % 3], index),
        (a[INDEX, 2] * a[-1 - INDEX, INDEX % 3]).sum(),
    )
    for f in (lambda i: x[i], lambda i: x[:, 0][i > 0]):
        with pytest.raises(TypeError, match="one element at a time"):
            gr.sum(f, index)
    with pytest.raises(TypeError, match="custom op cannot index"):
        gr.reduce(lambda p, q: index[0][p] + q, index)


def test_a_pickle_keeps_it_lazy_whatever_becomes_of_the_strides(device):
    a = sample("i2", (6, 8, 4))[::-1, 1::2].transpose(2, 0, 1)
    e = (gr.lazy(put(a, device)) + gr.counting(4))[[3, -4], :, put([[1], [2]], device)]
    want = (a + np.arange(4))[[3, -4], :, [[1], [2]]]
    check(pickle.loads(pickle.dumps(e))[1:].T, want[1:].T)
    with pytest.raises(IndexError, match="index 6 is out of bounds for axis 1"):
        pickle.loads(pickle.dumps(gr.lazy(put(a, device))[:, [6]])).compute()


def test_a_host_table_may_lie_in_any_way(device):
    packed = np.zeros((5, 3), [("pad", "u1"), ("x", "f8")])["x"]
    packed[...] = sample("f8", (5, 3))
    index = put([4, 0, -2], device)
    for a in (
        packed,
        packed.astype(">f8")[::-1],
        packed.astype(">c8"),
        packed.astype(">i2").T.copy().T,
    ):
        check(gr.lazy(a)[index], a[[4, 0, -2]].astype(a.dtype.newbyteorder("=")))
        check(gr.lazy(a[:, 1])[index], a[[4, 0, -2], 1].astype(a.dtype.newbyteorder("=")))


def test_streamed_indices(gpu, monkeypatch):
    monkeypatch.setenv("GPURED_STREAM_BYTES", "16384")
    check(gr.sum(gr.lazy(V)[INDEX], device=gpu), widen(V)[INDEX].sum(), "f4")
    with pytest.raises(IndexError, match="index 50 "):
        gr.sum(gr.lazy(V)[np.append(INDEX, 50)], device=gpu)


def test_dask_indices():
    da = pytest.importorskip("dask.array")
    index = da.from_array(INDEX, (3, 100))
    check(gr.sum(gr.lazy(V)[index], axis=0).compute(), widen(V)[INDEX].sum(0), "f4")
    with pytest.raises(IndexError, match="out of bounds"):
        gr.sum(gr.lazy(V[:20])[index]).compute()
    with pytest.raises(TypeError, match="Dask array cannot be indexed"):
        gr.lazy(index)[[0, 1]]


def test_a_compiled_gather_names_a_bad_index(gpu):
    v, index = gr.lazy(put(V, gpu)), put(INDEX.astype("u4") % 50, gpu)
    with gr.compiling("wait"), counted() as counts:
        check(gr.sum(v[index]), widen(V)[gr.asnumpy(index)].sum(), "f4")
        index[6, 299] = 2**32 - 1
        with pytest.raises(IndexError, match="index 4294967295 is out"):
            gr.sum(v[index])
    assert counts["compiled"] >= 2

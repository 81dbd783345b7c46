"""`histogram`, `histogram2d`, `histogramdd` and `histogram_bin_edges`."""

import math
import tracemalloc

import numpy as np
import pytest
from support import (
    EMULATED,
    FLOATS,
    INTEGERS,
    axis_subsets,
    bits,
    case,
    check,
    histogram_paths,
    layouts,
    put,
    quietly,
    sample,
    thread_counts,
    widen,
)

import gpured as gr

inf, nan = np.inf, np.nan


def by_comparing(a, edges, axis=None, weights=1):
    """Each bin is a mask, so this shares no arithmetic with any histogram."""
    a, edges = widen(a)[..., None], widen(edges)
    inside = (a >= edges[:-1]) & (a < edges[1:])
    inside[..., -1] |= a[..., 0] == edges[-1]
    axis = tuple(range(a.ndim - 1)) if axis is None else axis
    return np.where(inside, widen(weights)[..., None], 0).sum(axis)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_every_dtype(device, dtype):
    a = sample(dtype, 700)
    x, known = put(a, device), a.astype("f4") if dtype.name == "bfloat16" else a
    for arguments in [(), (7, (-3, 100)), ([-inf, -2.3, 0, 0, 1, 77.5, 1e300],), ([-5, 0, 9, 99],)]:
        with case(arguments):
            counts, edges = np.histogram(x, *arguments)
            assert (type(counts), counts.device, edges.device) == (gr.Array, x.device, x.device)
            check(edges, np.histogram_bin_edges(known, *arguments))
            check(counts, by_comparing(a, gr.asnumpy(edges)))


def test_random_shapes_axes_and_bins_on_every_path(device):
    rng = np.random.default_rng(0)
    for path in histogram_paths(device):
        for turn in range(8 if EMULATED and device != "cpu" else 30):
            shape = tuple(rng.permutation([rng.choice([1, 33, 257, 530]), *rng.integers(1, 7, 2)]))
            a = list(layouts(sample(rng.choice(["f4", "f8", "f2"]), shape, turn)).values())[
                turn % 7
            ]
            a[sample("u1", shape) < 9] = rng.choice([nan, -nan, inf, -inf])
            n_bins = int(rng.choice([1, 2, 31, 64, 300]))
            edges = np.linspace(-3, 3.5, n_bins + 1)
            edges = np.sort(sample("f8", n_bins + 1, turn)) if rng.random() < 0.5 else edges
            axis = axis_subsets(3)[rng.integers(8)]
            w = sample(rng.choice(["f4", "f8", "i8"]), shape, 1) if turn % 3 == 0 else None
            with case(path, turn, shape, axis, n_bins):
                weights = None if w is None else put(w, device)
                counts, _ = gr.histogram(put(a, device), edges, weights=weights, axis=axis)
                want = by_comparing(a, edges, axis, 1 if w is None else w)
                check(counts, want, "i8" if w is None else w.dtype)


@pytest.mark.parametrize("n", [1, 15, 16, 17, 511, 513, 4095, 4096, 4097, 20_000])
def test_sizes_around_the_edges_of_tiles(device, n):
    for dtype in ("f4", "f8"):
        a = sample(dtype, n + 1)[1:]
        check(gr.histogram(put(a, device), 16, (-4, 4))[0], np.histogram(a, 16, (-4, 4))[0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_at_and_beside_every_edge(device, dtype):
    for n_bins, span in [
        (30, (0.1, 0.7)),
        (997, (-3.3, 41.9)),
        (5, (1e6, 1e6 + 1)),
        (20_000, (0, 9)),
    ]:
        for edges in (np.linspace(*span, n_bins + 1, dtype=dtype), np.linspace(*span, n_bins + 1)):
            near = edges.astype(dtype)
            a = np.concatenate([np.nextafter(near, -inf), near, np.nextafter(near, inf)])
            check(gr.histogram(put(a, device), edges)[0], np.histogram(a.astype("f8"), edges)[0])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_infinities_are_in_no_even_bin(device, dtype):
    x = put(np.array([nan, -nan, inf, -inf, 0, 2], dtype), device)
    check(gr.histogram(x, 2, (0, 2))[0], [1, 1])
    check(gr.histogram(x, 2, (0, 2), weights=gr.counting(6))[0], [4, 5])


def test_edges_at_the_ends_of_a_dtype(device):
    x = put(np.array([-inf, -3e38, -0.0, 0, 1e-45, 3e38, inf, nan], "f4"), device)
    for edges, want in [
        ([-inf, 0, inf], [2, 5]),
        ([-1e300, 0, 1e300], [1, 4]),
        ([-1, -0.0], [2]),
        ([0, inf, inf], [4, 1]),
    ]:
        check(gr.histogram(x, edges)[0], want)
    for dtype in ("i8", "u8"):
        top = np.iinfo(dtype).max
        x = put(np.array([0, top - 2, top - 1, top, top], dtype), device)
        check(gr.histogram(x, np.array([1, top - 1, top, top], dtype))[0], [1, 1, 2])
        check(gr.histogram(x, np.array([-1, 2**63 - 3]))[0], [1 + (dtype == "i8")])


def test_a_range_longer_than_the_largest_float(device):
    for dtype in ("f2", "f4", "f8"):
        top = np.finfo(dtype).max
        x = put(np.array([-top, -1, 0, top], dtype), device)
        for counts, edges in (gr.histogram(x, 2), gr.histogram(x, 2, (-top, top))):
            check(counts, [2, 2])
            check(edges, [-top, 0, top], dtype)
        check(gr.histogram2d(x, x, 2)[0], [[2.0, 0], [0, 2]])


def test_bins_that_do_not_fit_are_refused_before_their_edges_are_made(gpu, monkeypatch):
    if not EMULATED:
        pytest.skip("a real GPU has room for the most bins")
    monkeypatch.setattr(np, "histogram_bin_edges", pytest.fail)
    with pytest.raises(MemoryError):
        gr.histogram(gr.zeros(3, device=gpu), 2**28)


def test_a_map_is_fused(device):
    a, b = sample("f4", (30, 50)), sample("i1", 50)
    x, y = put(a, device), put(b, device)
    check(gr.histogram(np.multiply, x, y, bins=5)[0], np.histogram(a * b, 5)[0])
    z = sample("c16", 300)
    check(gr.histogram(lambda z: (z * z).real, put(z, device))[0], np.histogram((z * z).real)[0])
    check(gr.histogram(gr.counting(100, device=device), 4)[0], [25] * 4)
    check(gr.histogram(gr.lazy(y)[[0, 0, 1]], [b[0], b[0]])[0], [2])
    with pytest.raises(IndexError, match="index 50 "):
        gr.histogram(gr.lazy(y)[[0, 50]], [0, 1])


def test_it_makes_no_copy():
    a = sample("f4", (1000, 1000))
    tracemalloc.start()
    gr.histogram(abs, a.T[::2], bins=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 20


def test_many_bytes(device):
    a = sample("u1", (2, 70_000))
    for axis in (None, 1):
        counts, edges = gr.histogram(put(a, device), 10, (3, 200), axis=axis)
        check(counts, by_comparing(a, gr.asnumpy(edges), axis))


def test_weights_and_density(device):
    a = sample("f8", (3, 200))
    x, edges = put(a, device), [-3, -1, 0, 4]
    for dtype in ("?", "u1", "i8", "f2", "f8", "c8"):
        w = sample(dtype, a.shape, 1)
        want = by_comparing(a, edges, 1, w)
        check(gr.histogram(x, edges, weights=put(w, device), dims=1)[0], want.astype(dtype))
    for w in (None, abs(a), a + 9j):
        want = np.histogram(a, edges, density=True, weights=w)[0]
        check(gr.histogram(x, edges, density=True, weights=w)[0], want, eps=8)
    rows = [np.histogram(row, edges, density=True)[0] for row in a]
    check(gr.histogram(x, edges, density=True, axis=-1)[0], rows, eps=8)
    w = put([inf, 1, nan, -inf], device)
    check(gr.histogram(put([0, 0, 1, 9], device), [0, 1, 2, 3], weights=w)[0], [inf, nan, 0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_bin_keeps_the_accuracy_bound(device, dtype):
    labels = np.minimum(sample("u1", 20_000) % 16, 2)
    w = np.where(labels == 1, 1e-12, 0.1).astype(dtype)
    w[np.argmax(labels == 0)] = 1 / np.finfo(dtype).eps
    want = [math.fsum(w[labels == i]) for i in range(3)]
    for path in histogram_paths(device):
        with case(path):
            sums, _ = gr.histogram(put(labels, device), [0, 1, 2, 9], weights=put(w, device))
            check(sums, want, dtype, eps=8)


def test_threads_do_not_change_the_bits():
    a, w = np.random.default_rng(0).normal(size=(2, 900_000))
    assert len({bits(gr.histogram(a, 50, weights=w)[0]) for _ in thread_counts()}) == 1


@pytest.mark.parametrize("name", "auto doane fd rice scott sqrt stone sturges".split())
def test_estimators(device, name):
    a = np.random.default_rng(0).gamma(2, size=300)
    inputs = [(a, None), (np.append(a, nan), (0.5, 5)), ((a * 3).astype("i2"), None)]
    inputs += [(a, (-2, -1)), (np.ones(5), None), (a[:0], None)]
    for a, span in inputs[: 1 if name == "stone" and device != "cpu" else None]:
        with case(a.dtype, span), quietly():
            want = np.histogram_bin_edges(a, name, span)
            check(np.histogram_bin_edges(put(a, device), name, span), want)


def test_nothing_to_count(device):
    check(gr.histogram(gr.zeros(0, device=device), 2)[0], [0, 0])
    check(gr.histogram(gr.zeros((0, 3), device=device), 2, axis=0)[0], np.zeros((3, 2), int))
    check(gr.histogram(gr.zeros((0, 3), device=device), 2, axis=1)[0], np.zeros((0, 2), int))
    check(gr.histogram(gr.zeros((2, 3), device=device), [1], axis=1)[0], np.zeros((2, 0), int))
    check(gr.histogram(put(5, device), 2)[0], [0, 1])


def test_a_range_may_come_from_the_device(device):
    a = sample("f4", 99)
    x = put(a, device)
    check(gr.histogram(x, 5, (x.min(), x.max()))[0], np.histogram(a, 5)[0])
    check(gr.histogram(a, put([0, 1], device))[0], np.histogram(a, [0, 1])[0])


def test_bad_input(device):
    x = put([1.0, 2.0, nan], device)
    for error, message, arguments in [
        (ValueError, "autodetected range", {}),
        (ValueError, "not finite", {"range": (0, inf)}),
        (ValueError, "max must be larger", {"range": (1, 0)}),
        (ValueError, "increase monotonically", {"bins": [0, 2, 1]}),
        (ValueError, "cannot hold NaN", {"bins": [0, nan]}),
        (ValueError, "must be positive", {"bins": 0, "range": (0, 1)}),
        (ValueError, r"at most 2\*\*30 - 1 bins", {"bins": 10**12}),
        (ValueError, "Too many bins", {"bins": 9, "range": (1, 1 + 4e-16)}),
        (ValueError, "must be 1d", {"bins": [[0, 1]]}),
        (ValueError, "valid estimator", {"bins": "guess"}),
        (ValueError, "same shape", {"weights": [1, 2]}),
        (TypeError, "must be an integer", {"bins": 2.5}),
        (TypeError, "weighted", {"bins": "auto", "weights": x}),
        (np.exceptions.AxisError, "axis 1", {"axis": 1}),
    ]:
        with pytest.raises(error, match=message):
            gr.histogram(x, **arguments)
    with pytest.raises(TypeError, match="real values"):
        gr.histogram(x * 1j)
    with pytest.raises(TypeError, match="mask"):
        gr.histogram(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.warns(RuntimeWarning, match="bool to uint8"):
        check(gr.histogram(x > 1, 2)[0], [2, 1])


def test_numpy_counts_what_only_it_has():
    days = np.arange(5).astype("M8[D]")
    assert gr.histogram(days, days[::2])[0].tolist() == [2, 3]


def test_several_dimensions(device):
    a, w = sample("f4", (900, 3)), sample("f4", 900, 1)
    x = put(a, device)
    for path in histogram_paths(device):
        for keywords in [
            {"bins": (3, [-4, 0, 0.5, 3], 40)},
            {"bins": 4, "range": [(-1, 1), None, (0, 9)], "weights": w},
        ]:
            with case(path, keywords):
                (counts, edges), want = np.histogramdd(x, **keywords), np.histogramdd(a, **keywords)
                for got, expected in zip([counts, *edges], [want[0], *want[1]], strict=True):
                    check(got, expected)
    check(gr.histogramdd(x[:, 0], 5)[0], np.histogramdd(a[:, 0], 5)[0])
    mixed = [a[:, 0], sample("i8", 900) % 9, a[:, 0]]
    check(gr.histogramdd([put(v, device) for v in mixed], 3)[0], np.histogramdd(mixed, 3)[0])
    for bins in (6, (2, 300), [-4, 0, 1, 4]):
        ours = np.histogram2d(x[:, 0], gr.lazy(x)[:, 1] * 2, bins, density=True)
        want = np.histogram2d(a[:, 0], a[:, 1] * 2, bins, density=True)
        for got, expected in zip(ours, want, strict=True):
            check(got, expected, eps=4)


def test_bad_samples(device):
    x = gr.zeros((4, 3), device=device)
    for message, arguments in [
        ("dimension of bins", (x, [2, 2])),
        ("one entry per dimension", (x, 2, [(0, 1)])),
        ("at most 2", (x, 2000)),
        ("same length", ([x[0], x[:, 0]],)),
        ("shape \\(N, D\\)", (x[None],)),
        ("from 1 to 31", (gr.zeros((2, 40), device=device), 1)),
        ("for 4 points", (x, 2, None, None, x[0])),
    ]:
        with pytest.raises(ValueError, match=message):
            gr.histogramdd(*arguments)


def test_streamed(gpu, monkeypatch):
    monkeypatch.setenv("GPURED_STREAM_BYTES", "16384")
    a, w = sample(">f4", (9, 700)), sample("f8", (9, 700), 1)
    for axis in (None, 0, 1):
        counts, edges = gr.histogram(a, 5, weights=w, axis=axis, device=gpu)
        assert type(counts) is type(edges) is np.ndarray
        check(counts, by_comparing(a, edges, axis, w))


def test_dask():
    da = pytest.importorskip("dask.array")
    a, w = sample("f4", (9, 70)), sample("c16", (9, 70), 1)
    x = da.from_array(a, (4, 30))
    for axis in (None, 0, 1):
        counts, edges = gr.histogram(abs, x, bins=5, axis=axis)
        check(counts.compute(), by_comparing(abs(a), edges, axis))
        sums, _ = gr.histogram(x, edges, weights=da.from_array(w, (5, 50)), axis=axis)
        check(sums.compute(), by_comparing(a, edges, axis, w))
    check(gr.histogram(x[0][x[0] > 0], 3)[0].compute(), np.histogram(a[0][a[0] > 0], 3)[0])
    want = np.histogram2d(a[0], a[1], (2, 3), density=True)[0]
    check(gr.histogram2d(x[0], x[1], (2, 3), density=True)[0].compute(), want, eps=4)
    check(gr.histogram_bin_edges(x, "auto"), np.histogram_bin_edges(a, "auto"))
    assert gr.histogram(x.map_blocks(pytest.fail, meta=a), 3, (0, 1))[0].shape == (3,)


@pytest.mark.huge
def test_past_two_to_the_32_elements(gpu):
    n = 2**32 + 1000
    x = gr.zeros(n, "f4", device=gpu)
    x[-3:] = 2.5
    for bins in (3, [0, 0.1, 0.2, 3]):
        check(gr.histogram(x, bins)[0], [n - 3, 0, 3])
    check(gr.histogram(x, 10**6)[0][:: 10**6 - 1], [n - 3, 3])
    check(gr.histogram(x, 2, weights=gr.constant(1.0, n))[0], [n - 3, 3], "f8")
    check(gr.bincount(x.astype("u1")), [n - 3, 0, 3])
    check(gr.searchsorted(x, np.float32([0, 1, 9])), [0, n - 3, n])

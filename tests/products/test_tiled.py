"""The GPU's tiled pattern: every tile, layout and split, and what it keeps of the sums."""

import itertools

import numpy as np
import pytest
from support import bits, case, check, epsilon, layouts, put, quietly, sample, widen

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import TILED_PATHS, tuned
from gpured._memory.place import Place
from gpured._reduce.tiled import Tiled, tiled

TERMS = {"dot": np.multiply, "distance": lambda x, y: (x - y) ** 2}


def each_path():
    for name, settings in TILED_PATHS.items():
        with tuned(**settings), case(name):
            yield


def pairs(term, x, y, device, force=True):
    x, y = put(x, device)[..., None, :], put(y, device)[..., None, :, :]
    return tiled(term, x, y, [x.ndim - 1], Place.of(x), force=force)


def exact(term, x, y):
    with quietly():
        return TERMS[term](widen(x)[..., None, :], widen(y)[..., None, :, :]).sum(-1)


def ranked(sums, k, largest):
    """Ties go to the lowest index, and a NaN ranks highest."""
    keys = np.where(np.isnan(sums), 1e300, np.clip(sums, -1e299, 1e299))
    order = np.argsort(-keys if largest else keys, axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(sums, order, -1), order


@pytest.mark.parametrize(("term", "dtype"), [*itertools.product(TERMS, ["f4", "f8"])])
def test_sizes_on_both_sides_of_a_tile(gpu, term, dtype):
    for n, m, length in [(1, 1, 1), (33, 17, 16), (7, 131, 17), (129, 65, 36), (128, 64, 80)]:
        x, y = sample(dtype, (n, length)), sample(dtype, (m, length), seed=1)
        for _ in each_path():
            with case(n, m, length):
                check(pairs(term, x, y, gpu).stored(), exact(term, x, y), dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i4", "u8"])
def test_any_layout_gives_the_same_product(gpu, dtype):
    x, y = sample(dtype, (2, 36, 35)), sample(dtype, (2, 35, 20), seed=1)
    xs, ys = layouts(x), layouts(y)
    for _ in each_path():
        for name, other in zip(xs, [*ys][1:] + [*ys][:1], strict=True):
            with case(name, other):
                check(put(xs[name], gpu) @ put(ys[other], gpu), x @ y)


def test_batch_axes_may_be_many_broadcast_or_between_the_others(gpu):
    x, y = sample("f4", (2, 2, 2, 1, 2, 2, 9, 17)), sample("f4", (2, 2, 1, 3, 2, 2, 17, 8), seed=1)
    check(put(x, gpu) @ put(y, gpu), x @ y)
    z = np.broadcast_to(x[0, 0, 0], (2, 3, 2, 2, 9, 17))
    check(np.broadcast_to(put(x, gpu)[0, 0, 0], z.shape) @ put(y, gpu)[1], z @ y[1])
    spec = "abcdefik,abcdefkj->jfeidcba"
    check(np.einsum(spec, put(x, gpu), put(y, gpu)), np.einsum(spec, x, y))


def test_a_sum_has_the_same_bits_in_any_tile(gpu):
    x, y = (np.random.default_rng(n).normal(size=(n, 100)).astype("f4") for n in (40, 75))
    for term in TERMS:
        whole = gr.asnumpy(pairs(term, x, y, gpu).stored())
        for _ in each_path():
            check(pairs(term, y[3:], x[5:9], gpu).stored(), whole[5:9, 3:].T)
            if best := pairs(term, x, y, gpu).best(1, 1, False, nan_first=True):
                assert bits(best.values) == whole.min(1).tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_long_product_does_not_drift(gpu, dtype):
    """Added in order, equal terms round the same way each time, and small ones are lost."""
    length, eps = 4000, epsilon(dtype)
    x = np.full((9, length), 0.1, dtype)
    x[1], x[1, 0] = 0.49 * eps, 1
    y = np.ones((length, 9), dtype)
    expected = np.repeat(gr.fsum(x, axis=1)[:, None], 9, axis=1)
    for _ in each_path():
        check(put(x, gpu) @ put(y, gpu), expected, eps=8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_infinities_and_nans_reach_only_their_own_sums(gpu, dtype):
    x, y = sample(dtype, (12, 70)), sample(dtype, (19, 70), seed=1)
    x[1, 2], x[2, 40], x[3, 69], x[4, 20], x[4, 50] = np.inf, -np.inf, np.nan, np.inf, -np.inf
    for term in TERMS:
        for _ in each_path():
            check(pairs(term, x, y, gpu).stored(), exact(term, x, y), dtype)
    large = np.full((9, 70), np.finfo(dtype).max / 40, dtype)
    check(put(large, gpu) @ gr.ones((70, 9), dtype, device=gpu), np.full((9, 9), np.inf), dtype)


@pytest.mark.parametrize(("term", "dtype"), [("distance", "f4"), ("dot", "f4"), ("dot", "f8")])
def test_the_best_of_each_row_with_ties_and_special_values(gpu, term, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-1, 2, (2, n, 16)).astype(dtype) for n in (35, 277))
    x[0, 3, 0], x[0, 4, 0], y[1, [7, 140, 276], 5], y[0, 200, 1] = np.nan, np.inf, np.nan, np.inf
    sums, found = exact(term, x, y), pairs(term, x, y, gpu)
    for _ in each_path():
        for largest in (False, True):
            values, indices = found.best(2, 1, largest, nan_first=True)
            check(indices[..., 0], sums.argmax(-1) if largest else sums.argmin(-1))
            check(values[..., 0], sums.max(-1) if largest else sums.min(-1), dtype)
            for k in (1, 6):
                values, indices = found.best(2, k, largest)
                check(values, ranked(sums, k, largest)[0], dtype)
                check(indices, ranked(sums, k, largest)[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_squares_with_equal_roots_are_ties(gpu, dtype, monkeypatch):
    monkeypatch.setattr(Tiled, "stored", None)  # Nothing may be stored.
    x, y = np.zeros((20, 20), dtype), np.zeros((150, 20), dtype)
    x[3, 5], x[10:, 2] = np.nan, np.arange(10)
    # The squares are whole numbers in a row, and so large that each is a float's last bit.
    y[:, 0] = int((0.6 / epsilon(dtype)) ** 0.5 * 1.5)
    y[:, 8:] = np.arange(12) < np.random.default_rng(0).integers(0, 9, (150, 1))
    squares = exact("distance", x, y).astype(dtype)
    roots = np.sqrt(squares)
    assert len(np.unique(roots[0])) < len(np.unique(squares[0]))
    distances = np.sqrt(((gr.lazy(put(x, gpu))[:, None] - put(y, gpu)) ** 2).sum(-1))
    for _ in each_path():
        check(gr.argmin(distances, axis=1), roots.argmin(1))
        check(gr.max(distances, axis=1), roots.max(1))
        for largest in (False, True):
            values, indices = gr.topk(distances, 40, largest=largest)
            check(values, ranked(widen(roots), 40, largest)[0], dtype)
            check(indices, ranked(widen(roots), 40, largest)[1])


def test_the_best_may_be_all_and_along_either_operand(gpu):
    x, y = sample("f4", (37, 20)), sample("f4", (13, 20), seed=1)
    sums, found = exact("distance", x, y), pairs("distance", x, y, gpu)
    check(found.best(1, 13, False).indices, ranked(sums, 13, False)[1])
    check(found.best(0, 37, True).indices, ranked(sums.T, 37, True)[1])


def test_what_shared_memory_cannot_hold_is_declined(gpu):
    found = pairs("dot", sample("f4", (20, 16)), sample("f4", (2000, 16)), gpu)
    assert found.best(1, 1000, True) is None
    assert found.best(1, 2000, True) is None


def test_the_binding_refuses_what_a_kernel_could_not_read(gpu):
    x = gr.ones((2, 3, 4), "f4", device=gpu)
    for a, b, *keeping in [
        (x, x[:1]),
        (x, x[..., :3]),
        (x[0, 0], x[0, 0]),
        (x[:, :0], x),
        (x[None, None, None, None], x[None, None, None, None]),
        (x, x, 4),
        (x, x, -1),
        (x, x, 2, True, True),
        (x, np.ones((2, 3, 4), "f4")),
    ]:
        with case(a.shape, b.shape, keeping), pytest.raises(ValueError):
            _core.run_tiled(a, b, x, False, False, *keeping)
    for a, b in [(x, x.astype("f8")), (x.astype("i2"),) * 2, (np.ones((2, 2)),) * 2]:
        with pytest.raises(TypeError):
            _core.run_tiled(a, b, a, False, False)


@pytest.mark.huge
def test_large_products_keep_the_bound_and_their_bits(gpu):
    rng = np.random.default_rng(0)
    for n, m, length in [(1500, 1100, 700), (64, 64, 300_001), (20, 9, 10**6), (10**5, 10, 128)]:
        x, y = rng.random((n, length), "f4"), rng.random((length, m), "f4")
        a, b = put(x, gpu), put(y, gpu)
        with case(n, m, length):
            check(a @ b, widen(x) @ widen(y), "f4", eps=2)
            assert bits(a @ b) == bits(a @ b)


@pytest.mark.huge
def test_neighbours_among_many(gpu):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(0, 30, (n, 24)).astype("f4") for n in (150, 50_001))
    y[:5000] = np.linspace(60, 30, 5000).round()[:, None]  # Each is nearer than those before it.
    sums = (widen(x) ** 2).sum(1)[:, None] - 2 * widen(x) @ widen(y).T + (widen(y) ** 2).sum(1)
    found, order = pairs("distance", x, y, gpu), ranked(sums, 100, False)[1]
    for k in (1, 10, 100):
        check(found.best(1, k, False).indices, order[:, :k])
    check(found.best(1, 1, False, nan_first=True).indices, order[:, :1])

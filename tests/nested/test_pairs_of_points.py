"""Reductions over pairs of points, in every spelling and shape that takes a route of its own."""

import numpy as np
import pytest
import scipy.special
from support import bits, case, check, layouts, put

import gpured as gr
from gpured import _core
from gpured._reduce.nested import routes


def points(*shape, dtype="f4", seed=0):
    """Quarters, whose squares are added exactly."""
    return (np.random.default_rng(seed).integers(-6, 7, shape) / 4).astype(dtype)


def squares(x, y):
    return ((x[..., :, None, :] - y[..., None, :, :]) ** 2).sum(-1)


def lazily(device, *arrays):
    return [gr.lazy(put(a, device)) for a in arrays]


@pytest.fixture
def stored_blocks(monkeypatch):
    """The shape of each inner result that is stored for a block."""
    shapes, run_block = [], routes._run_block

    def spy(recipe, inputs, job, given):
        shapes.extend(x.shape for x in inputs if type(x).__name__ == "Inner")
        return run_block(recipe, inputs, job, given)

    monkeypatch.setattr(routes, "_run_block", spy)
    return shapes


SPELLINGS = {
    "power": lambda x, y: ((x[:, None] - y) ** 2).sum(-1),
    "swapped": lambda x, y: np.square(y - x[:, None]).sum(2),
    "product": lambda x, y: ((x[:, None] - y) * (x[:, None] - y)).sum(-1),
    "absolute": lambda x, y: (abs(x[:, None] - y) ** 2.0).sum(-1),
    "transposed": lambda x, y: ((y[:, None] - x) ** 2).sum(-1).T,
    "inner axis first": lambda x, y: ((x.T[:, :, None] - y.T[:, None]) ** 2).sum(0),
    "kept": lambda x, y: ((x[:, None] - y) ** 2).sum(-1, keepdims=True)[..., 0],
    "scaled sides": lambda x, y: ((x[:, None] * 2 - y / 2) ** 2).sum(-1),
    "mean": lambda x, y: ((x[:, None] - y)[..., 1:] ** 2).mean(-1) if x.shape[1] == 3 else x @ y.T,
    "dot": lambda x, y: (x[:, None] * y).sum(-1),
    "matmul": lambda x, y: (x - 1) @ y.T,
}


@pytest.mark.parametrize("d", [3, 20])
def test_every_spelling_of_a_named_loop_stores_nothing_on_a_gpu(d, device, stored_blocks):
    x, y = points(40, d), points(70, d, seed=1)
    for name, spelling in SPELLINGS.items():
        e, a = spelling(*lazily(device, x, y)), spelling(x, y)
        stored_blocks.clear()
        with case(name):
            for axis in (0, 1):
                check(gr.argmin(e, axis), a.argmin(axis))
            assert device == "cpu" or not stored_blocks
            check(e.compute(), a)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [1, 2, 5, 16, 17, 131])
def test_outer_reductions(d, dtype, device, either_size):
    x, y, w = (
        points(33, d, dtype=dtype),
        points(45, d, dtype=dtype, seed=1),
        points(45, dtype=dtype),
    )
    e, a = squares(*lazily(device, x, y)), squares(x, y)
    wide = a.astype("f8") / d
    kernel = np.exp(-wide) * w
    check(
        gr.sum(np.exp(-e / d) * put(w, device), 1),
        kernel.sum(1),
        dtype,
        eps=16,
        scale=abs(kernel).sum(1),
    )
    check(gr.logsumexp(-e / d, 0), scipy.special.logsumexp(-wide, 0), dtype, eps=16, scale=1)
    for got, expected in zip(
        gr.reduce(("max", "argmax"), e, axis=1), (a.max(1), a.argmax(1)), strict=True
    ):
        check(got, expected)
    check(gr.mean(e), a.mean(dtype="f8"), dtype, eps=4)
    check(gr.argmax(e), a.argmax())
    others = gr.counting(33, device=device)[:, None] != gr.counting(45, device=device)
    check(gr.sum(e, 1, where=others), a.sum(1, where=~np.eye(33, 45, dtype=bool)))
    for axis in (0, 1):
        order = np.argsort(a, axis, stable=True).take(range(5), axis)
        values, indices = gr.topk(np.sqrt(e) if axis == 0 else e, 5, axis, largest=False)
        check(indices, order)
        check(values, np.take_along_axis(np.sqrt(a) if axis == 0 else a, order, axis))


@pytest.mark.parametrize("d", [2, 24])
def test_batches(d, device, either_size):
    for shapes in [((3, 20), (3, 21)), ((2, 1, 20), (3, 21)), ((20,), (2, 21))]:
        x, y = (points(*shape, d, seed=seed) for seed, shape in enumerate(shapes))
        e, a = squares(*lazily(device, x, y)), squares(x, y)
        with case(shapes):
            for axis in (-1, -2, 0, (-1, -2), (0, -1)):
                check(gr.sum(e, axis), a.sum(axis))
            check(gr.topk(e, 2).indices, np.argsort(-a, stable=True)[..., :2])


@pytest.mark.parametrize("width", [1, 3, 11, 40])
def test_vector_results(width, device, either_size):
    x, y, signals = points(30, 3), points(50, 3, seed=1), points(50, width, seed=2)

    def smoothed(x, y, signals):
        return (squares(x, y)[..., None] * signals).sum(1)

    def forces(x, y, signals):
        gaps = y - x[:, None]
        return (gaps * (gaps**2).sum(-1, keepdims=True) * signals[:, :1]).sum(1)

    def by_product(x, y, signals):
        return squares(x, y) @ signals

    for f in (smoothed, forces, by_product):
        with case(f.__name__):
            check(f(*lazily(device, x, y, signals)).compute(), f(x, y, signals))


def test_a_force_takes_one_launch_for_all_its_components(gpu, monkeypatch):
    monkeypatch.setattr(routes.spans, "LEAST_ELEMENTS", 16)
    (x,), jobs, run = lazily(gpu, points(64, 3)), [], _core.run
    gaps = x - x[:, None]
    monkeypatch.setattr(_core, "run", lambda *given: jobs.append(given) or run(*given))
    gr.sum(gaps / ((gaps**2).sum(-1, keepdims=True) + 1) ** 1.5, axis=1)
    assert [(len(outputs), kind[:1]) for _, _, outputs, _, _, _, *kind in jobs] == [(3, ["pairs"])]


@pytest.mark.parametrize("d", [3, 7, 40])
def test_a_distance_has_the_same_bits_whatever_reads_it(d, device, either_size):
    rng = np.random.default_rng(0)
    x, y = lazily(
        device, rng.normal(size=(37, d)).astype("f4"), rng.normal(size=(65, d)).astype("f4")
    )
    for e in (squares(x, y), abs(x[:, None] - y).sum(-1)):
        whole = gr.asnumpy(e.compute())
        assert bits(gr.min(e, 1)) == bits(whole.min(1))
        assert bits(gr.topk(e, 4, 0).values) == bits(-np.sort(-whole, 0)[:4])
        assert bits(e[5].compute()) == bits(whole[5])
        check(gr.argmax(e == e.min(1, keepdims=True), 1), whole.argmin(1))


@pytest.mark.parametrize("d", [3, 131])
def test_equal_points_are_zero_apart_and_far_points_keep_their_neighbours(d, device):
    x = np.float32(3e6 + np.random.default_rng(0).integers(0, 40, (45, d)))
    e = squares(*lazily(device, x, np.tile(x, (2, 1))))
    values, indices = gr.topk(e, 3, largest=False)
    expected = squares(x.astype("f8"), np.tile(x, (2, 1)))
    check(values, np.sort(expected)[:, :3], "f4")
    check(indices, np.argsort(expected, stable=True)[:, :3])


@pytest.mark.parametrize("d", [3, 20])
def test_any_layout_and_special_values(d, device):
    x, y = points(20, d), points(35, d, seed=1)
    x[3, 1], y[7, 0], y[9, 2] = np.nan, np.inf, -np.inf
    expected = squares(x, y)
    for (name, p), q in zip(layouts(x).items(), layouts(y).values(), strict=True):
        e = squares(*lazily(device, p, q))
        with case(name):
            check(e.compute(), expected)
            check(gr.argmin(e, 0), expected.argmin(0))
            check(gr.max(e, 1), expected.max(1))


@pytest.mark.parametrize("d", [3, 20])
def test_operands_that_were_broadcast_beforehand(d, device, either_size):
    x, y, w = points(20, 1, d), points(35, d, seed=1), points(35)
    p, q = (gr.lazy(gr.broadcast_to(put(a, device), (20, 35, d))) for a in (x, y))
    weights = gr.lazy(gr.broadcast_to(put(w, device), (20, 35)))
    for scale in (lambda v: v, lambda v: v * 2):
        e, a = ((scale(p) - q) ** 2).sum(-1), ((scale(x) - y) ** 2).sum(-1)
        check(gr.sum(e * scale(weights), 1), (a * scale(w)).sum(1))
        check(e.compute(), a)


def test_unrolled_ops_keep_numpys_dtypes(device):
    for dtype in ("?", "i1", "u2", "f2", "f4", "c8"):
        x, y = (abs(points(n, 3, seed=n) * 4).astype(dtype) for n in (9, 12))
        e, a = (
            np.maximum(gr.lazy(put(x, device))[:, None], put(y, device)),
            np.maximum(x[:, None], y),
        )
        for op in ("sum", "prod", "min", "max", "mean", "any", "all"):
            with case(dtype, op):
                check(getattr(e, op)(-1).compute(), getattr(a, op)(-1), eps=2)
        check(e.reduce("vector_norm", -1).compute(), np.linalg.vector_norm(a, axis=-1), eps=2)


def test_the_cpus_distances_on_each_instruction_set(isa):
    for dtype, d in [("f4", 5), ("f4", 200), ("f8", 70)]:
        x, y = points(2, 67, d, dtype=dtype), points(2, 300, d, dtype=dtype, seed=1)
        check(squares(gr.lazy(x), y).compute(), squares(x, y))


def test_long_distances_are_accurate(device):
    rng = np.random.default_rng(0)
    x, y = (rng.random((n, 5000), "f4") for n in (16, 17))
    check(squares(*lazily(device, x, y)).compute(), squares(x.astype("f8"), y), "f4", eps=8)


def test_host_points_on_a_gpu(gpu, either_size):
    for d in (3, 20):
        x, y = points(300, d), points(40, d, seed=1)
        e, a = squares(gr.lazy(x), y), squares(x, y)
        check(gr.argmin(e, 1, device=gpu), a.argmin(1))
        check(gr.sum(e.min(0), device=gpu), a.min(0).sum())
        check(gr.topk(e, 2, device=gpu).values, -np.sort(-a)[:, :2])

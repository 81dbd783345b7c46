"""The GPU's pairwise pattern, given its job directly so that no other route can stand in."""

import numpy as np
import pytest
from support import bits, case, check, layouts, put, sample

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import PAIR_PATHS, tuned
from gpured._check.tiers import assert_same_bits, compile_together
from gpured._eval.terms import as_term
from gpured._ir.folds import Fold, Result

INT64 = np.dtype("i8")
# On both sides of a tile, a page, a stage, a warp and a block.
SHAPES = [(1, 1), (1, 4500), (3, 17), (20, 1031), (33, 257), (129, 32), (150, 70), (300, 15)]


@pytest.fixture(params=PAIR_PATHS)
def path(request, gpu):
    with tuned(**PAIR_PATHS[request.param]):
        yield gpu


def points(*shape, dtype="f4", seed=0):
    """Whole numbers, so that sums are exact and many distances tie."""
    return np.random.default_rng(seed).integers(-5, 6, shape).astype(dtype)


def squares(x, y):
    return ((x - y) ** 2).sum(-1)


class Job:
    """`f` of some inner results, each (loop, x, y) with the inner axis last."""

    def __init__(self, device, f, *inners, axes=(-1,)):
        inners = [(loop, put(x, device), put(y, device)) for loop, x, y in inners]
        stand_ins = [gr.empty((), x.dtype, device=device) for _, x, _ in inners]
        node, frame = as_term(f(*map(gr.lazy, stand_ins)))
        form, self.inputs = _core.number([node])
        (self.node,) = _core.graphs(form, range(len(self.inputs)))[1]
        positions = [list(map(id, self.inputs)).index(id(x)) for x in stand_ins]
        self.inners = [(loop, i, x, y) for i, (loop, x, y) in zip(positions, inners, strict=True)]
        sides = [side.shape[:-1] for _, *both in inners for side in both]
        self.shape, self.device = np.broadcast_shapes(frame.shape, *sides), device
        self.axes = [axis % len(self.shape) for axis in axes]
        self.kept = [n for axis, n in enumerate(self.shape) if axis not in self.axes]

    def run(self, program, outputs, top=None):
        arguments = program, self.inputs, outputs, self.shape, self.axes, self.device
        return outputs if _core.run(*arguments, "pairs", self.inners, top) else None

    def fold(self, reducer, kind="VALUE", dtype=None, least=False):
        fold, dtype = Fold(reducer, self.node, least=least), dtype or self.node.dtype
        program = _core.compile_folds([fold], [Result(kind, dtype, fold)])
        outputs = self.run(program, [gr.empty(self.kept, dtype, device=self.device)])
        return outputs and outputs[0]

    def sum(self):
        return self.fold("sum" if self.node.dtype == "f4" else "long_sum")

    def argmin(self):
        return self.fold("arg_extreme", "INDEX", INT64, least=True)

    def best(self, k, largest):
        program = _core.compile_folds([Fold("field", self.node)], [])
        shape, dtypes = (*self.kept, k), (self.node.dtype, INT64)
        return self.run(
            program, [gr.empty(shape, t, device=self.device) for t in dtypes], (k, largest)
        )


def distances(device, x, y, f=lambda d: d, **more):
    return Job(device, f, ("distance", x, y), **more)


def check_best(job, table, k, largest):
    is_nan = np.isnan(table)
    keys = np.where(is_nan, 0, table), is_nan.astype(int)
    order = np.lexsort([-key for key in keys] if largest else keys)[..., :k]
    values, indices = job.best(k, largest)
    check(indices, order)
    expected = np.take_along_axis(table, order, -1)
    check(values, expected)
    assert (np.signbit(gr.asnumpy(values)) == np.signbit(expected))[expected == 0].all()


def check_family(job, table):
    """A sum sees every pair once, and the others see each in its place."""
    check(job.sum(), table.sum(-1))
    check(job.argmin(), table.argmin(-1))
    check_best(job, table, min(table.shape[-1], 6), False)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_shapes(path, dtype):
    for n, m in SHAPES:
        x, y = points(n, 1, 3, dtype=dtype), points(m, 3, dtype=dtype, seed=1)
        with case(n, m):
            check_family(distances(path, x, y), squares(x, y))


@pytest.mark.parametrize("d", [1, 2, 7, 16])
def test_each_loop_with_its_sides_in_either_order(gpu, d):
    x, y = points(40, 1, d), points(100, d, seed=1)
    for a, b in [(x, y), (y, x)]:
        check_family(distances(gpu, a, b), squares(x, y))
        check_family(Job(gpu, lambda p: p, ("dot", a, b)), (x * y).sum(-1))


def test_any_layout(gpu):
    x, y = points(21, 1, 3), points(75, 3, seed=1)
    for (name, a), b in zip(layouts(x).items(), reversed(layouts(y).values()), strict=True):
        with case(name):
            check_family(distances(gpu, a, b), squares(x, y))


def test_batches_and_axes_that_do_not_merge(path):
    shapes = [((3, 37, 1), (3, 1, 70)), ((9, 1, 1), (4, 40)), ((2, 1, 5, 1), (3, 1, 33))]
    for x_shape, y_shape in [*shapes, ((6, 7, 1), (50,)), ((5, 1), (5, 300))]:
        x, y = points(*x_shape, 2).copy("F"), points(*y_shape, 2, seed=1)
        with case(x_shape, y_shape):
            check_family(distances(path, x, y), squares(x, y))
    x, y = points(10, 1, 1, 2), points(13, 11, 2, seed=1)[::-1, 1:]
    check_family(distances(path, x, y, axes=(1, 2)), squares(x, y).reshape(10, -1))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "i4", "i8", "f8"])
def test_operands_of_the_rows_of_the_columns_and_of_both(gpu, dtype):
    x, y = points(35, 1, 3), points(90, 3, seed=1)
    for shape in [(35, 1), (90,), (35, 90)]:
        w = sample("u1", shape).astype(dtype) if dtype == "?" else abs(points(*shape)).astype(dtype)
        with case(shape):
            job = distances(gpu, x, y, lambda d, w=w: d * put(w, gpu))
            check_family(job, squares(x, y) * w)


def test_counters_tables_and_several_inner_results(gpu):
    x, y, table = points(45, 1, 4), points(60, 4, seed=1), points(60, seed=2)
    rows, columns = gr.counting(45, device=gpu)[:, None], gr.counting(60, device=gpu)
    inners = ("distance", x[..., :2], y[:, :2]), ("dot", x, y)
    job = Job(gpu, lambda d, p: np.where(rows == columns, 999, d - p), *inners)
    expected = squares(x[..., :2], y[:, :2]) - (x * y).sum(-1)
    check_family(job, np.where(np.eye(45, 60, dtype=bool), 999, expected))

    looked_up = gr.lazy(put(table, gpu))
    d = ((gr.lazy(put(x, gpu)) - put(y, gpu)) ** 2).sum(-1)
    check(gr.sum(looked_up[d.astype(int) % 60], 1), table[squares(x, y).astype(int) % 60].sum(1))


def test_only_the_same_elements_share_a_place_in_the_stage(gpu):
    x, y = points(40, 1, 3), points(40, 3, seed=1)
    job = distances(gpu, x, y)
    _, _, rows, columns = job.inners[0]
    for view in (
        lambda y: y[:, 2],
        lambda y: y[::-1, 1],
        lambda y: y[:, :1],
        lambda y: y.reshape(-1)[:40],
    ):
        job = distances(gpu, x, y, lambda d, view=view: d * view(columns))
        job.inners = [(*job.inners[0][:2], rows, columns)]
        check(job.sum(), (squares(x, y) * view(y)).sum(-1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("largest", [False, True])
def test_the_best_of_special_and_of_sorted_values(path, dtype, largest):
    rng = np.random.default_rng(0)
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1], dtype)
    rising = np.arange(700, dtype=dtype)
    lines = [rng.choice(special, 700), rng.choice(special[:2], 700), rising, -rising]
    lines += [np.full(700, x) for x in special[2:5]] + [rng.choice(special, 60)]
    signs = np.array([[1], [-1], [1]], dtype)
    for line in lines:
        job = Job(path, lambda line=line: gr.lazy(put(signs, path)) * put(line, path))
        for k in (1, 2, 13, 60):
            with case(line[:4], k):
                check_best(job, signs * line, k, largest)


def test_a_sum_keeps_its_bound_at_any_length(gpu):
    x, y = np.zeros((2, 1, 1), "f4"), np.full((100_003, 1), 0.1**0.5, "f4")
    check(distances(gpu, x, y).sum(), squares(x, y).sum(-1, dtype="f8"), "f4", eps=2)


def test_no_columns_and_no_rows(gpu):
    check(distances(gpu, points(5, 1, 2), points(0, 2)).sum(), np.zeros(5, "f4"))
    check(distances(gpu, points(0, 1, 2), points(5, 2)).sum(), np.zeros(0, "f4"))


@np.errstate(all="ignore")
def test_quotients_that_share_any_divisor(gpu):
    """The reciprocals of some of these divisors overflow or underflow, though no quotient does."""
    x = np.zeros((300, 1, 3), "f4")
    for scale in (1, 1e-42, 2e38, 0):
        y = (np.random.default_rng(0).uniform(0.5, 1, (300, 4)) * scale).astype("f4")
        e, a = (
            ((p - q[:, :3]) / (q[:, 3:] + p[..., :1]))
            for p, q in [(gr.lazy(put(x, gpu)), put(y, gpu)), (x, y)]
        )
        total, most = gr.reduce(("sum", "max"), e, axis=1)
        with case(scale):
            check(total, a.sum(1, dtype="f8"), "f4", eps=4)
            check(most, a.max(1))
            assert bits(total) == bits(gr.sum(e, axis=1))


def test_rough_divisions_keep_the_bound_of_a_sum(gpu):
    """Equal terms have equal errors, which cannot cancel."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(1, 2, (4000, 1, 1)).astype("f4"), np.zeros((70, 1), "f4")

    def terms(x, y):
        d = squares(x, y)
        return (3 / d) * ((d + 1) / (d + 2))

    expected = terms(x, y).sum(1, dtype="f8")
    check(gr.sum(terms(gr.lazy(put(x, gpu)), put(y, gpu)), 1), expected, "f4", eps=8)


def test_wrong_guesses_leave_the_same_bits_in_both_tiers(gpu):
    """A generated kernel maps a tile again if it meets a zero root or a total that overflows."""
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=shape).astype("f4") for shape in [(100, 1, 5), (333, 5)])
    y[40], y[100], x[7, 0, 1], x[70] = x[3, 0], x[60, 0], np.nan, 1e19
    weights = np.ones(333, "f4")
    weights[200:208] = np.repeat([1e38, -1e38], 4)

    def potential(d):
        return (np.sqrt(d) / (d + 1) + (d + 1) ** -1.5 + 1) * put(weights, gpu)

    others = gr.counting(100, device=gpu)[:, None] != gr.counting(333, device=gpu)
    masked = distances(gpu, y, x, lambda d: np.where(others, np.exp(-d), 0))
    calls = distances(gpu, x, y, potential).sum, lambda: masked.best(5, True)
    with tuned(pair_filling_threads=1):
        compile_together(calls)
        for call in calls:
            assert_same_bits(call)


def test_what_no_kernel_takes_is_declined(gpu):
    x, y = points(8, 1, 3), points(300, 3)
    assert distances("cpu", x, y).sum() is None
    assert distances(gpu, points(8, 1, 17), points(9, 17)).sum() is None
    assert distances(gpu, y[None], y[::-1]).sum() is None
    assert distances(gpu, x, y).fold("checked_sum") is None
    assert distances(gpu, x, y, lambda d: abs(d + 1j)).sum() is None
    assert distances(gpu, x, y, lambda d: d.astype("i4")).best(3, True) is None
    assert distances(gpu, x, y).best(129, True) is None
    check_best(distances(gpu, x, y), squares(x, y), 128, True)


def test_bad_jobs_are_refused(device):
    job = distances(device, points(8, 1, 3), points(9, 3))
    ((loop, position, x, y),) = good = job.inners
    for inners, message in [
        ([("norm", position, x, y)], "no inner loop"),
        ([(loop, position + 1, x, y)], "cannot stand for"),
        (good * 2, "cannot stand for"),
        (good * 5, "up to 4"),
        ([(loop, position, x, y[:, :2])], "inner axes differ"),
        ([(loop, position, x[..., :0], y[:, :0])], "one element or more"),
        ([(loop, position, x, y[:5])], "does not suit"),
        ([(loop, position, x, y.astype("f8"))], "expected an array of float32"),
    ]:
        job.inners = inners
        with pytest.raises((TypeError, ValueError), match=message):
            job.sum()
    job.inners = good
    for k, message in [(0, "one element or more"), (10, "more than the number of columns")]:
        with pytest.raises(ValueError, match=message):
            job.best(k, True)


@pytest.mark.huge
def test_a_million_by_a_million(gpu):
    n = 10**6
    line = np.random.default_rng(0).permutation(n).astype("f4")[:, None]
    job = distances(gpu, line[:, None], line)
    check(job.argmin(), np.arange(n))
    check(job.best(2, False)[0], np.tile(np.float32([0, 1]), (n, 1)))

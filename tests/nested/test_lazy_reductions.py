"""The reduction methods of Expr: what they give, what they refuse, and what they cost."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special
from fresh import script
from support import DTYPES, axis_subsets, case, check, put, quietly, sample

import gpured as gr
from gpured import _core
from gpured._ir.statistics import OPS
from gpured._reduce.nested import blocks

METHODS = "sum prod min max mean var std any all argmin argmax".split()


@pytest.fixture
def jobs(monkeypatch):
    """The number of elements in each pass that is run."""
    sizes, run = [], _core.run
    monkeypatch.setattr(_core, "run", lambda *given: sizes.append(np.prod(given[3])) or run(*given))
    return sizes


def squares(x, y):
    return ((gr.lazy(x)[:, None] - y) ** 2).sum(-1)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_lazy_and_gives_what_its_function_does(name, device):
    x = put(sample("f4", (3, 4, 5)), device)
    for axis in axis_subsets(3):
        for keepdims in (False, True) * (not name.startswith("arg") or type(axis) is not tuple):
            e = getattr(gr.lazy(x), name)(axis, keepdims=keepdims)
            expected = gr.asnumpy(getattr(gr, name)(x, axis, keepdims=keepdims))
            with case(axis, keepdims):
                assert (type(e), e.shape, e.dtype) == (gr.Expr, expected.shape, expected.dtype)
                check(e.compute(), expected)


def test_reduce_takes_every_op_and_dtype():
    for op in OPS:
        for dtype in DTYPES:
            x = sample(dtype, (3, 4))
            with case(op, dtype), quietly():
                try:
                    expected = gr.reduce(op, x, axis=1)
                except TypeError:
                    with pytest.raises(TypeError):
                        gr.lazy(x).reduce(op, 1)
                else:
                    check(gr.lazy(x).reduce(op, 1).compute(), expected)


def test_other_ops_and_keywords(device):
    a = sample("f8", (4, 5))
    e = gr.lazy(put(a, device))
    low, high = e.reduce(("min", np.maximum), 0, keepdims=True)
    check((high - low).compute(), np.ptp(a, 0, keepdims=True))
    check(e.reduce(np.hypot, 1).compute(), np.hypot.reduce(a, 1), eps=4)
    check(e.reduce(scipy.special.logsumexp).compute(), scipy.special.logsumexp(a), eps=4)
    check((e.var(1, ddof=1) - e.std(1)).compute(), a.var(1, ddof=1) - a.std(1), eps=8, scale=9)
    check(e.sum(0, dtype="f4").compute(), a.sum(0, dtype="f4"))


def test_operands_are_read_when_it_is_evaluated_and_functions_evaluate_at_once():
    a = np.ones((2, 3))
    e = gr.lazy(a).sum(1)
    a *= 2
    for result in (gr.max(e), np.max(e), e.max().compute(), np.asarray(e)[0]):
        assert type(result) is np.float64
        assert result == 6


def test_one_element_becomes_a_python_scalar(device):
    e = gr.lazy(put(np.array([[1, 2], [3, 5]]), device))
    scalars = float(e.mean()), int(e.max()), complex(e.min()), e.sum(keepdims=True).item()
    assert [(type(x), x) for x in scalars] == [(float, 2.75), (int, 5), (complex, 1), (int, 11)]
    assert (f"{e.mean():.1f}", f"{e.mean()}") == ("2.8", "Expr(shape=(), dtype=float64)")
    check(gr.max(e, 0, initial=e.min() + 3), [4, 5])
    check(gr.reduce(lambda p, q: np.minimum(p + q, e.max() + 1), e, axis=0), [4, 6])
    assert (e > 4).any()
    assert not (e > 4).all()
    with pytest.raises(ValueError, match="size 1"):
        e.sum(0).item()
    for convert in (float, bool):
        with pytest.raises(TypeError):
            convert(e.sum(0))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda e: e.sum(2), np.exceptions.AxisError, "out of bounds"),
        (lambda e: e.sum((0, -2)), ValueError, "duplicate"),
        (lambda e: e.sum(1.0), TypeError, "integer"),
        (lambda e: e.argmin((0, 1)), TypeError, "one axis"),
        (lambda e: e[:0].min(0), ValueError, "zero-size array"),
        (lambda e: e[:0].argmax(), ValueError, "empty sequence"),
        (lambda e: e.sum(0) + e.sum(1), ValueError, "could not be broadcast"),
        (lambda e: e.sum(0)[4], IndexError, "out of bounds"),
        (lambda e: e.reduce("summ"), ValueError, "sum"),
        (lambda e: e.reduce("bitwise_or"), TypeError, "bitwise_or"),
        (lambda e: e.reduce(lambda p, q: p > q), TypeError, "returns bool"),
        (lambda e: gr.counting(4).sum(keepdims=True).reshape(1, 1), TypeError, "reshape"),
    ],
)
def test_mistakes_are_refused_as_it_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build(gr.lazy(np.ones((3, 4))))


def test_empty_axes(device):
    e = gr.lazy(put(np.ones((0, 3)), device))
    check((e.sum(0) + 1).compute(), np.ones(3))
    check(gr.sum(e.max(1)), 0.0)
    check(gr.sum(e - e.prod(0), 0), np.zeros(3))
    check(pickle.loads(pickle.dumps(e.sum(0)[:0])).compute(), np.zeros(0))
    with pytest.warns(RuntimeWarning, match="empty slice"):
        check(e.mean(0).compute(), np.full(3, np.nan))


def test_a_failure_within_leaves_out_as_it_was(device, in_small_blocks):
    a = np.ones((600, 2), int)
    a[-1] = -1
    out, e = put(np.zeros(600, int), device), gr.lazy(put(a, device))
    with pytest.raises(ValueError, match="negative"):
        np.add((2**e).sum(1), 1, out=out)
    with pytest.raises(IndexError, match="index 600"):
        out[...] = e.sum(1)[599 - e[:, 0]]
    check(out, np.zeros(600, int))


def test_an_out_may_be_an_operand_within(device, in_small_blocks):
    a = sample("f8", (40, 40))
    x = put(a, device)
    x[...] = squares(x, x)
    check(x, ((a[:, None] - a) ** 2).sum(-1))


def test_a_small_result_is_worked_out_once(device, jobs):
    a = sample("f8", (50, 60))
    e = gr.lazy(put(a, device))
    weights = np.exp(e - e.max(1, keepdims=True))
    softmax = (weights / weights.sum(1, keepdims=True)).compute()
    assert jobs == [a.size] * 3
    check(softmax, scipy.special.softmax(a, 1), eps=8)

    jobs.clear()  # A mean and a deviation share their pass.
    check(((e - e.mean(0)) / e.std(0)).compute(), (a - a.mean(0)) / a.std(0), eps=16, scale=1)
    assert jobs == [a.size] * 2


def test_a_call_of_several_passes_works_its_input_out_once(device, jobs):
    a = sample("f8", (50, 7))
    labels = gr.lazy(put(a, device)).argmax(1)
    for call in (gr.bincount, gr.histogram, lambda v: gr.reduce_by_group(v, 1), gr.unique):
        jobs.clear()
        call(labels)
        assert jobs.count(a.size) == 1


def test_only_the_results_that_are_read_are_worked_out(jobs):
    a = sample("f8", (1000, 50))
    sums = gr.lazy(a).sum(1)
    check(
        (sums[:2, None] * sums[np.array([7, -1])]).compute(),
        np.outer(a.sum(1)[:2], a.sum(1)[[7, -1]]),
    )
    assert max(jobs) == 100


def test_reductions_nest_to_any_depth():
    rng = np.random.default_rng(0)
    cost, expected = rng.random((3, 3)), np.zeros(3)
    e = gr.lazy(expected)
    for _ in range(1500):  # Each step reads the last one twice.
        e, expected = ((cost + v).min(1)[::-1] - v.max() for v in (e, expected))
    check(pickle.loads(pickle.dumps(e)).compute(), expected)


def test_a_pickle_has_its_own_version_and_names_nothing_private():
    e = gr.lazy(np.eye(3)).reduce(lambda p, q: p + q + 1, 0).std(ddof=1)
    assert e.__getstate__()["version"] == 3
    assert b"gpured._" not in pickle.dumps(e)


@pytest.mark.huge
def test_scratch_is_bounded():
    x = sample("f4", (4500, 3))
    e = squares(x, x)  # 81 MB, which is too much to store.
    tracemalloc.start()
    try:
        gr.sum(e == e.min(1, keepdims=True))
        gr.topk(e, 2, 0)
        gr.histogram(e, 4, (0, 9))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * blocks.CPU_BLOCK_BYTES


def test_nothing_stored_outlives_the_call(gpu, in_small_blocks):
    x = put(sample("f4", (40, 3)), gpu)
    e = squares(x * 1, x)
    gc.collect()
    gc.disable()  # A cycle would hold GPU memory until the collector happened to run.
    try:
        before = gr.memory_info(gpu).in_use
        gr.sum(np.exp(e - e.min(0)) * gr.lazy(x).sum(1)[e.argmax(0)], 1)
        gr.topk(e / e.sum(1), 40)
        assert gr.memory_info(gpu).in_use == before
    finally:
        gc.enable()


@pytest.mark.huge
def test_many_pairs_on_a_gpu_take_little_scratch(gpu):
    for n, d in [(200_000, 3), (40_000, 40)]:
        x = put(np.random.default_rng(0).random((n, d), "f4"), gpu)
        e = squares(x, x)
        gr.free_cached_memory(gpu)
        before = gr.memory_info(gpu).peak
        check(gr.argmin(e, 1), np.arange(n))
        check(gr.topk(np.sqrt(e), 2, largest=False).indices[:, 0], np.arange(n))
        assert gr.histogram(e, 4, (0, d))[0].sum().item() == n * n
        assert gr.memory_info(gpu).peak - before < 256 << 20


def test_a_result_that_cannot_fit_is_refused_before_any_work(device, jobs):
    x = gr.broadcast_to(put(np.ones(3, "f4"), device), (10**7, 3))
    e = squares(x, x)
    for store in (gr.Expr.compute, np.asarray, gr.sort, lambda e: (e - e.min(0)).compute()):
        with pytest.raises(MemoryError, match=r"364\.? TiB|400000000000000"):
            store(e)
    assert not jobs


def test_progress_counts_every_pair(device, in_small_blocks, capsys):
    pytest.importorskip("tqdm")
    x = put(sample("f4", (100, 3)), device)
    e = squares(x, x[:90])
    for call in (
        lambda **given: gr.sum(e, 1, **given),
        lambda **given: gr.topk(e, 2, **given),
        lambda **given: gr.median(e, 1, **given),
        lambda **given: gr.max(x - e.min(), **given),
    ):
        call()
        assert not capsys.readouterr().err
        call(progress=True)
        assert "9.00k/9.00k" in capsys.readouterr().err


@pytest.mark.huge
def test_a_signal_stops_endless_work(device):
    """In a fresh process: what a handler raises within another library's finaliser is lost."""
    script(f"""
        x = gr.lazy(gr.asarray(np.ones((4_000_000, 3), "f4"), device="{device}"))
        squares = ((x[:, None] - x) ** 2).sum(-1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        failure(KeyboardInterrupt, gr.sum, np.exp(-squares), 1)
        assert gr.sum(squares[:2, :2]) == 0
    """)

"""What is particular to the CPU back end: its instruction sets, blocks and threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import DTYPES, bits, case, check, paths, quietly, sample, thread_counts

import gpured as gr
from gpured import _core


def test_the_best_instruction_set_is_the_default():
    assert _core.cpu_isas()[0] == "baseline"
    assert _core.cpu_isa() == _core.cpu_isas()[-1]
    with pytest.raises(ValueError, match="no instruction set 'mmx'"):
        _core.force_cpu_isa("mmx")


def test_every_cast(isa):
    for source in DTYPES:
        # Magnitudes, since a negative float has no defined unsigned value.
        a = sample(source, 2_077)
        a = a if source.kind in "biu" else np.where(a.real < 0, -a, a)
        for target in DTYPES:
            with case(source, target), quietly():
                through = a.real if source.kind == "c" and target.name == "bfloat16" else a
                check(gr.lazy(a).astype(target).compute(), through.astype(target))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_wide_integers_round_to_nearest_even(isa, dtype):
    near_ties = [
        2**e + m * 2 ** (e - 53) + d for e in range(53, 64) for m in (1, 3) for d in (-1, 0, 1)
    ]
    a = np.array([0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1, *near_ties], "u8").view(dtype)
    a = np.concatenate([a, -a])
    assert bits(gr.lazy(a).astype("f8").compute()) == bits(a.astype("f8"))


def test_repeats_along_a_broadcast_axis_are_skipped_only_where_they_change_nothing():
    a = np.broadcast_to(sample("i2", (30, 1, 20, 1)), (30, 7, 20, 5))
    for axis in (None, 1, (1, 3), (0, 1), (2, 3)):
        names = ("min", "max", "ptp", "any", "all", "sum")
        for name in names:
            with case(name, axis):
                check(getattr(gr, name)(a, axis=axis), getattr(np, name)(a, axis=axis))
        check(
            gr.max(a, axis=axis, where=a.copy() < 0, initial=-9),
            np.max(a, axis, where=a < 0, initial=-9),
        )
    assert gr.any(np.broadcast_to(False, (2**30, 2**30))) == np.False_


def test_every_float16_widens_and_rounds_as_in_numpy(isa):
    halves = np.arange(2**16, dtype="u2").view("f2")
    with quietly():
        wide = halves.astype("f4")
        check(gr.lazy(halves).astype("f4").compute(), wide)
        ties = (wide[:-1] + wide[1:]) / 2
        for a in (ties, np.nextafter(ties, np.inf), np.nextafter(ties.astype("f8"), np.inf)):
            check(gr.lazy(a).astype("f2").compute(), a.astype("f2"))


@pytest.mark.parametrize("dtype", ["i1", "u2", "f4", "f8"])
def test_every_length_around_the_vector_widths(isa, dtype):
    data = sample(dtype, 600 * 37)
    for n in [*range(1, 70), 127, 129, 255, 256, 257, 271, 272, 273, 513, 600]:
        a = data[: 37 * n].reshape(37, n)
        for axis in (0, 1):
            for name in ("sum", "min", "argmax"):
                with case(name, a.shape, axis):
                    check(getattr(gr, name)(a, axis=axis), getattr(np, name)(a, axis=axis))


def test_any_byte_but_zero_is_true():
    raw = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 128, 255]), (40, 70))
    raw[3], raw[:, 5], raw[4, :5] = 2, 128, 0
    for path in paths("cpu"):
        for name in ("sum", "all", "any", "argmax", "argmin", "max"):
            for axis in (None, 0, 1):
                with case(path, name, axis):
                    got = getattr(gr, name)(raw.view(bool), axis=axis)
                    assert bits(got) == bits(getattr(np, name)(raw != 0, axis=axis))


def test_a_search_among_bools_stops_only_once_it_is_decided():
    for path in paths("cpu"):
        for hits in ([], [0], [700, 40_000], [70_000]):
            a = np.zeros(70_001, bool)
            a[hits] = True
            with case(path, hits):
                assert gr.any(a) == gr.max(a) == (not gr.all(~a)) == bool(hits)
                assert gr.argmax(a) == gr.argmin(~a) == min(hits, default=0)


def test_both_zeros_tie_and_so_do_all_nans():
    nans = np.array([0x7FF8 << 48, 0xFFF8 << 48, 2**63 - 1, 2**64 - 1], "u8").view("f8")
    for path in paths("cpu"):
        for best in ([-0.0, 0.0], nans):
            a = np.random.default_rng(0).choice([*best, *[-1.0] * 20], (60, 90))
            for axis in (None, 0, 1):
                with case(path, best, axis):
                    check(gr.argmax(a, axis=axis), a.argmax(axis=axis))
                    check(gr.argmin(-a, axis=axis), a.argmax(axis=axis))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("n_rows", [1, 3, 4, 5, 9, 300])
def test_complex_products_and_extremes_down_columns(isa, dtype, n_rows):
    rng, shape = np.random.default_rng(n_rows), (n_rows, 77)
    turns = (1j ** rng.integers(0, 4, shape)).astype(dtype)
    check(gr.prod(turns, axis=0), turns.prod(axis=0), eps=n_rows)
    parts = rng.choice([-np.inf, -1, 0, 1, np.inf], (n_rows, 2 * 77))
    parts[rng.random(parts.shape) < 0.2 / n_rows] = np.nan
    z = parts.view("c16").astype(dtype)
    for op in ("min", "max", "argmin", "argmax"):
        with case(op), quietly():
            assert bits(getattr(gr, op)(z, axis=0)) == bits(getattr(np, op)(z, axis=0))


def test_a_strip_of_several_blocks():
    a = sample("f8", (600, 5_003))
    check(gr.sum(a, axis=0), a.sum(axis=0))
    check(gr.argmin(np.abs, a, axis=0), np.abs(a).argmin(axis=0))


def test_maps_leave_no_floating_point_flags():
    """NumPy's object loops report whatever flags the Python code inside them has left."""
    divide = np.frompyfunc(lambda x: float(gr.sum(np.reciprocal, np.array([x]))), 1, 1)
    with np.errstate(all="raise"):
        assert divide(np.array([0.0, 2.0], object)).tolist() == [np.inf, 0.5]


def test_the_bits_of_tiny_tasks_do_not_depend_on_the_threads():
    a = np.random.default_rng(0).normal(size=(90, 7, 11)) * 10.0 ** np.arange(-5, 6)
    for path in paths("cpu"):
        for axis in (None, 0, (0, 2)):
            with case(path, axis):
                runs = {
                    tuple(map(bits, gr.reduce(("sum", "var", "logsumexp"), a, axis=axis)))
                    for _ in thread_counts()
                }
                assert len(runs) == 1


@pytest.mark.parametrize("count", [0, -1, 1025])
def test_a_bad_number_of_threads_changes_nothing(count):
    before = gr.get_num_threads()
    with pytest.raises(ValueError, match="from 1 to 1024"):
        gr.set_num_threads(count)
    assert gr.get_num_threads() == before


def run_python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=inherited | variables, text=True, timeout=120)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs affinity masks and /proc")


@linux_only
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"GPURED_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"GPURED_NUM_THREADS": "many", "OMP_NUM_THREADS": "5,2"}, 5),
        ({}, 1),
    ],
)
def test_the_default_number_of_threads(variables, expected):
    code = """if True:
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import gpured
        print(gpured.get_num_threads())
    """
    assert int(run_python(code, **variables)) == expected


@linux_only
def test_threads_start_for_large_work_only_and_again_after_a_busy_fork():
    code = """if True:
        import os, threading, warnings
        import numpy as np, gpured as gr
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        a = np.ones(2**21)

        def threads_started(n):
            before = len(os.listdir("/proc/self/task"))
            assert gr.sum(a[:n]) == n
            return len(os.listdir("/proc/self/task")) - before

        def keep_busy():
            while True:
                gr.sum(a)

        assert (threads_started(10_000), threads_started(a.size)) == (0, 3)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                os._exit(threads_started(a.size))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
        os._exit(0)
    """
    run_python(code, GPURED_NUM_THREADS="4")


@linux_only
def test_a_helper_that_leaves_its_callers_core_keeps_its_affinity():
    code = """if True:
        import os, time
        import numpy as np, gpured as gr
        allowed, a = os.sched_getaffinity(0), np.ones(2**21)
        gr.sum(a)
        helpers = set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}
        os.sched_setaffinity(0, {min(allowed)})
        for _ in range(20):
            for mask in ({min(allowed)}, allowed):  # They last ran on the caller's core.
                for helper in helpers:
                    os.sched_setaffinity(helper, mask)
                assert gr.sum(a) == a.size
                time.sleep(0.01)
                assert all(os.sched_getaffinity(helper) == mask for helper in helpers)
    """
    run_python(code, GPURED_NUM_THREADS="4")


def test_a_count_rides_on_the_sum_that_skips_nan():
    a = np.random.default_rng(0).normal(size=(600, 70))
    a[a > 1] = np.nan
    for path in paths("cpu"):
        for x in (a, a[:, :3], a.astype("f4")):
            for axis in (None, 0):
                with case(path, x.dtype, x.shape, axis):
                    mean, total = gr.reduce(("nanmean", "nansum"), x, axis=axis)
                    wide = x.astype("f8")
                    check(mean, np.nanmean(wide, axis), x.dtype, eps=8, scale=1)
                    check(total, np.nansum(wide, axis), x.dtype, eps=8, scale=x.size)


def test_a_function_writes_straight_to_a_dense_output():
    a, b = sample("f8", (70, 300)), sample("f8", (70, 300), seed=1)
    for path in paths("cpu"):
        for view in (np.s_[:], np.s_[:, :100], np.s_[::2, ::-1], np.s_[:, :1], np.s_[5]):
            with case(path, view):
                expected, x = a.copy(), gr.asarray(a.copy(), device="cpu")
                expected[view] = (a[view] + 1) * a[view] - b[view]
                x[view] = (gr.lazy(x[view]) + 1) * x[view] - b[view]
                check(x, expected)


def test_arrays_too_large_for_the_caches():
    x = np.random.default_rng(0).integers(-9, 9, 2**21 + 1001).astype("f8")
    y = x[::-1].copy()
    for f in (lambda p, q: p, lambda p, q: (p - q) ** 2, lambda p, q: abs(p * 2 + 1) * q - p):
        assert gr.mapreduce(f, "add", x, y) == f(x, y).sum()
        check(f(gr.lazy(x), gr.lazy(y)).compute(), f(x, y))


STATELESS_OPS = ("sum", "nansum", "mean", "nanmean", "prod", "max", "min", "nanmin", "any", "all")
STATELESS_OPS += ("argmax", "argmin", "var", "std")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "f4", "f8"])
def test_outputs_of_one_block_are_made_without_states(isa, dtype):
    """A second op makes the same fold go through states, and a strided `out` holds its results."""
    data = sample(dtype, (33, 1100))
    if data.dtype.kind == "f":
        data[:, :4] = [np.nan, -0.0, np.inf, -np.inf]
        data[1, 3:6] = [-np.nan, np.nan, -np.nan]
    for length in (2, 3, 4, 8, 9, 33):
        for a in (data[:length], np.asfortranarray(data[:length])):
            for name in STATELESS_OPS:
                with case(name, length, a.strides), quietly():
                    got = getattr(gr, name)(a, axis=0)
                    held = getattr(gr, name)(a, axis=0, out=np.zeros(2200, got.dtype)[::2])
                    expected, _ = gr.reduce((name, "count"), a, axis=0)
                    check(held, expected)
                    check(got, expected)
                    assert np.array_equal(got, expected, equal_nan=True)
                    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))

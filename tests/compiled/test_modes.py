"""When a program is compiled, and what is kept of it."""

import itertools
import threading

import fresh
import numpy as np
import pytest
from processes import entries, faulty, script
from support import EMULATED

import gpured as gr
from gpured import _core
from gpured._check import tiers
from gpured._check.gpu_paths import tuned


@pytest.mark.parametrize("mode", ["eager", "Wait", "", None, 1, ["off"]])
def test_an_unknown_mode_is_refused(mode):
    with pytest.raises(ValueError, match="'background', 'wait' or 'off'"):
        gr.compiling(mode)


def test_an_unknown_default_mode_is_named(gpu):
    code = """
        assert gr.sum(np.ones(3)) == 3
        print(failure(ValueError, gr.sum, np.ones(3), device="cuda"))
    """
    assert "GPURED_COMPILE must be" in fresh.script(code, GPURED_COMPILE="yes")


def test_the_cpu_starts_no_compiler_and_touches_no_cache(tmp_path):
    code = """
        assert gr.sum(lambda a: a * a + 1, np.arange(4.0)) == 18
        assert not any(gr._core.compile_counts().values())
        assert not {"subprocess", "cuda.pathfinder"} & sys.modules.keys()
        assert "nvrtc" not in open("/proc/self/maps").read()
    """
    fresh.script(code, GPURED_COMPILE="wait", GPURED_CACHE_DIR=str(tmp_path))
    assert not any(tmp_path.iterdir())


def test_a_mode_holds_for_its_block_and_its_thread(gpu):
    x = gr.ones(4096, "f4", device=gpu)
    seen = []

    def call():
        with tiers.counted() as rises:
            assert gr.sum(lambda a: a * a + 3, x).item() == 4 * 4096
        seen.append(rises["compiled"])

    def call_with_no_compiling():
        with gr.compiling("off"):
            entered.set()
            may_go_on.wait()
            call()

    entered, may_go_on = threading.Event(), threading.Event()
    other = threading.Thread(target=call_with_no_compiling)
    other.start()
    entered.wait()
    with gr.compiling("wait"):
        may_go_on.set()
        other.join()
        call()
        with pytest.raises(ZeroDivisionError), gr.compiling("off"):
            call()
            raise ZeroDivisionError
        call()
    assert seen == [0, 1, 0, 1]


def test_a_program_is_compiled_once_it_is_hot_and_found_by_the_next_process(gpu, tmp_path):
    code = """
        with tuned(hot_microseconds=100):
            for k in range(20):
                total(k=k)
            assert count("compilations") == 0
            for k in range(20):
                total(k=k)
            _core.finish_compiling()
        assert runs_compiled() and runs_compiled(lambda: total(k=1.5))
        assert (count("compilations"), count("known")) == (1, 1)
    """
    script(code, tmp_path)
    code = """
        assert [runs_compiled() for _ in range(3)] == [False, True, True]
        assert (count("compilations"), count("cache_hits")) == (0, 1)
    """
    script(code, tmp_path)


def test_larger_calls_make_a_program_hot_sooner(gpu, tmp_path):
    code = """
        _core.tune_gpu("hot_microseconds", 9)
        for length, started in [(4096, 0), (2**22, 1)]:
            gr.sum(lambda a: a * a + 3, gr.empty(length, "f4", device="cuda"))
            _core.finish_compiling()
            assert count("compilations") == started
    """
    script(code, tmp_path, **faulty("error"))


def test_the_source_has_none_of_the_users_text_or_numbers(gpu, tmp_path):
    code = """
        def secret_name(secret_argument):
            "secret */ #include"
            return secret_argument * secret_argument + 86753.25

        gr.sum(secret_name, x)
        ((source, _),) = cached_kernels()
        print(source)
    """
    source = script(code, tmp_path, "wait")
    assert "GR_FN_add" in source
    for part in ("secret", "86753", "4096"):
        assert part not in source.partition("\n")[2]


def test_threads_share_one_compilation(gpu, tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda k: total(k=k), range(32)))
        assert (count("compiled"), count("compilations"), count("loaded")) == (32, 1, 1)
    """
    script(code, tmp_path, "wait")


@pytest.mark.skipif(not EMULATED, reason="it needs two GPUs")
def test_each_gpu_loads_its_own_copy(gpu, tmp_path):
    code = """
        total(x)
        total(gr.to_device(x, "cuda:1"))
        assert (count("compiled"), count("compilations"), count("loaded")) == (2, 1, 2)
    """
    script(code, tmp_path, "wait", GPURED_EMULATOR_DEVICES="2")
    assert len(entries(tmp_path)) == 1


def test_kernels_are_unloaded_but_never_from_under_a_launch(gpu, tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        _core.tune_gpu("loaded_kernels", 1)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda call: call(), [total, other_total] * 20))
        for call in [total, other_total] * 20:
            call()
        assert (count("compiled"), count("compilations"), count("known")) == (80, 2, 1)
        assert count("cache_hits") >= 38

        if os.environ.get("GPURED_EMULATED"):
            os.environ["GPURED_EMULATOR_BUSY"] = "0"
            for call in (total, other_total, total):
                call()
            assert count("loaded") == 4
            del os.environ["GPURED_EMULATOR_BUSY"]
            other_total()
            assert count("loaded") == 1
    """
    script(code, tmp_path, "wait")


def different_maps():
    steps = [lambda a: a + 1, lambda a: a * 3, np.abs, np.negative, lambda a: np.maximum(a, 2)]
    for chosen in itertools.product(steps, repeat=8):

        def f(a, chosen=chosen):
            for step in chosen:
                a = step(a)
            return a

        yield f


@pytest.mark.parametrize(
    ("room", "n_maps"), [(8, 40), pytest.param(None, 10_000, marks=pytest.mark.huge)]
)
def test_passing_programs_are_forgotten_and_displace_no_kernel(gpu, room, n_maps):
    x = gr.ones(4096, "f4", device=gpu)
    with gr.compiling("wait"):
        gr.sum(lambda a: a * a + 3, x)
    limits = {"counted_programs": room} if room else {}
    with tuned(**limits), gr.compiling("background"), tiers.counted() as rises:
        for f in itertools.islice(different_maps(), n_maps):
            assert gr.sum(f, x).item() == 4096 * f(np.float32(1))
        gr.sum(lambda a: a * a + 3, x)
    assert (rises["compiled"], rises["interpreted"], rises["compilations"]) == (1, n_maps, 0)
    counts = _core.compile_counts()
    assert counts["known"] - counts["loaded"] <= (room or 2048)


def test_the_comparison_of_the_tiers_can_fail(gpu):
    x = gr.ones(4096, "f4", device=gpu)
    constants = itertools.count()

    def drifting():
        k = next(constants)
        return [gr.sum(lambda a: a * a + k, x)]

    cases = [
        tiers.TierCase("sound", lambda _: lambda: gr.sum(lambda a: a * a + 3, x)),
        tiers.TierCase("drifting", lambda _: drifting),
        tiers.TierCase("on the host", lambda _: lambda: gr.sum(np.ones(3))),
    ]
    drift, host = tiers.failures_of(cases, gpu)
    assert drift.startswith("drifting") and "1 of the 1 elements of result 0 differ" in drift
    assert host.startswith("on the host") and "no compiled kernel ran" in host

"""Calm under faults: memory, threads, signals, fork, drivers, exit and leaks."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fresh import python, script
from support import EMULATED, check, sample

import gpured as gr

SANITIZED = os.environ.get("GPURED_SANITIZED") == "1"


def test_importing_does_not_start_cuda(fake_driver):
    code = """
        is_loaded = lambda: "libcuda" in open("/proc/self/maps").read()
        assert gr.sum(np.ones(3)) == 3 and not is_loaded()
        assert gr.devices() == ["cpu", "cuda:0"] and is_loaded()
    """
    script(code, **fake_driver)


def test_out_of_memory(device):
    with pytest.raises(MemoryError, match=r"1125899906842624"):
        gr.empty(2**50, "u1", device=device)
    with pytest.raises(MemoryError):
        gr.sum(gr.constant(1, (2**47, 2), device=device), axis=1)
    assert gr.sum(gr.ones(5, device=device)).item() == 5


def test_the_cache_is_given_up_before_memory_runs_out(fake_driver):
    code = """
        small = [gr.empty(60_000, "u1") for _ in range(10)]
        del small
        assert gr.memory_info().cached >= 600_000
        large = gr.empty(900_000, "u1")
        assert gr.memory_info()[:2] == (900_000, 0)
        message = failure(MemoryError, gr.empty, 200_000, "u1")
        assert "200000 bytes" in message and "100000 of its 1000000" in message, message
        assert gr.to_device([7]).item() == 7
    """
    script(code, **fake_driver, GPURED_EMULATOR_MEMORY="1000000")


def test_poisoned_memory(gpu):
    code = """
        gr.zeros(100, "u1")
        assert gr.asnumpy(gr.empty(100, "u1")).tolist() == [0x7F] * 100
        assert gr.memory_info().cached == 0
    """
    script(code, GPURED_MEMORY="poison")


def test_a_driver_error_is_named_and_the_next_call_works(fake_driver):
    code = """
        x = gr.to_device([7])
        os.environ["GPURED_EMULATOR_FAIL"] = "cuLaunchKernel=719"
        assert "CUDA_ERROR_LAUNCH_FAILED" in failure(gr.DeviceError, x.item)
        del os.environ["GPURED_EMULATOR_FAIL"]
        assert x.item() == 7
    """
    script(code, **fake_driver)


def test_two_gpus(fake_driver):
    code = """
        first, second = gr.to_device([1, 2], "cuda:0"), gr.to_device([3, 4], "cuda:1")
        assert "cuda:0 and cuda:1" in failure(ValueError, gr.vecdot, first, second)
        moved = gr.to_device(first, "cuda:1")
        assert moved.device == "cuda:1" and gr.asnumpy(moved).tolist() == [1, 2]
        del moved, second
        assert [gr.memory_info(device).in_use for device in gr.devices()[1:]] == [16, 0]
    """
    script(code, **fake_driver, GPURED_EMULATOR_DEVICES="2")


@pytest.mark.parametrize("refusal", ["", "cuMemPoolSetAccess=101"])
def test_peers_can_read_our_arrays_if_the_driver_allows(fake_driver, refusal):
    code = """
        from ctypes import CDLL, byref, c_int64, c_size_t, c_void_p
        x = gr.to_device([7], "cuda:1")
        address = c_void_p(x.__cuda_array_interface__["data"][0])
        cu, context = CDLL("libcuda.so.1"), c_void_p()
        os.close(2)  # The emulator reports each read that it refuses.
        for device in range(3):
            cu.cuDevicePrimaryCtxRetain(byref(context), device), cu.cuCtxSetCurrent(context)
            cu.cuMemcpyDtoHAsync_v2(byref(word := c_int64()), address, c_size_t(8), None)
            print(word.value, end=" ")
    """
    variables = {"GPURED_EMULATOR_DEVICES": "3", "GPURED_EMULATOR_FAIL": refusal}
    assert script(code, **fake_driver, **variables) == ("0 7 0 " if refusal else "7 7 0 ")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("13.0 75ptx", "132 SMs; the driver compiles its kernels on first use"),
        ("13.0 80 80ptx", "reinstall with GPURED_CUDA_ARCHS=90"),
        ("13.2 75ptx", "unusable: the NVIDIA driver is too old: it runs CUDA 13.0"),
        ("13.2 90 90ptx", "132 SMs\n"),
    ],
)
def test_info_on_a_build_with_ptx(fake_driver, tmp_path, record, expected):
    (tmp_path / "targets.txt").write_text(record)
    variables = {"GPURED_KERNEL_DIR": str(tmp_path), "GPURED_EMULATOR_MODEL": "90"}
    assert expected in python("-m", "gpured", "info", **fake_driver | variables)


@pytest.mark.parametrize("fault", ["missing", "stub", "no GPU", "ancient", "old", "no code"])
def test_an_unusable_gpu_is_explained(fake_driver, tmp_path, fault):
    driver, elsewhere = tmp_path / "libcuda.so.1", {"LD_LIBRARY_PATH": str(tmp_path)}
    if fault == "ancient":  # A library with none of the entry points.
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", driver], check=True)
    else:  # This hides any real driver, and cannot be loaded.
        driver.touch()
    (tmp_path / "targets.txt").write_text("13.0 80 100 120ptx")
    variables, reason = {
        "missing": (elsewhere, "no NVIDIA driver"),
        "stub": ({"GPURED_EMULATOR_FAIL": "cuInit=34"}, "stub"),
        "no GPU": ({"GPURED_EMULATOR_DEVICES": "0"}, "sees no GPU"),
        "ancient": (elsewhere, "too old: it lacks cuInit"),
        "old": ({"GPURED_EMULATOR_VERSION": "12040"}, "too old: it runs CUDA 12.4"),
        "no code": ({"GPURED_KERNEL_DIR": str(tmp_path)}, "no code for sm_90"),
    }[fault]
    code = """
        assert gr.devices() == ["cpu"] and gr.sum(gr.ones(3)).item() == 3
        print(failure(gr.DeviceError, gr.sum, [1], device="cuda"))
    """
    assert reason in script(code, **fake_driver | variables)
    assert reason in python("-m", "gpured", "info", **fake_driver | variables)


def test_sixteen_threads(device):
    a = sample("f4", (16, 40 if EMULATED else 400, 300))
    shared = gr.to_device(a, device)

    def work(i):
        for _ in range(2 if EMULATED else 10):
            check(gr.sum(shared[i], axis=i % 2), a[i].sum(axis=i % 2))
            assert gr.max(lambda x: x + i, shared).item() == a.max() + i
            check(gr.argmin(a[i], axis=0, device=device), a[i].argmin(axis=0))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_a_long_call_which_has_let_go_of_the_gil(threads):
    code = """
        def press():  # It needs the GIL, during a call that would take weeks.
            global pressed
            pressed = time.process_time()
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = gr.counting(2**50, device="cpu")
        gr.sum("cos", endless[:10])
        for x, axis in [(endless, None), (endless.reshape(-1, 2), 0), (endless.reshape(4, -1), 1)]:
            threading.Timer(0.3, press).start()
            failure(KeyboardInterrupt, gr.sum, "cos", x, axis=axis)
            assert time.process_time() - pressed < 1
            assert gr.sum(np.ones(10**6)) == 10**6
    """
    script(code, GPURED_NUM_THREADS=threads)


def test_fork(device):
    code = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        a = np.ones(10**6)
        x = gr.to_device(a[:100], "{device}")
        assert gr.sum(a) == 10**6 and gr.sum(x).item() == 100
        if os.fork() == 0:
            assert gr.sum(a) == 10**6
            if x.device != "cpu":
                assert "spawn" in failure(gr.DeviceError, gr.sum, x)
                assert "spawn" in failure(gr.DeviceError, gr.to_device, a)
            del x
            print("child", flush=True)
            os._exit(0)
        assert os.wait()[1] == 0 and gr.sum(x).item() == 100
    """
    assert script(code, GPURED_NUM_THREADS="4") == "child\n"


def test_exit_with_live_arrays_and_queued_work(device):
    code = f"""
        x = gr.ones({1000 if EMULATED else 10**7}, "f4", device="{device}")
        cycle = [x[1:], x.__dlpack__(), gr.from_dlpack(x)]
        cycle.append(cycle)

        class Lender:
            __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

        def work_for_ever():
            while True:
                gr.sum(Lender())
                started.set()

        started = threading.Event()
        threading.Thread(target=work_for_ever, daemon=True).start()
        endless = gr.counting(2**50, device="cpu")
        threading.Thread(target=gr.sum, args=[endless], daemon=True).start()
        started.wait()
        time.sleep(0.1)
        results = [gr.sum("cos", x) for _ in range(10)]
    """
    script(code)


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer cannot start under a memory cap")
def test_absurd_sizes_under_a_memory_cap():
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        refusal = (ValueError, MemoryError)
        for shape in [(2**32, 2**32), (2**31, 2**31, 4), (2**64,), (3,) * 64, (1,) * 65, 2**40]:
            failure(refusal, gr.zeros, shape, device="cpu")
            failure(refusal, lambda: gr.sum(gr.constant(1, shape, device="cpu"), axis=()))
        for size in [2**40, 2**62, 2**70, -1]:
            failure(refusal, gr.reduce_by_group, [0], [1.0], size=size)
        deep = np.ones((2,) * 10 + (1,) * 54)
        assert gr.sum(gr.asarray(deep).T, axis=(0, 63)).shape == (1,) * 53 + (2,) * 9
        assert gr.sum(gr.empty((0, 2**59), device="cpu")).item() == 0
    """
    script(code, GPURED_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_million_calls_leak_nothing(device):
    a = sample("f4", (3, 4))
    x, out = gr.to_device(a, device), gr.empty(4, "f4", device=device)

    class Lender:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    def refused(call, *args, **keywords):
        try:
            call(*args, **keywords)
        except (TypeError, ValueError, MemoryError):
            return
        raise AssertionError("the call was not refused")

    def thousand_calls():
        for _ in range(495):
            gr.sum(x)
            gr.max(x, axis=1)
        gr.mapreduce(lambda p, q: p * q + 1, ("add", "var"), x, a, axis=0)
        gr.sum(x, axis=0, out=out, where=a > 0)
        float(gr.sum(Lender()))
        repr(x.T[1:].reshape(-1).astype("c8"))
        x.__dlpack__(max_version=(1, 0))
        refused(gr.sum, x, axis=2)
        refused(gr.sum, x, axis=1, out=out)
        refused(gr.sum, "cosine", x)
        refused(gr.sum, lambda p: p if p else 0, x)
        refused(gr.empty, (2**40, 2**40), device=device)

    def holdings(rounds):
        for _ in range(rounds):
            thousand_calls()
        gc.collect()
        gr.synchronize(device)
        references = [sys.getrefcount(obj) for obj in (a, x, out, x.dtype, x.device, gr.Array)]
        return references, gr.memory_info(device).in_use, sys.getallocatedblocks(), resident_bytes()

    is_slow = SANITIZED or (EMULATED and device != "cpu")
    before, after = holdings(1 if is_slow else 20), holdings(1 if is_slow else 1000)
    assert after[:2] == before[:2]
    # A leak in any one kind of call would be a thousand blocks.
    assert after[2] - before[2] < 500
    assert SANITIZED or after[3] - before[3] < 4 << 20

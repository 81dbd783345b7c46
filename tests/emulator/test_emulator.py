"""The GPU emulator runs a sound kernel, and catches each kind of bug that it claims to."""

import os
import platform
import signal
import subprocess
import sys

import pytest
from emulator import run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator needs x86-64")

# Launches a kernel on seven words of which the first is zero, then prints the status and that word.
LAUNCH = """
import os, sys
from ctypes import *
cu = CDLL("libcuda.so.1")
context, module, kernel, words = (c_void_p() for _ in range(4))
cu.cuInit(0), cu.cuDevicePrimaryCtxRetain(byref(context), 0), cu.cuCtxSetCurrent(context)
cu.cuModuleLoad(byref(module), os.environb[b"GPURED_KERNEL_DIR"] + b"/planted.fatbin")
cu.cuModuleGetFunction(byref(kernel), module, sys.argv[1].encode())
cu.cuMemAlloc_v2(byref(words), c_size_t(28))
cu.cuMemsetD8Async(words, 0, c_size_t(4), None)
threads, first = int(sys.argv[2]), c_uint32()
status = cu.cuLaunchKernel(kernel, 3, 1, 1, threads, 1, 1, 16, None, pointer(pointer(words)), None)
cu.cuMemcpyDtoHAsync_v2(byref(first), words, c_size_t(4), None)
print(status, first.value)
"""
POISON = 0x7F7F7F7F
TOTAL = 3 * sum(range(128))


@pytest.fixture(scope="module")
def launch():
    variables = os.environ | run.environment("planted", [("planted", run.HERE / "planted.cu", [])])
    variables.pop("LD_PRELOAD", None)  # A sanitizer would take the faults for its own.

    def launch(kernel, threads=128, then=""):
        command = [sys.executable, "-S", "-c", LAUNCH + then, kernel, str(threads)]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    return launch


@pytest.mark.parametrize(
    ("kernel", "word"),
    [
        ("sound", TOTAL),
        ("votes", 43 * 100 + 11),
        ("reads_unset_shared", POISON),
        ("reads_unset_memory", POISON),
    ],
)
def test_result(launch, kernel, word):
    assert launch(kernel).stdout == f"0 {word}\n"


def test_a_missing_barrier_changes_the_result(launch):
    status, word = map(int, launch("races").stdout.split())
    assert status == 0
    assert word != TOTAL


@pytest.mark.parametrize(
    ("kernel", "threads", "status", "report"),
    [
        ("reads_past_the_end", 128, 700, "leaves an allocation of 28 bytes"),
        ("writes_just_past_the_end", 128, 700, "write after"),
        ("writes_before_the_start", 128, 700, "write before"),
        ("overruns_shared", 128, 700, "leaves 16 bytes of shared memory"),
        ("misaligns", 128, 716, "misaligned"),
        ("splits_a_barrier", 128, 719, "deadlock"),
        ("splits_a_warp", 128, 719, "deadlock"),
        ("sound", 256, 1, "launch limits"),
    ],
)
def test_fault_is_reported(launch, kernel, threads, status, report):
    done = launch(kernel, threads)
    assert done.stdout.split()[0] == str(status)
    assert report in done.stderr
    assert kernel in done.stderr


def test_the_host_cannot_read_device_memory(launch):
    assert launch("sound", then="string_at(words, 4)").returncode == -signal.SIGSEGV

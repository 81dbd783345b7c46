"""Fresh interpreters with a kernel cache of their own, and two programs for them to compile."""

import textwrap

import fresh
from emulator import run as emulator

PRELUDE = """
from pathlib import Path
from gpured import _core
from gpured._check.gpu_paths import tuned
from gpured._check.tiers import cached_kernels, counted

values = np.arange(4096, dtype="f4") % 7
x = gr.to_device(values, "cuda")

def total(x=x, k=3):
    assert gr.sum(lambda a: a * a + k, x).item() == (values * values + k).sum()

def other_total():
    assert gr.sum(lambda a: a * a - a, x).item() == (values * values - values).sum()

def count(name):
    return _core.compile_counts()[name]

def runs_compiled(call=total):
    with counted() as rises:
        call()
    return rises["compiled"] > 0
"""


def script(code, cache, mode="background", **variables):
    variables |= {"GPURED_CACHE_DIR": str(cache), "GPURED_COMPILE": mode}
    return fresh.script(PRELUDE + textwrap.dedent(code), **variables)


def faulty(fault):
    """The variables for a compiler that has one of the faults in tests/emulator/nvrtc.c."""
    return {"GPURED_NVRTC": str(emulator.compiler()), "GPURED_EMULATOR_NVRTC": fault}


def entries(cache):
    return sorted(cache.glob("*/*"))

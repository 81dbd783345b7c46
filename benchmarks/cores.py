"""One CPU thread beside a plain read of the same data, and many threads beside one."""

import ctypes
import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gpured as gr
from benchmarks import cases
from benchmarks.case import Case, Function, Operand, shrunk
from benchmarks.libraries import Gpured, Library

# ORs the words of STREAMS equal parts of an array, side by side. Which number is fastest depends
# on the processor's prefetcher.
READER = """
#include <stdint.h>
#define READER(STREAMS) uint64_t read_##STREAMS(const uint64_t *words, int64_t n) { \\
    uint64_t seen[16] = {0}, all = 0; \\
    const int64_t part = n / STREAMS / 16 * 16; \\
    for (int64_t i = 0; i < part; i += 16) \\
        for (int s = 0; s < STREAMS; s++) \\
            for (int j = 0; j < 16; j++) seen[j] |= words[s * part + i + j]; \\
    for (int64_t i = STREAMS * part; i < n; i++) all |= words[i]; \\
    for (int j = 0; j < 16; j++) all |= seen[j]; \\
    return all; }
READER(1) READER(4)
"""


class Threads(Gpured):
    def __init__(self, count: int) -> None:
        super().__init__(f"gpured, {count} thread{'s' * (count > 1)}", "cpu")
        self.count = count

    def function(self, case: Case) -> Function | None:
        def run(*arrays: Any) -> Any:
            usual = gr.get_num_threads()
            gr.set_num_threads(self.count)
            try:
                return case.ours(*arrays)
            finally:
                gr.set_num_threads(usual)

        return run


class Reader(Library):
    """Reads a case's first operand, by C that is compiled for this processor."""

    gives_answers = False

    def __init__(self, streams: int) -> None:
        self.streams = streams
        super().__init__(f"read, {streams} stream{'s' * (streams > 1)}", "cpu")

    def load(self) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "reader.so")
            command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", path]
            subprocess.run(command, input=READER, text=True, check=True)
            return ctypes.CDLL(str(path))

    def function(self, case: Case) -> Function | None:
        read = getattr(self.module, f"read_{self.streams}")
        return lambda x: read(ctypes.c_void_p(x.ctypes.data), ctypes.c_int64(x.nbytes // 8))


class Writer(Reader):
    """Reads in four streams, and then fills a new array as large as the case's result."""

    def __init__(self) -> None:
        super().__init__(4)
        self.name = "read and write"

    def function(self, case: Case) -> Function | None:
        read, result_bytes = super().function(case), []

        def run(x: Any) -> Any:
            if not result_bytes:
                result_bytes.append(case.ours(x).nbytes)
            assert read
            return read(x), np.ones(result_bytes[0], "uint8")

        return run


def one_thread() -> list[Library]:
    return [Threads(1), Reader(1), Reader(4), Writer()]


def more_threads() -> list[Library]:
    cores = len(os.sched_getaffinity(0))
    return [Threads(count) for count in (1, 2, 4, 8, 16) if count <= cores]


def reads(divisor: int) -> Iterator[Case]:
    """Of 256 MB, which no cache holds."""
    for dtype, n in (("float32", 2**26), ("float64", 2**25)):
        layouts: dict[tuple[int, ...], tuple[str, tuple[int | None, ...]]]
        layouts = {(n // 8192, 8192): ("Nx8192", (None, 0, 1))}
        layouts |= {(n // k, k): (f"Nx{k}", (0, 1)) for k in (1000, 100, 50, 16, 8, 3)}
        layouts |= {(k, n // k): (f"{k}xN", (0,)) for k in (16, 8, 3)}
        for shape, (name, axes) in layouts.items():
            operand = Operand(shrunk(shape, divisor), dtype)
            for axis, op in itertools.product(axes, ("sum", "mean", "min", "max")):
                yield cases.plain(f"{op} of {dtype} {name}, axis={axis}", op, operand, axis)


def scaling(divisor: int) -> Iterator[Case]:
    x = Operand(shrunk((4096, 8192), divisor), "float64")
    for op, axis in (("sum", None), ("sum", 0), ("max", 1), ("var", None), ("argmax", 0)):
        yield cases.plain(f"{op}, axis={axis}", op, x, axis)
    yield cases.mapped("sum(exp(x)), axis=1", "exp", x, 1)
    yield Case("cumsum, axis=1", (x,), lambda x: gr.cumsum(x, 1), lambda xp, x: xp.cumsum(x, 1))
    yield Case("median, axis=1", (x,), lambda x: gr.median(x, 1), lambda xp, x: np.median(x, 1))
    yield Case(
        "histogram, 256 bins",
        (x,),
        lambda x: gr.histogram(x, 256, (-4, 4))[0],
        lambda xp, x: np.histogram(x, 256, (-4, 4))[0],
    )
    yield cases.plain("sum of 4 MB", "sum", Operand((2**19 // divisor,), "float64"))

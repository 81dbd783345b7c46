"""Runs cases and records what happened to each."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import gpured as gr
from benchmarks import libraries, limit
from benchmarks.case import Case, Operand
from benchmarks.data import source_for, views
from benchmarks.libraries import Call, Library
from benchmarks.report import COMPILED, Row, rate
from benchmarks.timing import least_seconds, median_seconds, timed
from gpured._base.compiling import describe_compiler
from gpured._check import tiers

# Peers promise less accuracy than gpured, and are held to this many times its tolerance.
PEER_SLACK = 100


class Bench:
    """`results` has a row for each case and library: figures, or an `error`."""

    def __init__(
        self,
        device: str,
        peers: Iterable[str],
        divisor: int,
        pattern: str,
        path: Path | None,
        seed: int = 0,
    ) -> None:
        self.seed = seed
        self.device, self.divisor, self.pattern, self.path = device, divisor, pattern, path
        self.batch_s = (0.05 if device == "cpu" else 0.01) / divisor
        self.source = source_for(device)
        self.ours = libraries.Gpured("gpured", device)
        self.peers = list(self._load(peers))
        self.results: Row = {"about": self._about(), "rows": []}
        self._saved_at = 0.0

    def _load(self, names: Iterable[str]) -> Iterator[Library]:
        known = libraries.CPU_PEERS if self.device == "cpu" else libraries.GPU_PEERS
        for name in filter(known.__contains__, names):
            try:
                yield known[name](name, self.device)
            except Exception as error:  # Installed or not, a peer may be unable to use this GPU.
                log(f"left out {name}: {error!r}")

    def _about(self) -> Row:
        info = [sys.executable, "-m", "gpured", "info"]
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        versions = {p.name: getattr(p.module, "__version__", "") for p in self.peers}
        return {
            "command": " ".join(["python -m benchmarks", *sys.argv[1:]]),
            "device": self.device,
            "cpu": f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
            "info": subprocess.run(info, capture_output=True, text=True, check=False).stdout,
            "versions": {"numpy": np.__version__, **versions},
        }

    def save(self) -> None:
        if self.path:
            self.path.write_text(json.dumps(self.results))
        self._saved_at = time.monotonic()

    @contextmanager
    def row(self, table: str, case: str, library: str) -> Iterator[Row]:
        """A failure is recorded in the row, and the run goes on."""
        row: Row = {"table": table, "case": case, "library": library}
        try:
            yield row
        except Exception as error:
            row["error"] = f"{type(error).__name__}: {error}"[:200]
        self.results["rows"].append(row)
        if time.monotonic() > self._saved_at + 1:
            self.save()

    def chosen(self, cases: Iterable[Case]) -> Iterator[Case]:
        return (case for case in cases if re.search(self.pattern, case.name))

    def compare(
        self,
        table: str,
        cases: Iterable[Case],
        *,
        is_sweep: bool = False,
        with_memory: bool = False,
    ) -> None:
        """A sweep is of gpured alone, and has too many cases to list or to time at length."""
        compilable = []
        for case in self.chosen(cases):
            with gr.compiling("off"), tiers.counted() as launches:
                self._race(
                    table,
                    case,
                    [self.ours, *([] if is_sweep else self.peers)],
                    is_sweep,
                    with_memory,
                )
            if launches["interpreted"] and not is_sweep and self._has_compiler:
                compilable.append(case)
        tiers.compile_together(self.call_of(case) for case in compilable)
        with gr.compiling("wait"):
            for case in compilable:
                self._race(
                    table, case, [libraries.Gpured(COMPILED, self.device)], is_sweep, with_memory
                )

    def take_turns(
        self,
        table: str,
        cases: Iterable[Case],
        runners: list[Library],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        """For CPU tables of ratios, which a busy machine would skew if each ran on its own."""
        for case in self.chosen(cases):
            answer, arrays = self.source.answer(case), self.source.make(case.operands)
            rows, calls = [], []
            for library in runners:
                if function := library.function(case):
                    with self.row(table, case.name, library.name) as row:
                        call = library.bind(function, case, arrays)
                        if library.gives_answers:
                            self.source.verify(call(), answer, _slack(library))
                        row["bytes"] = nbytes(tuple(views(case, arrays)))
                        rows.append(row)
                        calls.append(call)
            times = least_seconds(calls, 2 * self.batch_s, clock)
            for row, seconds in zip(rows, times, strict=True):
                row["seconds"] = seconds
            log(f"{case.name}: " + ", ".join(map(_brief, rows)))

    @cached_property
    def _has_compiler(self) -> bool:
        return describe_compiler().startswith("compiler:")

    def call_of(self, case: Case) -> Call:
        return self.ours.bind(case.ours, case, self.source.make(case.operands))

    def _race(
        self, table: str, case: Case, runners: list[Library], is_sweep: bool, with_memory: bool
    ) -> None:
        rows, answer = [], None
        for library in runners:
            if function := library.function(case):
                with self.row(table, case.name, library.name) as row:
                    rows.append(row)
                    answer = self.source.answer(case) if answer is None else answer
                    call = library.bind(function, case, self.source.make(case.operands))
                    self._measure(row, library, call, case, answer, 0.15 if is_sweep else 1)
                    if with_memory:
                        row["extra_bytes"] = extra_bytes(call, library)
        if not is_sweep:
            log(f"{case.name}: " + ", ".join(map(_brief, rows)))

    def _measure(
        self, row: Row, library: Library, call: Call, case: Case, answer: Any, effort: float
    ) -> None:
        with gr.compiling("wait" if library.name == COMPILED else "background"):
            row["first_s"], result = timed(call, library.wait)
        checked = result[:: case.checked_stride] if case.checked_stride > 1 else result
        self.source.verify(checked, answer, _slack(library))
        del checked
        inputs = views(case, self.source.make(case.operands))
        row["bytes"] = nbytes(tuple(inputs)) + nbytes(result)
        del result
        row["seconds"] = median_seconds(call, library.wait, effort * self.batch_s)

    def limit(self) -> None:
        tiles = max(2**30 // self.divisor // limit.TILE_BYTES, 1)
        (array,) = self.source.make((Operand((tiles * limit.TILE_BYTES // 4,)),))
        readers = limit.cpu_readers if self.device == "cpu" else limit.gpu_readers
        with self.row("limit", "read", "numpy" if self.device == "cpu" else "cupy") as row:
            times = [median_seconds(*each, self.batch_s) for each in readers(array, self.device)]
            row.update(seconds=min(times), bytes=array.nbytes)
        log(f"limit: {_brief(row)}")

    def streaming(self) -> None:
        """A host array summed on the GPU, beside merely uploading it."""
        n = 2**28 // self.divisor
        host = np.resize(np.random.default_rng(0).random(min(n, 2**20 + 1), np.float32), n)
        with self.row("streaming", "sum of host float32", "gpured") as row:
            total = gr.sum(host, device=self.device)
            np.testing.assert_allclose(total, host.sum(dtype=np.float64), rtol=1e-6)
            seconds = median_seconds(lambda: gr.sum(host, device=self.device), self.ours.wait, 0)
            row.update(seconds=seconds, bytes=host.nbytes)
        for peer in (peer for peer in self.peers if peer.name == "torch"):
            pageable = peer.module.from_numpy(host)
            for name, tensor in (("pageable", pageable), ("pinned", pageable.pin_memory())):
                with self.row("streaming", f"upload from {name} memory", "torch") as row:
                    row.update(seconds=median_seconds(tensor.cuda, peer.wait, 0), bytes=host.nbytes)

    def memory(self, cases: Iterable[Case]) -> None:
        for case in self.chosen(cases):
            with self.row("memory", case.name, "gpured") as row:
                arrays = self.source.make(case.operands)
                call = self.ours.bind(case.ours, case, arrays)
                row.update(extra_bytes=extra_bytes(call, self.ours))
                row.update(input_bytes=nbytes(tuple(arrays)))

    def warming(self) -> None:
        command = [
            sys.executable,
            "-m",
            "benchmarks.warming",
            self.device,
            str(2**27 // self.divisor),
        ]
        with tempfile.TemporaryDirectory() as cache:
            for name in ("with an empty cache", "in a later process") * self._has_compiler:
                with self.row("warming", name, "gpured") as row:
                    settings = os.environ | {"GPURED_CACHE_DIR": cache}
                    row.update(json.loads(subprocess.check_output(command, env=settings)))

    def importing(self) -> None:
        code = "import numpy; from time import time; t = time(); import gpured; print(time() - t)"
        with self.row("import", "import gpured, after NumPy", "gpured") as row:
            runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
            row["seconds"] = statistics.median(runs)


def _slack(library: Library) -> float:
    return 1 if library.name.startswith("gpured") else PEER_SLACK


def nbytes(result: Any) -> int:
    return sum(map(nbytes, result)) if isinstance(result, tuple) else getattr(result, "nbytes", 0)


def extra_bytes(call: Call, library: Library) -> int:
    """What a call holds at its peak, beyond its inputs and outputs."""
    library.restart_peak()
    before = library.peak()
    result = timed(call, library.wait)[1]
    return max(library.peak() - before - nbytes(result), 0)


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _brief(row: Row) -> str:
    if "error" in row:
        return f"{row['library']} FAILED ({row['error']})"
    return f"{row['library']} {row['seconds'] * 1e3:.4g} ms {rate(row) / 1e9:.0f} GB/s"

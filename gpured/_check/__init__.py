"""`python -m gpured check`: every kernel, reducer and device function, against NumPy."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from gpured import _core, _gpu_paths
from gpured._check import calls, folds, functions
from gpured._check.case import Case, Trial, dtypes_in

Paths = dict[str, Callable[[], AbstractContextManager[None]]]

FAILURES_SHOWN = 20


@contextmanager
def _forced_cpu(isa: str, layout: str | None) -> Iterator[None]:
    _core.force_cpu_isa(isa)
    _core.force_cpu_layout(layout, layout is not None)
    try:
        yield
    finally:
        _core.force_cpu_isa(None)
        _core.force_cpu_layout(None)


def paths_of(device: str) -> tuple[Paths, Paths]:
    """The ways to run a case: those that every case takes, and those that cases take in turn."""
    if device != "cpu":
        paths: Paths = {
            name: partial(_gpu_paths.tuned, **s) for name, s in _gpu_paths.PATHS.items()
        }
        return {"default": paths.pop("default")}, paths
    isas, layouts = _core.cpu_isas(), _core.cpu_layouts()
    return (
        {isa: partial(_forced_cpu, isa, None) for isa in isas},
        {
            f"{i}, {name}, small blocks": partial(_forced_cpu, i, name)
            for i in isas
            for name in layouts
        },
    )


def _mismatch(trial: Trial) -> str | None:
    got, want = trial.run(), trial.want
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype} {got.shape}, expected {want.dtype} {want.shape}"
    wrong = np.flatnonzero(~trial.agrees(got))
    if not wrong.size:
        return None
    at = wrong[0]
    given = "".join(f", given {argument.flat[at]!s}" for argument in trial.arguments)
    return (
        f"{wrong.size} of {want.size} wrong; at {at}{given}: "
        f"got {got.flat[at]!s}, expected {want.flat[at]!s}"
    )


@np.errstate(all="ignore")
def _failures_of(case: Case, device: str, paths: Paths) -> list[str]:
    found = []
    try:
        trial = case.prepare(device)
        for name, path in paths.items():
            with path():
                if mismatch := _mismatch(trial):
                    found.append(f"{case.name} [{name}]: {mismatch}")
    except Exception as error:
        found.append(f"{case.name}: {type(error).__name__}: {error}")
    return found


def _with_progress(cases: Sequence[Case]) -> Iterator[Case]:
    for done, case in enumerate(cases, 1):
        yield case
        if sys.stderr.isatty() and (done % 16 == 0 or done == len(cases)):
            bar = f"\r[{'#' * (40 * done // len(cases)):40}] {done}/{len(cases)}"
            print(bar, end="\n" * (done == len(cases)), file=sys.stderr, flush=True)


def _kernels(device: str) -> dict[str, bool]:
    """Whether each kernel in the build's fatbins has run."""
    has_bfloat16 = any(dtype.name == "bfloat16" for dtype in dtypes_in())
    return {
        f"{name} of {path.name}": is_used
        for path in sorted(Path(_core.kernel_folder()).glob("*.fatbin"))
        for name, is_used in _core.kernels_of(path.stem, device).items()
        if has_bfloat16 or "BF16" not in name
    }


def check(device: str, quick: bool = False, only: str = "") -> list[str]:
    """Prints what was run and returns the failures. `only` is a pattern for the cases' names."""
    start = time.monotonic()
    always, in_turn = paths_of(device)
    turns = 1 if quick else 2
    cases = [case for group in (folds, functions, calls) for case in group.cases(quick)]
    cases = [case for case in cases if re.search(only, case.name)]
    failures, runs = [] if cases else [f"no case matches {only!r}"], 0
    names = list(in_turn)
    for i, case in enumerate(_with_progress(cases)):
        # A filtered run is for looking into a failure, so it takes every path.
        chosen = names if only else [names[(i * turns + t) % len(names)] for t in range(turns)]
        paths = always | {name: in_turn[name] for name in chosen}
        failures += _failures_of(case, device, paths)
        runs += len(paths)

    reached = ", ".join(always)
    if device != "cpu" and not failures:  # After a fault, the driver may answer nothing.
        kernels = _kernels(device)
        reached = f"{sum(kernels.values())} of {len(kernels)} kernels"
        failures += [f"no case ran {name}" for name, ran in kernels.items() if not (ran or only)]
    seconds = time.monotonic() - start
    print(f"{device}: {len(cases)} cases, {runs} runs, {reached}, {seconds:.0f} s")
    return failures


def report(failures: Sequence[str], info: str) -> str:
    more = [f"...and {len(failures) - FAILURES_SHOWN} more"] * (len(failures) > FAILURES_SHOWN)
    title = f"FAILED: {len(failures)} problems. Please put all of this in a bug report."
    return "\n".join([title, "", *failures[:FAILURES_SHOWN], *more, "", info])

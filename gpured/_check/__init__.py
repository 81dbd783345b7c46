"""`python -m gpured check`: every kernel, reducer and device function, against NumPy."""

from __future__ import annotations

import itertools
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

from gpured import _core
from gpured._base.compiling import describe_compiler, in_mode
from gpured._check import (
    calls,
    counts,
    custom,
    folds,
    functions,
    indexing,
    keyed,
    keyed_tiers,
    nested,
    numpy_functions,
    pairs,
    products,
    programs,
    ranks,
    scans,
    sorting,
    tiers,
    tuples,
)
from gpured._check import gpu_paths as _gpu_paths
from gpured._check.case import Case, Trial, dtypes_in

Paths = dict[str, Callable[[], AbstractContextManager[None]]]

FAILURES_SHOWN = 20

# Each is given `quick`, and yields calls whose bits must be the same in both tiers.
TIER_CASES: list[Callable[[bool], Iterator[tiers.TierCase]]] = [
    programs.tier_cases,
    tuples.tier_cases,
    scans.tier_cases,
    custom.tier_cases,
    keyed_tiers.tier_cases,
    indexing.tier_cases,
    counts.tier_cases,
    ranks.tier_cases,
    pairs.tier_cases,
]


@contextmanager
def _forced_cpu(isa: str, pattern: str | None) -> Iterator[None]:
    _core.force_cpu_isa(isa)
    _core.force_cpu_pattern(pattern, pattern is not None)
    try:
        yield
    finally:
        _core.force_cpu_isa(None)
        _core.force_cpu_pattern(None)


def _tuned(table: dict[str, dict[str, int]]) -> Paths:
    return {name: partial(_gpu_paths.tuned, **settings) for name, settings in table.items()}


def paths_of(device: str) -> tuple[Paths, Paths]:
    """The ways to run a case: those that every case takes, and those that cases take in turn."""
    if device != "cpu":
        paths = _tuned(_gpu_paths.PATHS)
        return {"default": paths.pop("default")}, paths
    isas, patterns = _core.cpu_isas(), _core.cpu_patterns()
    return (
        {isa: partial(_forced_cpu, isa, None) for isa in isas},
        {
            f"{i}, {name}, small blocks": partial(_forced_cpu, i, name)
            for i in isas
            for name in patterns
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


_OWN_GPU_PATHS = {
    keyed: _gpu_paths.KEYED_PATHS,
    ranks: _gpu_paths.RANK_PATHS,
    counts: _gpu_paths.HISTOGRAM_PATHS,
    scans: _gpu_paths.SCAN_PATHS,
    sorting: _gpu_paths.SORT_PATHS,
    pairs: _gpu_paths.PAIR_PATHS,
    products: _gpu_paths.TILED_PATHS,
}


def _plan(device: str, quick: bool, only: str) -> Iterator[tuple[Case, Paths]]:
    """Each case with its paths. A filtered run is for looking into a failure, and takes all."""
    always, in_turn = paths_of(device)
    turns = itertools.cycle(in_turn.items())
    count = len(in_turn) if only else 1 if quick else 2
    groups = (folds, functions, calls, ranks, indexing, tuples, keyed, scans, sorting, counts)
    for group in (*groups, numpy_functions, nested, pairs, products):
        for case in group.cases(quick):
            if group in _OWN_GPU_PATHS and device != "cpu":
                yield case, _tuned(_OWN_GPU_PATHS[group])
            else:
                yield case, always | dict(itertools.islice(turns, count))


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty() and (done % 16 == 0 or done == total):
        bar = f"\r[{'#' * (40 * done // total):40}] {done}/{total}"
        print(bar, end="\n" * (done == total), file=sys.stderr, flush=True)


def _kernels(device: str) -> dict[str, bool]:
    """Whether each kernel in the build's fatbins has run."""
    has_bfloat16 = any(dtype.name == "bfloat16" for dtype in dtypes_in())
    return {
        f"{name} of {path.name}": is_used
        for path in sorted(Path(_core.kernel_folder()).glob("*.fatbin"))
        for name, is_used in _core.kernels_of(path.stem, device).items()
        if has_bfloat16 or "BF16" not in name
    }


def _compare_tiers(cases: Sequence[tiers.TierCase], device: str) -> list[str]:
    compiler = describe_compiler()
    if not compiler.startswith("compiler:"):
        print(f"{device}: the compiled tier was not checked; {compiler}")
        return []
    start = time.monotonic()
    failures = tiers.failures_of(cases, device)
    print(f"{device}: {len(cases)} cases in both tiers, {time.monotonic() - start:.0f} s")
    return failures


@in_mode("off")
def check(device: str, quick: bool = False, only: str = "") -> list[str]:
    """Prints what was run and returns the failures. `only` is a pattern for the cases' names."""
    start = time.monotonic()
    plan = [
        (case, paths) for case, paths in _plan(device, quick, only) if re.search(only, case.name)
    ]
    groups = TIER_CASES if device != "cpu" else []
    compared = [case for group in groups for case in group(quick) if re.search(only, case.name)]
    failures = [] if plan or compared else [f"no case matches {only!r}"]
    for done, (case, paths) in enumerate(plan, 1):
        failures += _failures_of(case, device, paths)
        _show_progress(done, len(plan))

    reached = ", ".join(_core.cpu_isas()) if device == "cpu" else "kernels not counted"
    if device != "cpu":
        with suppress(
            *[_core.DeviceError] * bool(failures)
        ):  # After a fault, the driver is of no use.
            kernels = _kernels(device)
            reached = f"{sum(kernels.values())} of {len(kernels)} kernels"
            failures += [
                f"no case ran {name}" for name, ran in kernels.items() if not (ran or only)
            ]
    runs = sum(len(paths) for _, paths in plan)
    seconds = time.monotonic() - start
    print(f"{device}: {len(plan)} cases, {runs} runs, {reached}, {seconds:.0f} s")
    return failures + (_compare_tiers(compared, device) if compared else [])


def report(failures: Sequence[str], info: str) -> str:
    more = [f"...and {len(failures) - FAILURES_SHOWN} more"] * (len(failures) > FAILURES_SHOWN)
    title = f"FAILED: {len(failures)} problems. Please put all of this in a bug report."
    return "\n".join([title, "", *failures[:FAILURES_SHOWN], *more, "", info])

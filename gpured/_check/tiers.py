"""Seeing which tier ran, and comparing the two, for tests, benchmarks and the self-check."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import gpured as gr
from gpured import _core
from gpured._base.compiling import cache_folder, in_mode
from gpured._check.case import NDArray
from gpured._check.gpu_paths import tuned

Call: TypeAlias = Callable[[], Any]  # It returns an array, or tuples of them.


class TierCase(NamedTuple):
    name: str
    prepare: Callable[[str], Call]  # For a device.
    settings: Mapping[str, int] = {}  # Of csrc/gpu/tuning.h.


@contextmanager
def counted() -> Iterator[Counter[str]]:
    """How much the counts of csrc/gpu/compiled/service.h rose in the block, once that has ended."""
    rises: Counter[str] = Counter()
    before = _core.compile_counts()
    yield rises
    rises.update(_core.compile_counts())
    rises.subtract(before)


def compile_together(calls: Iterable[Call]) -> None:
    """Makes each call, and compiles the kernels that they want side by side."""
    with in_mode("eager"):
        for call in calls:
            call()
    _core.finish_compiling()


def cached_kernels() -> list[tuple[str, bytes]]:
    """The source and the cubin of each kernel on disk, the one last made or loaded coming last."""
    paths = sorted(Path(cache_folder()).glob("*.kernel"), key=lambda path: path.stat().st_mtime_ns)
    parts = [path.read_bytes().partition(b"\0") for path in paths]
    return [(source.decode(), rest[:-8]) for source, _, rest in parts]


def _arrays(result: Any) -> list[NDArray]:
    if isinstance(result, tuple | list):
        return [array for part in result for array in _arrays(part)]
    return [gr.asnumpy(result).copy()]


def _bytes_of_each(array: NDArray) -> NDArray:
    return array.reshape(-1, 1).view(np.uint8)


def assert_same_bits(call: Call) -> None:
    """Makes the call in each tier. It fails too if no compiled kernel ran."""
    with in_mode("off"):
        built = _arrays(call())
    with in_mode("wait"), counted() as rises:
        compiled = _arrays(call())
    if not rises["compiled"]:
        raise AssertionError("no compiled kernel ran")
    for number, (want, got) in enumerate(zip(built, compiled, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise AssertionError(f"result {number} has another dtype or shape when compiled")
        wrong = np.flatnonzero((_bytes_of_each(got) != _bytes_of_each(want)).any(1))
        if wrong.size:
            raise AssertionError(
                f"{wrong.size} of the {want.size} elements of result {number} differ; at "
                f"{wrong[0]}: {got.flat[wrong[0]]!r} compiled, {want.flat[wrong[0]]!r} if not"
            )


@np.errstate(all="ignore")
def failures_of(cases: Sequence[TierCase], device: str) -> list[str]:
    def request(case: TierCase) -> None:
        with suppress(Exception), tuned(**case.settings):  # It is reported below.
            case.prepare(device)()

    compile_together(partial(request, case) for case in cases)
    found = []
    for case in cases:
        try:
            with tuned(**case.settings):
                with in_mode("off"):
                    call = case.prepare(device)
                assert_same_bits(call)
        except Exception as error:
            found.append(f"{case.name} [both tiers]: {type(error).__name__}: {error}")
    return found

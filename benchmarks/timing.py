"""Wall-clock time over queued calls."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

REPEATS = 5
MOST_CALLS = 2000
LEAST_TURNS = 3


def timed(
    call: Callable[[], Any], wait: Callable[[Any], None], calls: int = 1
) -> tuple[float, Any]:
    """Seconds for each of `calls` made back to back, and the last result."""
    start = time.perf_counter()
    for _ in range(calls):
        result = call()
    wait(result)
    return (time.perf_counter() - start) / calls, result


def median_seconds(call: Callable[[], Any], wait: Callable[[Any], None], batch_s: float) -> float:
    """Of batches that last about `batch_s`. A very slow call is repeated less."""
    once = timed(call, wait)[0]
    calls = max(1, min(MOST_CALLS, round(batch_s / once)))
    if calls > 100:  # A lone short call is mostly waiting, so the batch would come out short.
        calls = max(1, min(MOST_CALLS, round(batch_s / timed(call, wait, calls)[0])))
    repeats = REPEATS if once < 0.25 else 1
    return statistics.median(timed(call, wait, calls)[0] for _ in range(repeats))


def least_seconds(
    calls: Sequence[Callable[[], Any]], total_s: float, clock: Callable[[], float]
) -> list[float]:
    """The best time of each. They take turns, so that other work on the machine slows all alike."""
    best = [float("inf")] * len(calls)
    end, turns = time.perf_counter() + total_s, 0
    while turns < LEAST_TURNS or time.perf_counter() < end:
        for i, call in enumerate(calls):
            start, result = clock(), call()
            best[i] = min(best[i], clock() - start)
            del result
        turns += 1
    return best

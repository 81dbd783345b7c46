"""Settings that send small inputs down each of the GPU's paths, for tests and the self-check."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpured import _core

# Tiny blocks, so that a few hundred elements fill many of them and outputs are split.
_SMALL = {"log2_threads": 3, "log2_short_threads": 2, "thread_tiles": 1, "unsplit_tiles": 1}
_LINES = {"columns": 0, "short_row_bytes": 0, "short_column": 0}
_SHORT = {"columns": 0, "short_row_bytes": 8192, "short_column": 1024, "short_outputs": 1}

PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, small blocks": _SMALL | {"stage_bytes": 256, "short_outputs": 1},
    "named, lines": _LINES,
    "named, short": _SHORT,
    "interpreted": {"named": 0},
    "interpreted, lines, small blocks": _SMALL | _LINES | {"named": 0, "joined_row": 0},
    "interpreted, short, small blocks": _SMALL | _SHORT | {"named": 0, "stage_bytes": 1024},
    "interpreted, 8-byte lanes": _SHORT | {"named": 0, "lane_part": 1},
    "interpreted, 8-byte lanes, lines": _SMALL | _LINES | {"named": 0, "lane_part": 1},
    "interpreted, 16-byte lanes": {"named": 0, "lane_part": 2},
}


@contextmanager
def tuned(**settings: int) -> Iterator[None]:
    """Sets numbers of csrc/gpu/tuning.h for a while, for the whole process."""
    before: dict[str, int] = {}
    try:
        for name, value in settings.items():
            before[name] = _core.tune_gpu(name, value)
        yield
    finally:
        for name, value in before.items():
            _core.tune_gpu(name, value)

"""Settings that send small inputs down each of the GPU's paths, for tests and the self-check."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpured import _core

# Tiny blocks, so that a few hundred elements fill many of them and outputs are split.
_SMALL = {"log2_threads": 3, "log2_short_threads": 2, "thread_tiles": 1, "unsplit_tiles": 1}
_LINES = {"columns": 0, "short_row_bytes": 0, "short_column": 0}
_SHORT = {"columns": 0, "short_row_bytes": 8192, "short_column": 1024, "short_outputs": 1}
_WIDE = {"named": 0, "lane_part": 1}

PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, small blocks": _SMALL | {"stage_bytes": 256, "short_outputs": 1},
    "named, lines": _LINES,
    "named, short": _SHORT,
    "interpreted": {"named": 0},
    "interpreted, lines, small blocks": _SMALL | _LINES | {"named": 0, "joined_row": 0},
    "interpreted, general lines": _LINES | {"named": 0, "floats": 0},
    "interpreted, short, small blocks": _SMALL | _SHORT | {"named": 0, "stage_bytes": 1024},
    "interpreted, 8-byte lanes": _SHORT | _WIDE,
    "interpreted, 8-byte lanes, lines": _SMALL | _LINES | _WIDE | {"floats": 0},
    "interpreted, 16-byte lanes": {"named": 0, "lane_part": 2},
}

_PIECES = {"log2_piece_rows": 9, "log2_segment_threads": 5, "log2_group_threads": 5}

KEYED_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, many ranges, global bins": {
        "segment_waves": 64,
        "group_waves": 64,
        "lone_bin_bytes": 0,
        "hot_votes": 2,
    },
    "interpreted, shared bins": {"named": 0, "segment_waves": 1, "group_waves": 1, "bin_bytes": 0},
    "interpreted, 8-byte lanes, small pieces": _PIECES | {"named": 0, "lane_part": 1},
    "interpreted, 16-byte lanes, several tables": {
        "named": 0,
        "lane_part": 2,
        "log2_table_bins": 8,
    },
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

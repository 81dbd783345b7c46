"""Settings that send small inputs down each of the GPU's paths, for tests and the self-check."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpured import _core

# Tiny blocks, so that a few hundred elements fill many of them and outputs are split.
_SMALL = {"log2_threads": 3, "log2_short_threads": 5, "thread_tiles": 1, "unsplit_tiles": 1}
_ROW_LIMITS = [
    f"{kind}_row_bytes"
    for kind in ("short", "program", "ragged", "ragged_narrow", "ragged_program")
]
_LINES = dict.fromkeys(("columns", "short_column", "long_column", *_ROW_LIMITS), 0)
_SHORT = dict.fromkeys(_ROW_LIMITS, 8192) | {"columns": 0, "short_outputs": 1}
_SHORT |= {"short_column": 1024, "long_column": 1024}
_TEAMS = {"team_elements": 2, "tiled_elements": 1}
_UNJOINED = {"joined_row": 0, "joined_broadcast_row": 0}
_WIDE = {"named": 0, "width_part": 1}

PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, small blocks": _SMALL | {"stage_bytes": 256, "short_outputs": 1},
    "named, lines": _LINES,
    "named, short": _SHORT | _TEAMS,
    "named, columns": _SMALL | _LINES | {"columns": 1, "sharing_tiles": 1},
    "interpreted": {"named": 0},
    "interpreted, lines, small blocks": _SMALL | _LINES | _UNJOINED | {"named": 0},
    "interpreted, general lines": _LINES | {"named": 0, "lean": 0},
    "interpreted, short, small blocks": _SMALL | _SHORT | {"named": 0, "stage_bytes": 4096},
    "interpreted, 8-byte values": _SHORT | _TEAMS | _WIDE,
    "interpreted, 8-byte values, lines": _SMALL | _LINES | _WIDE | {"lean": 0},
    "interpreted, 16-byte values": {"named": 0, "width_part": 2},
}

_PIECES = {"log2_piece_rows": 9, "log2_segment_threads": 5, "log2_group_threads": 5}
_ONE_WAVE = {"segment_waves": 1, "run_waves": 1, "group_waves": 1}

KEYED_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, many ranges, global bins, few doubles": {
        "slow_double_ratio": 0,
        "segment_waves": 64,
        "run_waves": 64,
        "group_waves": 64,
        "lone_bin_bytes": 0,
        "hot_votes": 2,
        "prechecked_columns": 1,
        "few_groups": 0,
        "batched_segment_rows": 0,
    },
    "named, batches of segments, bins in turn": {
        "batched_segment_rows": 2**20,
        "log2_segment_threads": 5,
        "few_bins": 128,
        "bin_rows": 1,
    },
    "interpreted, shared bins": _ONE_WAVE | {"named": 0, "bin_bytes": 0, "few_groups": 0},
    "interpreted, few doubles": {"named": 0, "slow_double_ratio": 0},
    "interpreted, 8-byte values, small pieces": _PIECES | {"named": 0, "width_part": 1},
    "interpreted, 16-byte values, several tables": {
        "named": 0,
        "width_part": 2,
        "log2_table_bins": 8,
        "few_groups": 0,
    },
}

SCAN_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "named, a deep tree": {"log2_scan_threads": 3, "scan_run_bytes": 32, "scan_columns": 2},
    "interpreted, groups of runs": {"named": 0, "log2_scan_threads": 6, "scan_run_bytes": 16},
    "named, few doubles": {"slow_double_ratio": 0},
}

SORT_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "by digits, small blocks": {"merged_length": 0, "log2_radix_threads": 7},
    "by digits, large blocks, 8-byte positions": {
        "merged_length": 0,
        "log2_radix_threads": 10,
        "narrow_position_length": 0,
    },
}

_SEARCHED = {"sorted_bytes": 0, "unsplit_keys": 0, "narrowing_blocks": 1 << 20}
_BRACKETS = {"sorted_bytes": 0, "bracketed_length": 1}

RANK_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "narrowed, partly cached": {"sorted_bytes": 0, "narrowing_blocks": 0, "narrowing_bytes": 32768},
    "searched": _SEARCHED,
    "searched jointly": _SEARCHED | {"joint_quantiles": 2, "least_columns": 1024},
    "bracketed": _BRACKETS,
    "brackets that miss": _BRACKETS | {"bracket_sigmas": 0},
}

_ONE_WARP = {"log2_histogram_threads": 5}

HISTOGRAM_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "small blocks, no copies, few edges staged": _ONE_WARP
    | {"copied_table_bytes": 0, "staged_bytes": 32, "hot_votes": 2, "thread_tiles": 1},
    "a small cache": _ONE_WARP | {"whole_tables": 0, "cached_table_bytes": 2048, "cache_tiles": 2},
    "large blocks": {"long_histogram": 0},
    "interpreted, no edges staged": {"named": 0, "staged_bytes": 0, "long_histogram": 0},
    "interpreted, 16-byte values, a cache": {"named": 0, "width_part": 2, "whole_tables": 0},
}

_EAGER_SPLITS = {"unsplit_terms": 48, "merging_clocks": -1000000}

TILED_PATHS: dict[str, dict[str, int]] = {
    name + suffix: {"favoured_tile": tile} | splits
    for tile, name in enumerate(("small tiles", "large tiles", "single sums"))
    for suffix, splits in (("", {}), (", split", _EAGER_SPLITS))
}

PAIR_PATHS: dict[str, dict[str, int]] = {
    "default": {},
    "small blocks, many splits": {
        "log2_pair_threads": 3,
        "pair_stage_pages": 1,
        "pair_filling_threads": 2048,
    },
    "8-byte values, few splits": {
        "width_part": 1,
        "pair_stage_pages": 2,
        "pair_filling_threads": 1,
        "pair_waves": 1,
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

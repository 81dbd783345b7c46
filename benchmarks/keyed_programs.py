"""Keyed variances and maps, over ragged segments and random labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand
from benchmarks.keyed_gathers import labels_of

MAPS: dict[str, tuple[int, Function]] = {
    "x": (1, lambda xp, x: x),
    "x*y": (2, lambda xp, x, y: x * y),
    "exp(-x*x)": (1, lambda xp, x: xp.exp(-x * x)),
}


def _case(
    parts: str, keys: Operand, op: str, map_name: str, values: Operand, size: int = 0
) -> Case:
    """By group if there is a `size`, and else by segment."""
    n_operands, function = MAPS[map_name]
    reduce = gr.reduce_by_group if size else gr.reduce_by_segment
    options: dict[str, Any] = {"size": size} if size else {}

    def ours(keys: Any, *arrays: Any) -> Any:
        return reduce(keys, function(np, *map(gr.lazy, arrays)), op, **options)

    def in_torch(torch: Any, keys: Any, *arrays: Any) -> Any:
        def total(x: Any) -> Any:
            if size:
                return torch.bincount(keys, weights=x, minlength=size)
            return torch.segment_reduce(x, "sum", offsets=keys)

        x = function(torch, *arrays)
        if op == "sum":
            return total(x)
        # torch has no keyed variance. This is its quickest way to one, though it cancels.
        counts = torch.bincount(keys) if size else keys.diff()
        return abs(total(x * x) / counts - (total(x) / counts) ** 2) ** 0.5

    def reference(xp: Any, keys: Any, *arrays: Any) -> Any:
        x = function(xp, *(xp.asarray(a, dtype=xp.float64) for a in arrays))
        labels = keys if size else labels_of(xp, keys, x)
        totals, counts = (xp.bincount(labels, weights=w, minlength=size) for w in (x, x * 0 + 1))
        if op == "sum":
            return totals
        squares = (x - (totals / counts)[labels]) ** 2
        return (xp.bincount(labels, weights=squares, minlength=size) / counts) ** 0.5

    operands = (Operand(values.shape, values.dtype, parameter=seed) for seed in range(n_operands))
    dtype = "" if values.dtype == "float32" else f", {values.dtype}"
    name = f"{op}({map_name}) by {parts}{dtype}"
    return Case(name, (keys, *operands), ours, peers={"torch": in_torch}, reference=reference)


def keyed_programs(divisor: int) -> Iterator[Case]:
    n = 2**27 // divisor
    floats, doubles = Operand((n,)), Operand((n // 2,), "float64")

    def by_segment(op: str, map_name: str, length: int, values: Operand = floats) -> Case:
        (n_rows,) = values.shape
        offsets = Operand((max(n_rows // length, 1) + 1,), "int64", "ragged_offsets", n_rows)
        return _case(f"segments of about {length}", offsets, op, map_name, values)

    def by_group(op: str, map_name: str, size: int, values: Operand = floats) -> Case:
        labels = Operand(values.shape, "int32", "labels", size)
        return _case(f"{size} groups", labels, op, map_name, values, size)

    for map_name in MAPS:
        yield by_segment("std", map_name, 50)
    yield by_segment("std", "x", 50, doubles)
    for length in (20, 200):
        yield by_segment("sum", "x*y", length)
    for map_name in MAPS:
        yield by_group("std", map_name, 24)
    yield by_group("std", "x", 24, doubles)
    for size in (100, 1000):
        yield by_group("std", "x", size)
    for size in (24, 100, 1000):
        yield by_group("sum", "x*y", size)

"""The keyed ops that gather rows, and keys in any order. Peers do each by sorting."""

import sys
from collections.abc import Iterator
from typing import Any

import gpured as gr
from benchmarks.case import Case, Function, Operand


def labels_of(xp: Any, offsets: Any, x: Any) -> Any:
    starts = xp.asarray(x * 0, dtype=offsets.dtype)
    starts[offsets[1:-1]] = 1
    return xp.cumsum(starts, 0)


def _by_label(op: str, xp: Any, labels: Any, x: Any) -> Any:
    """No group may be empty."""
    if op in ("sum", "fsum"):
        return xp.bincount(labels, weights=xp.asarray(x, dtype=xp.float64))
    counts = xp.bincount(labels)
    starts = xp.cumsum(counts, 0) - counts
    if op == "first":
        return x[xp.argsort(labels, stable=True)[starts]]
    by_value = xp.argsort(x)
    ranked = x[by_value[xp.argsort(labels[by_value], stable=True)]]
    return (ranked[starts + (counts - 1) // 2] + ranked[starts + counts // 2]) / 2


def _case(name: str, operands: tuple[Operand, ...], ours: Function, theirs: Function) -> Case:
    def reference(_: Any, keys: Any, x: Any) -> Any:
        return theirs(sys.modules[type(x).__module__.partition(".")[0]], keys, x)

    return Case(name, operands, ours, peers={"torch": theirs, "numpy": theirs}, reference=reference)


def keyed_gathers(divisor: int) -> Iterator[Case]:
    n = 2**26 // divisor
    values = Operand((n,))

    def by_segment(op: str, length: int) -> Case:
        def theirs(xp: Any, offsets: Any, x: Any) -> Any:
            if op == "first":
                return x[offsets[:-1]]
            return _by_label(op, xp, labels_of(xp, offsets, x), x)

        offsets = Operand((max(n // length, 1) + 1,), "int64", "ragged_offsets", n)
        name = f"{op} by segments of about {length}"
        return _case(name, (offsets, values), lambda o, x: gr.reduce_by_segment(o, x, op), theirs)

    def by_group(op: str, size: int) -> Case:
        return _case(
            f"{op} by {size} groups",
            (Operand((n,), "int32", "labels", min(size, n // 64)), values),
            lambda labels, x: gr.reduce_by_group(labels, x, op),
            lambda xp, labels, x: _by_label(op, xp, labels, x),
        )

    def by_id(op: str, n_ids: int) -> Case:
        return _case(
            f"{op} by {n_ids} sparse ids",
            (Operand((n,), "int64", "sparse_ids", n_ids), values),
            lambda ids, x: gr.reduce_by_key(ids, x, op, consecutive=False, return_keys=False),
            lambda xp, ids, x: _by_label(op, xp, xp.unique(ids, return_inverse=True)[1], x),
        )

    for op in ("first", "median", "fsum"):
        yield from (by_segment(op, length) for length in (50, 10_000))
        yield from (by_group(op, size) for size in (12, 10_000))
    yield from (by_id("sum", n_ids) for n_ids in (1000, 2**22))
    yield by_id("median", 1000)

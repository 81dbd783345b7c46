"""Reductions by key, by segment and by group, against NumPy on each piece in turn."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, small_numbers, upload, within

KINDS = ("key", "segment", "group")
# The ops that gather rows, and are not among NumPy's functions. Sums of small numbers are exact.
GATHERED: dict[str, Any] = {
    "first": lambda a, axis: a[0],
    "last": lambda a, axis: a[-1],
    "fsum": np.sum,
}

# The ops and dtypes that have kernels of their own, and a sum for each width of interpreter.
SUMS = [
    *(("sum", dtype) for dtype in ("float32", "float64", "int32", "int64", "int8", "complex128")),
    *itertools.product(("mean", "nanmean"), ("float32", "float64")),
]
# Groups fold most reducers in a way of their own.
OTHERS = [
    ("min", "float64"),
    ("max", "float32"),
    ("min", "int64"),
    ("argmin", "float64"),
    ("argmax", "complex64"),
    ("var", "float32"),
    ("nanstd", "float64"),
    ("prod", "int32"),
    ("all", "int8"),
]
# Around the rows of a thread's tile and of a warp's. None draws lengths from a power law.
LENGTHS = [None, 2, 15, 16, 17, 255, 256, 257, 511, 512, 513, 10**6]


def _offsets(n_rows: int, length: int | None) -> NDArray:
    if length:
        return np.append(np.arange(0, n_rows, length), n_rows)
    ends = np.cumsum(1 + 8 * np.random.default_rng(0).pareto(0.9, n_rows)).clip(max=n_rows)
    return np.unique(np.append(0, ends.astype(np.int64)))


def _trial(kind: str, op: str, length: int | None, values: NDArray, x: Any, device: str) -> Trial:
    """`x` is the values, or an expression for them, on the device."""
    offsets = _offsets(len(values), length)
    labels = np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
    if kind in ("group", "unordered key"):
        np.random.default_rng(0).shuffle(labels)
    wide = (
        values.astype(np.result_type(values, np.float64)) if values.dtype.kind in "fc" else values
    )
    results, reference = [], GATHERED.get(op) or getattr(np, op)
    for rows in np.split(np.argsort(labels, kind="stable"), offsets[1:-1]):
        result = reference(wide[rows], axis=0)
        results.append(rows[result] if op.startswith("arg") else result)
    want = np.array(results, reference(values[:1], axis=0).dtype)

    keys = upload(offsets if kind == "segment" else labels, device)

    def run() -> NDArray:
        if kind == "unordered key":
            ids = gr.lazy(keys) * 2.5 - 100
            return gr.asnumpy(gr.reduce_by_key(ids, x, op, consecutive=False)[1])
        got = getattr(gr, f"reduce_by_{kind}")(keys, x, op)
        if kind != "key":
            return gr.asnumpy(got)
        np.testing.assert_array_equal(gr.asnumpy(got[0]), labels[offsets[:-1]], "the runs' keys")
        return gr.asnumpy(got[1])

    rounds = op in ("mean", "nanmean", "var", "nanstd")
    tolerance = 32 * np.finfo(want.dtype).eps * (abs(want) + 1) if rounds else 0
    return Trial(run, want, within(want, tolerance))


def _one_array(
    kind: str, op: str, dtype: str, extents: tuple[int, ...], length: int | None, device: str
) -> Trial:
    values = small_numbers(extents, dtype)
    return _trial(kind, op, length, values, upload(values, device), device)


def _many_operands(kind: str, device: str) -> Trial:
    """With many kept axes too, so that no short kernel parameter can describe it."""
    arrays = [small_numbers((600, 3, 3, 3, 3), "int32", seed) for seed in range(24)]
    corner = np.s_[:, :2, :2, :2, :2]
    x = functools.reduce(operator.add, (gr.lazy(upload(a, device)[corner]) for a in arrays))
    return _trial(kind, "sum", 200, np.asarray(np.sum(arrays, 0, np.int32))[corner], x, device)


def _float_map(op: str, extents: tuple[int, ...], device: str) -> Trial:
    a, b = (small_numbers(extents, "float32", seed) for seed in range(2))
    x, y = (gr.lazy(upload(array, device)) for array in (a, b))
    return _trial("segment", op, None, (a - b) * a, (x - y) * x, device)


def _key_dtype(dtype: str, length: int, device: str) -> Trial:
    keys = (np.arange(3001) // length % 100).astype(dtype)
    x, want = upload(keys, device), keys[::length]
    return Trial(lambda: gr.asnumpy(gr.reduce_by_key(x, x)[0]), want, within(want))


def cases(quick: bool) -> Iterator[Case]:
    for dtype, run in itertools.product(("int8", "int64", "float32", "float64"), (1, 5)):
        yield Case(f"{dtype} keys, runs of {run}", functools.partial(_key_dtype, dtype, run))
    for kind in KINDS:
        yield Case(f"by {kind} sum of many operands", functools.partial(_many_operands, kind))
    kinds = itertools.cycle((*KINDS, "unordered key"))
    for kind, op in zip(kinds, (*GATHERED, "sum", "nanmedian", "median", "first"), strict=False):
        trial = functools.partial(_one_array, kind, op, "float32", (301, 2), None)
        yield Case(f"by {kind} {op}", trial)
    for op, shape in (("sum", (3001,)), ("nanmean", (601, 5)), ("var", (3001,))):
        yield Case(f"by segment {op} of a float map", functools.partial(_float_map, op, shape))
    for i, (kind, (op, dtype)) in enumerate(itertools.product(KINDS, SUMS + OTHERS)):
        shapes: list[tuple[int, ...]] = [(3001,), (601, 5)]
        # Some kernels for segments take only a single column.
        few = [(shapes[0 if kind == "segment" else i % 2], None)]
        for extents, length in few if quick else itertools.product(shapes, LENGTHS[i % 2 :: 2]):
            name = f"by {kind} {op} {dtype} {extents} lengths={length or 'skewed'}"
            yield Case(name, functools.partial(_one_array, kind, op, dtype, extents, length))

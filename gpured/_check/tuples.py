"""Tuples of ops, in which each must have the bits that it has alone."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._base.dtypes import DType
from gpured._check.case import Case, NDArray, Trial, dtypes_in, upload, within
from gpured._check.shapes import AWKWARD, EDGES, PATTERNS, Shape
from gpured._check.tiers import Call, TierCase

# The common statistics, which floats fold in one kernel.
BUNDLES = [("min", "max", "sum"), ("var", "mean", "ptp"), ("nanmax", "nanmean", "nanstd")]

_SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]


@np.errstate(all="ignore")
def noise(dtype: DType, extents: Sequence[int], seed: int = 0, special: bool = False) -> NDArray:
    """Values whose sums round, so that any change of order shows."""
    rng = np.random.default_rng(seed)
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 2**63, extents).astype(dtype)
    real, imaginary = rng.normal(size=(2, *extents)) * 10.0 ** rng.integers(-3, 2, extents)
    if special:
        real.flat[rng.integers(real.size, size=2 * len(_SPECIAL))] = _SPECIAL
        real[rng.integers(len(real))] *= 0  # Zeros of both signs, and nothing else.
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def differences(ops: Sequence[str], x: Any, **keywords: Any) -> list[int]:
    """For each op, how many bytes of its result are not what they are when it runs alone."""

    def as_bytes(result: Any) -> NDArray:
        return np.frombuffer(gr.asnumpy(result).tobytes(), np.uint8)

    with warnings.catch_warnings(action="ignore"):  # Of slices with no values.
        together = gr.reduce(tuple(ops), x, **keywords)
        return [
            int((as_bytes(result) != as_bytes(gr.reduce(op, x, **keywords))).sum())
            for op, result in zip(ops, together, strict=True)
        ]


def _input(dtype: DType, shape: Shape, device: str) -> gr.Array:
    return upload(noise(dtype, shape.extents, special=len(shape.extents) > 1), device)[shape.view]


def _trial(ops: Sequence[str], dtype: DType, shape: Shape, device: str) -> Trial:
    x, none = _input(dtype, shape, device), np.zeros(len(ops), np.int64)
    return Trial(lambda: np.array(differences(ops, x, axis=shape.axes)), none, within(none))


def cases(quick: bool) -> Iterator[Case]:
    floats = [dtype for dtype in dtypes_in() if "float" in dtype.name]
    for i, (dtype, ops) in enumerate(itertools.product(floats, BUNDLES[: 1 if quick else None])):
        for shape in PATTERNS if quick else PATTERNS + AWKWARD + EDGES[i::23]:
            yield Case(f"tuple {ops} {dtype} {shape}", partial(_trial, ops, dtype, shape))


# Programs of one operand whose generated kernels have the geometry of the named variants. Columns:
# the dtype, the map, and the ops.
GENERATED: list[tuple[str, Callable[[Any], Any], tuple[str, ...]]] = [
    ("uint8", lambda x: x > 100, ("sum",)),
    ("float32", lambda x: x, ("mean", "argmax", "vector_norm")),
    ("float16", lambda x: x, ("sum", "argmin", "max", "count_nonzero")),
    ("int16", lambda x: x >> 3 ^ x, ("min", "max", "argmax")),
    ("float32", lambda x: x, ("min", "max", "mean", "var")),
    ("float32", np.absolute, ("sum", "max")),
    ("float16", lambda x: x.astype(np.float32) * 2, ("max", "nanargmin")),
]


def generated(number: int, shape: Shape, device: str) -> Call:
    dtype, f, ops = GENERATED[number]
    x = _input(np.dtype(dtype), shape, device)
    axis = shape.axes[0] if len(shape.axes) == 1 else None
    return lambda: gr.mapreduce(f, ops, x, axis=axis)


def tier_cases(quick: bool) -> Iterator[TierCase]:
    for number in range(1 if quick else 5):
        more = [] if quick else [AWKWARD[number % len(AWKWARD)]]
        for shape in PATTERNS + more:
            yield TierCase(f"one operand {number} {shape}", partial(generated, number, shape))

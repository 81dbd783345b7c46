"""Custom ops, whose bits must be the same in both tiers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import upload
from gpured._check.shapes import AWKWARD, PATTERNS, Shape
from gpured._check.tiers import Call, TierCase


def _blend(p: Any, q: Any) -> Any:
    """It is not associative, so any other grouping shows."""
    return p[0] * 0.75 + q[0] * 0.5, np.where(p[0] < q[0], p[1] * 3 + q[1], q[1] - p[1])


def _fields(shape: Shape, dtype: str, device: str) -> tuple[Any, Any]:
    numbers = np.random.default_rng(0).normal(size=shape.extents).astype(dtype)
    x = gr.lazy(upload(numbers, device)[shape.view])
    return x, (x * 9).astype("int16")


def _along_axes(shape: Shape, dtype: str, is_masked: bool, device: str) -> Call:
    x, y = _fields(shape, dtype, device)
    keywords: dict[str, Any] = {"where": x > -0.5, "initial": (1, 2)} if is_masked else {}
    return lambda: gr.mapreduce(lambda *pair: pair, _blend, x, y, axis=shape.axes, **keywords)


def _by_segment(shape: Shape, dtype: str, is_masked: bool, device: str) -> Call:
    """The first half of the rows is in ragged segments, and most of the rest in one."""
    x, y = _fields(shape, dtype, device)
    n = shape.extents[0]
    starts = np.sort(np.random.default_rng(0).integers(1, n // 2, n // 40))
    offsets = upload(np.append(starts, n - 2), device)
    keywords: dict[str, Any] = {"where": x > -0.5} if is_masked else {}
    return lambda: gr.reduce_by_segment(offsets, (x, y), _blend, fill_value=(0, 0), **keywords)


def tier_cases(quick: bool) -> Iterator[TierCase]:
    whole, narrow = Shape((40_001,), (0,)), Shape((9001, 3), (0,))
    along = [AWKWARD[0], AWKWARD[2]] if quick else PATTERNS + AWKWARD
    segmented = [whole] if quick else [whole, narrow, Shape((2000, 40), (0,)), narrow, whole]
    for prepare, name, shapes in [
        (_along_axes, "", along),
        (_by_segment, " by segment", segmented),
    ]:
        for i, shape in enumerate(shapes):
            dtype, is_masked = ("float32", "float64", "float16")[i % 3], i % 4 in (1, 2)
            yield TierCase(
                f"custom op{name} {dtype} {shape}{', masked' * is_masked}",
                partial(prepare, shape, dtype, is_masked),
            )

"""Public calls, for the kernels that one fold or one function does not reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import Case, NDArray, Trial, small_numbers, upload, within
from gpured._check.shapes import AWKWARD, EDGES, PATTERNS, Shape, rows


def _exact(call: Callable[[], Any], want: NDArray) -> Trial:
    return Trial(lambda: gr.asnumpy(call()), np.asarray(want), within(np.asarray(want)))


def _compose(p: Any, q: Any) -> Any:
    """Of two maps x -> slope * x + shift. It does not commute."""
    return p[0] * q[0], p[1] * q[0] + q[1]


def _custom_op(dtype: str, shape: Shape, device: str) -> Trial:
    slopes, shifts = small_numbers(shape.extents, dtype), small_numbers(shape.extents, dtype, 1)
    if slopes.dtype.kind != "i":  # Integers wrap exactly, but floats would overflow.
        slopes = np.sign(slopes)
    later_slopes = np.roll(rows(slopes, shape), -1, -1)
    later_slopes[..., -1] = 1
    weights = np.cumprod(later_slopes[..., ::-1], -1, dtype)[..., ::-1]
    a, b = (upload(x, device)[shape.view] for x in (slopes, shifts))
    return _exact(
        lambda: gr.mapreduce(lambda *pair: pair, _compose, a, b, axis=shape.axes)[1],
        (rows(shifts, shape) * weights).sum(-1, dtype),
    )


def _broadcast_store(dtype: str, shape: Shape, device: str) -> Trial:
    a, b = small_numbers(shape.extents, dtype), small_numbers(shape.extents[-1:], dtype, 1)
    index = shape.view[-1:] if len(shape.view) == len(shape.extents) else ()
    x, y = upload(a, device)[shape.view], upload(b, device)[index]
    return _exact(lambda: (x * y + x).T.copy(), (a[shape.view] * b[index] + a[shape.view]).T)


def _many_operands(device: str) -> Trial:
    """With many kept axes too, so that no short kernel parameter can describe it."""
    arrays = [small_numbers((6000, 2, 2, 2, 2), "int32", seed) for seed in range(24)]
    xs = [upload(a, device).transpose(0, 4, 3, 2, 1) for a in arrays]
    want = np.transpose(np.sum(arrays, (0, 1), np.int64))
    return _exact(lambda: gr.mapreduce(lambda *terms: sum(terms), "add", *xs, axis=0), want)


def _cancelling_sum(dtype: str, shape: Shape, device: str) -> Trial:
    """Terms of every size that cancel, around small ones, which only an exact sum keeps."""
    small, axis = small_numbers(shape.extents, dtype), shape.axes[0]
    top = np.finfo(dtype).maxexp - 30
    sizes = np.ldexp(small, np.random.default_rng(0).integers(-top, top, shape.extents))
    x = upload(np.concatenate([sizes, small, -np.flip(sizes, axis)], axis), device)
    return _exact(lambda: gr.fsum(x, axis=shape.axes), small.sum(shape.axes))


def _batches(op: str, device: str) -> Trial:
    a = small_numbers((3, 40, 257), "float64")

    def accumulate() -> Any:
        accumulator = gr.Accumulator(op, axis=0)
        for batch in a:
            accumulator.update(upload(batch, device))
        return accumulator.result()

    return _exact(accumulate, getattr(np, op.replace("fsum", "sum"))(a.reshape(-1, 257), axis=0))


def cases(quick: bool) -> Iterator[Case]:
    yield Case("sum of many operands", _many_operands)
    for op in ("sum", "fsum", "argmin"):
        yield Case(f"accumulate {op}", partial(_batches, op))
    for i, dtype in enumerate(["float32", "float64"]):
        for shape in [PATTERNS[i], AWKWARD[i]] if quick else PATTERNS + AWKWARD + EDGES[i::6]:
            yield Case(f"fsum {dtype} {shape}", partial(_cancelling_sum, dtype, shape))
    for i, dtype in enumerate(["int32", "int64", "complex128"]):  # One for each width of lane.
        for shape in [PATTERNS[i], AWKWARD[i]] if quick else PATTERNS + AWKWARD + EDGES[i::3]:
            yield Case(f"custom op {dtype} {shape}", partial(_custom_op, dtype, shape))
            yield Case(f"store {dtype} {shape}", partial(_broadcast_store, dtype, shape))

"""The cases of custom ops. Array libraries have no such thing, and run two reductions instead."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Operand

TWO = "custom op, two float32 fields"
FOUR = "custom op, four float32 fields"


def span(a: Any, b: Any) -> Any:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def compose(a: Any, b: Any) -> Any:
    """Of maps y -> scale * y + shift."""
    return a[0] * b[0], a[1] * b[0] + b[1]


def stretches(a: Any, b: Any) -> Any:
    """The total, and the greatest sums of a prefix, a suffix and any stretch."""
    return (
        a[0] + b[0],
        np.maximum(a[1], a[0] + b[1]),
        np.maximum(b[2], a[2] + b[0]),
        np.maximum(np.maximum(a[3], b[3]), a[2] + b[1]),
    )


def moments(a: Any, b: Any) -> Any:
    """The count, the mean, and the sums of the squares and the cubes of the deviations."""
    count, gap = a[0] + b[0], b[1] - a[1]
    step = gap / count
    between = gap * step * a[0] * b[0]
    skew = step * (between * (a[0] - b[0]) + 3 * (a[0] * b[2] - b[0] * a[2]))
    return count, a[1] + step * b[0], a[2] + b[2] + between, a[3] + b[3] + skew


def _pair(shape: tuple[int, ...], view: Any = None) -> tuple[Operand, Operand]:
    return Operand(shape, view=view), Operand(shape, parameter=1, view=view)


def _wide(xp: Any, x: Any) -> Any:
    return xp.asarray(x, dtype=xp.float64)


def _span_along(name: str, shape: tuple[int, ...], axis: Any, view: Any = None) -> Case:
    keywords = {} if axis is None else {"axis": axis}

    def extremes(xp: Any, x: Any, y: Any) -> Any:
        return xp.min(x, **keywords), xp.max(y, **keywords)

    return Case(
        f"{TWO}, {name}",
        _pair(shape, view),
        lambda x, y: gr.mapreduce(lambda p, q: (p, q), span, x, y, axis=axis),
        extremes,
        reference=extremes,
    )


def _span_by_segment(name: str, offsets: Operand, n: int) -> Case:
    def extremes(xp: Any, offsets: Any, x: Any, y: Any) -> Any:
        if isinstance(x, np.ndarray):
            return np.minimum.reduceat(x, offsets[:-1]), np.maximum.reduceat(y, offsets[:-1])
        from torch import segment_reduce

        return segment_reduce(x, "min", offsets=offsets), segment_reduce(y, "max", offsets=offsets)

    return Case(
        f"{TWO}, {name}",
        (offsets, *_pair((n,))),
        lambda offsets, x, y: gr.reduce_by_segment(offsets, (x, y), span),
        peers=dict.fromkeys(("numpy", "torch"), extremes),
        reference=extremes,
    )


def _recurrence(shape: tuple[int, int]) -> Case:
    def last_values(xp: Any, x: Any, y: Any) -> Any:
        logs = xp.cumsum(-xp.abs(_wide(xp, x)), 1)
        return xp.sum(y * xp.exp(logs[:, -1:] - logs), axis=1)

    return Case(
        f"{TWO}, a recurrence with exp, {shape[0]}xN axis=1",
        _pair(shape),
        lambda x, y: gr.mapreduce(lambda p, q: (np.exp(-abs(p)), q), compose, x, y, axis=1)[1],
        reference=last_values,
    )


def _four_fields(n: int) -> Iterator[Case]:
    def best_prefix(xp: Any, x: Any) -> Any:
        return xp.max(xp.cumsum(_wide(xp, x), 1), axis=1)

    def cubes(xp: Any, x: Any) -> Any:
        return xp.sum((_wide(xp, x) - xp.mean(_wide(xp, x))) ** 3)

    def lift(x: Any) -> Any:
        return np.float32(1), x, np.float32(0), np.float32(0)

    yield Case(
        f"{FOUR}, best stretch, 64xN axis=1",
        (Operand((64, n // 64)),),
        lambda x: gr.mapreduce(lambda p: (p,) * 4, stretches, x, axis=1)[1],
        reference=best_prefix,
    )
    yield Case(
        f"{FOUR}, three moments",
        (Operand((n,), fill="lognormal"),),
        lambda x: gr.mapreduce(lift, moments, x)[3],
        reference=cubes,
    )
    yield Case(
        f"{FOUR}, box around Nx2",
        (Operand((n // 2, 2)),),
        lambda x: gr.mapreduce(
            lambda p, q: (p, p, q, q),
            lambda a, b: span(a, b) + span(a[2:], b[2:]),
            x[:, 0],
            x[:, 1],
        ),
        reference=lambda xp, x: tuple(f(x[:, i]) for i in (0, 1) for f in (xp.min, xp.max)),
    )


def custom(divisor: int) -> Iterator[Case]:
    n = 2**27 // divisor
    yield _span_along("all", (n,), None)
    yield _span_along("all but the first", (n,), None, lambda x: x[1:])
    yield Case(
        f"{TWO} from one array",
        (Operand((2 * n,)),),
        lambda x: gr.mapreduce(lambda p: (p, p), span, x),
        reference=lambda xp, x: (xp.min(x), xp.max(x)),
    )
    for width in (3, 17, 100, 5001, 16384):
        for axis in (1, 0):
            yield _span_along(f"Nx{width} axis={axis}", (n // width, width), axis)
    yield Case(
        f"{TWO}, where",
        _pair((n,)),
        lambda x, y: gr.mapreduce(lambda p, q: (p, q), span, x, y, where=gr.lazy(x) < y),
        reference=lambda xp, x, y: (xp.min(x[x < y]), xp.max(y[x < y])),
    )
    yield _span_along("8xN axis=1", (8, n // 8), 1)
    yield _span_along("Nx32x57x57 axis=(0, 2, 3)", (n // 2**17 + 1, 32, 57, 57), (0, 2, 3))
    yield _recurrence((256, n // 256))
    yield from _four_fields(2 * n)
    for length in (4, 128, 2**14):
        offsets = Operand((n // length + 1,), "int64", "even_offsets", length)
        yield _span_by_segment(f"segments of {length}", offsets, n)
    for fill in ("ragged", "skewed"):
        offsets = Operand((n // 30,), "int64", f"{fill}_offsets", n)
        yield _span_by_segment(f"{fill} segments of about 30", offsets, n)

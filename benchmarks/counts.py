"""Histograms, `bincount` and `searchsorted`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk

SPAN = (-4.0, 4.0)
FILLS = ("sorted", "constant", "few_values", "one_hot_value")


def _even(n_bins: int) -> Any:
    return np.linspace(*SPAN, n_bins + 1, dtype=np.float32)


def _bins_of(xp: Any, x: Any, edges: Any) -> Any:
    """From 1, with 0 and the number of edges for what lies outside."""
    x, limits = (
        xp.asarray(x, dtype=xp.float64),
        xp.asarray(edges, dtype=xp.float64, device=x.device),
    )
    return xp.where(x == limits[-1], len(edges) - 1, xp.searchsorted(limits, x, side="right"))


def _counted(xp: Any, x: Any, edges: Any, weights: Any = None) -> Any:
    weights = None if weights is None else xp.asarray(weights, dtype=xp.float64)
    return xp.bincount(_bins_of(xp, x.reshape(-1), edges), weights, len(edges) + 1)[1:-1]


def _by_name(f: Function) -> dict[str, Function]:
    return dict.fromkeys(("numpy", "cupy"), f)


def _histogram(name: str, x: Operand, n_bins: int, f: Function | None = None) -> Case:
    def mapped(x: Any) -> Any:
        return f(x) if f else x

    peers = _by_name(lambda xp, x: xp.histogram(mapped(x), n_bins, SPAN)[0])
    # It has a rule of its own for values beside an edge, and so gives floats that are only close.
    peers["torch"] = lambda torch, x: torch.histc(mapped(x), n_bins, *SPAN)
    return Case(
        name,
        (x,),
        lambda x: gr.histogram(mapped(gr.lazy(x)), n_bins, SPAN)[0],
        peers=peers,
        reference=lambda xp, x: _counted(xp, mapped(x), _even(n_bins)),
    )


def _uneven(name: str, x: Operand) -> Case:
    edges = (np.linspace(-1, 1, 257) ** 3 * 4).astype(np.float32)
    return Case(
        name,
        (x,),
        lambda x: gr.histogram(x, edges)[0],
        peers=_by_name(lambda xp, x: xp.histogram(x, xp.asarray(edges))[0]),
        reference=lambda xp, x: _counted(xp, x, edges),
    )


def _weighted(name: str, x: Operand) -> Case:
    return Case(
        name,
        (x, Operand(x.shape, x.dtype, "shares", 1)),
        lambda x, w: gr.histogram(x, 256, SPAN, weights=w)[0],
        peers=_by_name(lambda xp, x, w: xp.histogram(x, 256, SPAN, weights=w)[0]),
        reference=lambda xp, x, w: _counted(xp, x, _even(256), w),
    )


def _along(shape: tuple[int, ...], axis: int) -> Case:
    def reference(xp: Any, x: Any) -> Any:
        n = x.shape[1 - axis]
        firsts = xp.arange(n, device=x.device).reshape((n, 1) if axis else (1, n)) * 258
        cells = (_bins_of(xp, x, _even(256)) + firsts).reshape(-1)
        return xp.bincount(cells, None, n * 258).reshape(n, 258)[:, 1:-1]

    name = f"histogram, {shape[0]}x{shape[1]}, axis {axis}"
    ours = lambda x: gr.histogram(x, 256, SPAN, axis=axis)[0]  # noqa: E731
    return Case(name, (Operand(shape),), ours, reference=reference)


def _pairs(name: str, n: int, fill: str = "random") -> Case:
    def reference(xp: Any, x: Any, y: Any) -> Any:
        cells = _bins_of(xp, x, _even(512)) * 514 + _bins_of(xp, y, _even(512))
        return xp.bincount(cells, None, 514 * 514).reshape(514, 514)[1:-1, 1:-1]

    def call(xp: Any, x: Any, y: Any) -> Any:
        return xp.histogram2d(x, y, 512, [SPAN, SPAN])[0]

    operands = tuple([Operand((n,), fill=fill, parameter=seed) for seed in (0, 1)])
    return Case(name, operands, lambda x, y: call(gr, x, y), None, _by_name(call), reference)


def _same_call(name: str, call: Function, *operands: Operand) -> Case:
    peers = _by_name(call) | {"torch": call}
    return Case(name, operands, lambda *arrays: call(gr, *arrays), None, peers, call)


def counts(divisor: int, device: str) -> Iterator[Case]:
    divisor *= 16 if device == "cpu" else 1
    n = 2**28 // divisor
    x = Operand((n,))
    for n_bins in (256, 4096):
        yield _histogram(f"histogram, {n_bins} bins", x, n_bins)
    yield _uneven("histogram, 256 uneven bins", x)
    yield _histogram("histogram of abs, 2048 bins", x, 2048, abs)
    yield _histogram("histogram, 65536 bins", x, 65536)
    yield _histogram("histogram, float64", Operand((n // 2,), "float64"), 256)
    for fill in FILLS:
        yield _histogram(f"histogram, 4096 bins, {fill}", Operand((n,), fill=fill), 4096)
    for axis in (1, 0):
        yield _along(shrunk((16384, 16384), divisor), axis)
    for fill in ("random", *FILLS):
        suffix = "" if fill == "random" else f", {fill}"
        yield _weighted(f"histogram, weighted{suffix}", Operand((n // 2,), fill=fill))
        yield _pairs(f"histogram2d, 512x512{suffix}", n // 2, fill)

    def bincount(xp: Any, labels: Any) -> Any:
        return xp.bincount(labels)

    for fill in ("labels", "one_hot_label"):
        yield _same_call(
            f"bincount, uint8, {fill}", bincount, Operand((4 * n,), "uint8", fill, 256)
        )
    for size in (1000, 2**20):
        yield _same_call(f"bincount, {size}", bincount, Operand((n // 2,), "int64", "labels", size))
    labels, weights = Operand((n // 2,), "int64", "labels", 1000), Operand((n // 2,), "float64")
    yield _same_call("bincount, weighted", lambda xp, *both: xp.bincount(*both), labels, weights)
    for size in (1000, 2**22):
        ordered, values = Operand((size // min(divisor, 16),), fill="sorted"), Operand((n // 4,))
        name = f"searchsorted, among {ordered.shape[0]}"
        yield _same_call(name, lambda xp, a, v: xp.searchsorted(a, v), ordered, values)

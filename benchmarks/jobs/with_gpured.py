"""Each job as the docs lead a user to write it, with lazy expressions and gpured's own calls."""

from typing import Any

import numpy as np

import gpured as gr
from benchmarks.jobs import settings as s


def cross_entropy(logits: Any, labels: Any) -> Any:
    z = gr.lazy(logits).astype(np.float32)
    return gr.mean(gr.logsumexp(z, axis=1) - z[gr.counting(len(labels)), labels])


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    mean, var = gr.reduce(("mean", "var"), x, axis=1, keepdims=True)
    return ((gr.lazy(x) - mean) / np.sqrt(var + s.EPSILON) * gain + bias).compute()


def kernel_density(x: Any, y: Any) -> Any:
    squares = ((gr.lazy(x)[:, None] - y) ** 2).sum(-1)
    return gr.mean(np.exp(squares * s.GAUSSIAN), axis=1)


def n_body(x: Any, mass: Any) -> Any:
    offset = gr.lazy(x) - x[:, None]
    squares = (offset**2).sum(-1, keepdims=True) + s.SOFTENING
    return gr.sum(mass[:, None] * squares**-1.5 * offset, axis=1)


def sinkhorn(x: Any, y: Any, g: Any) -> Any:
    cost = ((gr.lazy(x)[:, None] - y) ** 2).sum(-1) * s.GAUSSIAN
    f = -gr.logsumexp(cost + g, axis=1)
    return f, -gr.logsumexp(cost + f[:, None], axis=0)


def k_means(x: Any, centres: Any) -> Any:
    nearest = gr.argmin(((gr.lazy(x)[:, None] - centres) ** 2).sum(-1), axis=1)
    return gr.reduce_by_group(nearest, x, "mean", size=len(centres))


def nearest(queries: Any, x: Any) -> Any:
    squares = ((gr.lazy(queries)[:, None] - x) ** 2).sum(-1)
    return np.sqrt(gr.topk(squares, s.NEIGHBOURS, largest=False)[0])


def anomalies(t: Any, month: Any, area: Any) -> Any:
    normals = gr.reduce_by_group(month, t, "nanmean", size=12)
    anomaly, area = t - gr.lazy(normals)[month], area[:, None]
    total, weight = gr.mapreduce(
        lambda a, w: (a * w, w),
        ("sum", "sum"),
        anomaly,
        area,
        axis=(1, 2),
        where=~np.isnan(anomaly),
    )
    return normals, total / weight


def aggregates(group: Any, day: Any, quantity: Any, price: Any, discount: Any, tax: Any) -> Any:
    net = price * (1 - gr.lazy(discount))
    values = (quantity, price, net, net * (1 + gr.lazy(tax)), discount, 1)
    ops = ("sum", "sum", "sum", "sum", "mean", "sum")
    return gr.reduce_by_group(group, values, ops, size=s.GROUPS, where=gr.lazy(day) <= s.LAST_DAY)


def calibration(x: Any) -> Any:
    size = abs(gr.lazy(x))
    counts, _ = gr.histogram(size, s.BINS, (0, s.TOP))
    return gr.max(size, axis=0), counts, gr.percentile(size, s.PERCENT)


def median_stack(frames: Any) -> Any:
    return np.median(frames, axis=0)


def sigma_clip(frames: Any) -> Any:
    keep: Any = True
    for _ in range(s.ROUNDS):
        mean, std = gr.reduce(("mean", "std"), frames, axis=0, where=keep)
        keep = abs(gr.lazy(frames) - mean) <= 3 * gr.lazy(std)
    return gr.mean(frames, axis=0, where=keep)


def drawdown(prices: Any) -> Any:
    return gr.max(1 - gr.lazy(prices) / np.maximum.accumulate(prices), axis=0)


def pagerank(offsets: Any, sources: Any, weights: Any, rank: Any) -> Any:
    for _ in range(s.STEPS):
        incoming = gr.reduce_by_segment(offsets, weights * gr.lazy(rank)[sources])
        rank = (1 - s.DAMPING) / len(rank) + s.DAMPING * incoming
    return rank

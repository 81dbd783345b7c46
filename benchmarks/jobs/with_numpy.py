"""Each job in plain NumPy. It runs on ndarrays, and unedited on gr.Arrays."""

from typing import Any

import numpy as np

from benchmarks.jobs import settings as s


def _logsumexp(z: Any) -> Any:
    top = z.max(axis=1)
    return np.log(np.exp(z - top[:, None]).sum(axis=1)) + top


def _squares(x: Any, y: Any) -> Any:
    """Of the distances between all rows."""
    return (x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T


def cross_entropy(logits: Any, labels: Any) -> Any:
    z = logits.astype(np.promote_types(logits.dtype, np.float32))
    return np.mean(_logsumexp(z) - z[np.arange(len(labels)), labels])


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    mean, var = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
    return (x - mean) / np.sqrt(var + s.EPSILON) * gain + bias


def kernel_density(x: Any, y: Any) -> Any:
    blocks = s.blocks(len(x), len(y))
    return np.concatenate([np.exp(_squares(x[b], y) * s.GAUSSIAN).mean(axis=1) for b in blocks])


def n_body(x: Any, mass: Any) -> Any:
    result = np.empty_like(x)
    for b in s.blocks(len(x), x.size):
        offset = x - x[b, None]
        squares = (offset**2).sum(-1, keepdims=True) + s.SOFTENING
        result[b] = (mass[:, None] * squares**-1.5 * offset).sum(axis=1)
    return result


def sinkhorn(x: Any, y: Any, g: Any) -> Any:
    def update(x: Any, y: Any, g: Any) -> Any:
        blocks = s.blocks(len(x), len(y))
        return -np.concatenate([_logsumexp(_squares(x[b], y) * s.GAUSSIAN + g) for b in blocks])

    f = update(x, y, g)
    return f, update(y, x, f)


def k_means(x: Any, centres: Any) -> Any:
    nearest = _squares(x, centres).argmin(axis=1)
    sums = np.zeros_like(centres)
    np.add.at(sums, nearest, x)
    return sums / np.bincount(nearest, minlength=len(centres)).astype(x.dtype)[:, None]


def nearest(queries: Any, x: Any) -> Any:
    least = np.partition(_squares(queries, x), s.NEIGHBOURS, axis=1)[:, : s.NEIGHBOURS]
    return np.sqrt(np.sort(least, axis=1))


def anomalies(t: Any, month: Any, area: Any) -> Any:
    normals = np.stack([np.nanmean(t[month == m], axis=0) for m in range(12)])
    anomaly, area = t - normals[month], area[:, None]
    weight = (~np.isnan(anomaly) * area).sum(axis=(1, 2))
    return normals, np.nansum(anomaly * area, axis=(1, 2)) / weight


def aggregates(group: Any, day: Any, quantity: Any, price: Any, discount: Any, tax: Any) -> Any:
    group = np.where(day <= s.LAST_DAY, group, s.GROUPS)
    net, count = price * (1 - discount), np.bincount(group)[: s.GROUPS]
    values = (quantity, price, net, net * (1 + tax), discount)
    *sums, discounts = (np.bincount(group, v)[: s.GROUPS].astype(v.dtype) for v in values)
    return *sums, (discounts / count).astype(discount.dtype), count


def calibration(x: Any) -> Any:
    size = np.abs(x)
    counts, _ = np.histogram(size, s.BINS, (0, s.TOP))
    return size.max(axis=0), counts, np.percentile(size, s.PERCENT)


def median_stack(frames: Any) -> Any:
    return np.median(frames, axis=0)


def sigma_clip(frames: Any) -> Any:
    kept = frames
    for _ in range(s.ROUNDS):
        mean, std = np.nanmean(kept, axis=0), np.nanstd(kept, axis=0)
        kept = np.where(np.abs(frames - mean) <= 3 * std, frames, np.nan)
    return np.nanmean(kept, axis=0)


def drawdown(prices: Any) -> Any:
    return (1 - prices / np.maximum.accumulate(prices)).max(axis=0)


def pagerank(offsets: Any, sources: Any, weights: Any, rank: Any) -> Any:
    for _ in range(s.STEPS):
        incoming = np.add.reduceat(weights * rank[sources], offsets[:-1])
        rank = (1 - s.DAMPING) / len(rank) + s.DAMPING * incoming
    return rank

"""Each job in torch. Where torch.compile does better with another spelling, that is `fused_...`."""

from typing import Any

import torch
from torch.nn import functional

from benchmarks.jobs import settings as s


def _squares(x: Any, y: Any) -> Any:
    """Of the distances between all rows, by one matrix product."""
    return torch.addmm((x * x).sum(1)[:, None] + (y * y).sum(1), x, y.T, alpha=-2)


def _fused_squares(x: Any, y: Any) -> Any:
    return ((x[:, None] - y) ** 2).sum(-1)


def cross_entropy(logits: Any, labels: Any) -> Any:
    wide = torch.promote_types(logits.dtype, torch.float32)
    return functional.cross_entropy(logits.to(wide), labels)


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    return functional.layer_norm(x, gain.shape, gain, bias, s.EPSILON)


def kernel_density(x: Any, y: Any) -> Any:
    blocks = s.blocks(len(x), len(y))
    return torch.cat([_squares(x[b], y).mul_(s.GAUSSIAN).exp_().mean(1) for b in blocks])


def fused_kernel_density(x: Any, y: Any) -> Any:
    return (_fused_squares(x, y) * s.GAUSSIAN).exp().mean(1)


def n_body(x: Any, mass: Any) -> Any:
    def block(own: Any) -> Any:
        pull = _squares(own, x).add_(s.SOFTENING).pow_(-1.5).mul_(mass)
        return pull @ x - pull.sum(1, keepdim=True) * own

    return torch.cat([block(x[b]) for b in s.blocks(len(x), len(x))])


def fused_n_body(x: Any, mass: Any) -> Any:
    """By components, as otherwise the compiler stores a number for each pair."""
    offsets = [column - column[:, None] for column in x.T]
    pull = mass * torch.rsqrt(sum(each**2 for each in offsets) + s.SOFTENING) ** 3
    return torch.stack([(pull * each).sum(1) for each in offsets], 1)


def sinkhorn(x: Any, y: Any, g: Any) -> Any:
    def update(x: Any, y: Any, g: Any) -> Any:
        blocks = s.blocks(len(x), len(y))
        return -torch.cat([g.add(_squares(x[b], y), alpha=s.GAUSSIAN).logsumexp(1) for b in blocks])

    f = update(x, y, g)
    return f, update(y, x, f)


def fused_sinkhorn(x: Any, y: Any, g: Any) -> Any:
    f = -(_fused_squares(x, y) * s.GAUSSIAN + g).logsumexp(1)
    return f, -(_fused_squares(y, x) * s.GAUSSIAN + f).logsumexp(1)


def k_means(x: Any, centres: Any) -> Any:
    nearest = torch.addmm((centres * centres).sum(1), x, centres.T, alpha=-2).argmin(1)
    counts = x.new_zeros(len(centres)).index_add_(0, nearest, x.new_ones(len(x)))
    return torch.zeros_like(centres).index_add_(0, nearest, x) / counts[:, None]


def nearest(queries: Any, x: Any) -> Any:
    return torch.cdist(queries, x).topk(s.NEIGHBOURS, largest=False).values


def anomalies(t: Any, month: Any, area: Any) -> Any:
    def by_month(values: Any) -> Any:
        return t.new_zeros(12, *t.shape[1:]).index_add_(0, month, values)

    is_known, area = (~t.isnan()).to(t.dtype), area[:, None]
    normals = by_month(t.nan_to_num()) / by_month(is_known)
    return normals, ((t - normals[month]) * area).nansum((1, 2)) / (is_known * area).sum((1, 2))


def aggregates(group: Any, day: Any, quantity: Any, price: Any, discount: Any, tax: Any) -> Any:
    group = torch.where(day <= s.LAST_DAY, group, s.GROUPS)
    net, count = price * (1 - discount), torch.bincount(group)[: s.GROUPS]
    values = (quantity, price, net, net * (1 + tax), discount)
    *sums, discounts = (torch.bincount(group, v)[: s.GROUPS] for v in values)
    return *sums, discounts / count, count


def fused_aggregates(
    group: Any, day: Any, quantity: Any, price: Any, discount: Any, tax: Any
) -> Any:
    is_in = (group == torch.arange(s.GROUPS, device=group.device)[:, None]) & (day <= s.LAST_DAY)
    net, count = price * (1 - discount), is_in.sum(1)
    values = (quantity, price, net, net * (1 + tax), discount)
    *sums, discounts = (torch.where(is_in, v, 0).sum(1) for v in values)
    return *sums, discounts / count, count


def calibration(x: Any) -> Any:
    """torch.quantile refuses so many values, and topk is quicker than a sort."""
    size = x.abs()
    rank = (x.numel() - 1) * s.PERCENT / 100
    above, below = size.flatten().topk(x.numel() - int(rank)).values[-2:]
    return size.amax(0), size.histc(s.BINS, 0, s.TOP), below.lerp(above, rank % 1)


def median_stack(frames: Any) -> Any:
    return frames.median(0).values


def sigma_clip(frames: Any) -> Any:
    kept = frames
    for _ in range(s.ROUNDS):
        mean = kept.nanmean(0)
        std = (kept - mean).square().nanmean(0).sqrt()
        kept = torch.where((frames - mean).abs() <= 3 * std, frames, torch.nan)
    return kept.nanmean(0)


def drawdown(prices: Any) -> Any:
    return (1 - prices / prices.cummax(0).values).amax(0)


def pagerank(offsets: Any, sources: Any, weights: Any, rank: Any) -> Any:
    n = len(rank)
    links = torch.sparse_csr_tensor(offsets, sources, weights, (n, n), check_invariants=False)
    for _ in range(s.STEPS):
        rank = (1 - s.DAMPING) / n + s.DAMPING * (links @ rank)
    return rank


def fused_pagerank(offsets: Any, sources: Any, weights: Any, rank: Any) -> Any:
    """The compiler takes no sparse tensors."""
    targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
    for _ in range(s.STEPS):
        incoming = torch.zeros_like(rank).index_add_(0, targets, weights * rank[sources])
        rank = (1 - s.DAMPING) / len(rank) + s.DAMPING * incoming
    return rank

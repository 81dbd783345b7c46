"""Seeded random nestings under every kind of consumer, against NumPy."""

import os
import pickle

import numpy as np
import pytest
from nestings import Nestings
from support import EMULATED, case, check, put

import gpured as gr

N_SEEDS = int(os.environ.get("GPURED_NESTINGS", 2 if EMULATED else 8))


def stores(e, a, axis, device):
    out = put(np.zeros(a.shape[::-1], "f8"), device).T
    out[...] = e
    return [(e.compute(), a), (np.asarray(e), a), (out, a.astype("f8"))]


def folds(e, a, axis, device):
    ops = ("sum", "argmin", "max")
    each = zip(gr.reduce(ops, e, axis=axis), [getattr(a, op)(axis) for op in ops], strict=True)
    others = tuple(i for i in range(a.ndim) if i != axis)
    alone = [(gr.min(e, others), a.min(others)), (gr.argmax(e, axis), a.argmax(axis))]
    return [*each, *alone, (gr.argmax(e), a.argmax()), (np.sum(e), a.sum())]


def masks_and_outs(e, a, axis, device):
    expected = a.max(axis, where=a < 2, initial=-9, keepdims=True)
    out = put(np.zeros_like(expected), device)
    gr.max(e, axis, out, True, -9, e < 2)
    captured = gr.sum(lambda v: v * e, put(a, device), axis=axis)
    return [(out, expected), (captured, (a * a).sum(axis))]


def custom_ops(e, a, axis, device):
    last = gr.reduce(lambda p, q: q, e, axis=axis)
    return [(last, a.take(-1, axis)), (gr.reduce(lambda p, q: p, e), a.flat[0])]


def ranks(e, a, axis, device):
    k = min(3, a.shape[axis])
    order = np.argsort(a, axis, stable=True).take(range(k), axis)
    best = gr.topk(e, k, axis, largest=False)
    return [
        (best.indices, order),
        (best.values, np.take_along_axis(a, order, axis)),
        (gr.median(e, axis), np.median(a, axis)),
        (gr.sort(e, axis), np.sort(a, axis)),
    ]


def counts(e, a, axis, device):
    return [
        (gr.histogram(e, 4)[0], np.histogram(a, 4)[0]),
        (gr.unique(e), np.unique(a)),
        (np.nonzero(e > 0)[0], np.nonzero(a > 0)[0]),
        (gr.searchsorted(put(np.arange(-2, 2), device), e), np.searchsorted(np.arange(-2, 2), a)),
    ]


def scans(e, a, axis, device):
    return [(gr.cumsum(e, axis), a.cumsum(axis)), (gr.cumsum(e), a.cumsum())]


def keyed(e, a, axis, device):
    n, first = a.shape[axis], tuple(slice(None) if i == axis else 0 for i in range(a.ndim))
    labels = (a[first] > 0).astype(int)
    by_group = [a.compress(labels == g, axis).sum(axis) for g in (0, 1)]
    by_segment = [part.sum(axis) for part in np.split(a, [n // 2], axis)]
    offsets = put(np.array([0, n // 2, n]), device)
    lazy_labels = (e[first] > 0).astype(int)
    return [
        (gr.reduce_by_group(lazy_labels, e, size=2, axis=axis), np.stack(by_group, axis)),
        (gr.reduce_by_segment(offsets, e, axis=axis), np.stack(by_segment, axis)),
    ]


def batches(e, a, axis, device):
    accumulator = gr.Accumulator(("sum", "argmax"), axis=0)
    for batch in (e - 1, e):
        accumulator.update(batch)
    both = np.concatenate([a - 1, a])
    return list(zip(accumulator.result(), [both.sum(0), both.argmax(0)], strict=True))


def pickles(e, a, axis, device):
    return [(pickle.loads(pickle.dumps(e)).compute(), a)]


CONSUMERS = [
    stores,
    folds,
    masks_and_outs,
    custom_ops,
    ranks,
    counts,
    scans,
    keyed,
    batches,
    pickles,
]


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_random_nestings_agree_with_numpy(consumer, device, either_size):
    first = 1000 * CONSUMERS.index(consumer)
    for seed in range(first, first + N_SEEDS):
        e, a = Nestings(seed, device).whole()
        with case(seed):
            for got, expected in consumer(e, a, seed % a.ndim, device):
                check(got, expected)

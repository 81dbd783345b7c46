"""References for quantiles and top-k, and the ways to force each of their paths."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hard_data import stable_order
from support import BOOL, FLOATS, INTEGERS, check, quietly, widen

import gpured as gr
from gpured._check.gpu_paths import RANK_PATHS, tuned
from gpured._reduce import quantiles, slices, topk

REALS = [BOOL, *INTEGERS, *FLOATS]
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()


def rank_paths(device):
    """Forces, in turn, each way that the device has to find a quantile of a stored array."""
    if device != "cpu":
        for name, settings in RANK_PATHS.items():
            with tuned(**settings):
                yield name
        return
    yield "default"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "CPU_SLICE_BYTES", 0)
        yield "searched"


def topk_paths():
    yield "default"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(topk.Chooser, "_is_played", lambda *arguments: False)
        patch.setattr(topk, "LEAST_TILED", 0)
        yield "by tiles and sorting"


def shrink_pieces(monkeypatch, n_bytes):
    for name in ("CPU_PIECE_BYTES", "GPU_PIECE_BYTES"):
        monkeypatch.setattr(slices, name, n_bytes)


def _exact_quantile(row, q, skips_nan):
    numbers = sorted(x for x in row if x == x)
    if not numbers or (len(numbers) < len(row) and not skips_nan):
        return math.nan, 0.0
    rank = Fraction(q) * (len(numbers) - 1)
    a, b = numbers[math.floor(rank)], numbers[math.ceil(rank)]
    if a == b or math.isinf(a) or math.isinf(b):
        return float(a if a == b else a + b), 0.0
    return float(Fraction(a) + (Fraction(b) - Fraction(a)) * (rank % 1)), max(abs(a), abs(b))


def check_linear(result, rows, q, skips_nan):
    """Against rational arithmetic, which cannot overflow. Each `q` must be exact in binary."""
    with quietly():
        lists = widen(rows).tolist()
    found = np.array([[_exact_quantile(row, each, skips_nan) for row in lists] for each in q])
    with quietly():
        check(result, found[..., 0], eps=2, scale=found[..., 1] / 2)


def check_topk(result, a, k, axis=-1, largest=True):
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    order = stable_order(np.flip(a, axis) if largest else a, axis)
    order = a.shape[axis] - 1 - np.flip(order, axis) if largest else order
    order = np.take(order, np.arange(k), axis)
    check(gr.asnumpy(result[1]), order)
    values = np.take_along_axis(a, order, axis)
    check(result[0], values)
    with quietly():  # Of zeros and NaNs too.
        check(np.signbit(gr.asnumpy(result[0])), np.signbit(values))

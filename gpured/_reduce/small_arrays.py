"""Ranks of small NumPy arrays, for which planning would take longer than the work.

These go straight to the core. Each gives what the general way gives.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT64, INT64, DType
from gpured._reduce.axes import Call
from gpured._reduce.searches import NDArray

_MOST_ELEMENTS = 1 << 15
_DTYPES = frozenset(map(np.dtype, "bhilBHILfd"))


def are_small(call: Call, *arrays: Any) -> bool:
    """Whether they are short real vectors of one length, and the call names no place."""
    if call.device is not None or call.dims is not None or call.progress:
        return False
    for x in arrays:
        if type(x) is not np.ndarray or x.dtype not in _DTYPES or x.shape != arrays[0].shape:
            return False
    return arrays[0].ndim == 1 and 0 < len(arrays[0]) <= _MOST_ELEMENTS


def best_of_small(x: NDArray, k: int, largest: bool) -> tuple[NDArray, NDArray] | None:
    """The values and indices of `topk`, or None if `x` is unaligned or `k` is out of range."""
    if not (0 < k <= len(x) and x.flags.aligned):
        return None
    values, indices = np.empty(k, x.dtype), np.empty(k, INT64)
    _core.topk(x, (0,), largest, values, indices)
    return values, indices


def weighted_small(x: NDArray, weights: NDArray, q: NDArray, share_dtype: DType) -> NDArray | None:
    """Weighted quantiles, or None if there is a NaN or a weight to refuse."""
    values, order = np.empty(len(x), x.dtype), np.empty(len(x), INT64)
    _core.sort_rows(np.require(x, None, ["C", "A"]), values, order)
    with np.errstate(all="ignore"):
        running = weights[order].cumsum(dtype=FLOAT64)
        total = running[-1]
        if not (0 < total < math.inf and weights.min() >= 0 and values[-1] == values[-1]):
            return None
        shares = (running / total).astype(share_dtype, copy=False)
    # Elements of no weight at the start are passed over, even for a q of 0.
    ranks = np.maximum(shares.searchsorted(q.astype(FLOAT64)), shares.searchsorted(0, "right"))
    return values.take(ranks, mode="clip")  # type: ignore[no-any-return]

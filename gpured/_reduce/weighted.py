"""Weighted quantiles: the least value at which the running weight reaches a share of the total.

Whole slices are sorted, a piece at a time. A search adds up the weights of each leading digit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT64, INT32, UINT64, DType, is_integral
from gpured._eval.elementwise import evaluate
from gpured._eval.sorting import sorted_with_order, taken
from gpured._eval.terms import as_term
from gpured._ir.graph import cast, load
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.ops import Scan
from gpured._reduce.parts import Groups
from gpured._reduce.scans import scan_along
from gpured._reduce.searches import NDArray, Progress, Rule, Unweighted
from gpured._reduce.slices import Block, fold_last_axis, viewed_as
from gpured._trace import expr
from gpured._trace.expr import counting
from gpured._trace.tracing import trace

_lazy: Callable[[Any], Any] = expr.lazy  # NumPy's annotations do not know an Expr.

# What follows the weights of the digits in a tally.
_N_NANS, _N_NEGATIVE = -2, -1


def _check_weights(has_negative: Any, has_bad_total: Any) -> None:
    if has_negative:
        raise ValueError("Weights must be non-negative.")
    if has_bad_total:
        raise ValueError("Weights included NaN, inf or were all zero.")


def _stored(x: Any, place: Place) -> Data:
    return evaluate(as_term(x)[0], x.shape, place)


def _count_in_rows(condition: Any, place: Place) -> Data:
    return fold_last_axis("sum", as_term(condition)[0], condition.shape, place)


def _anywhere(condition: Any, place: Place) -> bool:
    return bool(_count_in_rows(_lazy(_count_in_rows(condition, place)), place).item())


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _keys(x: Data) -> Any:
    """An Expr of integers in the order of some numbers. A NaN's is of no use."""
    if x.dtype.kind in "bu":
        return _lazy(x).astype(UINT64)
    bits, sign = _lazy(viewed_as(x, _unsigned(x.dtype))), 1 << 8 * x.itemsize - 1
    key = bits ^ sign if is_integral(x.dtype) else np.where(_lazy(x) < 0, ~bits, bits | sign)
    return key.astype(UINT64)


def _from_keys(keys: NDArray, dtype: DType) -> NDArray:
    bits = keys.astype(_unsigned(dtype))
    sign = 0 if dtype.kind in "bu" else 1 << 8 * dtype.itemsize - 1
    is_negative_float = not is_integral(dtype) and bits < sign
    return np.where(is_negative_float, ~bits, bits ^ sign).view(dtype)


class _State(NamedTuple):
    """Each array has a row for each quantile."""

    unknown_bits: int
    low: NDArray  # The known bits of the key, and then zeros.
    before: NDArray  # The weight of the lesser keys.
    total: NDArray | None = None


class Weighted(Unweighted):
    """Quantiles of one graph, weighted by a second."""

    def __init__(self, rule: Rule, dtype: DType, share_dtype: DType) -> None:
        """As in NumPy, shares of the total are rounded to the dtype that q was given in."""
        super().__init__(rule, dtype, 7)  # A GPU adds up to 128 groups in a fixed order.
        self._share_dtype = share_dtype
        self.whole_bytes = 3 * dtype.itemsize + 4 * FLOAT64.itemsize
        self.search_bytes = dtype.itemsize + FLOAT64.itemsize + INT32.itemsize

    def write_whole(self, block: Block, out: Data) -> None:
        place, given = block.place, block.rows(cast(block.nodes[1], FLOAT64))
        _check_weights(_anywhere(_lazy(given) < 0, place), False)
        values, order = sorted_with_order(as_term(block.rows(block.nodes[0])), 1, place)
        weights, skips_nan = _lazy(taken(given, order, place)), self.rule.skips_nan
        weights = np.where(np.isnan(_lazy(values)), 0, weights) if skips_nan else weights
        running = _lazy(scan_along(Call("quantile"), Scan(np.add), trace(weights), 1, None))
        total = running[:, -1:]
        # NaNs come last, so the first value says whether all are NaN, and the last whether any is.
        deciding = _lazy(values[:, :1] if skips_nan else values[:, -1:])
        is_excused = np.isnan(deciding) & skips_nan
        _check_weights(False, _anywhere(np.isnan(total / total) & ~is_excused, place))

        share = (running / total).astype(self._share_dtype)[:, None]
        ranks = _count_in_rows((share < place.fetch(self.rule.q[:, None])) | (share == 0), place)
        ranks = _stored(np.minimum(_lazy(ranks), block.length - 1), place)
        found = _stored(
            np.where(np.isnan(deciding), deciding, _lazy(taken(values, ranks, place))), place
        )
        _core.transfer(out, found.T.reshape(out.shape))

    def start(self, n_slices: int) -> Progress:
        shape = (len(self.rule.q), n_slices)
        return Progress(_State(8 * self.dtype.itemsize, np.zeros(shape, UINT64), np.zeros(shape)))

    def _tally_piece(self, state: _State, piece: Block, tally: NDArray) -> None:
        place, n_digits = piece.place, 1 << self.digit_bits
        values, weights = piece.rows(piece.nodes[0]), piece.rows(cast(piece.nodes[1], FLOAT64))
        is_nan, n_slices = np.isnan(_lazy(values)), len(values)
        starts = counting(n_slices, step=n_digits, dtype=INT32)[:, None]

        def weigh_digits(low: NDArray) -> NDArray:
            offset = _keys(values) - place.fetch(low[:, None].copy())
            is_inside = (offset <= (1 << state.unknown_bits) - 1) & ~is_nan
            digit = (offset >> max(state.unknown_bits - self.digit_bits, 0)).astype(INT32)
            labels = _stored(np.where(is_inside, starts + digit, -1), place).reshape(-1)
            groups = Groups(load(labels), n_slices * n_digits, labels.size, place)
            (sums,) = groups.fold({"sum": load(weights.reshape(-1))}, labels.shape)
            return _core.asnumpy(sums).reshape(-1, n_digits)

        if state.total is not None:
            tally[..., :n_digits] += list(map(weigh_digits, state.low))
            return
        tally[..., :n_digits] += weigh_digits(state.low[0])  # The first pass is the same for all.
        tally[..., _N_NANS] += _core.asnumpy(_count_in_rows(is_nan, place))
        tally[..., _N_NEGATIVE] += _core.asnumpy(_count_in_rows(_lazy(weights) < 0, place))

    def tally(self, state: Any, pieces: Iterable[Block]) -> NDArray:
        tally = np.zeros((*state.low.shape, (1 << self.digit_bits) + 2))
        for piece in pieces:
            self._tally_piece(state, piece, tally)
        return tally

    @np.errstate(all="ignore")
    def advance(self, state: Any, tally: NDArray, length: int) -> Progress:
        unknown_bits, low, before, total = state
        weights = tally[..., :_N_NANS]
        running = before[..., None] + weights.cumsum(-1)
        if total is None:
            # NaN stands for the total of a slice whose results are NaN.
            is_nan = tally[..., _N_NANS] >= (length if self.rule.skips_nan else 1)
            total = np.where(is_nan, np.nan, running[..., -1])
            _check_weights(tally[..., _N_NEGATIVE].any(), (np.isnan(total / total) > is_nan).any())
        share = (running / total[..., None]).astype(self._share_dtype)
        reaches = (share >= self.rule.q[:, None, None]) & (weights > 0)
        # Rounding may leave these digits short of what their sum was in the last pass.
        last = weights.shape[-1] - 1 - (weights[..., ::-1] > 0).argmax(-1)
        digit = np.where(reaches.any(-1), reaches.argmax(-1), last)
        earlier = np.take_along_axis(running, np.maximum(digit[..., None] - 1, 0), -1)[..., 0]
        shift = max(unknown_bits - self.digit_bits, 0)
        low = low + (digit.astype(UINT64) << shift)
        if shift:
            return Progress(_State(shift, low, np.where(digit, earlier, before), total))
        results = _from_keys(low, self.dtype)
        if not is_integral(self.dtype):
            results[np.isnan(total)] = np.nan
        return Progress(None, results)

"""Weighted quantiles: the least value at which the running weight reaches a share of the total.

Whole slices are sorted, a piece at a time. A search adds up the weights of each leading digit.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT64, INT64, UINT64, DType, is_integral
from gpured._core import Frame
from gpured._eval.elementwise import evaluate, store
from gpured._eval.sorting import sorted_with_order, taken
from gpured._eval.terms import Shape, as_term
from gpured._ir.composites import where
from gpured._ir.graph import Node, cast, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data, as_data
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.parts import Groups
from gpured._reduce.scans import Scan, scan_along
from gpured._reduce.searches import NDArray, Progress, Rule, Unweighted
from gpured._reduce.slices import Block, fold_last_axis, viewed_as
from gpured._trace.tracing import Traced

# What follows the weights of the digits in a tally.
_N_NANS, _N_NEGATIVE = -2, -1


def _check_weights(has_negative: Any, has_bad_total: Any) -> None:
    if has_negative:
        raise ValueError("Weights must be non-negative.")
    if has_bad_total:
        raise ValueError("Weights included NaN, inf or were all zero.")


def _anywhere(condition: Node, shape: Shape, place: Place) -> bool:
    rows = fold_last_axis("any", condition, shape, place)
    return bool(fold_last_axis("any", load(rows), rows.shape, place).item())


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _keys(x: Data) -> Node:
    """Integers in the order of some numbers. A NaN's is of no use."""
    unsigned, value = _unsigned(x.dtype), load(x)
    if x.dtype.kind in "bu":
        return cast(value, UINT64)
    bits = load(viewed_as(x, unsigned))
    sign = 1 << 8 * x.itemsize - 1
    if is_integral(x.dtype):
        return cast(call("bitwise_xor", bits, sign), UINT64)
    key = where(call("less", value, 0), call("invert", bits), call("bitwise_or", bits, sign))
    return cast(key, UINT64)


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
        super().__init__(rule, dtype)
        self._share_dtype = share_dtype
        self.scratch_bytes = 3 * dtype.itemsize + 4 * FLOAT64.itemsize
        self.digit_bits = 7  # A GPU adds up to 128 groups in a fixed order.

    def _counted(self, values: Node, weights: Node) -> Node:
        return where(call("isnan", values), 0, weights) if self.rule.skips_nan else weights

    def write_whole(self, block: Block, out: Data) -> None:
        place, given = block.place, block.rows(cast(block.nodes[1], FLOAT64))
        shape, frame = given.shape, Frame(given.shape, (given,))
        _check_weights(_anywhere(call("less", load(given), 0), shape, place), False)
        values, order = sorted_with_order(as_term(block.rows(block.nodes[0])), 1, place)
        weights = Traced((self._counted(load(values), load(taken(given, order, place))),), frame)
        running = as_data(scan_along(Call("quantile"), Scan(np.add), weights, 1, None))
        total = load(running[:, -1:])
        # NaNs come last, so the first value says whether all are NaN, and the last whether any is.
        deciding = load(values[:, :1] if self.rule.skips_nan else values[:, -1:])
        is_nan = call("isnan", deciding)
        is_bad = call("isnan", call("divide", total, total))
        if self.rule.skips_nan:
            is_bad = call("logical_and", is_bad, call("logical_not", is_nan))
        _check_weights(False, _anywhere(is_bad, (shape[0], 1), place))

        share = cast(
            call("divide", load(running[:, None]), load(running[:, None, -1:])), self._share_dtype
        )
        is_short = call(
            "logical_or",
            call("less", share, load(place.fetch(self.rule.q[:, None]))),
            call("equal", share, 0),
        )
        ranks = fold_last_axis("sum", is_short, (shape[0], len(self.rule.q), shape[1]), place)
        ranks = evaluate(call("minimum", load(ranks), shape[1] - 1), ranks.shape, place)
        found = evaluate(
            where(is_nan, deciding, load(taken(values, ranks, place))), ranks.shape, place
        )
        store(out, *as_term(found.T.reshape(out.shape)))

    def start(self, n_slices: int) -> Progress:
        shape = (len(self.rule.q), n_slices)
        return Progress(_State(8 * self.dtype.itemsize, np.zeros(shape, UINT64), np.zeros(shape)))

    def _tally_piece(self, state: _State, piece: Block, tally: NDArray) -> None:
        place, n_digits = piece.place, 1 << self.digit_bits
        values, weights = piece.rows(piece.nodes[0]), piece.rows(cast(piece.nodes[1], FLOAT64))
        shape, shift = values.shape, max(state.unknown_bits - self.digit_bits, 0)
        is_nan, is_first = call("isnan", load(values)), state.total is None
        starts = load(_core.Counter(0, (shape[0], 1), (n_digits, 0)))
        for j, low in enumerate(state.low[: 1 if is_first else None]):
            offset = call("subtract", _keys(values), load(place.fetch(low[:, None].copy())))
            is_inside = call("less_equal", offset, (1 << state.unknown_bits) - 1)
            label = call("add", cast(call("right_shift", offset, shift), INT64), starts)
            labels = evaluate(where(is_nan, -1, where(is_inside, label, -1)), shape, place)
            groups = Groups(load(labels.reshape(-1)), shape[0] * n_digits, labels.size, place)
            (sums,) = groups.fold({"sum": load(weights.reshape(-1))}, (labels.size,))
            tally[slice(None) if is_first else j, :, :n_digits] += _core.asnumpy(sums).reshape(
                -1, n_digits
            )
        if is_first:
            for column, condition in (
                (_N_NANS, is_nan),
                (_N_NEGATIVE, call("less", load(weights), 0)),
            ):
                tally[..., column] += _core.asnumpy(fold_last_axis("sum", condition, shape, place))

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

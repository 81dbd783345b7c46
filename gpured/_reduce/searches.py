"""The two ways to a quantile: from whole slices, or by a search in passes over their pieces.

A search keeps its state on the host. What a pass finds is added up over the pieces, so it serves
maps, streamed data and Dask arrays alike. See csrc/core/ranks.h.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.dtypes import UINT64, DType
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape
from gpured._ir.graph import constant
from gpured._memory.interop import Data
from gpured._reduce.slices import Block

NDArray: TypeAlias = "np.ndarray[Any, Any]"

_LEAST_DIGIT_BITS = 4


def _aligned(x: NDArray) -> NDArray:
    """An array that has come over a network may lie anywhere in its message."""
    return np.require(x, None, "A")


class Rule(NamedTuple):
    q: NDArray  # A vector of float64.
    method: str
    skips_nan: bool
    dtype: DType  # Of the results.


class Progress(NamedTuple):
    """How far a search has come. The results have a row for each quantile."""

    state: Any
    results: NDArray | None = None


class Unweighted:
    """Quantiles of one graph."""

    def __init__(self, rule: Rule, dtype: DType, digit_bits: int = _core.MAX_DIGIT_BITS) -> None:
        self.rule, self.dtype = rule, dtype
        # For each element of a piece, of whole slices and in a search.
        self.whole_bytes = self.search_bytes = dtype.itemsize
        self.digit_bits = min(digit_bits, 8 * dtype.itemsize)

    @property
    def n_passes(self) -> int:
        return -(-8 * self.dtype.itemsize // self.digit_bits)

    @property
    def tally_bytes(self) -> int:
        """For each slice."""
        return 2 * len(self.rule.q) * UINT64.itemsize << self.digit_bits

    def fitted(self, slice_bytes: int) -> Self:
        """The same, with digits short enough to keep a slice's tally within some bytes."""
        other = copy.copy(self)
        while other.tally_bytes > slice_bytes and other.digit_bits > _LEAST_DIGIT_BITS:
            other.digit_bits -= 1
        return other

    def write(self, x: Any, axes: Shape, out: Data) -> bool:
        """For an array or a map, as `_core.quantiles`."""
        q, method, skips_nan, _ = self.rule
        return _core.quantiles(x, axes, _aligned(q), method, skips_nan, out)

    def write_whole(self, block: Block, out: Data) -> None:
        self.write(*block.slices(), out)

    def start(self, n_slices: int) -> Progress:
        return Progress(np.zeros((n_slices, 2 * len(self.rule.q), _core.TARGET_WORDS), UINT64))

    def tally(self, state: Any, pieces: Iterable[Block]) -> NDArray:
        """One pass over some pieces, of which there is at least one."""
        counts: Any = None
        for piece in pieces:
            if counts is None:
                targets = piece.place.fetch(_aligned(state))
                shape = (*state.shape[:2], 1 << self.digit_bits)
                counts = evaluate(constant(0, UINT64), shape, piece.place)
            _core.tally_digits(*piece.slices(), targets, counts)
        return _core.asnumpy(counts)

    def advance(self, state: Any, tally: NDArray, length: int) -> Progress:
        targets, counts = state.copy(), _aligned(tally)
        results = np.empty((len(self.rule.q), len(state)), self.rule.dtype)
        q, method, skips_nan, _ = self.rule
        is_done = _core.advance_search(
            targets, counts, self.dtype, length, _aligned(q), method, skips_nan, results
        )
        return Progress(targets, results if is_done else None)

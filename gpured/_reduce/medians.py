"""How a median is found. Complex numbers are in order of real part, and then of imaginary part."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, inexact, real_part
from gpured._eval.elementwise import evaluate
from gpured._ir import composites
from gpured._ir.composites import where
from gpured._ir.graph import Node, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.searches import NDArray, Progress, Rule, Unweighted
from gpured._reduce.slices import Block, viewed_as

_MIDDLE = np.array([0.5])
_ENDS = ("lower", "higher")


def _part(block: Block, real_end: Data | None) -> Block:
    """The real parts; or, given those of a middle value, numbers whose middle is its other part."""
    real, imaginary = block.nodes
    if real_end is None:
        return block._replace(nodes=[real])
    shape = [1 if axis in block.axes else n for axis, n in enumerate(block.shape)]
    own = load(block.place.fetch(real_end).reshape(shape))
    # The other numbers keep their side of the rank, and NaNs stay NaN.
    side = call("multiply", call("subtract", real, own), math.inf)
    return block._replace(nodes=[where(call("equal", real, own), imaginary, side)])


def _mean(reals: list[Data], imaginaries: list[Data], dtype: DType, place: Place) -> Data:
    shape = reals[0].shape
    parts = place.empty((*shape, 2), real_part(dtype))
    for i, ends in enumerate((reals, imaginaries)):
        a, b = map(load, ends)
        halves = call("add", call("divide", a, 2), call("divide", b, 2))
        _core.transfer(parts[..., i], evaluate(where(call("equal", a, b), a, halves), shape, place))
    return viewed_as(parts, dtype, 1)


class _State(NamedTuple):
    """Each list is for the two middle values."""

    searches: list[Progress]
    reals: list[Any]  # None until both are known.


class _Complex(Unweighted):
    """Of two graphs, the real and the imaginary parts."""

    @property
    def n_passes(self) -> int:
        return 2 * super().n_passes

    @property
    def tally_bytes(self) -> int:
        return len(_ENDS) * super().tally_bytes

    def _ends(self) -> list[Unweighted]:
        rules = (self.rule._replace(method=end, dtype=self.dtype) for end in _ENDS)
        return [Unweighted(rule, self.dtype, self.digit_bits) for rule in rules]

    def write_whole(self, block: Block, out: Data) -> None:
        def middle(end: Unweighted, real_end: Data | None = None) -> Data:
            found = block.place.empty(out.shape, self.dtype)
            end.write_whole(_part(block, real_end), found)
            return found

        reals = list(map(middle, self._ends()))
        imaginaries = list(map(middle, self._ends(), reals))
        _core.transfer(out, _mean(reals, imaginaries, out.dtype, block.place))

    def start(self, n_slices: int) -> Progress:
        return Progress(_State([end.start(n_slices) for end in self._ends()], [None, None]))

    def tally(self, state: Any, pieces: Iterable[Block]) -> NDArray:
        ends = list(zip(self._ends(), *state, strict=True))

        def of_piece(piece: Block) -> NDArray:
            return np.stack([end.tally(at.state, [_part(piece, real)]) for end, at, real in ends])

        return np.asarray(sum(map(of_piece, pieces)))

    def advance(self, state: Any, tally: NDArray, length: int) -> Progress:
        steps = zip(self._ends(), state.searches, tally, strict=True)
        searches = [end.advance(at.state, counts, length) for end, at, counts in steps]
        found: list[Any] = [search.results for search in searches]
        if any(each is None for each in found):
            return Progress(state._replace(searches=searches))
        if state.reals[0] is None:
            return Progress(self.start(tally.shape[1]).state._replace(reals=found))
        mean = _mean(state.reals, found, self.rule.dtype, Place.of(found[0]))
        return Progress(None, _core.asnumpy(mean))


def for_median(node: Node, skips_nan: bool) -> tuple[Unweighted, list[Node]]:
    """The way to a graph's median, and the graphs that it takes."""
    rule = Rule(_MIDDLE, "median", skips_nan, inexact(node.dtype))
    if node.dtype.kind != "c":
        return Unweighted(rule, node.dtype), [node]
    real = where(call("isnan", node), math.nan, composites.real(node))
    return _Complex(rule, real.dtype), [real, composites.imag(node)]

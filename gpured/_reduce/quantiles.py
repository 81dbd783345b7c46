"""Quantiles along axes, of any term."""

from __future__ import annotations

import math

from gpured import _core
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape, Term
from gpured._ir.graph import constant
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.medians import for_median
from gpured._reduce.searches import Unweighted
from gpured._reduce.slices import Block, Cutter

# A thread on the CPU holds the keys of a slice twice over, so longer ones are searched.
CPU_SLICE_BYTES = 1 << 20
# The tallies of one strip.
_TALLY_BYTES = 16 << 20


def _search(how: Unweighted, block: Block, cutter: Cutter, out: Data) -> None:
    with cutter.reading(how.n_passes) as pieces_of:
        for strip, key in cutter.strips():
            part = out[:, *key]
            state, results = how.start(part[0, ...].size)
            while results is None:
                tally = how.tally(state, pieces_of(strip))
                state, results = how.advance(state, tally, block.length)
            _core.transfer(part, results.reshape(part.shape))


def _in_pieces(how: Unweighted, block: Block, home: Place, progress: bool) -> Data:
    cutter, place, n_quantiles = Cutter(block, progress), block.place, len(how.rule.q)
    home = home if cutter.streams else place
    out = home.empty((n_quantiles, *block.kept_shape), how.rule.dtype)
    fused = cutter.as_map()
    if fused and how.write(fused, block.axes, out):
        return out
    is_stored = block.in_place() is not None  # Then its slices are too long for the CPU to hold.
    most = cutter.most_elements(how.whole_bytes)
    if is_stored or not cutter.choose(most, most // n_quantiles):
        room = cutter.piece_bytes if cutter.streams else _TALLY_BYTES
        how = how.fitted(room // cutter.least_slices)
        most = math.prod(block.shape) if is_stored else cutter.most_elements(how.search_bytes)
        cutter.choose(most, room // how.tally_bytes)
        _search(how, block, cutter, out)
        return out
    with cutter.reading() as pieces_of:
        for strip, key in cutter.strips():
            part = out[:, *key]
            results = place.empty(part.shape, part.dtype) if cutter.streams else part
            how.write_whole(next(pieces_of(strip)), results)
            if cutter.streams:
                _core.transfer(part, results)
    return out


def quantiles_of(how: Unweighted, block: Block, home: Place, progress: bool = False) -> Data:
    """An array with an axis for the quantiles, and then the kept ones.

    It is at `home` if the operands were streamed, since it may not fit the GPU either.
    """
    rule, place = how.rule, block.place
    shape = (len(rule.q), *block.kept_shape)
    if 0 in shape or 0 in block.shape:
        return evaluate(constant(0 if 0 in shape else math.nan, rule.dtype), shape, place)
    x = block.in_place()
    if x is None or (place.device == "cpu" and block.length * max(x.itemsize, 4) > CPU_SLICE_BYTES):
        return _in_pieces(how, block, home, progress)
    out = place.empty(shape, rule.dtype)
    how.write(x, block.axes, out)
    return out


def median_along(term: Term, axes: Shape, place: Place, skips_nan: bool) -> Data:
    """It gives no warning."""
    how, nodes = for_median(term[0], skips_nan)
    return quantiles_of(how, Block(nodes, term[1].shape, tuple(sorted(axes)), place), place)[0, ...]

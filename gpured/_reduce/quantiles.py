"""Quantiles along axes, of any term."""

from __future__ import annotations

import math

import numpy as np

from gpured import _core
from gpured._base.dtypes import inexact, real_part
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Shape, Term
from gpured._ir import composites
from gpured._ir.composites import where
from gpured._ir.graph import Node, constant, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.searches import Rule, Unweighted
from gpured._reduce.slices import Block, Cutter, viewed_as

# A thread on the CPU holds the keys of a slice twice over, so longer ones are searched.
CPU_SLICE_BYTES = 1 << 20
# The tallies of one strip.
_TALLY_BYTES = 16 << 20

MIDDLE = np.array([0.5])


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


def _complex_median(rule: Rule, block: Block, home: Place, progress: bool) -> Data:
    """Complex numbers are in order of their real parts, and then of their imaginary parts."""
    z, dtype, place = block.nodes[0], real_part(rule.dtype), block.place
    real = where(call("isnan", z), math.nan, composites.real(z))
    shape = [1 if axis in block.axes else n for axis, n in enumerate(block.shape)]

    def middle(node: Node, method: str) -> Node:
        how = Unweighted(rule._replace(method=method, dtype=dtype), dtype)
        found = quantiles_of(how, block._replace(nodes=[node]), home, progress)
        return load(place.fetch(found).reshape(shape))

    ends = []
    for method in ("lower", "higher"):
        own = middle(real, method)
        # The other numbers keep their side of the rank, and NaNs stay NaN.
        side = call("multiply", call("subtract", real, own), math.inf)
        imaginary = where(call("equal", real, own), composites.imag(z), side)
        ends.append((own, middle(imaginary, method)))
    parts = place.empty((*shape, 2), dtype)
    for i, (a, b) in enumerate(zip(*ends, strict=True)):
        halves = call("add", call("divide", a, 2), call("divide", b, 2))
        mean = where(call("equal", a, b), a, halves)
        _core.transfer(parts[..., i], evaluate(mean, tuple(shape), place))
    return viewed_as(parts, rule.dtype, 1).reshape(1, *block.kept_shape)


def quantiles_of(how: Unweighted, block: Block, home: Place, progress: bool = False) -> Data:
    """An array with an axis for the quantiles, and then the kept ones.

    It is at `home` if the operands were streamed, since it may not fit the GPU either.
    """
    rule, place = how.rule, block.place
    shape = (len(rule.q), *block.kept_shape)
    if 0 in shape or 0 in block.shape:
        return evaluate(constant(0 if 0 in shape else math.nan, rule.dtype), shape, place)
    if how.dtype.kind == "c":
        return _complex_median(rule, block, home, progress)
    x = block.in_place()
    if x is None or (place.device == "cpu" and block.length * max(x.itemsize, 4) > CPU_SLICE_BYTES):
        return _in_pieces(how, block, home, progress)
    out = place.empty(shape, rule.dtype)
    how.write(x, block.axes, out)
    return out


def median_along(term: Term, axes: Shape, place: Place, skips_nan: bool) -> Data:
    """It gives no warning."""
    node, frame = term
    how = Unweighted(Rule(MIDDLE, "median", skips_nan, inexact(node.dtype)), node.dtype)
    return quantiles_of(how, Block([node], frame.shape, tuple(sorted(axes)), place), place)[0, ...]

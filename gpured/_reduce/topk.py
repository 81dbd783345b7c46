"""The k best elements of each slice, and their indices. Results here have them on the last axis."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import INT64, DType
from gpured._eval.elementwise import evaluate
from gpured._eval.masks import flat_view
from gpured._eval.sorting import sorted_with_order, taken
from gpured._eval.terms import as_term
from gpured._ir.graph import load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.slices import Block, Cutter, fold_last_axis

# A GPU plays a round for each result, one after another. Past this many a sort is quicker, unless
# there are as many slices to play side by side. A round costs as much as sorting a few elements.
MOST_ROUNDS = 128
_ROUND_ELEMENTS = 5
# On the CPU, tiles repay their extra calls if there are this many elements, and this many for each
# result. A GPU gets through more in that time, and has a sort to save.
LEAST_TILED = 1 << 17
_LEAST_SHARE, _GPU_FACTOR = 256, 16
# What choosing needs for each element that it takes whole, at most.
_SCRATCH_BYTES = 32


class Best(NamedTuple):
    values: Data
    indices: Data

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DType, place: Place) -> Best:
        return cls(place.empty(shape, dtype), place.empty(shape, INT64))

    def shifted(self, start: int, place: Place) -> Best:
        indices = call("add", load(self.indices), start)
        return Best(self.values, evaluate(indices, self.indices.shape, place)) if start else self


def _axis_first(x: Data, axis: int = -1) -> Data:
    others = [d for d in range(x.ndim) if d != axis % x.ndim]
    return x.transpose(axis % x.ndim, *others)


class Chooser(NamedTuple):
    k: int
    largest: bool

    def check(self, length: int) -> None:
        if self.k < 0 or self.k > length:
            raise ValueError(f"k is {self.k}, but must be from 0 to the axis's length, {length}")

    def _is_played(self, size: int, length: int, place: Place) -> bool:
        most = max(MOST_ROUNDS, min(size // length, length // _ROUND_ELEMENTS))
        return place.device != "cpu" and self.k <= most

    def _tile_length(self, size: int, length: int, place: Place) -> int:
        """About as many tiles as there are elements in k of them, or else 1."""
        factor = 1 if place.device == "cpu" else _GPU_FACTOR
        if length < _LEAST_SHARE // factor * self.k or size < LEAST_TILED * factor:
            return 1
        return 1 << (length // self.k).bit_length() // 2

    def write(self, x: Any, axes: Sequence[int], best: Best, out_axis: int = -1) -> bool:
        """For an array or a map, as `_core.topk`."""
        return _core.topk(x, axes, self.largest, *(_axis_first(out, out_axis) for out in best))

    def _by_sorting(self, x: Data, place: Place) -> Best:
        """Read from the far end, a stable sort of the reversed slice has ties by lowest index."""
        step, last = -1 if self.largest else 1, x.ndim - 1
        values, order = sorted_with_order(as_term(x[..., ::step]), last, place)
        values, order = (y[..., ::step][..., : self.k] for y in (values, order))
        indices = call("subtract", x.shape[-1] - 1, load(order)) if self.largest else load(order)
        return Best(*(evaluate(node, order.shape, place) for node in (load(values), indices)))

    def _by_tiles(self, x: Data, tile: int, place: Place) -> Best:
        """The k best elements lie in the k tiles whose best elements are best."""
        *others, length = x.shape
        end = length - length % tile
        tiles = x[..., :end].reshape(*others, -1, tile)
        leaders = fold_last_axis("max" if self.largest else "fmin", load(tiles), tiles.shape, place)
        chosen = self.of_rows(leaders, place).indices
        chosen = Chooser(self.k, False).of_rows(chosen, place).values  # In order, for the ties.
        firsts = _core.Counter(0, math.prod(others), (end // tile,)).reshape(*others, 1)
        keys = evaluate(call("add", load(chosen), load(firsts)), chosen.shape, place).reshape(-1)
        candidates = place.empty((keys.size, tile), x.dtype)
        _core.move_rows(tiles, tiles.ndim - 1, keys, candidates, False)
        values, among = self.of_rows(candidates.reshape(*others, -1), place)
        starts = taken(
            chosen,
            evaluate(call("right_shift", load(among), tile.bit_length() - 1), among.shape, place),
            place,
        )
        indices = call(
            "add", call("multiply", load(starts), tile), call("bitwise_and", load(among), tile - 1)
        )
        best = Best(values, evaluate(indices, among.shape, place))
        if end == length:
            return best
        return self.merged([best, self.of_rows(x[..., end:], place).shifted(end, place)], place)

    def of_rows(self, x: Data, place: Place) -> Best:
        """Of an array that the core can read along its last axis. Short rows give all they have."""
        length = x.shape[-1]
        if length < self.k:
            return self._replace(k=length).of_rows(x, place)
        if not self._is_played(x.size, length, place):
            if (tile := self._tile_length(x.size, length, place)) > 1:
                return self._by_tiles(x, tile, place)
            if place.device != "cpu":
                return self._by_sorting(x, place)
        best = Best.empty((*x.shape[:-1], self.k), x.dtype, place)
        self.write(x, [x.ndim - 1], best)
        return best

    def of_block(self, block: Block, start: int = 0) -> Best:
        """Several axes are taken in C order, and `start` is the index of the first element."""
        if 0 in block.shape or self.k == 0:
            shape = (*block.kept_shape, min(self.k, block.length))
            return Best.empty(shape, block.nodes[0].dtype, block.place)
        if len(block.axes) == 1:
            x, (axis,) = block.slices()
            x = x.transpose(*range(axis), *range(axis + 1, x.ndim), axis)
        else:
            x = block.rows(block.nodes[0]).reshape(*block.kept_shape, -1)
        return self.of_rows(x, block.place).shifted(start, block.place)

    def merged(self, parts: Sequence[Best], place: Place) -> Best:
        """The parts are in order of position, which is then the order of any ties."""
        ends = [0]
        for part in parts:
            ends.append(ends[-1] + part.values.shape[-1])
        joined = [place.empty((*x.shape[:-1], ends[-1]), x.dtype) for x in parts[0]]
        if joined[0].size == 0:
            return Best(*(x[..., : self.k] for x in joined))
        for part, start, end in zip(parts, ends, ends[1:], strict=False):
            for whole, x in zip(joined, part, strict=True):
                _core.transfer(whole[..., start:end], x)
        values, among = self.of_rows(joined[0], place)
        return Best(values, taken(joined[1], among, place))

    def of_pieces(self, pieces: Iterable[Block], place: Place) -> Best:
        """They follow each other. Merges are put off while the results so far are small."""
        parts: list[Best] = []
        start = 0
        for piece in pieces:
            parts.append(self.of_block(piece, start))
            start += piece.length
            if len(parts) > 1 and len(parts) * self.k * _SCRATCH_BYTES > piece.length:
                parts = [self.merged(parts, place)]
        return self.merged(parts, place) if len(parts) > 1 else parts[0]

    def along(self, block: Block, home: Place, progress: bool) -> Best:
        """The results in place of the block's one axis, or as vectors if it has several."""
        node, place, axis = block.nodes[0], block.place, min(block.axes, default=0)
        is_array = node.op == "load" and node.payload.shape == block.shape
        if is_array and len(block.axes) != 1 and (vector := flat_view(node.payload)) is not None:
            block = Block([load(vector)], vector.shape, (0,), place)
        shape = (*block.kept_shape[:axis], self.k, *block.kept_shape[axis:])
        if 0 in shape:
            return Best.empty(shape, node.dtype, place)
        x = block.in_place() if len(block.axes) == 1 else None
        sizes = math.prod(block.shape), block.length
        tile, is_played = self._tile_length(*sizes, place), self._is_played(*sizes, place)
        is_held = place.device == "cpu" and tile == 1 and block.length <= LEAST_TILED
        if x is not None and (is_played or is_held):
            best = Best.empty(shape, node.dtype, place)
            self.write(x, [axis], best, axis)
            return best

        cutter = Cutter(block, progress)
        best = Best.empty(shape, node.dtype, home if cutter.streams else place)
        fused = cutter.as_map() if is_played else None
        if fused and self.write(fused, block.axes, best, axis):
            return best
        scratch_bytes = 0 if is_played else _SCRATCH_BYTES / tile
        most = cutter.most_elements(scratch_bytes + (x is None) * node.dtype.itemsize)
        # A piece with few more elements than results would spend its time on merging.
        least = 4 * self.k * cutter.least_slices
        cutter.choose(max(most, least), most // self.k, is_ordered=True)
        with cutter.reading() as pieces_of:
            for strip, key in cutter.strips():
                found = self.of_pieces(pieces_of(strip), place)
                for whole, part in zip(best, found, strict=True):
                    _core.transfer(_axis_first(whole, axis)[:, *key], _axis_first(part))
        return best

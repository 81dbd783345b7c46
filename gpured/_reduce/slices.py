"""Input for selection, which reads stored slices with evenly spaced elements.

A compiled kernel can read a map or any other layout too. Without one, those are stored a piece at a
time, as host data on its way to a GPU always is.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType
from gpured._core import Frame
from gpured._eval.elementwise import as_program
from gpured._eval.recipe import Job, run
from gpured._eval.sorting import dense
from gpured._eval.terms import Shape, transposed, unbroadcast
from gpured._ir.graph import Node
from gpured._ir.statistics import Options
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import streaming
from gpured._reduce.ops import prepare_ops
from gpured._reduce.pieces import kept
from gpured._reduce.streaming import Piece
from gpured._trace.tracing import Traced

# The CPU's pieces stay in its cache. A GPU's hide Python's work for each, and grow with the input.
CPU_PIECE_BYTES = 8 << 20
GPU_PIECE_BYTES = 48 << 20
_INPUT_SHARE = 0.03
# A piece has this many columns before it has them whole, so that it is read in long runs.
_LEAST_COLUMNS = 64
_MOST_QUEUED = 1 << 28  # Elements with inner reductions, between waits for a GPU.
_GRAIN = 32  # Long extents are multiples of this, so that pieces start aligned.


def _steps(inputs: Sequence[Any], ndim: int) -> Sequence[int]:
    """How far the largest operand moves along each axis."""
    arrays = [x for x in inputs if hasattr(x, "device")]
    if not arrays:
        return range(ndim, 0, -1)
    lead = max(arrays, key=lambda x: unbroadcast(x).nbytes)
    return [step or 2**63 for step in streaming.strides_along(lead, ndim)]


def viewed_as(x: Data, dtype: DType, n_joined: int = 0) -> Data:
    """The same bytes in another dtype, each of whose elements spans the last `n_joined` axes."""
    ours = _core.from_numpy(x) if isinstance(x, np.ndarray) else x
    return ours._view(0, x.shape[: x.ndim - n_joined], x.strides[: x.ndim - n_joined], dtype)


class Block(NamedTuple):
    """Graphs over a shape, whose slices lie along `axes`, and where their work runs."""

    nodes: Sequence[Node]
    shape: Shape
    axes: Shape  # In order.
    place: Place

    @property
    def kept_shape(self) -> Shape:
        return kept(self.shape, self.axes)

    @property
    def length(self) -> int:
        return math.prod([self.shape[axis] for axis in self.axes])

    def in_place(self) -> Data | None:
        """The one graph's array, if the core can read its slices as they lie."""
        x: Data = self.nodes[0].payload
        is_array = len(self.nodes) == 1 and self.nodes[0].op == "load" and x.shape == self.shape
        is_here = is_array and x.device == self.place.device
        return x if is_here and _core.has_slices(x, self.axes) else None

    def has_columns(self) -> bool:
        """Whether the operands' neighbours in memory are in different slices."""
        steps = _steps(_core.number(self.nodes)[1], len(self.shape))
        moving = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        return bool(moving) and min(moving, key=steps.__getitem__) not in self.axes

    def _stored(self, node: Node, order: Sequence[int]) -> Data:
        moved, frame = transposed((node, Frame(self.shape)), [order])
        return dense(moved, frame.shape, self.place)

    def rows(self, node: Node) -> Data:
        """A dense matrix of a graph, with a row for each slice."""
        order = (*kept(range(len(self.shape)), self.axes), *self.axes)
        return self._stored(node, order).reshape(-1, self.length)

    def slices(self) -> tuple[Data, Shape]:
        """The one graph as an array that the core can read, and the axes of its slices."""
        if (x := self.in_place()) is not None:
            return x, self.axes
        if not self.has_columns():
            return self.rows(self.nodes[0]).reshape(*self.kept_shape, -1), (len(self.kept_shape),)
        order = (*self.axes, *kept(range(len(self.shape)), self.axes))
        return self._stored(self.nodes[0], order).reshape(-1, *self.kept_shape), (0,)


def fold_last_axis(op: str, node: Node, shape: Shape, place: Place) -> Data:
    traced = Traced((node,), Frame(shape))
    job = Job(shape, (len(shape) - 1,), shape[:-1], place, None)
    return run(*prepare_ops((op,), False, traced, None, Options(), warns=False), job)[0]


class Cutter:
    """Cuts a block into strips along its kept axes, and each strip into pieces along the rest."""

    def __init__(self, block: Block, progress: bool) -> None:
        self._form, self._inputs = _core.number(block.nodes)
        if Inner in map(type, self._inputs):
            block = block._replace(
                nodes=Inner.settled(self._form, self._inputs, block.shape, block.place, progress)
            )
            self._form, self._inputs = _core.number(block.nodes)
        self._block, self._progress = block, progress
        self._is_nested = Inner in map(type, self._inputs)  # Still, once the small ones are stored.
        self._job = Job(block.shape, block.axes, block.kept_shape, block.place, None)
        self.streams = block.place.is_mixed and streaming.streams(self._inputs, self._job, progress)
        self.least_slices = min(
            _LEAST_COLUMNS if block.has_columns() else 1, math.prod(block.kept_shape)
        )
        self._size = block.shape
        self._arrays = [unbroadcast(x) for x in self._inputs if hasattr(x, "device")]

    @property
    def piece_bytes(self) -> int:
        if self.streams:
            return streaming.piece_bytes()
        if self._block.place.device == "cpu":
            return CPU_PIECE_BYTES
        return GPU_PIECE_BYTES + int(_INPUT_SHARE * sum(x.nbytes for x in self._arrays))

    def as_map(self) -> Any:
        """The whole block as a map for `_core`, or None if no kernel could read it so."""
        nodes, shape, _, place = self._block
        if place.device == "cpu" or self.streams or len(nodes) > 1 or self._is_nested:
            return None
        return *as_program(nodes[0], shape, place), shape, place.device

    def most_elements(self, scratch_bytes: float) -> int:
        """In a piece, if each needs this much memory besides that of any streamed operand."""
        sent_bytes = sum(x.itemsize for x in self._arrays if self.streams and x.device == "cpu")
        return max(int(self.piece_bytes / max(scratch_bytes, sent_bytes)), 1)

    def choose(self, most_elements: int, most_slices: int, is_ordered: bool = False) -> bool:
        """Sizes the pieces, and returns whether their slices are whole.

        If they are ordered, each is a run of its slices' elements in C order.
        """
        shape, axes = self._block.shape, self._block.axes
        size, steps = list(shape), _steps(self._inputs, len(shape))
        others = kept(range(len(shape)), axes)

        def shrink(among: Sequence[int], counted: Sequence[int], most: int) -> None:
            """Takes from the first of some axes until the extents of others multiply to `most`."""
            for axis in among:
                fits = max(most // math.prod([size[a] for a in counted if a != axis]), 1)
                if fits < size[axis]:
                    size[axis] = fits - fits % _GRAIN if fits > 8 * _GRAIN else fits

        def outermost_first(some: Sequence[int]) -> list[int]:
            return sorted(some, key=steps.__getitem__, reverse=True)

        least = min(self.least_slices, most_elements)
        most_slices = min(most_slices, max(most_elements // self._block.length, least))
        shrink(outermost_first(others), others, most_slices)
        shrink(axes if is_ordered else outermost_first(axes), range(len(shape)), most_elements)
        self._size = tuple(size)
        return all(size[axis] == shape[axis] for axis in axes)

    def strips(self) -> Iterator[tuple[Piece, Piece]]:
        """Each strip, and the same without its reduced axes."""
        for strip in streaming.strips(self._job, self._size):
            yield strip, kept(strip, self._block.axes)

    @contextlib.contextmanager
    def reading(self, n_passes: int = 1) -> Iterator[Callable[[Piece], Iterator[Block]]]:
        """Gives a function that makes the pieces of a strip. Each lasts until the next is made."""
        block = self._block

        def pieces_of(strip: Piece) -> Iterator[Block]:
            for piece in streaming.split(strip, self._size, block.axes):
                inputs = send(piece)
                nodes = _core.graphs(self._form, inputs)[1]
                yield Block(nodes, streaming.extents_of(piece), block.axes, block.place)

        if self.streams:
            opened = streaming.sender(self._inputs, self._job, self._size, self._progress, n_passes)
        else:
            most = _MOST_QUEUED if self._is_nested else math.inf
            opened = streaming.pacer(
                self._inputs, self._job, self._progress and self._is_nested, most, n_passes
            )
        with opened as send:
            yield pieces_of

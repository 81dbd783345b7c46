"""Reductions of Dask arrays: each chunk is folded to states, which `dask.array.reduction` merges.

What the workers receive is the key of a recipe and its constants, never the user's `f`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from gpured import _core
from gpured._core import Frame
from gpured._eval.recipe import Recipe, sound_by_length
from gpured._eval.terms import Shape, unbroadcast
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES, Chunked
from gpured._memory.interop import Data, as_data
from gpured._memory.place import Place
from gpured._reduce.pieces import Partial, Pieces, Span, cut, in_pieces, kept


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Dask already runs a task on each core."""
    _core.work_alone(True)
    try:
        yield
    finally:
        _core.work_alone(False)


class _Folded(NamedTuple):
    partial: Partial
    shape: Shape  # Of the chunks that it covers. Positions in it count from their first element.
    model: Data  # An empty array, of the chunks' kind and on their device.


class Chunking(NamedTuple):
    """How a task comes by the inputs of its chunk."""

    inputs: list[Any]  # Constants and counters, and None for each that comes as a block.
    model: Data
    edges: list[list[int] | None]  # Of the chunks along each axis, where those are known.
    device: str | None

    def opened(self, blocks: Sequence[Any]) -> tuple[list[Any], Shape, Place, Place]:
        """The chunk's inputs and shape, where it lies, and where its work runs.

        `blocks` are the chunk's number along each axis, and then the operands' parts.
        """
        operands = list(map(as_data, blocks[len(self.edges) :]))
        piece = []
        for axis, (edges, (i,)) in enumerate(zip(self.edges, blocks, strict=False)):
            if edges:
                piece.append(slice(edges[i], edges[i + 1]))
            else:
                extents = {x.shape[axis] for x in operands} - {1}
                piece.append(slice(0, min(extents, default=1)))
        shape = tuple([s.stop - s.start for s in piece])
        frame = Frame(shape, (self.model, *operands))
        inputs = [operands.pop(0) if x is None else cut(x, piece) for x in self.inputs]
        return inputs, shape, Place(frame), Place(frame, self.device)


class _Tasks(NamedTuple):
    """All that a task needs besides its blocks."""

    pieces: Pieces
    chunking: Chunking
    axes: Shape
    keeps_dims: bool

    @one_thread()
    def fold(self, *blocks: Any) -> _Folded:
        inputs, shape, home, work = self.chunking.opened(blocks)
        partial = self.pieces.fold(inputs, shape, self.axes, work)
        return _Folded(partial.fetched(home), shape, home.empty_model())

    def _joined(self, nested: Any, axes: Shape) -> _Folded:
        """`nested` has a level of lists for each of `axes`."""
        if type(nested) is not list:
            return nested  # type: ignore[no-any-return]
        parts, along = [self._joined(part, axes[1:]) for part in nested], axes[0]
        shape, place = list(parts[0].shape), Place.of(parts[0].model)
        shape[along] = sum(part.shape[along] for part in parts)
        start, partials = 0, []
        for part in parts:
            spans = [Span(start * (a == along), part.shape[a], shape[a]) for a in self.axes]
            partials.append(self.pieces.located(part.partial.fetched(place), spans, place))
            start += part.shape[along]
        total = functools.reduce(lambda a, b: self.pieces.merge(a, b, place), partials)
        return _Folded(total, tuple(shape), parts[0].model)

    @one_thread()
    def merge(self, nested: Any, axis: Any, keepdims: bool) -> _Folded:
        return self._joined(nested, self.axes)

    @one_thread()
    def finish(self, nested: Any) -> list[Any]:
        while type(nested) is list:
            (nested,) = nested
        partial, shape, model = nested
        shape = tuple([1 if axis in self.axes else n for axis, n in enumerate(shape)])
        shape, place = shape if self.keeps_dims else kept(shape, self.axes), Place.of(model)
        was_unknown = not all(self.chunking.edges[axis] for axis in self.axes)
        results = self.pieces.finish(partial.fetched(place), shape, place, was_unknown)
        return list(map(place.wrap, results))


def _unchanged(folded: _Folded, axis: Any, keepdims: bool) -> _Folded:
    return folded


def _as_dask(operand: Any, ndim: int) -> da.Array:
    x = operand.array if isinstance(operand, Chunked) else da.from_array(unbroadcast(operand), -1)
    return x[(None,) * (ndim - x.ndim)]


def _common_chunks(arrays: Sequence[da.Array], axis: int, extent: int) -> tuple[Any, ...]:
    """Chunks along one axis, which each array that is not broadcast there can be cut into."""
    if extent is UNKNOWN:
        counts = {x.numblocks[axis] for x in arrays if math.isnan(x.shape[axis])}
        if len(counts) != 1:
            raise ValueError(UNKNOWN_SIZES)
        return (UNKNOWN,) * int(counts.pop())
    spanning = (x.chunks[axis] for x in arrays if x.shape[axis] == extent)
    edges = {0, extent}.union(*map(itertools.accumulate, spanning))
    return tuple(np.diff(sorted(edges)).tolist()) or (0,)


def aligned(operands: Sequence[Any], shape: Shape, whole_axes: Shape) -> tuple[Any, list[Any]]:
    """The chunks of the whole, and the operands as Dask arrays that are cut into those."""
    arrays = [_as_dask(x, len(shape)) for x in operands]
    chunks = [_common_chunks(arrays, axis, extent) for axis, extent in enumerate(shape)]
    known = [axis for axis, extent in enumerate(shape) if extent is not UNKNOWN]
    if 0 not in shape and any(len(chunks[axis]) > 1 for axis in whole_axes):
        if len(known) < len(shape):
            raise ValueError(UNKNOWN_SIZES)
        wanted = [-1 if axis in whole_axes else "auto" for axis in known]
        chunks = list(da.empty(shape, chunks=wanted).chunks)
    return chunks, [
        x.rechunk({a: chunks[a] if x.shape[a] == shape[a] else -1 for a in known}) for x in arrays
    ]


def chunked(
    inputs: Sequence[Any], frame: Frame, whole_axes: Shape, device: Any
) -> tuple[Chunking, Any, list[Any]]:
    """Also the chunks, and the arguments by which `da.blockwise` gives a task its blocks."""
    first = next(x for x in frame.anchors if isinstance(x, Chunked))
    operands = [x for x in inputs if hasattr(x, "device")]
    if UNKNOWN in first.shape and first not in operands:  # Only its chunks can tell their sizes.
        operands.append(first)
    chunks, arrays = aligned(operands, frame.shape, whole_axes)
    edges = [None if math.isnan(c[0]) else [0, *itertools.accumulate(c)] for c in chunks]
    blanked = [None if hasattr(x, "device") else x for x in inputs]
    indices = tuple(range(len(chunks)))
    numbers = [(da.arange(len(c), chunks=1), (axis,)) for axis, c in enumerate(chunks)]
    arguments = list(itertools.chain(*numbers, *((x, indices) for x in arrays)))
    return Chunking(blanked, as_data(first.array._meta), edges, device), chunks, arguments


def reduce_chunks(
    recipe: Recipe, inputs: list[Any], frame: Frame, axes: Shape, keeps_dims: bool, device: Any
) -> list[da.Array]:
    """A lazy array for each of the recipe's results."""
    shape, axes, pieces = frame.shape, tuple(sorted(axes)), in_pieces(recipe, inputs)
    sound_by_length(recipe, math.prod([shape[axis] for axis in axes]), kept(shape, axes))
    chunking, chunks, arguments = chunked(inputs, frame, axes[1:] * pieces.is_ordered, device)
    tasks = _Tasks(pieces, chunking, axes, keeps_dims)

    indices, opaque = tuple(range(len(shape))), np.empty((0,) * len(shape), object)
    folded = da.blockwise(
        tasks.fold,
        indices,
        *arguments,
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        meta=opaque,
        token="gpured-fold",
    )
    settings = {"dtype": object, "concatenate": False, "name": "gpured-merge", "meta": opaque}
    merged = da.reduction(folded, _unchanged, tasks.merge, axes, keepdims=True, **settings)
    left = indices if keeps_dims else kept(indices, axes)
    values = da.blockwise(tasks.finish, left, merged, indices, meta=opaque, token="gpured-finish")
    place = Place.of(chunking.model)
    metas = [place.wrap(place.empty((0,) * len(left), recipe.dtypes[r])) for r in recipe.results]
    return [
        da.blockwise(operator.itemgetter(i), left, values, left, meta=meta, token="gpured")
        for i, meta in enumerate(metas)
    ]

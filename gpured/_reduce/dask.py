"""Reductions of Dask arrays: each chunk is folded to states, which `dask.array.reduction` merges.

What the workers receive is the key of a recipe and its constants, never the user's `f`.
An inner reduction that is not stored reaches a task as an Expr of that task's blocks.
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
from gpured._eval.elementwise import evaluate
from gpured._eval.recipe import Recipe, sound_by_length
from gpured._eval.terms import Shape, as_term, opened, unbroadcast
from gpured._ir.graph import Node, load
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES, Chunked
from gpured._memory.inner import Inner, InnerOp, Reduction, operands_in, reductions_under
from gpured._memory.interop import Data, as_data
from gpured._memory.place import Place
from gpured._memory.tables import Table
from gpured._reduce.nested.inner_ops import prepare_inner
from gpured._reduce.nested.pairwise import LONGEST_WHOLE, way_of
from gpured._reduce.pieces import Partial, Pieces, Span, cut, in_pieces, kept
from gpured._trace.expr import Expr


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


def comes_as_block(x: Any) -> bool:
    """Whether an input is a Dask array, or is made into one."""
    return hasattr(x, "device") or type(x) is Inner


def read_blocks(model: Data, blocks: Sequence[Any]) -> tuple[list[Any], Frame]:
    """The operands that a task was given, and the frame that places them."""
    terms = list(map(as_term, blocks))
    anchors = [x for _, frame in terms for x in frame.anchors]
    return [node.payload for node, _ in terms], Frame((), (model, *anchors))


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
        operands, frame = read_blocks(self.model, blocks[len(self.edges) :])
        piece = []
        for axis, (edges, (i,)) in enumerate(zip(self.edges, blocks, strict=False)):
            if edges:
                piece.append(slice(edges[i], edges[i + 1]))
            else:
                extents = {x.shape[axis] for x in operands} - {1}
                piece.append(slice(0, min(extents, default=1)))
        shape = tuple([s.stop - s.start for s in piece])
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


class _Blueprint(NamedTuple):
    """What a task needs to make an inner reduction of its blocks. Graphs travel as their forms."""

    op: InnerOp
    join: tuple[bytes, list[Any]] | None  # The graph of a custom op.
    form: bytes
    chunking: Chunking
    n_inner_axes: int
    dtype: Any
    way: str

    def build(self, *nested: Any) -> Expr:
        blocks = [functools.reduce(_unwrapped, range(self.n_inner_axes), x) for x in nested]
        inputs, whole, home, _ = self.chunking.opened(blocks)
        op = self.op._replace(how=_core.graphs(*self.join)[1][0]) if self.join else self.op
        (node,), at = _core.graphs(self.form, inputs)[1], len(whole) - self.n_inner_axes
        base = Reduction(op, node, whole[:at], whole[at:], self.dtype, may_fail=True)
        base.way = self.way
        return Expr(load(Inner.of(base)), Frame(base.shape, (home.empty_model(),)))


def _unwrapped(x: Any, _: int) -> Any:
    return x[0] if type(x) is list else x


class _Unevaluated:
    """Stands in for the Dask array of an inner reduction, until its chunks have been chosen."""

    def __init__(self, inner: Inner, frame: Frame, ndim: int) -> None:
        self._inner = inner = inner[(None,) * (ndim - inner.ndim)]
        self._form, self._inputs = _core.number([opened(inner)])
        self._frame, self.shape = frame.reshaped(inner.shape + inner.base.extents), inner.shape
        operands = list(filter(comes_as_block, self._inputs))
        self.chunks = _chunks_of(_as_dask(operands, self._frame), self._frame.shape)

    def rechunk(self, wanted: dict[int, Any]) -> da.Array:
        base, ndim = self._inner.base, len(self.shape)
        chunks = [wanted.get(a, -1) for a in range(len(self._frame.shape))]
        chunks = [(n,) if c == -1 else c for n, c in zip(self._frame.shape, chunks, strict=True)]
        chunking, _, arguments = _chunked(self._inputs, self._frame, (), None, chunks)
        join = _core.number([base.op.how]) if isinstance(base.op.how, Node) else None
        op = base.op._replace(how="") if join else base.op
        blueprint = _Blueprint(
            op, join, self._form, chunking, len(base.extents), base.dtype, way_of(base)
        )
        return da.blockwise(
            blueprint.build,
            tuple(range(ndim)),
            *arguments,
            adjust_chunks=dict(enumerate(chunks[:ndim])),
            align_arrays=False,
            meta=np.empty((0,) * ndim, object),
            token="gpured-inner",
        )


def _as_dask(operands: Sequence[Any], frame: Frame) -> list[Any]:
    ndim = len(frame.shape)
    return [
        _Unevaluated(x, frame, ndim) if type(x) is Inner else _array_of(x, ndim) for x in operands
    ]


def _array_of(operand: Any, ndim: int) -> da.Array:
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


def _chunks_of(arrays: Sequence[da.Array], shape: Shape) -> list[Any]:
    return [_common_chunks(arrays, axis, extent) for axis, extent in enumerate(shape)]


def aligned(
    operands: Sequence[Any], frame: Frame, whole_axes: Shape, chunks: Any = None
) -> tuple[Any, list[Any]]:
    """The chunks of the whole, and the operands as Dask arrays that are cut into those."""
    arrays, shape = _as_dask(operands, frame), frame.shape
    chunks = chunks or _chunks_of(arrays, shape)
    known = [axis for axis, extent in enumerate(shape) if extent is not UNKNOWN]
    if 0 not in shape and any(len(chunks[axis]) > 1 for axis in whole_axes):
        if len(known) < len(shape):
            raise ValueError(UNKNOWN_SIZES)
        wanted = [-1 if axis in whole_axes else "auto" for axis in known]
        chunks = list(da.empty(shape, chunks=wanted).chunks)
    return chunks, [
        x.rechunk({a: chunks[a] if x.shape[a] == shape[a] else -1 for a in known}) for x in arrays
    ]


def with_small_results(inputs: Sequence[Any], frame: Frame, device: Any) -> list[Any]:
    """The inputs, with an array for each small inner result, so that tasks do not repeat it.

    Those of Dask arrays are Dask arrays. The others are worked out now.
    """
    if Inner not in map(type, operands_in(inputs)):
        return list(inputs)
    others = tuple([x for x in frame.anchors if type(x) is not Chunked])
    results: dict[Reduction, Any] = {}

    @functools.cache
    def stored(x: Inner) -> Any:
        return _core.asnumpy(
            Place(Frame((), others), device or (None if others else "cpu")).fetch(x)
        )

    def replaced(x: Any) -> Any:
        if type(x) is Table and type(x.data) is Inner:
            return Table(stored(x.data), x.along, x.axis)
        if type(x) is not Inner:
            return x
        if not x.size:
            return np.empty(x.shape, x.dtype)
        if x.base.is_chunked:
            return x.applied_to(results[x.base])
        return stored(x) if x.is_small else x

    bases = [base for base in reductions_under(inputs) if base.is_chunked]
    for base in sorted(bases, key=lambda base: base.depth):
        form, own = _core.number([base.node])
        leaves = [load(replaced(x)) if type(x) is Inner else replaced(x) for x in own]
        (node,), length = _core.graphs(form, leaves)[1], math.prod(base.extents)
        if Inner.of(base).is_small and (way_of(base) == "fold" or length > LONGEST_WHOLE):
            whole = frame.reshaped(base.shape + base.extents)
            axes = tuple(range(len(base.shape), len(whole.shape)))
            (array,) = reduce_chunks(
                *prepare_inner(base.op, node, length), whole, axes, False, device
            )
            results[base] = Chunked.of(array)
        else:
            results[base] = base.of_graph(node, base.shape, way_of(base))
    return list(map(replaced, inputs))


def chunked(
    inputs: Sequence[Any], frame: Frame, whole_axes: Shape, device: Any
) -> tuple[Chunking, Any, list[Any]]:
    """Also the chunks, and the arguments by which `da.blockwise` gives a task its blocks."""
    return _chunked(with_small_results(inputs, frame, device), frame, whole_axes, device)


def _chunked(
    inputs: Sequence[Any], frame: Frame, whole_axes: Shape, device: Any, chunks: Any = None
) -> tuple[Chunking, Any, list[Any]]:
    first = next(x for x in frame.anchors if isinstance(x, Chunked))
    operands = list(filter(comes_as_block, inputs))
    if UNKNOWN in first.shape and first not in operands:  # Only its chunks can tell their sizes.
        operands.append(first)
    chunks, arrays = aligned(operands, frame, whole_axes, chunks)
    edges = [None if math.isnan(c[0]) else [0, *itertools.accumulate(c)] for c in chunks]
    blanked = [None if comes_as_block(x) else x for x in inputs]
    indices = tuple(range(len(chunks)))
    numbers = [(da.arange(len(c), chunks=1), (axis,)) for axis, c in enumerate(chunks)]
    arguments = list(itertools.chain(*numbers, *((x, indices) for x in arrays)))
    return Chunking(blanked, as_data(first.array._meta), edges, device), chunks, arguments


@one_thread()
def _store(form: bytes, chunking: Chunking, *blocks: Any) -> Any:
    inputs, shape, home, work = chunking.opened(blocks)
    return home.wrap(evaluate(_core.graphs(form, inputs)[1][0], shape, work))


def store_chunks(node: Node, frame: Frame) -> da.Array:
    """A lazy array of a graph's elements."""
    form, inputs = _core.number([node])
    chunking, chunks, arguments = chunked(inputs, frame, (), None)
    place = Place.of(chunking.model)
    return da.blockwise(
        functools.partial(_store, form, chunking),
        tuple(range(len(chunks))),
        *arguments,
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        meta=place.wrap_array(place.empty((0,) * len(chunks), node.dtype)),
        token="gpured-store",
    )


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

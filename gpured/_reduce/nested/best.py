"""The k best of each slice of a graph with inner reductions: nearest neighbours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gpured import _core
from gpured._base.dtypes import FLOAT32, FLOAT64
from gpured._core import Frame
from gpured._eval.elementwise import storing
from gpured._eval.recipe import Job, delivered, prepare, run
from gpured._eval.terms import Shape, transposed
from gpured._ir.graph import Node, has_inner, load
from gpured._memory.place import Place
from gpured._reduce import streaming
from gpured._reduce.histogram_job import write_histogram
from gpured._reduce.nested import fusing, pairwise, routes, spans
from gpured._reduce.nested.blocks import Blocks, Held
from gpured._reduce.slices import Block
from gpured._reduce.topk import Best, Chooser

# What choosing needs for each result, with the lists of the blocks that share its row.
_RESULT_BYTES = 48


def _pieces(
    node: Node, shape: Shape, blocks: Blocks, place: Place, progress: bool = False
) -> Iterator[tuple[streaming.Piece, Iterator[tuple[Node, Shape]]]]:
    """Each strip of rows, and its pieces along the last axis."""
    form, inputs = _core.number([node])
    job = Job(shape, (len(shape) - 1,), shape[:-1], place, None)
    size = blocks.piece_shape(True, inputs, job, 0)
    with blocks.sender(inputs, job, size, progress) as inputs_in:
        for strip in streaming.strips(job, size):
            pieces = streaming.split(strip, size, job.axes)
            yield (
                strip[:-1],
                ((_core.graphs(form, inputs_in(p))[1][0], streaming.extents_of(p)) for p in pieces),
            )


def _fuse(chooser: Chooser, node: Node, shape: Shape, out: Best, place: Place) -> bool:
    """Whether some kernel chooses with nothing stored."""
    recipe, inputs = prepare(write_histogram, None, [node])  # A program with one field.
    axes = (len(shape) - 1,)
    is_served = node.dtype in (FLOAT32, FLOAT64) and len(recipe.passes) == 1 and not recipe.gathers
    if is_served and fusing.Pairs.suit(recipe, inputs, shape, place):
        pairs, job = fusing.Pairs(inputs, place), Job(shape, axes, shape[:-1], place, None)
        return pairs.has_rows(shape, axes) and bool(pairs.run(recipe, job, out, tuple(chooser)))
    found = fusing.best_by_tiles(node, shape, axes[0], *chooser, place)
    return bool(found and delivered(found, out))


def _choose_in_blocks(chooser: Chooser, node: Node, shape: Shape, out: Best, place: Place) -> None:
    form, inputs = _core.number([node])
    held = routes.held_of(inputs, place, True)
    if node.op != "inner":
        held.append(Held(spans.span_along(range(len(shape)), shape), node.dtype.itemsize))
    blocks = Blocks(run, held, routes.operations(form, inputs, shape))
    for key, pieces in _pieces(node, shape, blocks, place):
        stored = (routes.evaluate_block(part, extents, place) for part, extents in pieces)
        found = chooser.of_pieces(
            (Block([load(x)], x.shape, (x.ndim - 1,), place) for x in stored), place
        )
        delivered(found, [x[key] for x in out])


def _settled(block: Block, progress: bool) -> Node:
    (node,) = routes.settled(*_core.number(block.nodes), block.shape, block.place, progress)
    with contextlib.suppress(ValueError):  # Unrolled, it may be too large for one program.
        (unrolled,) = pairwise.with_short_axes_unrolled([node])
        storing(unrolled)
        return unrolled
    return node


def best_of(chooser: Chooser, block: Block, home: Place, progress: bool) -> Best:
    """As `Chooser.along`, for a block that has inner reductions."""
    shape, place = block.shape, block.place
    if 0 in shape or chooser.k == 0 or len(block.axes) != 1:
        return chooser.along(block, home, progress)
    node = _settled(block, progress)
    if not has_inner(node) and not spans.are_pairs(_core.number([node])[1], shape):
        return chooser.along(block._replace(nodes=[node]), home, progress)
    (axis,), others = block.axes, block.kept_shape
    best = Best.empty((*others[:axis], chooser.k, *others[axis:]), node.dtype, place)
    order = [*range(axis), *range(axis + 1, len(shape)), axis]
    node, frame = transposed((node, Frame(shape)), [order])
    shape, outputs = frame.shape, [x.transpose(order) for x in best]
    form, inputs = _core.number([node])
    inputs = routes.with_sides_stored(inputs, place)
    (node,) = _core.graphs(form, inputs)[1]
    rows = Held(spans.span_along(range(len(others)), shape), chooser.k * _RESULT_BYTES)
    held = [rows, *routes.held_of(inputs, place, False)]
    launches = Blocks(run, held, routes.operations(form, inputs, shape), cuts_axes=False)
    for key, pieces in _pieces(node, shape, launches, place, progress):
        ((part, extents),), out = pieces, Best(*(x[key] for x in outputs))
        (part,) = spans.hoisted(*_core.number([part]), extents, place) or [part]
        if not _fuse(chooser, part, extents, out, place):
            _choose_in_blocks(chooser, part, extents, out, place)
    return best


def best_in_chunk(chooser: Chooser, block: Block) -> Best:
    """As `Chooser.of_block`, for a block that may have inner reductions."""
    if not has_inner(block.nodes[0]):
        return chooser.of_block(block)
    best = best_of(chooser._replace(k=min(chooser.k, block.length)), block, block.place, False)
    at = min(block.axes, default=0)
    return Best(*(x.transpose(*range(at), *range(at + 1, x.ndim), at) for x in best))

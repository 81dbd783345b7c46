"""Host input to a GPU, a piece at a time.

Two buffers take turns: while the CPU's threads fill the pinned memory of one, the other's is
copied and then reduced.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpured import _core
from gpured._base.devices import idle_staging_buffers
from gpured._eval.recipe import Job, Recipe, run, sound_by_length
from gpured._eval.terms import Shape
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.histogram_job import HistogramJob
from gpured._reduce.pieces import Span, cut, in_pieces, kept
from gpured._reduce.scan_job import ScanJob, carry_bytes

# A piece of a shape. Every slice has a start and a stop within it, and no step.
Piece = tuple[slice, ...]

_LEAST_BUDGET = 1 << 14
# A piece this long hides Python's work for it. Longer ones would only pin more memory.
_LONGEST_PIECE = 32 << 20
# The budget holds two pieces, a kernel's scratch, and the states.
_SHARES = 4
_ALIGNMENT = 16


def piece_bytes() -> int:
    setting = os.environ.get("GPURED_STREAM_BYTES")
    if not setting:
        return _LONGEST_PIECE
    if not setting.isdecimal() or int(setting) < _LEAST_BUDGET:
        raise ValueError(
            f"GPURED_STREAM_BYTES={setting!r}: expected a number of bytes, {_LEAST_BUDGET} or more"
        )
    return min(int(setting) // _SHARES, _LONGEST_PIECE)


def _is_on_host(operand: Any) -> bool:
    return getattr(operand, "device", None) == "cpu"  # A counter or a constant is nowhere.


def strides_along(x: Data, ndim: int) -> list[int]:
    """How far `x` moves along each axis of the job: zero where it is broadcast."""
    own = [abs(stride) if n != 1 else 0 for n, stride in zip(x.shape, x.strides, strict=True)]
    return [0] * (ndim - x.ndim) + own


def _bytes_in(piece: Sequence[int], x: Data) -> int:
    moving = [n for n, stride in zip(piece, strides_along(x, len(piece)), strict=True) if stride]
    return -(-math.prod(moving) * x.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


def streams(inputs: Sequence[Any], job: Job, progress: bool) -> bool:
    """Whether the work should go through `stream`, or its operands be uploaded whole."""
    if job.place.device == "cpu" or 0 in job.shape:
        return False
    size = sum(_bytes_in(job.shape, x) for x in inputs if _is_on_host(x))
    return size > 0 and (size > piece_bytes() or bool(progress))


def _piece_shape(
    is_ordered: bool, host: Sequence[Data], shape: Shape, axes: Shape, output_bytes: int
) -> Shape:
    """Halves outer axes until a piece's outputs fit, and then until its operands do."""
    limit, piece = piece_bytes(), list(shape)

    def halve(among: Sequence[int]) -> None:
        strides = strides_along(max(host, key=functools.partial(_bytes_in, piece)), len(shape))
        axis = max([a for a in among if piece[a] > 1], key=strides.__getitem__)
        if is_ordered and axis in axes:
            axis = min(a for a in axes if piece[a] > 1)
        piece[axis] = -(-piece[axis] // 2)

    while math.prod(kept(piece, axes)) > max(limit // output_bytes, 1):
        halve(kept(range(len(shape)), axes))
    while sum(_bytes_in(piece, x) for x in host) > limit:
        halve(range(len(shape)))
    return tuple(piece)


def extents_of(piece: Piece) -> Shape:
    return tuple([s.stop - s.start for s in piece])


def split(outer: Piece, piece: Shape, axes: Sequence[int]) -> Iterator[Piece]:
    """`outer` cut along `axes` into pieces, in C order."""
    cuts = [
        [slice(i, min(i + n, s.stop)) for i in range(s.start, s.stop, n)] if axis in axes else [s]
        for axis, (s, n) in enumerate(zip(outer, piece, strict=True))
    ]
    return itertools.product(*cuts)


@contextlib.contextmanager
def _staging_buffers(device: str, size: int) -> Iterator[Iterator[_core.StagingBuffer]]:
    pair = idle_staging_buffers.pop(device, [])
    if not pair or pair[0].size < size:
        pair = [_core.StagingBuffer(device, size) for _ in range(2)]
    try:
        yield itertools.cycle(pair)
    finally:
        idle_staging_buffers[device] = pair


@contextlib.contextmanager
def _progress_bar(total: int, shown: bool) -> Iterator[Callable[[int], Any]]:
    if not shown:
        yield int
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=" elements", unit_scale=True) as bar:
        yield bar.update


@contextlib.contextmanager
def sender(
    inputs: Sequence[Any], job: Job, size: Shape, progress: bool, n_passes: int = 1
) -> Iterator[Callable[[Piece], list[Any]]]:
    """Gives a function that makes the inputs of a piece, on the job's device."""
    host = list(filter(_is_on_host, inputs))

    def inputs_in(piece: Piece) -> list[Any]:
        sent = next(buffers).send(*[cut(x, piece) for x in host])
        advance(math.prod(extents_of(piece)))
        return [sent.pop(0) if _is_on_host(x) else cut(x, piece) for x in inputs]

    with (
        _staging_buffers(job.place.device, sum(_bytes_in(size, x) for x in host)) as buffers,
        _progress_bar(n_passes * math.prod(job.shape), progress) as advance,
    ):
        yield inputs_in


def strips(job: Job, size: Shape) -> Iterator[Piece]:
    whole = tuple([slice(0, n) for n in job.shape])
    return split(whole, size, kept(range(len(whole)), job.axes))


def stream(
    recipe: Recipe,
    inputs: Sequence[Any],
    job: Job,
    given: Sequence[Any],
    home: Place,
    progress: bool,
) -> list[Data]:
    """As `run`, with the results at `home`."""
    shape, axes, place, pieces = job.shape, job.axes, job.place, in_pieces(recipe, inputs)
    sound_by_length(recipe, math.prod([shape[axis] for axis in axes]), job.result_shape)
    outputs = [
        home.empty(job.result_shape, recipe.dtypes[position]) if out is None else out
        for position, out in itertools.zip_longest(recipe.results, given)
    ]
    host = list(filter(_is_on_host, inputs))
    output_bytes = sum(dtype.itemsize for dtype in recipe.dtypes.values())
    size = _piece_shape(pieces.is_ordered, host, shape, axes, output_bytes)
    has_states = any(size[axis] < shape[axis] for axis in axes)
    if has_states:  # Those so far, the piece's, a copy, and their merge.
        output_bytes += 4 * pieces.state_bytes
        size = _piece_shape(pieces.is_ordered, host, shape, axes, output_bytes)

    def reduce_strip(strip: Piece, result_shape: Shape) -> list[Data]:
        if not has_states:
            return run(
                recipe, inputs_in(strip), Job(extents_of(strip), axes, result_shape, place, None)
            )
        total = None
        for piece in split(strip, size, axes):
            extents = extents_of(piece)
            partial = pieces.fold(inputs_in(piece), extents, axes, place)
            spans = [Span(piece[a].start, extents[a], shape[a]) for a in sorted(axes)]
            partial = pieces.located(partial, spans, place)
            total = pieces.merge(total, partial, place) if total else partial
        assert total
        return pieces.finish(total, result_shape, place, sounds=False)

    with sender(inputs, job, size, progress) as inputs_in:
        for strip in strips(job, size):
            key = strip if len(job.result_shape) == len(shape) else kept(strip, axes)
            parts = [output[*key, ...] for output in outputs]
            for part, result in zip(parts, reduce_strip(strip, parts[0].shape), strict=True):
                _core.transfer(part, result)
    return outputs


def stream_histogram(
    recipe: Recipe, inputs: Sequence[Any], job: HistogramJob, progress: bool
) -> None:
    """Every piece adds to the job's table, which stays on the GPU."""
    every = tuple(range(len(job.shape)))
    size = _piece_shape(False, list(filter(_is_on_host, inputs)), job.shape, every, 1)
    with sender(inputs, job, size, progress) as inputs_in:
        for piece in split(tuple([slice(0, n) for n in job.shape]), size, every):
            run(recipe, inputs_in(piece), job.of_piece(piece))


def stream_scan(
    recipe: Recipe, inputs: Sequence[Any], job: ScanJob, outputs: Sequence[Data], progress: bool
) -> None:
    """Each piece of a line goes on from the carries of the one before."""
    shape, axes = job.shape, job.axes
    heads = None if job.heads is None else _core.asnumpy(job.heads)
    held = [*filter(_is_on_host, inputs), *outputs]
    size = _piece_shape(True, held, shape, axes, 2 * carry_bytes(len(recipe.dtypes)))
    with sender(inputs, job, size, progress) as inputs_in:
        for strip in strips(job, size):
            carries, start = None, 0
            for piece in split(strip, size, axes):
                extents = extents_of(piece)
                part = ScanJob.of_piece(extents, axes, job.place, heads, start, carries)
                for output, result in zip(
                    outputs, run(recipe, inputs_in(piece), part), strict=True
                ):
                    _core.transfer(output[piece], result)
                carries, start = part.carries, start + math.prod([extents[a] for a in axes])

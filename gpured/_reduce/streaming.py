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
from typing import Any, Protocol

from gpured import _core
from gpured._base.devices import idle_staging_buffers
from gpured._eval.recipe import Job, Recipe, delivered, run, sound_by_length
from gpured._eval.terms import Shape
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.histogram_job import HistogramJob
from gpured._reduce.pieces import Span, cut, in_pieces, kept
from gpured._reduce.scan_job import ScanJob, carry_bytes

# A piece of a shape. Every slice has a start and a stop within it, and no step.
Piece = tuple[slice, ...]

# Something that stands in for `run`.
Runner = Callable[[Recipe, Sequence[Any], Job, Sequence[Any]], list[Data]]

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
    if job.place.device == "cpu" or 0 in job.shape or Inner in map(type, inputs):
        return False  # Inner reductions are settled first, and what is left may then be streamed.
    size = sum(_bytes_in(job.shape, x) for x in inputs if _is_on_host(x))
    return size > 0 and (size > piece_bytes() or bool(progress))


def _piece_shape(is_ordered: bool, inputs: Sequence[Any], job: Job, output_bytes: int) -> Shape:
    """Halves outer axes until a piece's outputs fit, and then until its operands do."""
    shape, axes, host = job.shape, job.axes, list(filter(_is_on_host, inputs))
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


@contextlib.contextmanager
def pacer(
    inputs: Sequence[Any], job: Job, progress: bool, most_queued: float, n_passes: int = 1
) -> Iterator[Callable[[Piece], list[Any]]]:
    """As `sender`, for inputs that stay where they are.

    Python handles signals between pieces, so a GPU may fall only `most_queued` elements behind.
    """
    device, queued = job.place.device, 0

    def catch_up() -> None:
        nonlocal queued
        _core.synchronize(device)
        advance(queued)
        queued = 0

    def inputs_in(piece: Piece) -> list[Any]:
        nonlocal queued
        if device == "cpu" or queued > most_queued:
            catch_up()
        queued += math.prod(extents_of(piece))
        return [cut(x, piece) for x in inputs]

    with _progress_bar(n_passes * math.prod(job.shape), progress) as advance:
        yield inputs_in
        if progress:
            catch_up()


class Feed(Protocol):
    """How a job is cut into pieces, and how each comes by its inputs and is run."""

    run: Runner

    def piece_shape(
        self, is_ordered: bool, inputs: Sequence[Any], job: Job, output_bytes: int, /
    ) -> Shape:
        """If the pieces are ordered, each is a run of the elements along the job's axes."""

    def sender(
        self, inputs: Sequence[Any], job: Job, size: Shape, progress: bool, /
    ) -> contextlib.AbstractContextManager[Callable[[Piece], list[Any]]]: ...


class _FromHost:
    piece_shape, sender = staticmethod(_piece_shape), staticmethod(sender)
    run: Runner = staticmethod(run)


FROM_HOST: Feed = _FromHost()


def outputs_for(recipe: Recipe, job: Job, given: Sequence[Any], home: Place) -> list[Data]:
    """An array for each of the recipe's results: the one `given`, or else a new one."""
    inners = {out.position: out.inner for step in recipe.passes for out in step.outputs}
    return [
        home.empty(job.result_shape + inners[at], recipe.dtypes[at]) if out is None else out
        for at, out in itertools.zip_longest(recipe.results, given)
    ]


def strips(job: Job, size: Shape) -> Iterator[Piece]:
    whole = tuple([slice(0, n) for n in job.shape])
    return split(whole, size, kept(range(len(whole)), job.axes))


def result_key(job: Job, piece: Piece) -> Piece:
    """Where the results of a piece lie among the job's."""
    if len(job.result_shape) < len(piece):
        return kept(piece, job.axes)
    axes = zip(piece, job.result_shape, strict=True)
    return tuple([slice(0, n) if axis in job.axes else s for axis, (s, n) in enumerate(axes)])


def part_of(result: Any, key: Piece) -> Any:
    """A view, even if it has no axes."""
    return result[*key, ...]


def stream(
    recipe: Recipe,
    inputs: Sequence[Any],
    job: Job,
    given: Sequence[Any],
    home: Place,
    progress: bool,
    feed: Feed = FROM_HOST,
) -> list[Data]:
    """As `run`, with the results at `home`."""
    shape, axes, place, pieces = job.shape, job.axes, job.place, in_pieces(recipe, inputs)
    if job.length is not None:
        sound_by_length(recipe, job.length, job.result_shape)
    outputs = outputs_for(recipe, job, given, home)
    output_bytes = sum(dtype.itemsize for dtype in recipe.dtypes.values())
    size = feed.piece_shape(pieces.is_ordered, inputs, job, output_bytes)
    has_states = any(size[axis] < shape[axis] for axis in axes)
    if has_states:  # Those so far, the piece's, a copy, and their merge.
        output_bytes += 4 * pieces.state_bytes
        size = feed.piece_shape(pieces.is_ordered, inputs, job, output_bytes)

    def reduce_strip(strip: Piece, result_shape: Shape, parts: list[Data]) -> Sequence[Data]:
        if not has_states:
            own = Job(extents_of(strip), axes, result_shape, place, None)
            is_direct = home is place and not recipe.unfinished
            return feed.run(recipe, inputs_in(strip), own, parts if is_direct else ())
        total = None
        for piece in split(strip, size, axes):
            extents = extents_of(piece)
            partial = pieces.fold(inputs_in(piece), extents, axes, place, feed.run)
            spans = [Span(piece[a].start, extents[a], shape[a]) for a in sorted(axes)]
            partial = pieces.located(partial, spans, place)
            total = pieces.merge(total, partial, place) if total else partial
        assert total
        if recipe.unfinished:
            return total.states
        return pieces.finish(total, result_shape, place, sounds=False)

    with feed.sender(inputs, job, size, progress) as inputs_in:
        for strip in strips(job, size):
            key = result_key(job, strip)
            parts = [part_of(output, key) for output in outputs]
            delivered(reduce_strip(strip, extents_of(key), parts), parts)
    return outputs


def stream_strips(
    recipe: Recipe,
    inputs: Sequence[Any],
    job: Job,
    outputs: Sequence[Data],
    progress: bool,
    feed: Feed,
) -> None:
    """For a job whose results have all of its axes, and a feed that leaves the job's axes whole."""
    size = feed.piece_shape(True, inputs, job, 0)
    with feed.sender(inputs, job, size, progress) as inputs_in:
        for strip in strips(job, size):
            results = feed.run(recipe, inputs_in(strip), job.of_strip(strip), ())
            delivered(results, [output[result_key(job, strip)] for output in outputs])


def stream_histogram(
    recipe: Recipe, inputs: Sequence[Any], job: HistogramJob, progress: bool, feed: Feed = FROM_HOST
) -> None:
    """Every piece adds to the job's table, which stays on the GPU."""
    every = tuple(range(len(job.shape)))
    size = feed.piece_shape(False, inputs, Job(job.shape, every, (), job.place, None), 1)
    with feed.sender(inputs, job, size, progress) as inputs_in:
        for piece in split(tuple([slice(0, n) for n in job.shape]), size, every):
            feed.run(recipe, inputs_in(piece), job.of_piece(piece), ())


def stream_scan(
    recipe: Recipe,
    inputs: Sequence[Any],
    job: ScanJob,
    outputs: Sequence[Data],
    progress: bool,
    feed: Feed = FROM_HOST,
) -> None:
    """Each piece of a line goes on from the carries of the one before."""
    axes = job.axes
    heads = None if job.heads is None else _core.asnumpy(job.heads)
    size = feed.piece_shape(True, [*inputs, *outputs], job, 2 * carry_bytes(len(recipe.dtypes)))
    with feed.sender(inputs, job, size, progress) as inputs_in:
        for strip in strips(job, size):
            carries, start = job.carries, 0
            for piece in split(strip, size, axes):
                extents = extents_of(piece)
                part = ScanJob.of_piece(extents, axes, job.place, heads, start, carries)
                results = feed.run(recipe, inputs_in(piece), part, ())
                delivered(results, [output[piece] for output in outputs])
                carries, start = part.carries, start + math.prod([extents[a] for a in axes])
    if job.is_piece:  # It has one strip.
        job.carries = carries

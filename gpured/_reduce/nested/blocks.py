"""The general way: a job is cut into blocks, and the inner results of each are stored in turn."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpured import _core
from gpured._eval.recipe import Job
from gpured._eval.terms import Shape
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import streaming
from gpured._reduce.pieces import cut, kept
from gpured._reduce.streaming import Piece, bytes_in, extents_of, strides_along

# The inner results of a block. The CPU's stay in its cache, and a GPU's hide Python's work.
CPU_BLOCK_BYTES = 4 << 20
GPU_BLOCK_BYTES = 64 << 20
# A GPU cannot be interrupted, so it is given this many operations at a time: under 0.1 s of an H100.
LAUNCH_OPERATIONS = 1 << 38
# Cutting a reduced axis leaves states to merge, so it is left this many times as long as the others.
_REDUCED_BIAS = 4096
_ROW_BIAS = 64  # And rows are written faster than columns.
_GRAIN = 64  # Long extents are multiples of this, so that blocks start aligned.


def block_bytes(place: Place) -> int:
    return CPU_BLOCK_BYTES if place.device == "cpu" else GPU_BLOCK_BYTES


class Blocks:
    """A Feed whose blocks are about square, so that each reads little of the operands."""

    def __init__(
        self,
        store: Callable[[Inner], Data],
        is_held: Callable[[Any], bool],
        operations: float,
        whole_axes: Shape = (),
    ) -> None:
        """`is_held` picks the inputs that take memory. Each element costs so many `operations`."""
        self._store, self._is_held = store, is_held
        self._operations, self._whole_axes = operations, whole_axes

    def piece_shape(
        self, is_ordered: bool, inputs: Sequence[Any], job: Job, output_bytes: int
    ) -> Shape:
        axes, piece, limit = job.axes, list(job.shape), block_bytes(job.place)
        held, every = list(filter(self._is_held, inputs)), range(len(piece))
        biases = [_REDUCED_BIAS if a in axes else _ROW_BIAS if a == every[-1] else 1 for a in every]

        def halve(among: Sequence[int]) -> bool:
            among = [a for a in among if piece[a] > 1 and a not in self._whole_axes]
            if not among:
                return False
            axis = max(among, key=lambda a: piece[a] / biases[a])
            if is_ordered and axis in axes:
                axis = min(a for a in axes if piece[a] > 1)
            half = -(-piece[axis] // 2)
            piece[axis] = half + -half % _GRAIN if half > 4 * _GRAIN else half
            return True

        while sum(bytes_in(piece, x) for x in held) > limit:
            steps = strides_along(max(held, key=lambda x: bytes_in(piece, x)), len(piece))
            if not halve([axis for axis in every if steps[axis]]):
                break
        while math.prod(kept(piece, axes)) * output_bytes > GPU_BLOCK_BYTES:
            if not halve(kept(every, axes)):
                break
        most = LAUNCH_OPERATIONS if job.place.device != "cpu" else math.inf
        while math.prod(piece) * self._operations > most and halve(every):
            pass
        return tuple(piece)

    @contextlib.contextmanager
    def sender(
        self, inputs: Sequence[Any], job: Job, size: Shape, progress: bool
    ) -> Iterator[Callable[[Piece], list[Any]]]:
        device, queued = job.place.device, 0

        def inputs_in(piece: Piece) -> list[Any]:
            nonlocal queued
            # Signals are handled here, so the GPU must not fall far behind.
            if device == "cpu" or 2 * queued * self._operations > LAUNCH_OPERATIONS:
                _core.synchronize(device)
                advance(queued)
                queued = 0
            queued += math.prod(extents_of(piece))
            parts = [cut(x, piece) for x in inputs]
            return [self._store(x) if type(x) is Inner and self._is_held(x) else x for x in parts]

        with streaming.progress_bar(math.prod(job.shape), progress) as advance:
            yield inputs_in
            if progress:
                _core.synchronize(device)
                advance(queued)

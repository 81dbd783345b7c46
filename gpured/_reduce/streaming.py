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
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured import _core
from gpured._base.devices import idle_staging_buffers
from gpured._eval.elementwise import store
from gpured._eval.terms import Shape, data_term
from gpured._ir.graph import Graft
from gpured._memory.transfer import transfer
from gpured._reduce.partials import Box, Reducer, cut, extents, kept, spans

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place

_LEAST_BUDGET = 1 << 14
# A piece this long hides Python's work for it. Longer ones would only pin more memory.
_LONGEST_PIECE = 32 << 20
# The budget holds two pieces, a kernel's scratch, and the states.
_SHARES = 4
_ALIGNMENT = 16


def _piece_bytes() -> int:
    setting = os.environ.get("GPURED_STREAM_BYTES")
    if not setting:
        return _LONGEST_PIECE
    if not setting.isdecimal() or int(setting) < _LEAST_BUDGET:
        raise ValueError(
            f"GPURED_STREAM_BYTES={setting!r}: expected a number of bytes, {_LEAST_BUDGET} or more"
        )
    return min(int(setting) // _SHARES, _LONGEST_PIECE)


def _is_on_host(operand: Any) -> bool:
    return getattr(operand, "device", None) == "cpu"  # A counter is nowhere.


def _strides(x: Data, ndim: int) -> list[int]:
    """How far `x` moves along each axis of the job: zero where it is broadcast."""
    own = [abs(stride) if n != 1 else 0 for n, stride in zip(x.shape, x.strides, strict=True)]
    return [0] * (ndim - x.ndim) + own


def _bytes_in(piece: Sequence[int], x: Data) -> int:
    moving = [n for n, stride in zip(piece, _strides(x, len(piece)), strict=True) if stride]
    return -(-math.prod(moving) * x.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


def streams(operands: Sequence[Any], shape: Shape, place: Place, progress: bool) -> bool:
    """Whether the work should go through `stream`, or its operands be uploaded whole."""
    if place.device == "cpu" or 0 in shape:
        return False
    size = sum(_bytes_in(shape, x) for x in operands if _is_on_host(x))
    return size > 0 and (size > _piece_bytes() or bool(progress))


def _piece_shape(
    reducer: Reducer, host: Sequence[Data], shape: Shape, axes: Shape, output_bytes: int
) -> Shape:
    """Halves outer axes until a piece's outputs fit, and then until its operands do."""
    limit, piece = _piece_bytes(), list(shape)

    def halve(among: Sequence[int]) -> None:
        strides = _strides(max(host, key=functools.partial(_bytes_in, piece)), len(shape))
        axis = max([a for a in among if piece[a] > 1], key=strides.__getitem__)
        if reducer.is_ordered and axis in axes:
            axis = min(a for a in axes if piece[a] > 1)
        piece[axis] = -(-piece[axis] // 2)

    while math.prod(kept(piece, axes)) > max(limit // output_bytes, 1):
        halve(kept(range(len(shape)), axes))
    while sum(_bytes_in(piece, x) for x in host) > limit:
        halve(range(len(shape)))
    return tuple(piece)


def _boxes(outer: Box, piece: Shape, axes: Sequence[int]) -> Iterator[Box]:
    """`outer` cut along `axes` into pieces, in C order."""
    cuts = [
        [slice(i, min(i + n, s.stop)) for i in range(s.start, s.stop, n)] if axis in axes else [s]
        for axis, (s, n) in enumerate(zip(outer, piece, strict=True))
    ]
    return itertools.product(*cuts)


def _dense_strides(x: Data) -> Shape:
    """Strides that leave no gaps and keep the order of the axes, so that a copy runs straight."""
    strides, step = [0] * x.ndim, x.dtype.itemsize
    for axis in sorted(range(x.ndim), key=lambda axis: abs(x.strides[axis])):
        strides[axis], step = step, step * x.shape[axis]
    return tuple(strides)


def _upload(buffer: _core.StagingBuffer, parts: Sequence[Data]) -> list[Data]:
    buffer.wait()
    views, offset = [], 0
    for x in parts:
        strides, dtype = _dense_strides(x), x.dtype.newbyteorder("=")
        store(np.ndarray(x.shape, dtype, buffer.memory(), offset, strides), data_term(x))
        views.append((offset, x.shape, strides, dtype))
        offset += _bytes_in(x.shape, x)
    sent = buffer.send(offset)
    return [sent._view(*view) for view in views]


@contextlib.contextmanager
def _staging_buffers(device: str, size: int) -> Iterator[Iterator[_core.StagingBuffer]]:
    pair = idle_staging_buffers.pop(device, [])
    if not pair or pair[0].memory().size < size:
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


def stream(
    reducer: Reducer,
    operands: Sequence[Any],
    outputs: Sequence[Data],
    shape: Shape,
    axes: Shape,
    place: Place,
    progress: bool,
) -> None:
    """Fills `outputs`, wherever they are, by work at `place`."""
    host = list(filter(_is_on_host, operands))
    output_bytes = sum(dtype.itemsize for dtype in reducer.dtypes)
    piece = _piece_shape(reducer, host, shape, axes, output_bytes)
    has_states = any(piece[axis] < shape[axis] for axis in axes)
    if has_states:  # Those so far, the piece's, a copy, and their merge.
        piece = _piece_shape(reducer, host, shape, axes, output_bytes + 4 * reducer.state_bytes)
    kept_axes = kept(range(len(shape)), axes)

    def reducer_of(box: Box) -> Reducer:
        sent = _upload(next(buffers), [cut(x, shape, box) for x in host])
        parts = {id(x): cut(x, shape, box) for x in operands if not _is_on_host(x)}
        parts.update(zip(map(id, host), sent, strict=True))
        advance(math.prod(extents(box)))
        return reducer.grafted(Graft(lambda old: old.loading(parts[id(old.payload)])))

    def reduce_strip(strip: Box, result_shape: Shape) -> list[Data]:
        if not has_states:
            return reducer_of(strip).run(extents(strip), axes, result_shape, place)
        total = None
        for box in _boxes(strip, piece, axes):
            partial = reducer_of(box).fold(extents(box), axes, place)
            partial = reducer.located(partial, spans(box, shape, axes), place)
            total = reducer.merge(total, partial, place) if total else partial
        assert total
        return reducer.finish(total, result_shape, place)

    with (
        _staging_buffers(place.device, sum(_bytes_in(piece, x) for x in host)) as buffers,
        _progress_bar(math.prod(shape), progress) as advance,
    ):
        for strip in _boxes(tuple([slice(0, n) for n in shape]), piece, kept_axes):
            key = strip if outputs[0].ndim == len(shape) else kept(strip, axes)
            parts = [output[*key, ...] for output in outputs]
            for part, result in zip(parts, reduce_strip(strip, parts[0].shape), strict=True):
                transfer(part, result)

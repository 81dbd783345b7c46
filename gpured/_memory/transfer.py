"""Copying elements unchanged, within a device or between two."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured import _core

if TYPE_CHECKING:
    from gpured._api.array import Array
    from gpured._memory.interop import Data


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def allocate(
    shape: Sequence[int], dtype: np.dtype[Any], device: str, beside: Data | None = None
) -> Data:
    """An ndarray on the CPU. On a GPU, an Array that shares the stream of `beside`."""
    return np.empty(shape, dtype) if device == "cpu" else _core.empty(shape, dtype, device, beside)


def _memory_order(x: Data) -> list[int]:
    """The axes, outermost first. Those that do not move through memory stay where they are."""
    moving = [axis for axis in range(x.ndim) if x.shape[axis] > 1 and x.strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(x.strides[axis])))
    return [next(ranked) if axis in moving else axis for axis in range(x.ndim)]


def empty_like(x: Data, dtype: np.dtype[Any], device: str, beside: Data | None = None) -> Array:
    """A dense array whose axes lie in the same order as x's, so that a copy runs straight."""
    order = _memory_order(x)
    dense = _core.empty([x.shape[axis] for axis in order], dtype, device, beside)
    return dense if order == sorted(order) else dense.transpose(np.argsort(order).tolist())


def is_contiguous(x: Data) -> bool:
    """Whether the elements are one native run in C order."""
    dense = [x.itemsize * math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    axes = zip(x.shape, x.strides, dense, strict=True)
    return x.dtype.isnative and (x.size == 0 or all(n == 1 or a == b for n, a, b in axes))


@functools.cache
def _copier(dtype: int) -> _core.Program:
    load, store = map(_core.OPCODES.index, ("LOAD", "STORE"))
    code = bytes([load, dtype, 0, 0, 0, store, dtype, 0, 0, 0])
    return _core.Program(code, b"", [(dtype, False)], [], [])


def _staged(x: Data, device: str, beside: Data) -> Data:
    staged = allocate(x.shape, native(x.dtype), device, beside)
    transfer(staged, x)
    return staged


def transfer(destination: Data, source: Data) -> None:
    """Copies between arrays of one shape and dtype that do not overlap."""
    to, origin = destination.device, source.device
    if to == origin == "cpu":
        np.copyto(asnumpy(destination), asnumpy(source))
    elif to == origin:
        _core.run(
            _copier(_core.dtype_id(source.dtype)), [source], [destination], source.shape, (), to
        )
    elif "cpu" not in (to, origin):
        transfer(destination, asnumpy(source))
    else:
        order = _memory_order(destination)
        if order != sorted(order):
            destination, source = destination.transpose(order), source.transpose(order)
        if not is_contiguous(source):
            source = _staged(source, origin, source)
        if is_contiguous(destination):
            _core.copy_across(destination, source)
        else:
            transfer(destination, _staged(source, to, destination))


def moved(x: Data, device: str, beside: Data | None = None) -> Array:
    """A copy to read from on another device. A broadcast axis is sent once."""
    if 0 in x.strides and x.size > 1:
        once = x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]
    else:
        once = x
    copy = empty_like(once, native(x.dtype), device, beside)
    transfer(copy, once)
    return copy if once is x else copy._broadcast(x.shape)


def asnumpy(x: Data) -> np.ndarray[Any, Any]:
    """Shares memory on the CPU. From a GPU it is a copy, and waits."""
    if isinstance(x, np.ndarray):
        return x
    if x.device == "cpu":
        return x._numpy()
    order = _memory_order(x)
    if order != sorted(order):
        return asnumpy(x.transpose(order)).transpose(np.argsort(order))
    copy = np.empty(x.shape, x.dtype)
    transfer(copy, x)
    return copy

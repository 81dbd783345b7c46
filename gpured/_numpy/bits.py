"""Packing flags into bytes, eight to each, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._numpy.operands import stored
from gpured._numpy.views import moveaxis
from gpured._trace.expr import Expr, counting, lazy


def _shifts(bitorder: str) -> Expr:
    if not str.startswith(bitorder, ("b", "l")):
        raise ValueError("'order' must be either 'little' or 'big'")
    return counting(8, dtype=np.uint8)[:: -1 if bitorder[0] == "b" else 1]


def _lines(a: Array, axis: Any) -> tuple[Any, int]:
    """`a` with the axis last, and where to put it back."""
    if axis is None or a.ndim == 0:
        a, axis = a.reshape(-1), axis or 0
    return moveaxis(a, axis, -1), axis


def _lengthened(lines: Any, extra: int) -> Any:
    return np.pad(lines, [(0, 0)] * (lines.ndim - 1) + [(0, extra)]) if extra > 0 else lines


@implements(np.packbits)
def packbits(a: Array, /, axis: Any = None, bitorder: str = "big") -> Any:
    if a.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    lines, axis = _lines(a, axis)
    lines = _lengthened(lines, -lines.shape[-1] % 8)
    flags = lazy(lines.reshape(*lines.shape[:-1], lines.shape[-1] // 8, 8)) != 0
    return moveaxis(np.sum(flags << _shifts(bitorder), -1, np.uint8), -1, axis)


@implements(np.unpackbits)
def unpackbits(a: Array, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    if a.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    lines, axis = _lines(a, axis)
    length = 8 * lines.shape[-1]
    if count is not None and count < -length:
        raise ValueError("-count larger than number of elements")
    bits = stored(lazy(lines)[..., None] >> _shifts(bitorder) & 1).reshape(
        *lines.shape[:-1], length
    )
    return moveaxis(_lengthened(bits, (count or 0) - length)[..., :count], -1, axis)

"""xarray's `first`, `last`, `ffill` and chunked `full_like`, which it would leave to the host."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from gpured import _core
from gpured._adapters.diverting import divert
from gpured._api.array import Array
from gpured._api.creation import asarray
from gpured._api.scans import scan
from gpured._numpy.operands import in_bounds, stored
from gpured._numpy.views import moveaxis
from gpured._trace.expr import counting, lazy


def _first_number(is_from_end: bool, x: Array, axis: Any, keepdims: bool = False) -> Array:
    axis = axis[0] if isinstance(axis, tuple) else axis
    values: Any = lazy(np.flip(x, axis) if is_from_end else x)
    position = np.argmax(values == values, axis, keepdims=True)
    found = stored(in_bounds(np.take_along_axis(values, position, axis)))
    return found if keepdims else found.squeeze(axis)


def _filled_forward(x: Array, n: int | None = None, axis: int = -1) -> Any:
    """Each NaN becomes the last number before it, if that is no more than `n` places back."""
    values: Any = lazy(moveaxis(x, axis, 0))
    positions = counting(len(values))[:, *[None] * (x.ndim - 1)]
    source: Any = lazy(scan("max", np.where(values == values, positions, 0)))
    source = source if n is None else np.where(positions - source <= n, source, positions)
    return moveaxis(stored(in_bounds(np.take_along_axis(values, source, 0))), 0, axis)


def _filled_like(theirs: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
    """xarray fills chunks on the host, whatever those of `other` are."""
    result = theirs(other, *args, **kwargs)
    if not hasattr(result.data, "map_blocks") or _core.dtype_id(result.dtype) < 0:
        return result
    device = getattr(other.data, "_meta", other.data).device
    upload = functools.partial(asarray, device=device)
    return result.copy(data=result.data.map_blocks(upload, meta=upload(result.data._meta)))


def adapt() -> None:
    divert("xarray.core.duck_array_ops:_push", 0, _filled_forward)
    divert("xarray.core.nputils:nanfirst", 0, functools.partial(_first_number, False))
    divert("xarray.core.nputils:nanlast", 0, functools.partial(_first_number, True))
    common = importlib.import_module("xarray.core.common")
    fill = functools.partial(_filled_like, common._full_like_variable)
    divert("xarray.core.common:_full_like_variable", 0, fill)

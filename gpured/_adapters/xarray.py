"""xarray's `first` and `last`, which would have pandas look for NaNs on the host."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpured._adapters.diverting import divert
from gpured._api.array import Array
from gpured._numpy.operands import in_bounds, stored
from gpured._trace.expr import lazy


def _first_number(is_from_end: bool, x: Array, axis: Any, keepdims: bool = False) -> Array:
    axis = axis[0] if isinstance(axis, tuple) else axis
    values: Any = lazy(np.flip(x, axis) if is_from_end else x)
    position = np.argmax(values == values, axis, keepdims=True)
    found = stored(in_bounds(np.take_along_axis(values, position, axis)))
    return found if keepdims else found.squeeze(axis)


def adapt() -> None:
    divert("xarray.core.nputils:nanfirst", 0, functools.partial(_first_number, False))
    divert("xarray.core.nputils:nanlast", 0, functools.partial(_first_number, True))

"""The functions that call a Python function over and over. It is given Arrays, never host data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._numpy.creation import asarray
from gpured._numpy.operands import empty_beside
from gpured._numpy.views import moveaxis


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    lines: Any = moveaxis(arr, axis, -1)
    outer, results = lines.shape[:-1], None
    for index in np.ndindex(outer):
        result = asarray(func1d(lines[index], *args, **kwargs), device=arr.device)
        if results is None:
            results = empty_beside([arr], outer + result.shape, result.dtype)
        results[index] = result
    if results is None:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    made = range(len(outer), results.ndim)
    return moveaxis(results, made, range(axis, axis + len(made)))


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    ndim = a.ndim
    for axis in normalize_axis_tuple(axes, ndim, allow_duplicate=True):
        a = func(a, axis)
        a = a if a.ndim == ndim else np.expand_dims(a, axis)
        if a.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return a

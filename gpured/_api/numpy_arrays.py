"""NumPy's functions that make, view or describe an array, as xarray and Dask call them on ours."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpured._api.creation import broadcast_to, empty, full
from gpured._core import Strided
from gpured._memory.interop import adopt
from gpured._memory.place import Place
from gpured._trace.expr import Deferred


def _like(a: Any, dtype: Any, shape: Any) -> dict[str, Any]:
    return {
        "shape": a.shape if shape is None else shape,
        "dtype": a.dtype if dtype is None else dtype,
        "device": a.device,
    }


def _empty_like(prototype: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return empty(**_like(prototype, dtype, shape))


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full(fill_value=fill_value, **_like(a, dtype, shape))


def _filled_like(value: int) -> Callable[..., Any]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, value, dtype, shape=shape)


def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    """Dask joins the blocks of a result with this, and would otherwise download them."""
    parts = list(map(adopt, arrays))
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    axis = normalize_axis_index(axis, parts[0].ndim)
    sides = {(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
    if len(sides) > 1:
        raise ValueError(f"the arrays' shapes must match along every axis but {axis}")
    _, before, after = sides.pop()
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    dtype = np.result_type(*[part.dtype for part in parts])
    joined = empty((*before, edges[-1], *after), dtype, device=Place.of(*parts).device)
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        joined[*[slice(None)] * axis, start:stop] = part
    return joined


def _result_type(*arrays_and_dtypes: Any) -> Any:
    ours = (Strided, Deferred)
    return np.result_type(*[x.dtype if isinstance(x, ours) else x for x in arrays_and_dtypes])


# These take an Expr as well as an Array.
FOR_ANY: dict[Any, Any] = {
    np.result_type: _result_type,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.reshape: lambda a, shape: a.reshape(shape),
}

FOR_STORED: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: broadcast_to,
    np.concatenate: _concatenate,
    np.empty_like: _empty_like,
    np.full_like: _full_like,
    np.zeros_like: _filled_like(0),
    np.ones_like: _filled_like(1),
}

"""numbagg's ufuncs that Dask and xarray call on any array, whenever numbagg is installed.

Numba makes them at run time, so they are registered by name and signature.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._api.scans import scan
from gpured._numpy.operands import in_bounds, stored
from gpured._trace.expr import counting, lazy


@implements(("nanquantile", "(n),(m)->(m)"))
def nanquantile(a: Array, quantiles: Any, *, axes: Any) -> Any:
    results = np.nanquantile(a, quantiles, axes[0]).astype(np.result_type(a, 1.0), copy=False)
    return np.moveaxis(results, 0, axes[-1])


@implements(("ffill", "(n),()->(n)"))
def ffill(a: Array, limit: int, *, axis: int) -> Any:
    """Each NaN becomes the last number before it, if that is no more than `limit` places back."""
    values = lazy(np.moveaxis(a, axis, 0))
    positions = counting(len(values))[:, *[None] * (a.ndim - 1)]
    latest = lazy(scan("max", np.where(values == values, positions, 0)))
    source = np.where(positions - latest <= limit, latest, positions)
    return np.moveaxis(stored(in_bounds(np.take_along_axis(values, source, 0))), 0, axis)

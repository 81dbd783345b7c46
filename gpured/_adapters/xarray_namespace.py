"""The namespace that xarray computes with: NumPy's, whose functions come back to us.

It must not be NumPy itself. xarray takes that to mean host data, and then gives rolling windows to
numbagg or Bottleneck, and looks coordinates up on the host.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured import _core
from gpured._api import creation
from gpured._api.array import Array
from gpured._numpy.operands import on_host


def asarray(obj: Any) -> Any:
    """An Array if there can be one, as there cannot of dates, say. Nothing is moved or copied."""
    values = obj if isinstance(obj, Array) else np.asarray(obj)
    if isinstance(values, Array) or not values.ndim or _core.dtype_id(values.dtype) < 0:
        return values
    return creation.asarray(values)


def astype(x: Any, dtype: Any, **options: Any) -> Any:
    return x.astype(dtype, **options)


def where(condition: Any, x: Any, y: Any) -> Any:
    """A choice among dates or strings, as in `idxmax("time")`, can only be made on the host."""
    return np.where(condition if _core.dtype_id(x.dtype) >= 0 else on_host(condition), x, y)


def __getattr__(name: str) -> Any:
    return getattr(np, name)

"""The standard's functions that differ from NumPy's, in keywords, results or where they work."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpured._api import indexing, sorting
from gpured._base.devices import default_device
from gpured._ir.lowering import primitive
from gpured._numpy import creation, views
from gpured._numpy.operands import stored
from gpured._trace.expr import lazy
from gpured._trace.operators import operate

_HAVE_NO_DEVICE = (int, float, complex, np.generic, list, tuple, range)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    """`gr.asarray`, but numbers and lists of them go to the default device."""
    if device is None and isinstance(obj, _HAVE_NO_DEVICE):
        device = default_device()
    return creation.asarray(obj, dtype, device=device, copy=copy)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """The elements, kept within the bounds, in the dtype that they have."""
    return np.clip(x, min, max).astype(x.dtype, copy=False)


def expm1(x: Any, /) -> Any:
    """`exp(x) - 1`. NumPy's has NaN for a complex infinity, where the standard gives a limit."""
    if np.result_type(x).kind != "c":
        return np.expm1(x)
    z: Any = lazy(x)
    on_axis = operate(partial(primitive, "make_complex"), np.expm1(z.real) + 0, z.imag)
    limit = np.where(z.real < 0, -1, z.dtype.type(complex(np.inf, np.nan)))
    has_no_angle = np.isinf(z.real) & ~np.isfinite(z.imag)
    return stored(np.where(z.imag == 0, on_axis, np.where(has_no_angle, limit, np.expm1(z))))


def diff(x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    """The `n`-th differences along an axis."""
    ends = {"prepend": prepend, "append": append}
    return np.diff(x, n, axis, **{name: end for name, end in ends.items() if end is not None})


def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """The elements in order along an axis. The sort is always stable."""
    if not descending:
        return sorting.sort(x, axis)
    return np.flip(sorting.sort(np.flip(x, axis), axis), axis)


def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """The positions that sort an axis. Equal elements keep their order, also when descending."""
    if not descending:
        return sorting.argsort(x, axis)
    backwards = np.flip(sorting.argsort(np.flip(x, axis), axis), axis)
    return x.shape[axis] - 1 - backwards


FUNCTIONS: tuple[Callable[..., Any], ...] = (
    *(asarray, clip, expm1, diff, sort, argsort),
    # NumPy's own make an ndarray, or in NumPy 2.0 are missing or lack a keyword.
    *(creation.arange, creation.eye, creation.linspace, creation.astype),
    *(indexing.take_along_axis, views.reshape, views.unstack),
)

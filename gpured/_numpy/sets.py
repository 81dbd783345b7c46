"""Sets of values and orders by several keys, from `unique`, `isin` and the stable sort."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._eval.sorting import dense, order_by
from gpured._ir.graph import load
from gpured._memory.place import Place
from gpured._numpy.operands import as_array


def _distinct(x: Any, is_so_already: bool) -> Any:
    return as_array(x).reshape(-1) if is_so_already else np.unique(as_array(x))


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.append(as_array(ar1), ar2))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    x = _distinct(ar1, assume_unique)
    return x[np.isin(x, as_array(ar2), invert=True)]


@implements(np.intersect1d)
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    if not return_indices:
        both: Any = np.sort(np.append(_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)))
        return both[1:][both[1:] == both[:-1]]
    (x, in_x), (y, in_y) = (np.unique(as_array(each), return_index=True) for each in (ar1, ar2))
    both = np.append(x, y)
    order = both.argsort()
    both, origins = both[order], np.append(in_x, in_y)[order]
    shared = np.flatnonzero(both[1:] == both[:-1])
    return both[shared], origins[shared], origins[1:][shared]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.append(_distinct(ar1, assume_unique), _distinct(ar2, assume_unique))
    values, counts = np.unique(both, return_counts=True, equal_nan=False)
    return values[counts == 1]


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    columns: list[Any] = list(map(as_array, keys))
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({x.shape for x in columns}) > 1:
        raise ValueError("all keys need to be the same shape")
    if columns[0].ndim == 0:
        return np.zeros_like(columns[0], int)
    axis, place = normalize_axis_index(axis, columns[0].ndim), Place.of(*columns)
    rows = [x.swapaxes(axis, -1) for x in reversed(columns)]
    order: Any = order_by(list(map(load, rows)), rows[0].shape, place)
    order = order.swapaxes(axis, -1)
    return place.wrap(dense(load(order), order.shape, place))


@implements(np.sort_complex)
def sort_complex(a: Array) -> Any:
    is_narrow = a.dtype.kind in "iu" and a.itemsize <= 2
    dtype = a.dtype if a.dtype.kind == "c" else np.complex64 if is_narrow else np.complex128
    return np.sort(a).astype(dtype, copy=False)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> bool:
    try:
        x, y = np.broadcast_arrays(as_array(a1), as_array(a2))
    except ValueError:
        return False
    return np.array_equal(x, y)

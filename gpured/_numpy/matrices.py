"""Diagonals and triangles, and the products that sum nothing."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._base.dtypes import INT64, DType, supported
from gpured._eval.elementwise import assign
from gpured._numpy.creation import arange, offsets_from_diagonal
from gpured._numpy.operands import as_array, at_front, copy_into, empty_beside, stored
from gpured._numpy.views import moveaxis
from gpured._trace.expr import lazy


def _triangle(keeps: Callable[..., Any], m: Any, k: int = 0) -> Array:
    x = as_array(m)
    if x.ndim == 0:
        raise TypeError("a triangle is taken of an array with at least one axis")
    is_kept = keeps(offsets_from_diagonal((x.shape * 2)[-2:]), k)
    return stored(np.where(is_kept, x, x.dtype.type(0)))


def _triangle_indices(keeps: Callable[..., Any], arr: Array, k: int = 0) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return np.nonzero(keeps(offsets_from_diagonal(arr.shape, arr.device), k))


for _part, _indices, _keeps in (
    (np.tril, np.tril_indices_from, np.less_equal),
    (np.triu, np.triu_indices_from, np.greater_equal),
):
    implements(_part)(functools.partial(_triangle, _keeps))
    implements(_indices)(functools.partial(_triangle_indices, _keeps))


def _main_diagonal(a: Array) -> Array:
    """A view, which unlike `np.diagonal`'s may be written."""
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    return a._view(0, (min(a.shape),), (sum(a.strides),), a.dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Any:
    k = operator.index(k)  # An unsigned NumPy integer has no negative.
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    matrix: Any = np.zeros_like(v, shape=(len(v) + abs(k),) * 2)
    copy_into(_main_diagonal(matrix[max(-k, 0) :, max(k, 0) :]), v)
    return matrix


implements(np.diagflat)(lambda v, k=0: diag(v.reshape(-1), k))


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Any, wrap: bool = False) -> None:
    diagonal = _main_diagonal(a)
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
    else:
        diagonal.flat = val


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"the array must be at least 2-d, with axes of equal length: {arr.shape}")
    return (arange(len(arr), device=arr.device),) * arr.ndim


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    dtype = np.promote_types(x.dtype, INT64)
    matrix = empty_beside([x], (len(x), len(x) if N is None else N), dtype)
    powers = matrix if increasing else matrix[:, ::-1]
    powers[:, :1] = 1
    x[:, None]._broadcast(powers[:, 1:].shape).cumprod(1, dtype, powers[:, 1:])
    return matrix


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    x, y = at_front(ndim, as_array(a)), at_front(ndim, as_array(b))
    # Each axis of the result is two: a's, and within that b's. Those of length 1 are left out.
    pairs = [
        p for n, m in zip(x.shape, y.shape, strict=True) for p in ((n, 1), (1, m)) if p != (1, 1)
    ]
    products = x.reshape([n for n, _ in pairs]) * y.reshape([m for _, m in pairs])
    return products.reshape([n * m for n, m in zip(x.shape, y.shape, strict=True)])


def _components(vectors: Array, dtype: DType) -> Any:
    return [lazy(part).astype(dtype) for part in vectors]


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = as_array(a), as_array(b)
    if 0 in (x.ndim, y.ndim):
        raise ValueError("At least one array has zero dimension")
    u, v = moveaxis(x, axisa, 0), moveaxis(y, axisb, 0)
    if len(u) not in (2, 3) or len(v) not in (2, 3):
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    dtype = supported(np.promote_types(u.dtype, v.dtype))
    p, q = _components(u, dtype), _components(v, dtype)
    if len(u) == len(v) == 2:
        return stored(p[0] * q[1] - p[1] * q[0])
    result = empty_beside([x, y], (*np.broadcast_shapes(u.shape[1:], v.shape[1:]), 3), dtype)

    def term(j: int, k: int) -> Any:
        """A vector in the plane has no third component: a zero would make NaN of an infinity."""
        return p[j] * q[k] if j < len(p) and k < len(q) else 0

    for i, (j, k) in enumerate(((1, 2), (2, 0), (0, 1))):
        assign(result[..., i], term(j, k) - term(k, j))
    return moveaxis(result, -1, axisc)


@implements(np.linalg.cross)
def cross_in_space(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if (np.shape(x1)[axis], np.shape(x2)[axis]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)

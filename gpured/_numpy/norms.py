"""np.linalg's norms of vectors and matrices, where they need no decomposition."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpured._api import reductions
from gpured._api.numpy_registry import LAZY, implements


def _matrix_norm(x: Any, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    rows, columns = (normalize_axis_index(axis, x.ndim) for axis in axes)
    if rows == columns:
        raise ValueError("Duplicate axes given.")
    if ord in (None, "fro", "f"):
        return reductions.vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        raise TypeError(
            f"gpured has no matrix norm of order {ord!r}, as that takes a decomposition; "
            "to use NumPy's, download the data with gr.asnumpy"
        )
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = reductions.vector_norm(x, axis=rows if abs(ord) == 1 else columns, keepdims=True, ord=1)
    return reductions.vector_norm(sums, axis=axes, keepdims=keepdims, ord=ord * math.inf)


@implements(np.linalg.norm, takes=LAZY)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if axis is None and ord is None:
        return reductions.vector_norm(x, keepdims=keepdims)
    if axis is None:
        axis = tuple(range(x.ndim))
    elif not isinstance(axis, tuple):
        try:
            axis = (int(axis),)
        except (TypeError, ValueError) as error:
            raise TypeError("'axis' must be None, an integer or a tuple of integers") from error
    if len(axis) == 1:
        return reductions.vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axis) == 2:
        return _matrix_norm(x, ord, axis, keepdims)
    raise ValueError("Improper number of dimensions to norm.")


@implements(np.linalg.matrix_norm, takes=LAZY)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _matrix_norm(x, ord, (-2, -1), keepdims)

"""The functions that ask about an array's shape, dtype or memory, and read no element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpured import _core
from gpured._api.array import Array
from gpured._api.numpy_registry import LAZY, implements
from gpured._numpy.operands import as_array
from gpured._trace.expr import Expr

implements(np.shape, takes=LAZY)(lambda a: a.shape)
implements(np.ndim, takes=LAZY)(lambda a: a.ndim)


def _blank(x: Any) -> Any:
    """In place of one of ours, an empty ndarray of its dtype."""
    return np.empty(0, x.dtype) if isinstance(x, (Array, Expr)) else x


def _of_blanks(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(
        *map(_blank, args), **{name: _blank(x) for name, x in kwargs.items()}
    )


for _function in (np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj):
    implements(_function, takes=LAZY)(_of_blanks(_function))


@implements(np.size, takes=LAZY)
def size(a: Any, axis: Any = None) -> Any:
    if axis is None:
        return a.size
    return math.prod(a.shape[each] for each in normalize_axis_tuple(axis, a.ndim))


@implements(np.may_share_memory)
def may_share_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    return _core.may_overlap(as_array(a), as_array(b))


class _Addresses:
    """Lends NumPy an array's addresses, which may be a GPU's and so must never be read."""

    def __init__(self, x: Array) -> None:
        layout = {"shape": x.shape, "strides": x.strides, "typestr": f"|V{x.itemsize}"}
        self.__array_interface__ = {"version": 3, "data": (x._address, True), **layout}


@implements(np.shares_memory)
def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    pair = as_array(a), as_array(b)
    if not _core.may_overlap(*pair):
        return False
    lent: Any = list(map(_Addresses, pair))
    return np.shares_memory(lent[0], lent[1], max_work=max_work)

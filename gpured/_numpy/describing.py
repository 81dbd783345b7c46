"""The functions that ask about an array's shape, dtype or memory, and read no element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.array import Array
from gpured._api.numpy_registry import LAZY, implements
from gpured._numpy.operands import as_array
from gpured._trace.expr import Expr

implements(np.shape, takes=LAZY)(lambda a: a.shape)
implements(np.ndim, takes=LAZY)(lambda a: a.ndim)


def _blank(x: Any) -> Any:
    """An ndarray with the shape and the dtype of one of ours, in no memory."""
    if not isinstance(x, (Array, Expr)):
        return x
    return np.ndarray(x.shape, x.dtype, bytes(x.dtype.itemsize), 0, (0,) * x.ndim)


def _of_blanks(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(
        *map(_blank, args), **{name: _blank(x) for name, x in kwargs.items()}
    )


for _function in (np.size, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj):
    implements(_function, takes=LAZY)(_of_blanks(_function))


@implements(np.result_type, takes=LAZY)
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(
        *[x.dtype if isinstance(x, (Array, Expr)) else x for x in arrays_and_dtypes]
    )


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
    return np.shares_memory(*map(_Addresses, pair), max_work=max_work)  # type: ignore[arg-type]

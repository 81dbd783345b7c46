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

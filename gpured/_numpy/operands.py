"""What the topics share: taking in arguments, and making results beside them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.array import Array
from gpured._api.creation import asarray
from gpured._base.dtypes import DType, supported
from gpured._eval.elementwise import assign, evaluate
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._trace.expr import Expr


def as_array(x: Any) -> Array:
    """An operand as an Array, where it lies."""
    return x if type(x) is Array else asarray(as_data(x))


def on_host(setting: Any) -> Any:
    """An argument that decides a result's shape. If it is an Array, it is waited for."""
    return _core.asnumpy(setting) if isinstance(setting, Array) else setting


def empty_beside(operands: Sequence[Array], shape: Sequence[int], dtype: DType) -> Array:
    """A new Array, on the device and the stream that work on the operands would use."""
    model = operands[0]
    if any(x.device != model.device for x in operands):
        model = as_array(Place.of(*operands).model)
    return _core.empty(shape, supported(dtype), model.device, model)


def stored(values: Expr) -> Array:
    """An Expr's elements as an Array, whatever kind its operands are."""
    node, frame = values._as_input()
    result = evaluate(node, frame.shape, Place(frame))
    return _core.from_numpy(result, True) if isinstance(result, np.ndarray) else asarray(result)


def copy_into(destination: Array, source: Array) -> None:
    """`destination[...] = source`, for arrays that do not overlap. A plain copy stays in C."""
    if source.dtype == destination.dtype and source.shape == destination.shape:
        _core.transfer(destination, source)
    else:
        assign(destination, source)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """A key for one axis, which is counted from the first."""
    return (slice(None),) * axis + (key,)

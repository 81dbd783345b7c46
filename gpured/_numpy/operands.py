"""What the topics share: taking in arguments, and making results beside them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.array import Array
from gpured._api.creation import asarray
from gpured._base.dtypes import DType, supported
from gpured._eval.elementwise import assign, evaluate
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._memory.tables import Table
from gpured._trace.expr import Deferred, Expr, lazy
from gpured._trace.operators import result_of

_STEPS_PER_PROGRAM = 12  # Each may read two arrays, of the 32 that a program can.


def as_array(x: Any) -> Array:
    """An operand as an Array, where it lies."""
    return x if type(x) is Array else asarray(as_data(x))


def on_host(setting: Any) -> Any:
    """An argument that decides a result's shape. If it is an Array, it is waited for."""
    return _core.asnumpy(setting) if isinstance(setting, Array) else setting


def _leader(operands: Sequence[Array]) -> Any:
    """The operand whose device and stream work on them all would use."""
    is_mixed = len({x.device for x in operands}) > 1
    return Place.of(*operands).model if is_mixed else operands[0]


def empty_beside(operands: Sequence[Array], shape: Sequence[int], dtype: DType) -> Array:
    model = _leader(operands)
    return _core.empty(shape, supported(dtype), model.device, model)


def together(*operands: Any) -> list[Array]:
    """Operands on one device, for work in several steps, each of which would upload them again."""
    arrays = list(map(as_array, operands))
    model = _leader(arrays)
    return [x if x.device == model.device else _core.moved(x, model.device, model) for x in arrays]


def stored(values: Any) -> Array:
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


def at_front(ndim: int, x: Array) -> Array:
    """`x` with axes of length 1 put before its own, until it has `ndim` or more."""
    return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """A key for one axis, which is counted from the first."""
    return (slice(None),) * axis + (key,)


def deferred(x: Any) -> Any:
    """An operand of lazy arithmetic. Scalars stay as they are, so that Python's stay weak."""
    return x if isinstance(x, (Deferred, np.generic, int, float, complex)) else lazy(as_array(x))


def delivered(values: Any, *operands: Any) -> Any:
    """What was worked out lazily from some operands, as the laziest type among them."""
    return result_of((values._node, values._frame), operands)


def in_bounds(values: Any) -> Any:
    """The same gathers, with a promise that their indices are good, so that nothing waits."""
    form, inputs = _core.number([values._node])
    trusted = [Table(x.data, x.along, None) if type(x) is Table else x for x in inputs]
    return values._with_node(_core.graphs(form, trusted)[1][0])


def folded(step: Callable[[Any, Any], Any], items: Iterable[Any], start: Any) -> Any:
    """`functools.reduce` on lazy values. A long chain is stored in parts that fit a program."""
    for i, item in enumerate(items, 1):
        is_due = i % _STEPS_PER_PROGRAM == 0 and type(start) is Expr and start._frame.anchors
        start = step(lazy(stored(start)) if is_due else start, item)
    return start

"""`ufunc.at`, `reduceat`, and `reduce` for a ufunc with no reducer, made of other calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.indexing import as_integers
from gpured._api.keyed import reduce_by_group, reduce_by_segment
from gpured._api.reductions import reduce
from gpured._api.scans import accumulate
from gpured._base.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    DType,
    is_integral,
    requested,
    supported,
    widened,
)
from gpured._core import SCALAR
from gpured._eval.bounds import first_where
from gpured._eval.elementwise import as_destination, assign, check_out_shape, evaluate, store
from gpured._eval.moves import Rows, writing
from gpured._eval.selection import Selection
from gpured._eval.terms import as_term
from gpured._ir.graph import Node, drops_imaginary
from gpured._ir.lowering import call
from gpured._ir.statistics import BINARY_OPS, NO_VALUE, as_element, reduce_dtype
from gpured._memory.place import Place
from gpured._reduce.axes import axes_of
from gpured._trace.expr import Expr, constant, counting, lazy
from gpured._trace.functions import functions

_SUMS = ("add", "subtract")
_WRAPPING = (*_SUMS, "multiply")
_where: Any = np.where  # NumPy's annotations do not know that it gives an Expr.


def _stored(x: Expr, place: Place) -> Any:
    return evaluate(x._node, x.shape, place)


def _precise(dtype: DType) -> DType:
    """A dtype in which many steps lose no more than the last rounding to `dtype`."""
    return dtype if is_integral(dtype) else np.result_type(widened(dtype), FLOAT64)


# --- at ---


def _joined_dtype(name: str, own: DType, other: DType, loop: DType) -> DType | None:
    """The dtype in which to join the values for one element first, if that comes to the same."""
    if name not in BINARY_OPS and name != "subtract":
        return None
    if name in _WRAPPING and own.kind in "iu" and is_integral(other):
        return own  # NumPy would take uint64 and int64 through float64.
    rounds_each_step = is_integral(own) and not is_integral(loop)
    if rounds_each_step or drops_imaginary(loop, own) or (own == BOOL and loop != BOOL):
        return None
    return widened(loop) if name in _SUMS else _precise(loop)  # A keyed sum is kept in a double.


def _may_skip_zeros(x: Any) -> bool:
    """Whether adding a zero to any element would leave it as it is, which -0.0 does not."""
    if is_integral(x.dtype) or x.dtype.kind == "c":
        return is_integral(x.dtype)
    return not reduce("any", np.signbit(lazy(x)) & (lazy(x) == 0))


def _lasts_of(keys: Any, n_places: int, place: Place) -> tuple[Any, Expr]:
    """For each key, the position of the last equal one, and whether that is its own."""
    lasts = place.empty(keys.shape, INT64)
    _core.find_lasts(keys, n_places, lasts)
    return lasts, lazy(lasts) == counting(keys.size)


def _apply_in_rounds(name: str, rows: Any, slots: Any, operands: Sequence[Any], at: Place) -> None:
    """Each round gives every row the first of its updates that are still to come."""
    pending = _stored(counting(slots.size)[::-1], at)
    slots = _stored(lazy(slots)[::-1], at)
    while pending.size:
        is_next = _lasts_of(slots, len(rows), at)[1]
        turn, due = pending[is_next], slots[is_next]
        rows[due] = functions[name](lazy(rows)[due], *[lazy(x)[turn] for x in operands])
        pending, slots = pending[~is_next], slots[~is_next]


def _update(name: str, target: Rows, operands: Sequence[Any], joined: DType | None) -> None:
    keys, view, place = target.keys, target.view, target.place
    n_places, op = math.prod(target.picked_shape), name.replace("subtract", "add")
    if joined is not None:
        values = lazy(operands[0]).astype(joined)
    if joined is not None and n_places <= keys.size:  # Then a pass over the array costs little.
        if name in _SUMS and _may_skip_zeros(view):  # That saves two atomic updates in three.
            totals = reduce_by_group(keys, values, op, size=n_places).reshape(view.shape)
            is_met = lazy(totals) != 0
        else:
            both = (values, constant(True, values.shape))
            found = reduce_by_group(keys, both, (op, "any"), size=n_places, fill_value=0)
            totals, is_met = (each.reshape(view.shape) for each in found)
        new = functions[name](lazy(view), lazy(totals).astype(joined))
        assign(view, _where(is_met, new.astype(view.dtype), view))
        return
    # The last of a set of equal keys stands for them all, in a copy of their rows.
    (lasts, is_last), rows = _lasts_of(keys, n_places, place), target.read()
    if joined is None:
        _apply_in_rounds(name, rows, lasts, operands, place)
    else:
        totals = reduce_by_group(lasts, values, op, size=keys.size, fill_value=0)
        assign(rows, functions[name](lazy(rows), lazy(totals).astype(joined)))
    target.write(rows, _stored(_where(is_last, keys, -1), place))


def at(name: str, a: Any, key: Any, *others: Any) -> None:
    x, terms = as_destination(a), list(map(as_term, others))
    own = supported(x.dtype)
    loop = call(name, Node("load", own, ()), *[node for node, _ in terms]).dtype
    joined = _joined_dtype(name, own, terms[0][0].dtype, loop) if terms else None
    if _core.is_basic_key(key):
        key = (True, *(key if isinstance(key, tuple) else [key]))
    if isinstance(x, np.ndarray) and _core.is_addressable(x, "cpu"):
        x = _core.from_numpy(x)
    with writing(x, Selection(x.shape, key), terms[0][1] if terms else SCALAR) as target:
        operands = list(map(target.spread, terms))
        if 0 not in target.result_shape:
            _update(name, target, operands, joined)


# --- reduce ---


def reduce_in_turn(
    name: str,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    """For a ufunc whose operands may not be regrouped: the last of its running results."""
    x, destination = lazy(array), None if out is None else as_destination(out)
    if len(axes := axes_of(axis, x.ndim, lenient=True)) > 1:
        raise ValueError(f"{name} is not reorderable, so at most one axis may be reduced")
    if where is not True:
        raise TypeError(f"{name}.reduce takes no where=; pick the elements by a mask first")
    out_dtype = None if destination is None else supported(destination.dtype)
    dtype, place = reduce_dtype(name, x.dtype, requested(dtype), out_dtype), Place(x._frame)
    x = x.transpose([*axes, *sorted({*range(x.ndim)} - {*axes})]) if axes else x[None]
    if initial is not NO_VALUE and initial is not None:
        joined = place.empty((len(x) + 1, *x.shape[1:]), dtype)
        assign(joined[:1], as_element(initial, dtype))
        assign(joined[1:], x)
        x = lazy(joined)
    if len(x) == 0:
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    last = lazy(accumulate(name, x, dtype=dtype))[-1]
    last = last[*[slice(None)] * axes[0], None] if keepdims and axes else last
    if destination is None:
        return place.wrap(_stored(last, place))
    assign(check_out_shape(destination, last.shape), last)
    return out


# --- reduceat ---


def _offsets(name: str, starts: Expr, length: int, place: Place) -> Any:
    """The starts, which it checks, and then the end."""
    is_outside = (starts < 0) | (starts >= length)
    if (bad := first_where(is_outside._node, starts._node, starts.shape, place)) is not None:
        raise IndexError(f"index {bad} out-of-bounds in {name}.reduceat [0, {length})")
    offsets = place.empty((starts.size + 1,), INT64)
    assign(offsets[:-1], starts)
    assign(offsets[-1:], length)
    return offsets


def _by_doubling(name: str, x: Expr, axis: int, starts: Expr, ends: Expr, place: Place) -> Expr:
    """Reduces ranges that may overlap, in as many rounds as the longest has bits in its length.

    In the round for `width`, a power of two, `spans` holds the result of every range of that width.
    """
    before, column = [slice(None)] * axis, (..., *[None] * (x.ndim - axis - 1))
    rest = np.maximum(ends - starts - 1, 0)  # After the first element.
    longest = int(reduce("max", rest, device=place.device))
    spans, total = x, x[*before, starts]
    for width in (1 << bit for bit in range(longest.bit_length())):
        if width > 1:
            halves = spans[*before, : -(width // 2)], spans[*before, width // 2 :]
            spans = lazy(_stored(functions[name](*halves), place))
        is_due = (rest & width) != 0
        span = spans[*before, _where(is_due, starts + 1 + (rest & (width - 1)), 0)]
        total = lazy(_stored(_where(is_due[column], functions[name](total, span), total), place))
    return total


def reduceat(
    name: str, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x, given = lazy(array), as_integers(indices)
    if x.ndim == 0:
        raise TypeError("cannot reduceat on a scalar")
    if given.ndim != 1:
        raise ValueError(f"indices must be one-dimensional, not of shape {given.shape}")
    if len(axes := axes_of(axis, x.ndim)) != 1:
        raise ValueError("reduceat does not allow multiple axes")
    (axis,), destination = axes, None if out is None else as_destination(out)
    shape = (*x.shape[:axis], given.size, *x.shape[axis + 1 :])
    if destination is not None:
        check_out_shape(destination, shape)
    out_dtype = None if destination is None else supported(destination.dtype)
    dtype = reduce_dtype(name, x.dtype, requested(dtype), out_dtype)
    place = Place(x._frame.reshaped(()).join(given._frame.reshaped(())))

    offsets = _offsets(name, given, x.shape[axis], place)
    starts, ends = lazy(offsets[:-1]), lazy(offsets[1:])
    shortest = int(reduce("min", ends - starts, initial=1, device=place.device))
    if shortest < 0:
        result = _by_doubling(
            name, x.astype(dtype).astype(_precise(dtype)), axis, starts, ends, place
        )
    else:
        result = reduce_by_segment(
            offsets, x, name, axis=axis, dtype=dtype, fill_value=0, device=place.device
        )
    if shortest == 0:  # NumPy gives the element at the start of an empty range.
        is_empty = (starts == ends)[..., *[None] * (x.ndim - axis - 1)]
        result = _where(is_empty, x[*[slice(None)] * axis, starts].astype(dtype), result)
    if destination is not None:
        store(destination, *lazy(result).astype(dtype)._as_input())
        return out
    return place.wrap(_stored(result.astype(dtype), place)) if shortest <= 0 else result

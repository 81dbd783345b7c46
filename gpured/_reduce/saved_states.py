"""Partial states as named NumPy arrays: the part of an Accumulator's pickle that holds its numbers.

This is a stored format. The table in csrc/core/reducers.h names the fields of each state.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import UINT64, DType, named
from gpured._eval.terms import Shape
from gpured._ir.compiler import Fold
from gpured._reduce.pieces import NO_INDEX, Partial, Pieces

Array = np.ndarray[Any, Any]


class _Kind(NamedTuple):
    """A row of GR_FIELD_KINDS in csrc/core/reducer_traits.h."""

    dtype: str
    # Which elements a state of `length` values can have.
    is_valid: Callable[[Array, int], Any] = lambda x, length: True
    takes_rest: bool = False  # Whether it has all the remaining words, and not just one.


def _is_count(count: Array, length: int) -> Any:
    return (count >= 0) & (count <= length) & (count == np.floor(count))


def _are_digits(digits: Array, length: int) -> Any:
    lower, top = digits[..., :-1], digits[..., -1]
    return ((lower >> 32) == 0).all(axis=-1) & (top > -(2**31)) & (top < 2**31)


_KINDS = {
    "BITS": _Kind("<u8"),
    "COUNT": _Kind("<i8", _is_count),
    "INDEX": _Kind("<i8", lambda i, length: (i == NO_INDEX) | (i >= 0) & (i < length)),
    "FLAG": _Kind("<i8", lambda flag, length: (flag == 0) | (flag == 1)),
    "SIGN": _Kind("<i8", lambda sign, length: (sign >= -1) & (sign <= 1)),
    "REAL": _Kind("<f8"),
    "NONNEGATIVE": _Kind("<f8", lambda x, length: ~(x < 0)),
    "REAL_COUNT": _Kind("<f8", _is_count),
    "SIGNED_COUNT": _Kind("<f8", lambda count, length: _is_count(abs(count), length)),
    "DIGITS": _Kind("<i8", _are_digits, takes_rest=True),
}


def _fields(number: int, fold: Fold, state: Array) -> Iterator[tuple[str, _Kind, Array]]:
    """The name and kind of each field of a fold, and a view of it in the fold's state."""
    for position, (name, kind_name) in enumerate(fold.traits.fields):
        kind = _KINDS[kind_name]
        words = state.view(np.dtype(kind.dtype).newbyteorder("="))
        view = words[..., position:] if kind.takes_rest else words[..., position]
        yield f"{number}.{fold.reducer}.{name}", kind, view


def save(pieces: Pieces, partial: Partial) -> dict[str, Array]:
    if pieces.is_ordered:
        return {f"{i}.field": _core.asnumpy(state).copy() for i, state in enumerate(partial.states)}
    return {
        name: view.astype(kind.dtype, order="C")
        for number, (fold, state) in enumerate(zip(pieces.head.folds, partial.states, strict=True))
        for name, kind, view in _fields(number, fold, _core.asnumpy(state))
    }


def expect(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is not as expected")


def read_shape(shape: Any) -> Shape:
    expect(type(shape) is tuple and all(type(n) is int and n >= 0 for n in shape), "its shape")
    expect(len(shape) <= 64 and math.prod([n or 1 for n in shape]) < 2**62, "its shape")
    return tuple(shape)


def read_dtypes(names: Any) -> tuple[DType, ...]:
    expect(type(names) is tuple and names, "its list of dtypes")
    expect(all(type(name) is str and name in _core.DTYPES for name in names), "one of its dtypes")
    return tuple(map(named, names))


def _take(arrays: dict[str, Any], name: str, dtype: Any, shape: Shape) -> Array:
    array = arrays.pop(name, None)
    if type(array) is not np.ndarray:
        raise ValueError(f"the array {name!r} is missing")
    expect(array.dtype in (dtype, np.dtype(dtype).newbyteorder()), f"the dtype of {name!r}")
    expect(array.shape == shape, f"the shape of {name!r}")
    return array


def _read_fold(arrays: dict[str, Any], number: int, fold: Fold, shape: Shape, length: int) -> Array:
    # No memory is spent on the word of `shape` until the arrays have borne it out.
    blank = np.broadcast_to(UINT64.type(0), (*shape, fold.stored_words))
    found = []
    for name, kind, view in _fields(number, fold, blank):
        found.append(_take(arrays, name, kind.dtype, view.shape))
        expect(np.all(kind.is_valid(found[-1], length)), f"a value in {name!r}")
    state = np.empty(blank.shape, UINT64)
    for (_, _, view), array in zip(_fields(number, fold, state), found, strict=True):
        view[...] = array
    return state


def read(pieces: Pieces, arrays: Any, shape: Shape, length: int) -> Partial:
    """The reverse of `save`, for outputs of `shape` that have had `length` elements each."""
    expect(type(arrays) is dict, "its table of arrays")
    left = dict(arrays)
    if pieces.is_ordered:
        dtypes = enumerate(
            map(pieces.head.dtypes.__getitem__, pieces.head.results if length else ())
        )
        states = [_take(left, f"{i}.field", dtype, shape).astype(dtype) for i, dtype in dtypes]
    else:
        states = [
            _read_fold(left, i, fold, shape, length) for i, fold in enumerate(pieces.head.folds)
        ]
    expect(not left, "its list of arrays")
    return Partial(tuple(states), length)

"""Partial states as named NumPy arrays: the part of an Accumulator's pickle that holds its numbers.

This is a stored format. The table in csrc/core/reducers.h names the fields of each state.
"""

import math
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import UINT64, DType, named
from gpured._eval.terms import Shape
from gpured._ir.folds import Fold
from gpured._reduce.pieces import Partial, Pieces

Array = np.ndarray[Any, Any]


def save(pieces: Pieces, partial: Partial) -> dict[str, Array]:
    states = list(map(_core.asnumpy, partial.states))
    if pieces.is_ordered:
        return {f"{i}.field": state.copy() for i, state in enumerate(states)}
    return {
        f"{i}.{fold.reducer}.{name}": state.view(fold.state)[..., 0][name].copy()
        for i, (fold, state) in enumerate(zip(pieces.head.folds, states, strict=True))
        for name in fold.state.names or ()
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


def _take(arrays: dict[str, Any], name: str, dtype: DType, shape: Shape) -> Array:
    array = arrays.pop(name, None)
    if type(array) is not np.ndarray:
        raise ValueError(f"the array {name!r} is missing")
    expect(array.dtype in (dtype.base, dtype.base.newbyteorder()), f"the dtype of {name!r}")
    expect(array.shape == shape + dtype.shape, f"the shape of {name!r}")
    return array


def _read_fold(arrays: dict[str, Any], number: int, fold: Fold, shape: Shape, length: int) -> Array:
    prefix, dtype = f"{number}.{fold.reducer}.", fold.state
    # No memory is spent on the word of `shape` until the arrays have borne it out.
    fields = {name: _take(arrays, prefix + name, dtype[name], shape) for name in dtype.names or ()}
    state = np.empty((*shape, 1), dtype)
    for name, array in fields.items():
        state[..., 0][name] = array
    bad = _core.find_bad_field(fold.reducer, state.view(UINT64), length)
    expect(bad is None, f"a value in '{prefix}{bad}'")
    return state.view(UINT64)


def read(pieces: Pieces, arrays: Any, shape: Shape, length: int) -> Partial:
    """The reverse of `save`, for results of `shape` that have had `length` elements each."""
    expect(type(arrays) is dict, "its table of arrays")
    left, head = dict(arrays), pieces.head
    if pieces.is_ordered:
        dtypes = enumerate(head.dtypes[position] for position in head.results if length)
        states = [_take(left, f"{i}.field", dtype, shape).astype(dtype) for i, dtype in dtypes]
    else:
        states = [_read_fold(left, i, fold, shape, length) for i, fold in enumerate(head.folds)]
    expect(not left, "its list of arrays")
    return Partial(tuple(states), length)

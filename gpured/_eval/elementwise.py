"""Storing a graph's elements: into a new array, or into one of the user's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import supported
from gpured._base.layout import Layout
from gpured._eval.execution import execute
from gpured._eval.terms import SCALAR, Frame, Shape, Symbolic, Term, as_term
from gpured._ir.compiler import compile_store
from gpured._ir.graph import Node, astype, constant
from gpured._memory.interop import as_data, is_array
from gpured._memory.transfer import asnumpy, transfer

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place


def evaluate(node: Node, shape: Shape, place: Place) -> Data:
    result = place.empty(shape, node.dtype)
    execute(compile_store(node), [result], shape, (), place)
    return result


def compute(term: Term) -> Any:
    """The term's elements, as the kind of array that its operands are."""
    place = term.frame.place()
    return place.wrap(evaluate(term.node, term.frame.shape, place))


def as_destination(out: Any) -> Data:
    """Checks an `out=`, before any work is done."""
    if not is_array(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    data = as_data(out)
    supported(data.dtype)
    if not (data.flags.writeable if isinstance(data, np.ndarray) else data._writable):
        raise ValueError("output array is read-only")
    return data


def is_direct(destination: Data, place: Place) -> bool:
    """Whether a program that runs at `place` can write to `destination`."""
    if destination.device != place.device:
        return False
    return not isinstance(destination, np.ndarray) or (
        destination.flags.aligned and destination.dtype.isnative
    )


def overlapping(destination: Data, operands: Iterable[Any]) -> list[Data]:
    return [x for x in operands if not isinstance(x, Layout) and _core.may_overlap(destination, x)]


def _is_same_view(a: Data, b: Data) -> bool:
    first, second = (x.ctypes.data if isinstance(x, np.ndarray) else x._address for x in (a, b))
    return (first, a.shape, a.strides, a.dtype) == (second, b.shape, b.strides, b.dtype)


def _copy(destination: Data, source: Data) -> None:
    if isinstance(destination, np.ndarray) and not (
        destination.flags.aligned and destination.dtype.isnative
    ):
        np.copyto(destination, asnumpy(source))
    else:
        transfer(destination, source)


def store(destination: Data, term: Term) -> None:
    """Casts and broadcasts `term` into `destination`, as if it had been computed first."""
    shape = destination.shape
    place = Frame(shape, (destination,)).enclose(term.frame, "an input").place()
    node = astype(term.node, supported(destination.dtype))
    compiled = compile_store(node)
    shared = overlapping(destination, compiled.operands)
    if is_direct(destination, place) and all(_is_same_view(destination, x) for x in shared):
        execute(compiled, [destination], shape, (), place)
    else:
        _copy(destination, evaluate(node, shape, place))


def _assigned_term(source: Any, destination: Data) -> Term:
    if isinstance(source, Symbolic) or is_array(source) or hasattr(source, "__array_ufunc__"):
        return as_term(source)
    # Python values convert straight to the dtype, so that 300 is an error for an int8.
    with np.errstate(all="ignore"):
        values = as_data(source, supported(destination.dtype))
    return as_term(values) if values.ndim else Term(constant(values, values.dtype), SCALAR)


def assign(destination: Data, source: Any) -> None:
    """`destination[...] = source`, for a scalar, a sequence, an Expr or an array on any device."""
    as_destination(destination)
    term = _assigned_term(source, destination)
    surplus = len(term.frame.shape) - destination.ndim
    if surplus > 0 and term.frame.shape[:surplus] == (1,) * surplus:
        term = term.viewed(lambda layout: _layout.index(layout, (0,) * surplus))
    data = term.node.payload
    if (
        term.node.op == "load"
        and not isinstance(data, Layout)
        and data.device != destination.device
        and data.shape == term.frame.shape == destination.shape
        and data.dtype == destination.dtype
    ):
        _copy(destination, data)  # A program would need a second copy on the GPU.
    else:
        store(destination, term)

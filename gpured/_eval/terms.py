"""Terms: graphs with a shape and a place, made from whatever the user passes as an array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, supported
from gpured._base.packages import package_of
from gpured._core import SCALAR, Frame
from gpured._core import Symbolic as Symbolic
from gpured._ir.graph import Node, constant, load, substituted
from gpured._ir.statistics import NO_VALUE
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES, Chunked
from gpured._memory.inner import Inner
from gpured._memory.interop import as_data, is_array

Shape: TypeAlias = tuple[int, ...]
WEAK_SCALARS = (int, float, complex)


def unbroadcast(x: Any) -> Any:
    """An array with one element along each axis that only repeats it."""
    axes = zip(x.shape, x.strides, strict=True)
    return x[*(slice(None) if stride or n == 0 else slice(1) for n, stride in axes), ...]


Term: TypeAlias = tuple[Node, Frame]


def as_term(x: Any) -> Term:
    if term := _core.term_of(x):
        return term
    if isinstance(x, Symbolic):
        return x._as_input()
    if package_of(x) == "dask" and hasattr(x, "chunks"):
        as_data(x._meta)  # Refuses chunks that are masked, say.
        x = Chunked.of(x)
    else:
        x = as_data(x)
    return load(x), Frame(x.shape, (x,))


def as_argument(x: Any) -> tuple[Any, Frame]:
    """An argument of an elementwise function: scalars are constants, and Python's stay weak."""
    if isinstance(x, Symbolic):
        return x._node, x._frame
    if type(x) in WEAK_SCALARS:
        return x, SCALAR
    if isinstance(x, (np.generic, bool)):
        return constant(x, supported(np.asarray(x).dtype)), SCALAR
    return as_term(x)


def has_dtype(x: Any) -> bool:
    """Whether `x` is some kind of array, and not Python values that take any dtype given them."""
    if type(x) in (int, float, list, tuple):
        return False
    return isinstance(x, Symbolic) or is_array(x) or hasattr(x, "__array_ufunc__")


def with_mask(frame: Frame, where: Any) -> tuple[Frame, Node | None]:
    """Reads `where=`."""
    if where is True or where is NO_VALUE:
        return frame, None
    if callable(where) or isinstance(where, str):
        raise TypeError("where takes an array of bools, such as gr.lazy(x) > 0, not a function")
    mask, other = as_term(where if has_dtype(where) else as_data(where, BOOL))
    if mask.dtype != BOOL:
        raise TypeError(f"where must have dtype bool, not {mask.dtype}; compare it with 0")
    return frame.enclose(other, "where"), mask


def combine(build: Callable[..., Node], operands: Iterable[Any]) -> Term:
    """Applies a function on graphs to operands, broadcasting them against each other."""
    args, frame = [], SCALAR
    for operand in operands:
        arg, other = as_argument(operand)
        args.append(arg)
        frame = frame.join(other)
    return build(*args), frame


# A view of a term is that view of each of its operands, which stay as small as they were.


def known_shape(frame: Frame) -> Shape:
    if UNKNOWN in frame.shape:
        raise ValueError(UNKNOWN_SIZES)
    return frame.shape


def _blank(frame: Frame) -> _core.Counter:
    """Something with the frame's shape, to check a view and give its shape."""
    return _core.Counter(0, known_shape(frame), (0,) * len(frame.shape))


def _viewed(term: Term, shape: Shape, view: Callable[[Any], Any]) -> Term:
    """`view` is given each operand with all of the term's axes."""
    node, frame = term

    def change(x: Any) -> Any:
        missing = len(frame.shape) - x.ndim
        return view(x[(None,) * missing] if missing else x)

    return substituted([node], change)[0], frame.reshaped(shape)


def indexed(term: Term, key: Any) -> Term:
    shape = _blank(term[1])[key].shape
    keys = list(key) if isinstance(key, tuple) else [key]
    at = next((i for i, k in enumerate(keys) if k is Ellipsis), len(keys))
    used = sum(k is not None and k is not Ellipsis for k in keys)
    keys[at : at + 1] = [slice(None)] * (len(term[1].shape) - used)

    def view(x: Any) -> Any:
        extents = iter(x.shape)
        own: list[Any] = []
        for k in keys:
            repeats = k is not None and next(extents) == 1
            if isinstance(k, slice):
                own.append(slice(None) if repeats else k)
            else:
                own.append(k if k is None else 0 if repeats else operator.index(k))
        return x[*own, ...]

    return _viewed(term, shape, view)


def transposed(term: Term, axes: Sequence[Any]) -> Term:
    """`axes` are the arguments of `ndarray.transpose`."""
    shape, ndim = _blank(term[1]).transpose(*axes).shape, len(term[1].shape)
    order = _core.Counter(0, (2,) * ndim, range(ndim)).transpose(*axes).strides
    return _viewed(term, shape, lambda x: x.transpose(order))


def opened(inner: Inner) -> Node:
    """The graph that a view of an inner reduction is made from, over its shape and the extents."""
    base = inner.base
    if inner is Inner.of(base):
        return base.node
    key, order, spread = inner.steps()
    term = indexed((base.node, Frame(base.shape + base.extents)), key)
    if order != sorted(order):
        term = transposed(term, [(*order, *range(len(order), len(term[1].shape)))])
    return (indexed(term, spread) if None in spread else term)[0]


def reshaped(term: Term, shape: Sequence[Any]) -> Term:
    """For a term of counters alone. `shape` is the arguments of `ndarray.reshape`."""
    whole = _blank(term[1])
    new = whole.reshape(*shape).shape
    return _viewed(term, new, lambda counter: counter._broadcast(whole.shape).reshape(new))

"""Lazy inputs: Expr, and the three functions that make one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._base.dtypes import BOOL, FLOAT64, INT64, DType, is_integral, supported
from gpured._core import Frame
from gpured._eval import terms
from gpured._eval.elementwise import compute, evaluate
from gpured._eval.gathers import gathered, gathered_from_vector
from gpured._eval.selection import Selection
from gpured._eval.terms import Shape, Symbolic, as_term
from gpured._ir import composites, graph
from gpured._ir.graph import Node
from gpured._ir.lowering import call
from gpured._ir.statistics import OPS
from gpured._memory.chunked import is_chunked
from gpured._memory.inner import Inner
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._trace import saved_exprs
from gpured._trace.operators import Build, Operators
from gpured._trace.templates import template_of

_INT64_RANGE = range(-(2**63), 2**63)
_ONE_ELEMENT = "a traced function works on one element at a time, so its arguments "


class Deferred(Symbolic, Operators):
    """Elementwise work that is recorded rather than done."""

    __slots__ = ()

    def _from_term(self, node: Node, frame: Frame) -> Self:
        return type(self)(node, frame)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """NumPy's functions record on us. Without this, SciPy's array API mode asks for data."""
        return np

    def _with_node(self, node: Node) -> Self:
        return type(self)(node, self._frame)

    @property
    def dtype(self) -> DType:
        """The elements' NumPy dtype."""
        return self._node.dtype

    @property
    def real(self) -> Self:
        """The real parts."""
        return self._with_node(composites.real(self._node))

    @property
    def imag(self) -> Self:
        """The imaginary parts, or zeros for a real dtype."""
        return self._with_node(composites.imag(self._node))

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """The same values, cast as `ndarray.astype` would. There is never anything to copy."""
        return self._with_node(graph.astype(self._node, supported(dtype)))


def repeat_lowerings(name: str, build_for: Callable[[Any], Build | None]) -> None:
    """Lets C answer a method of Operators. `build_for` is given a protocol's NumPy function."""

    def write(callee: Any, operands: Sequence[Any], varying: int) -> Any:
        return template_of(build_for(callee), callee, operands, varying)

    setattr(Deferred, name, _core.Lowerings(name, getattr(Operators, name), write))


def _build_of(operator: Any, callee: None) -> Build:
    return (lambda x, y: operator.build(y, x)) if operator.is_reflected else operator.build


for _name, _operator in vars(Operators).items():
    if hasattr(_operator, "ufunc"):
        repeat_lowerings(_name, functools.partial(_build_of, _operator))


class Expr(Deferred):
    """An array that is not stored, made by `lazy`, `counting` or `constant`.

    Operators, ufuncs, `np.where`, `np.clip`, `np.round`, `np.isclose`, `astype`, indexing and
    transposing give another Expr, and so do its own methods, such as `sum`. A function such as
    `gr.sum` evaluates it, fused with the reduction.

    >>> x = gr.lazy(np.arange(6).reshape(2, 3))
    >>> ((x - 1) ** 2).T
    Expr(shape=(3, 2), dtype=int64)
    >>> gr.sum((x - 1) ** 2, axis=1)
    array([ 2, 29])
    >>> gr.argmax(((x - 1) ** 2).sum(axis=1))
    np.int64(1)
    """

    __slots__ = ()
    __module__ = "gpured"
    _laziness = 1

    def __getstate__(self) -> dict[str, Any]:
        return saved_exprs.save(self._node, self._frame)

    def __setstate__(self, state: Any) -> None:
        is_unversioned = isinstance(state, tuple)  # See gpured/_api/old_names.py.
        self._node, self._frame = saved_exprs.restore(
            state[1]["_term"] if is_unversioned else state
        )

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._frame.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Expr:
        """The axes reversed."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Expr:
        """The axes permuted, as by `ndarray.transpose`."""
        return Expr(*terms.transposed(self._as_input(), axes))

    def reshape(self, *shape: Any) -> Expr:
        """Another shape for a `counting` or a `constant`, as by `ndarray.reshape`."""
        if self._frame.anchors or graph.has_inner(self._node):
            raise TypeError(
                "an Expr of arrays cannot be reshaped; reshape the arrays, then gr.lazy"
            )
        return Expr(*terms.reshaped(self._as_input(), shape))

    def __getitem__(self, key: Any) -> Expr:
        term = self._as_input()
        if _core.is_basic_key(key):
            return Expr(*terms.indexed(term, key))
        if simple := gathered_from_vector(term, key):
            return Expr(*simple)
        placeholders = placeholders_in(key)
        if any(x.dtype == BOOL for x in placeholders):
            raise TypeError(_ONE_ELEMENT + "cannot be masks; use np.where, or where=")
        selection = Selection(terms.known_shape(term[1]), key)
        if placeholders and selection.row_shape:
            raise TypeError(_ONE_ELEMENT + "cannot pick rows; give an index for every axis")
        kind: type[Expr] = type(placeholders[0]) if placeholders else Expr
        return kind(*gathered(term, selection))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def _reduced(self, *how: Any) -> Expr:
        return Inner.reducing(self, *how)  # type: ignore[no-any-return]

    def reduce(self, op: Any, axis: Any = None, keepdims: bool = False) -> Any:
        """Any op that `gr.reduce` takes, as an Expr; or a tuple of them for a tuple of ops.

        >>> x = gr.lazy([[1.0, 1.0], [0.0, 3.0]])
        >>> np.exp(x - x.reduce("logsumexp", 1, keepdims=True)).compute().round(2)
        array([[0.5 , 0.5 ],
               [0.05, 0.95]])
        """
        return self._reduced(op, axis, keepdims)

    def sum(self, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Expr:
        """The sum along axes, as an Expr."""
        return self._reduced("sum", axis, keepdims, dtype)

    def prod(self, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Expr:
        """The product along axes, as an Expr."""
        return self._reduced("prod", axis, keepdims, dtype)

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """The least value along axes, as an Expr."""
        return self._reduced("min", axis, keepdims)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """The greatest value along axes, as an Expr."""
        return self._reduced("max", axis, keepdims)

    def mean(self, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Expr:
        """The mean along axes, as an Expr."""
        return self._reduced("mean", axis, keepdims, dtype)

    def var(
        self, axis: Any = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False
    ) -> Expr:
        """The variance along axes, as an Expr."""
        return self._reduced("var", axis, keepdims, dtype, ddof)

    def std(
        self, axis: Any = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False
    ) -> Expr:
        """The standard deviation along axes, as an Expr."""
        return self._reduced("std", axis, keepdims, dtype, ddof)

    def any(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """Whether any value along axes is true, as an Expr."""
        return self._reduced("any", axis, keepdims)

    def all(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """Whether every value along axes is true, as an Expr."""
        return self._reduced("all", axis, keepdims)

    def argmin(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """The position of the least value along an axis, as an Expr."""
        return self._reduced("argmin", axis, keepdims)

    def argmax(self, axis: Any = None, *, keepdims: bool = False) -> Expr:
        """The position of the greatest value along an axis, as an Expr."""
        return self._reduced("argmax", axis, keepdims)

    def item(self) -> Any:
        """Evaluates an expression of one element, into a Python scalar."""
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return np.asarray(self).item()

    def _scalar(self) -> Any:
        if self.shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self.item()

    def __float__(self) -> float:
        return float(self._scalar())

    def __int__(self) -> int:
        return int(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __format__(self, spec: str) -> str:
        return format(self._scalar(), spec) if spec else repr(self)

    def compute(self) -> Any:
        """Evaluates the expression, into the kind of array that its operands are.

        >>> (gr.lazy([1, 2, 3]) * 2).compute()
        array([2, 4, 6])
        """
        if self._has_chunks:
            return Inner.chunks(self._node, self._frame)
        return compute(self._node, self._frame)

    @property
    def _has_chunks(self) -> bool:
        return is_chunked(self._frame) and graph.has_inner(self._node)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an Expr holds no data, so it cannot be an array without a copy")
        if self._has_chunks:
            return np.asarray(_core.asnumpy(as_data(self.compute().compute())), dtype)
        values = evaluate(self._node, self.shape, Place(self._frame))
        return np.asarray(_core.asnumpy(values), dtype)

    def __getattr__(self, name: str) -> NoReturn:
        hint = (
            f"write gr.{name}(e), or e.reduce({name!r})"
            if name in OPS
            else "call compute() for an array"
        )
        raise AttributeError(f"an Expr has no attribute {name!r}; {hint}")

    def __bool__(self) -> bool:
        if self.shape:
            raise TypeError("an Expr has no truth value; use any, all, np.where or compute()")
        return bool(self.item())

    def __repr__(self) -> str:
        return f"Expr(shape={self.shape}, dtype={self.dtype})"


def placeholders_in(key: Any) -> list[Any]:
    """The arguments of a traced function that a key holds."""
    keys = key if isinstance(key, tuple) else (key,)
    return [k for k in keys if isinstance(k, Deferred) and not isinstance(k, Expr)]


def lazy(x: Any) -> Expr:
    """`x` as an Expr, so that arithmetic on it is fused into a reduction and never stored.

    `x` is read when the reduction or `compute()` runs.

    >>> x, y = np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0, 0.0])
    >>> gr.sum((gr.lazy(x) - y) ** 2)
    np.float64(13.0)
    """
    return Expr(*as_term(x))


def _generated(shape: int | Sequence[int], device: str | None) -> Frame:
    extents = _core.as_shape(shape)
    if math.prod(n or 1 for n in extents) not in _INT64_RANGE:
        raise ValueError(f"shape {extents} is too large: the limits are 64 axes and 2**63 elements")
    return Frame(extents, (), None if device is None else resolve_device(device))


def counting(
    n: int, start: Any = 0, step: Any = 1, dtype: Any = np.int64, *, device: str | None = None
) -> Expr:
    """The `n` values `start + step * i`, in no memory. Integers wrap around.

    >>> int(gr.sum(gr.counting(100, start=1)))
    5050
    """
    frame, dtype = _generated((n,), device), supported(dtype)
    index = graph.load(_core.Counter(0, frame.shape, (1,)))
    if all(isinstance(v, (int, np.integer, np.bool)) for v in (start, step)):
        start, step = int(start), int(step)
        graph.constant(start, dtype)  # It must fit.
        if all(
            v in _INT64_RANGE for v in (start, step * frame.shape[0], start + step * frame.shape[0])
        ):
            index = graph.load(_core.Counter(start, frame.shape, (step,)))
            return Expr(graph.cast(index, dtype), frame)
        if is_integral(dtype):
            start, step = ((v + 2**63) % 2**64 - 2**63 for v in (start, step))
    elif is_integral(dtype):
        raise TypeError(f"start and step must be integers for dtype {dtype}; pass a float dtype")
    exact = INT64 if is_integral(dtype) else np.result_type(FLOAT64, dtype.type(0))
    start, step = graph.constant(start, exact), graph.constant(step, exact)
    value = call("add", call("multiply", graph.cast(index, exact), step), start)
    return Expr(graph.cast(value, dtype), frame)


def constant(
    value: Any, shape: int | Sequence[int], dtype: Any = None, *, device: str | None = None
) -> Expr:
    """`value` at every element of `shape`, in no memory.

    >>> int(gr.sum(gr.constant(2, (1000, 1000))))
    2000000
    """
    if np.ndim(value) != 0:
        raise ValueError("value must be a scalar; to repeat an array, use gr.broadcast_to")
    dtype = supported(np.asarray(value).dtype if dtype is None else dtype)
    return Expr(graph.constant(value, dtype), _generated(shape, device))

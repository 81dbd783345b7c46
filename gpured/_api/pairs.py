"""The public reductions of two arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.public import or_by_numpy, source_of
from gpured._base.dtypes import BOOL, DType, requested, supported, widened
from gpured._eval.elementwise import as_destination
from gpured._eval.forms import stand_ins
from gpured._eval.terms import SCALAR, Term, as_term, broadcast_shapes, combine
from gpured._ir import composites as _composites
from gpured._ir import statistics as _statistics
from gpured._ir.compiler import Compiled, compile_results
from gpured._ir.graph import Node, cast
from gpured._ir.lowering import call
from gpured._ir.statistics import Options, Statistic
from gpured._reduce.along import Along, axis_index, run
from gpured._reduce.dispatch import reduce_source
from gpured._trace.expr import Expr, lazy


def _moved(x: Expr, source: int, target: int) -> Expr:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return x if source == target else x.transpose(order)


def _product(loop: DType, p: Node, q: Node) -> Node:
    p, q = (cast(cast(v, loop), BOOL if loop == BOOL else widened(loop)) for v in (p, q))
    return call("multiply", call("conjugate", p) if loop.kind == "c" else p, q)


def _total(loop: DType, products: Node) -> Statistic:
    total = _statistics.by_ufunc("add", products, Options(products.dtype))
    return total._replace(dtype=loop, results=(total.results[0]._replace(dtype=loop),))


@functools.lru_cache(maxsize=256)
def _dot_program(key: tuple[Any, ...]) -> tuple[Compiled, DType]:
    p, q = stand_ins(key)
    loop = supported(np.vecdot.resolve_dtypes((p.dtype, q.dtype, None))[-1])
    return compile_results(_total(loop, _product(loop, p, q)).results), loop


def _plain_dot(x1: Any, x2: Any, axis: Any) -> Any:
    """Along the last axis of two ndarrays, with a cached program; or else None."""
    if type(x1) is not np.ndarray or type(x2) is not np.ndarray or type(axis) is not int:
        return None
    if axis != -1 or not x1.ndim or x1.shape[-1:] != x2.shape[-1:]:
        return None
    arrays, shape = (x1, x2), broadcast_shapes(x1.shape, x2.shape)
    (program, order, _), dtype = _dot_program(((x1.dtype, 0), (x2.dtype, int(x2 is not x1))))
    result = np.empty(shape[:-1], dtype)
    _core.run(program, [arrays[i] for i in order], [result], shape, (len(shape) - 1,), "cpu")
    return result if result.ndim else result[()]


@or_by_numpy
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    casting: Any = "same_kind",
    dtype: Any = None,
    dims: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """The sum of `conj(x1) * x2` along an axis, the last by default, as `np.vecdot`.

    `dims` is another name for `axis`, and `device` chooses where the work runs.

    >>> gr.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    axis = Along(axis, dims).chosen_axis()
    axis = -1 if axis is None else axis
    has_defaults = out is None and dtype is None and device is None and keepdims is False
    if has_defaults and casting == "same_kind" and not progress:
        result = _plain_dot(x1, x2, axis)
        if result is not None:
            return result
    vectors = [lazy(x1), lazy(x2)]
    if any(x.ndim == 0 for x in vectors):
        raise ValueError("vecdot takes arrays of at least one dimension")
    a, b = (_moved(x, axis_index(axis, x.ndim), x.ndim - 1) for x in vectors)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot got vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    given = (a.dtype, b.dtype, None if out is None else supported(as_destination(out).dtype))
    signature = (None, None, requested(dtype))
    loop = supported(np.vecdot.resolve_dtypes(given, signature=signature, casting=casting)[-1])
    products = Expr(combine(functools.partial(_product, loop), (a, b)))
    position = axis_index(axis, products.ndim) if keepdims else products.ndim - 1
    products = _moved(products, products.ndim - 1, position)
    total = _total(loop, products._term.node)
    along = Along(keepdims=keepdims, device=device, progress=progress)
    return run([total], products._term.frame, (position,), along, [out])[0]


def _holds(condition: Expr, along: Along) -> Any:
    result = reduce_source("all", source_of(condition), along)
    return bool(result) if along.chosen_axis() is None else result


@or_by_numpy
def allclose(
    a: Any,
    b: Any,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """Whether `np.isclose` holds everywhere, as `np.allclose`, with no temporary.

    The result is a Python bool, or with `dims` an array of what holds along those axes.

    >>> gr.allclose([1.0, 2.0], [1.0, 2.0 + 1e-9])
    True
    """
    close = functools.partial(_composites.isclose, equal_nan=equal_nan)
    term = combine(close, (a, b, rtol, atol))
    if term.frame is SCALAR:  # Scalars are host data, where a constant would go to the GPU.
        term = Term(term.node, as_term(a).frame)
    return _holds(Expr(term), Along(dims=dims, device=device, progress=progress))


@or_by_numpy
def array_equal(
    a1: Any,
    a2: Any,
    equal_nan: bool = False,
    *,
    dims: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """Whether two arrays have one shape and equal elements, as `np.array_equal`.

    The result is a Python bool, or with `dims` an array of what holds along those axes.

    >>> gr.array_equal([[1, 2], [3, 4]], [[1, 2], [3, 5]], dims=1)
    array([ True, False])
    """
    try:
        x, y = lazy(a1), lazy(a2)
    except ValueError:  # A ragged list, which NumPy takes to equal nothing.
        return False
    if x.shape != y.shape:
        if dims is not None:
            raise ValueError(f"with dims, the shapes must match; they are {x.shape} and {y.shape}")
        return False
    equal = x == y
    if equal_nan:
        equal |= Expr(combine(_composites.both_nan, (x, y)))
    return _holds(equal, Along(dims=dims, device=device, progress=progress))

"""The public reductions of two arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpured._api.public import public
from gpured._base.dtypes import DType, requested, supported
from gpured._core import SCALAR
from gpured._eval.elementwise import as_destination
from gpured._eval.terms import as_term, combine
from gpured._ir import composites, lowering
from gpured._ir.graph import Node, cast
from gpured._ir.statistics import Options
from gpured._memory.chunked import UNKNOWN, UNKNOWN_SIZES
from gpured._reduce.axes import Call, axis_index
from gpured._trace.expr import Expr, lazy
from gpured._trace.tracing import trace


def _moved(x: Expr, source: int, target: int) -> Expr:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return x if source == target else x.transpose(order)


def _product(loop: DType, p: Node, q: Node) -> Node:
    p = lowering.call("conjugate", cast(p, loop)) if loop.kind == "c" else p
    return composites.product(loop, p, q)


@public
def vecdot(
    call: Call,
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    casting: Any = "same_kind",
    dtype: Any = None,
) -> Any:
    """The sum of `conj(x1) * x2` along an axis, the last by default, as `np.vecdot`.

    `dims` is another name for `axis`, and `device` chooses where the work runs.

    >>> gr.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    axis, call.dims = call.chosen(axis), None
    axis = -1 if axis is None else axis
    vectors = [lazy(x1), lazy(x2)]
    if any(x.ndim == 0 for x in vectors):
        raise ValueError("vecdot takes arrays of at least one dimension")
    a, b = (_moved(x, axis_index(axis, x.ndim), x.ndim - 1) for x in vectors)
    if a.shape[-1:] != b.shape[-1:]:
        raise ValueError(f"vecdot got vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    given = (a.dtype, b.dtype, None if out is None else supported(as_destination(out).dtype))
    signature = (None, None, requested(dtype))
    loop = supported(np.vecdot.resolve_dtypes(given, signature=signature, casting=casting)[-1])
    products = Expr(*combine(functools.partial(_product, loop), (a, b)))
    position = axis_index(axis, products.ndim) if keepdims else products.ndim - 1
    if axis != -1:  # A transposed operand may pass for the argument itself, if it is broadcast.
        call.taught = None
    traced = trace(_moved(products, products.ndim - 1, position))
    return call.reduce("dot", traced, position, keepdims, out, True, Options(loop), ("dot",))


def _holds(call: Call, condition: Expr) -> Any:
    result = call.in_steps().reduce("all", trace(condition), call.dims)
    return bool(result) if call.dims is None else result


@public
def allclose(
    call: Call, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    """Whether `np.isclose` holds everywhere, as `np.allclose`, with no temporary.

    The result is a Python bool, or with `dims` an array of what holds along those axes.

    >>> gr.allclose([1.0, 2.0], [1.0, 2.0 + 1e-9])
    True
    """
    node, frame = combine(
        functools.partial(composites.isclose, equal_nan=equal_nan), (a, b, rtol, atol)
    )
    # Scalars are host data, where a constant would go to the GPU.
    return _holds(call, Expr(node, as_term(a)[1] if frame is SCALAR else frame))


@public
def array_equal(call: Call, a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether two arrays have one shape and equal elements, as `np.array_equal`.

    The result is a Python bool, or with `dims` an array of what holds along those axes.

    >>> gr.array_equal([[1, 2], [3, 4]], [[1, 2], [3, 5]], dims=1)
    array([ True, False])
    """
    try:
        x, y = lazy(a1), lazy(a2)
    except ValueError:  # A ragged list, which NumPy takes to equal nothing.
        return False
    if UNKNOWN in x.shape + y.shape:
        raise ValueError(UNKNOWN_SIZES)
    if x.shape != y.shape:
        if call.dims is not None:
            raise ValueError(f"with dims, the shapes must match; they are {x.shape} and {y.shape}")
        return False
    equal = x == y
    if equal_nan:
        equal |= np.isnan(x) & np.isnan(y)
    return _holds(call, equal)

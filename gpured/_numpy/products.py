"""NumPy's products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpured._api.numpy_registry import LAZY, implements
from gpured._base.dtypes import DType, requested, supported
from gpured._eval.elementwise import as_destination, assign, check_out_shape
from gpured._eval.terms import Shape
from gpured._memory.interop import wraps_results
from gpured._numpy.contraction import (
    Factor,
    Labels,
    as_operand,
    as_stored,
    contract,
    extents_of,
    lazy_sum,
)
from gpured._trace.expr import Expr, lazy


def written(result: Any, out: Any) -> Any:
    if out is None:
        return result
    assign(as_destination(out), result)
    return out


def _written_exactly(result: Any, out: Any) -> Any:
    """The out of np.dot is neither cast nor broadcast."""
    if out is not None:
        values = as_operand(result)
        destination: Any = as_destination(out)
        check_out_shape(destination, values.shape)
        if destination.dtype != values.dtype or not destination.flags.c_contiguous:
            raise ValueError(f"out must be an array of {values.dtype} in C order")
    return written(result, out)


def common_dtype(*operands: Any) -> DType:
    dtypes = {x.dtype for x in operands}
    return supported(
        dtypes.pop() if len(dtypes) == 1 else np.result_type(*[x.dtype for x in operands])
    )


def _conjugate(x: Any) -> Any:
    return np.conjugate(x) if x.dtype.kind == "c" else x


def _labelled(ndim: int, core: str, axes: Any) -> Labels:
    """The core's labels at `axes`, or else last. The other axes count back from the end."""
    if axes is None:
        return [*range(len(core) - ndim, 0), *core]
    if len(axes) != len(core):
        raise np.exceptions.AxisError(f"expected {len(core)} axes for an operand, not {len(axes)}")
    named = dict(zip(normalize_axis_tuple(axes, ndim), core, strict=True))
    batch = itertools.count(len(core) - ndim)
    return [named[d] if d in named else next(batch) for d in range(ndim)]


def _core_axes(name: str, axes: Any) -> tuple[Any, ...]:
    if not isinstance(axes, list):
        raise TypeError("axes should be a list")
    if len(axes) != 3:
        raise ValueError(f"{name}: axes should have an entry for each input and the output")
    entries = (each if isinstance(each, tuple) else (each,) for each in axes)
    return tuple([tuple(map(operator.index, each)) for each in entries])


def _cores(name: str, a: Shape, b: Shape) -> tuple[str, str, str]:
    """The labels of the core axes of the operands, and of the result."""
    if name == "matmul":
        rows, columns = "n" * (len(a) > 1), "m" * (len(b) > 1)
    else:
        rows, columns = ("n", "") if name == "matvec" else ("", "m")
    for position, (shape, own) in enumerate(((a, rows), (b, columns))):
        if len(shape) <= len(own):
            raise ValueError(
                f"{name}: Input operand {position} does not have enough dimensions "
                f"(has {len(shape)}, and needs {len(own) + 1})"
            )
    return rows + "k", "k" + columns, rows + columns


@functools.lru_cache(maxsize=256)
def _labels(name: str, a: Shape, b: Shape, out: Shape | None, axes: Any) -> list[Labels]:
    """Those of the operands, the result and its out, along whose batch axes it may broadcast."""
    cores = _cores(name, a, b)
    x, y = _labelled(len(a), cores[0], axes[0]), _labelled(len(b), cores[1], axes[1])
    if (ours := a[x.index("k")]) != (theirs := b[y.index("k")]):
        raise ValueError(
            f"{name}: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {theirs} is different from {ours})"
        )
    extents = extents_of([(a, x), (b, y)])
    result = _labelled(len(extents) - 1, cores[2], axes[2])
    if out is None:
        return [x, y, result, result]
    labels = _labelled(max(len(out), len(result)), cores[2], axes[2])
    if len(labels) != len(out) or any(
        extents.get(label, 1) not in ((n,) if isinstance(label, str) else (n, 1))
        for label, n in zip(labels, out, strict=True)
    ):
        raise ValueError(f"{name}: out has shape {out}, which does not fit the result")
    return [x, y, result, labels]


def _matrix_product(
    ufunc: np.ufunc,
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    casting: Any = "same_kind",
    order: Any = None,  # A new Array is always in C order.
    dtype: Any = None,
    subok: Any = None,
    signature: Any = None,
    axes: Any = None,
) -> Any:
    if type(x1) is not type(x2) and any(wraps_results(x, (x1, x2)) for x in (x1, x2)):
        return NotImplemented
    name, a, b = ufunc.__name__, as_operand(x1), as_operand(x2)
    destination = None if out is None else as_destination(out)
    given = (a.dtype, b.dtype, None if destination is None else destination.dtype)
    signature = signature or (None, None, requested(dtype))
    loop = supported(ufunc.resolve_dtypes(given, signature=signature, casting=casting)[-1])
    axes = (None, None, None) if axes is None else _core_axes(name, axes)
    out_shape = None if destination is None else destination.shape
    a_labels, b_labels, output, out_labels = _labels(name, a.shape, b.shape, out_shape, axes)
    x, y = Factor(_conjugate(a) if name == "vecmat" else a, a_labels), Factor(b, b_labels)
    if out is None and (isinstance(a, Expr) or isinstance(b, Expr)):
        return lazy_sum([z.along([*output, "k"]) for z in (x, y)], -1, loop).astype(loop)
    if out is None:
        return contract((x, y), output, loop)
    result = Factor(as_operand(contract((x, y), output, loop)), output)
    return written(result.along(out_labels), out)


for _name in ("matmul", "matvec", "vecmat"):
    if _ufunc := getattr(np, _name, None):  # The last two came with NumPy 2.2.
        implements(_ufunc, takes=LAZY)(functools.partial(_matrix_product, _ufunc))
implements(np.linalg.matmul, takes=LAZY)(functools.partial(_matrix_product, np.matmul))


def _paired(a: Any, b: Any, a_axes: Sequence[int], b_axes: Sequence[int]) -> Any:
    """The sum along some pairs of axes. The rest of a's come before the rest of b's."""
    shared = dict(zip(b_axes, a_axes, strict=True))
    if any(b.shape[theirs] != a.shape[ours] for theirs, ours in shared.items()):
        raise ValueError(
            f"shapes {a.shape} and {b.shape} not aligned: a shape-mismatch for the sum "
            f"along axes {tuple(a_axes)} and {tuple(b_axes)}"
        )
    x = Factor(a, range(a.ndim))
    y = Factor(b, [shared.get(d, a.ndim + d) for d in range(b.ndim)])
    output = [label for label in (*x.labels, *y.labels) if label not in a_axes]
    return contract((x, y), output, common_dtype(a, b))


def _along_last(a: Any, b: Any, b_axis: int) -> Any:
    """A scalar only multiplies."""
    return _paired(a, b, [a.ndim - 1], [b_axis]) if a.ndim and b.ndim else _paired(a, b, [], [])


@implements(np.dot, takes=LAZY)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_operand(a), as_operand(b)
    return _written_exactly(_along_last(a, b, max(b.ndim - 2, 0)), out)


@implements(np.inner, takes=LAZY)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_operand(a), as_operand(b)
    return _along_last(a, b, b.ndim - 1)


@implements(np.tensordot, np.linalg.tensordot, takes=LAZY)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_operand(a), as_operand(b)
    a_axes, b_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    a_axes, b_axes = normalize_axis_tuple(a_axes, a.ndim), normalize_axis_tuple(b_axes, b.ndim)
    if len(a_axes) != len(b_axes):
        raise ValueError("shape-mismatch for sum")
    return _paired(a, b, a_axes, b_axes)


def _flat(x: Any) -> Any:
    return x if x.ndim == 1 else as_stored(x).reshape(-1)


@implements(np.vdot, takes=LAZY)
def vdot(a: Any, b: Any, /) -> Any:
    a, b = as_operand(a), as_operand(b)
    if a.size != b.size:
        raise ValueError(f"vectors have different lengths, {a.size} and {b.size}")
    if a.shape != b.shape:
        a, b = _flat(a), _flat(b)
    a = np.conjugate(lazy(a)) if a.dtype.kind == "c" and a.ndim else _conjugate(a)
    return _paired(as_operand(a), b, range(a.ndim), range(a.ndim))


@implements(np.outer, takes=LAZY)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = (as_stored(_flat(as_operand(x))) for x in (a, b))
    return np.multiply(a[:, None], b, out=out)


@implements(np.linalg.outer, takes=LAZY)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    a, b = as_operand(x1), as_operand(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"Input arrays must be one-dimensional, not of {a.ndim} and {b.ndim} axes")
    return outer(a, b)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype, out=out)


@implements(np.linalg.trace)
def _trace_of_stack(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.linalg.multi_dot, takes=LAZY)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    chain = [as_operand(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return dot(chain[0], chain[1], out)
    factors, last = [], len(chain) - 1
    for i, x in enumerate(chain):
        if x.ndim != 2 and (x.ndim != 1 or 0 < i < last):
            raise np.linalg.LinAlgError(f"array {i} has {x.ndim} axes, and must have two")
        if i and x.shape[0] != chain[i - 1].shape[-1]:
            raise ValueError(f"shapes {chain[i - 1].shape} and {x.shape} not aligned")
        factors.append(Factor(x, (i, i + 1) if x.ndim == 2 else (max(i, 1),)))
    output = [0] * (chain[0].ndim - 1) + [last + 1] * (chain[-1].ndim - 1)
    return _written_exactly(contract(factors, output, common_dtype(*chain)), out)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    n = operator.index(n)
    if n < 0:
        raise TypeError("gpured has no negative matrix powers, as they take a decomposition")
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype, like=a), a.shape).copy()
    power = a
    for bit in f"{n:b}"[1:]:
        power = power @ power if bit == "0" else power @ power @ a
    return power

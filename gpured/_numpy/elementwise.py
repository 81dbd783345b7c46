"""NumPy's elementwise functions that are made of several ufuncs. Each is fused into one pass."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.numpy_registry import TRACED, implements
from gpured._base.dtypes import BOOL, INT32, check_cast, is_integral, real_part, supported
from gpured._eval.elementwise import as_destination, assign
from gpured._ir import graph
from gpured._ir.lowering import primitive
from gpured._numpy.operands import as_array, deferred, delivered, folded, stored
from gpured._trace.expr import Deferred, constant, lazy
from gpured._trace.operators import operate


def _into(out: Any, values: Any, *operands: Any) -> Any:
    if out is None:
        return delivered(values, *operands)
    destination = as_destination(out)
    check_cast(values.dtype, supported(destination.dtype), "same_kind")
    assign(destination, values)
    return out


def _of_one(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x, out=None: _into(out, function(deferred(x)), x)


def _is_infinite(compare: Any, x: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"This operation is not supported for {x.dtype} values: it is ambiguous")
    return np.isinf(x) & compare(x, 0)


_OF_ONE: dict[Any, Callable[[Any], Any]] = {
    np.isposinf: functools.partial(_is_infinite, np.greater),
    np.isneginf: functools.partial(_is_infinite, np.less),
    np.iscomplex: lambda x: x.imag != 0,
    np.isreal: lambda x: x.imag == 0,
    np.fix: np.trunc,
}
for _theirs, _ours in _OF_ONE.items():
    implements(_theirs, takes=TRACED)(_of_one(_ours))


def from_parts(real: Any, imaginary: Any) -> Any:
    """Complex numbers. `real + 1j * imaginary` would make NaN of an infinite part."""
    return operate(functools.partial(primitive, "make_complex"), real, imaginary)


@implements(np.nan_to_num, takes=TRACED)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def replaced(v: Any) -> Any:
        most = _largest(v.dtype)
        stand_ins = (nan, most if posinf is None else posinf, -most if neginf is None else neginf)
        result = v
        for is_it, value in zip((v != v, v == np.inf, v == -np.inf), stand_ins, strict=True):
            result = np.where(is_it, deferred(value), result).astype(v.dtype)
        return result

    values = deferred(x)
    if values.dtype.kind == "c":
        values = from_parts(replaced(values.real), replaced(values.imag))
    elif not is_integral(values.dtype):
        values = replaced(values)
    return _into(x if isinstance(x, Array) and not copy else None, values, x, nan, posinf, neginf)


def _largest(dtype: Any) -> Any:
    """np.finfo does not know bfloat16."""
    return np.nextafter(dtype.type(np.inf), dtype.type(0))


@implements(np.angle, takes=TRACED)
def angle(z: Any, deg: bool = False) -> Any:
    values = deferred(z)
    radians = np.arctan2(values.imag if values.dtype.kind == "c" else 0, values.real)
    return delivered(radians * (180 / np.pi) if deg else radians, z)


@implements(np.sinc, takes=TRACED)
def sinc(x: Any) -> Any:
    turned = np.pi * deferred(x)
    return delivered(np.where(turned == 0, 1, np.sin(turned) / turned), x)


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if a.dtype.kind != "c":
        return a
    tol = tol * np.finfo(real_part(a.dtype)).eps if tol > 1 else tol
    return a.real if np.all(abs(lazy(a).imag) < tol) else a


@implements(np.polyval, takes=TRACED)
def polyval(p: Any, x: Any) -> Any:
    at = deferred(x)
    coefficients = map(deferred, p if isinstance(p, Array) else np.asarray(p))
    zeros: Deferred
    if isinstance(at, Deferred):
        zeros = at._with_node(graph.constant(0, at.dtype))
    else:
        zeros = constant(0, (), np.result_type(at), device=p.device)
    return delivered(folded(lambda y, c: y * at + c, coefficients, zeros), p, x)


@implements(np.select, takes=TRACED)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    conditions, choices = list(map(deferred, condlist)), list(map(deferred, (*choicelist, default)))
    for i, condition in enumerate(conditions):
        if np.result_type(getattr(condition, "dtype", condition)) != BOOL:
            raise TypeError(f"invalid entry {i} in condlist: should be boolean ndarray")
    dtype = supported(np.result_type(*[getattr(x, "dtype", x) for x in choices]))
    *choices, last = (x.astype(dtype) if hasattr(x, "astype") else dtype.type(x) for x in choices)
    cases = zip(conditions[::-1], choices[::-1], strict=True)
    values = folded(lambda rest, case: np.where(case[0], case[1], rest), cases, last)
    return delivered(values, *condlist, *choicelist, default)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    values = as_array(x)
    is_one = np.isscalar(condlist) or (values.ndim and np.ndim(condlist[0]) == 0)
    masks = [
        as_array(mask).astype(BOOL, copy=False) for mask in ([condlist] if is_one else condlist)
    ]
    if len(funclist) == len(masks) + 1:
        masks.append(stored(~folded(np.logical_or, map(lazy, masks), False)))
    if len(funclist) != len(masks):
        n = len(masks)
        raise ValueError(f"with {n} condition(s), either {n} or {n + 1} functions are expected")
    result: Any = np.zeros_like(values)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := values[mask]).size:
            result[mask] = piece(chosen, *args, **kw)
    return result


# The ufuncs with two results. A program stores one, so each takes two passes.


def _into_pair(out: Any, pair: tuple[Any, Any], *operands: Any) -> tuple[Any, Any]:
    first, second = out or (None, None)
    # The first `out` may be an operand, which the second result has yet to read.
    held = pair[1] if first is None else lazy(stored(pair[1]))
    return _into(first, pair[0], *operands), _into(second, held, *operands)


@implements(np.divmod, takes=TRACED)
def divmod(x1: Any, x2: Any, out: Any = None) -> tuple[Any, Any]:
    a, b = deferred(x1), deferred(x2)
    return _into_pair(out, (np.floor_divide(a, b), np.remainder(a, b)), x1, x2)


def _as_taken_by(ufunc: np.ufunc, x: Any) -> Any:
    values = deferred(x)
    return values.astype(ufunc.resolve_dtypes((values.dtype, None, None))[0])


@implements(np.modf, takes=TRACED)
def modf(x: Any, out: Any = None) -> tuple[Any, Any]:
    values = _as_taken_by(np.modf, x)
    whole = np.trunc(values)
    fraction = np.copysign(np.where(np.isinf(values), 0, values - whole), values)
    return _into_pair(out, (fraction, whole), x)


@implements(np.frexp, takes=TRACED)
def frexp(x: Any, out: Any = None) -> tuple[Any, Any]:
    values = _as_taken_by(np.frexp, x)
    is_ordinary = np.isfinite(values) & (values != 0)
    size = np.where(is_ordinary, abs(values), 0.5)
    guess = np.floor(np.log2(size)).astype(INT32) + 1  # The logarithm rounds, so it may be 1 off.
    scaled = np.ldexp(size, -guess)
    exponent = guess + (scaled >= 1) - (scaled < 0.5)
    return _into_pair(out, (np.ldexp(values, -exponent), exponent), x)

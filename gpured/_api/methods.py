"""The methods of Array that run programs: operators, evaluated at once, and the reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gpured._api import reductions as _reductions
from gpured._eval.elementwise import evaluate
from gpured._eval.terms import Term
from gpured._ir.lowering import unary_power
from gpured._memory.place import Place
from gpured._trace.operators import Method, Operators

if TYPE_CHECKING:
    from gpured._api.array import Array


def _in_place(ufunc: np.ufunc) -> Method:
    return lambda self, other: ufunc(self, other, out=self)


def _power_in_place(x: Any, exponent: Any) -> Any:
    name = unary_power(x.dtype, exponent)
    return getattr(np, name)(x, out=x) if name else np.power(x, exponent, out=x)


def _method(name: str) -> Callable[..., Any]:
    """A reduction is a plain function, so it binds as a method with no call in between."""
    return cast("Callable[..., Any]", getattr(_reductions, name))


class ArrayMethods(Operators):
    __slots__ = ()
    _laziness = 0

    def _from_term(self, term: Term) -> Any:
        # This array leads, so that `ndarray + Array` is an Array on the CPU as it is on a GPU.
        place = Place((cast("Array", self), *term.frame.anchors))
        return place.wrap(evaluate(term.node, term.frame.shape, place))

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ixor__, __ipow__ = _in_place(np.bitwise_xor), _power_in_place

    sum, prod = _method("sum"), _method("prod")
    min, max = _method("min"), _method("max")
    any, all = _method("any"), _method("all")
    argmin, argmax = _method("argmin"), _method("argmax")
    mean = _method("mean")
    var, std = _method("var"), _method("std")

"""The methods of Array that run programs: operators, evaluated at once, and the reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from gpured._api import reductions, scans, searching
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._eval.shortcuts import remembered
from gpured._ir.graph import Node
from gpured._ir.lowering import unary_power
from gpured._memory.place import Place
from gpured._trace.operators import Operators

Method = Callable[..., Any]


def _with_shortcut(method: Any) -> Method:
    step = -1 if method.is_reflected else 1
    return remembered(method, method.build, method.ufunc, lambda *xs: (xs[::step], None))


def _in_place(method: Any) -> Method:
    def update(self: Any, other: Any) -> Any:
        if method.ufunc == "power" and (name := unary_power(self.dtype, other)):
            return getattr(np, name)(self, out=self)
        return getattr(np, method.ufunc)(self, other, out=self)

    return remembered(update, method.build, method.ufunc, lambda *xs: (xs, xs[0]))


def _method(name: str, module: Any = reductions) -> Method:
    """A reduction is a function, so it binds as a method with no call in between."""
    return cast("Method", getattr(module, name))


class ArrayMethods(Operators):
    __slots__ = ()
    _laziness = 0

    def _from_term(self, node: Node, frame: Frame) -> Any:
        # This array leads, so that `ndarray + Array` is an Array on the CPU as it is on a GPU.
        place = Place.of(cast("Any", self), *frame.anchors)
        return place.wrap(evaluate(node, frame.shape, place))

    __iadd__, __isub__ = _in_place(Operators.__add__), _in_place(Operators.__sub__)
    __imul__, __itruediv__ = _in_place(Operators.__mul__), _in_place(Operators.__truediv__)
    __ifloordiv__, __imod__ = _in_place(Operators.__floordiv__), _in_place(Operators.__mod__)
    __ilshift__, __irshift__ = _in_place(Operators.__lshift__), _in_place(Operators.__rshift__)
    __iand__, __ior__ = _in_place(Operators.__and__), _in_place(Operators.__or__)
    __ixor__, __ipow__ = _in_place(Operators.__xor__), _in_place(Operators.__pow__)

    def __imatmul__(self, other: Any) -> Any:
        if np.ndim(other) < 2:
            raise ValueError("in-place matrix multiplication needs a matrix as its second operand")
        return np.matmul(cast("Any", self), other, out=cast("Any", self))

    sum, prod = _method("sum"), _method("prod")
    min, max = _method("min"), _method("max")
    any, all = _method("any"), _method("all")
    argmin, argmax = _method("argmin"), _method("argmax")
    mean = _method("mean")
    var, std = _method("var"), _method("std")
    cumsum, cumprod = _method("cumsum", scans), _method("cumprod", scans)
    searchsorted = _method("searchsorted", searching)


for _name, _operator in vars(Operators).items():
    if hasattr(_operator, "ufunc"):
        setattr(ArrayMethods, _name, _with_shortcut(_operator))

"""Python's operators, shared by Array, Expr and the placeholders."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gpured._base.dtypes import UnsupportedInputError
from gpured._core import Frame
from gpured._eval.elementwise import compute
from gpured._eval.terms import Term, combine
from gpured._ir.graph import Node
from gpured._ir.lowering import RULES, call, power_operator
from gpured._memory.interop import wraps_results

Build = Callable[..., Node]

BUILDS: dict[str, Build] = {name: functools.partial(call, name) for name in RULES}


def result_of(term: Term, operands: Sequence[Any]) -> Any:
    """`term` as the laziest type among the operands that it was made from."""
    leader = None
    for x in operands:
        if isinstance(x, Operators) and (leader is None or x._laziness > leader._laziness):
            leader = x
    return compute(*term) if leader is None else leader._from_term(*term)


def operate(build: Build, *operands: Any) -> Any:
    return result_of(combine(build, operands), operands)


def _binary(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    build = power_operator if name == "power" and not is_reflected else BUILDS[name]

    def method(self: Any, other: Any) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        if getattr(other, "__array_ufunc__", True) is None or wraps_results(other, operands):
            return NotImplemented
        try:
            term = combine(build, operands)
        except UnsupportedInputError:
            if isinstance(other, np.ndarray):  # Its reflected operator would download the data.
                raise
            return NotImplemented
        return result_of(term, operands)

    vars(method).update(ufunc=name, build=build, is_reflected=is_reflected)
    return method


def _both(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _binary(name), _binary(name, is_reflected=True)


def _unary(name: str) -> Callable[[Any], Any]:
    def method(self: Any) -> Any:
        return self._from_term(*combine(BUILDS[name], (self,)))

    vars(method).update(ufunc=name, build=BUILDS[name], is_reflected=False)
    return method


def _matmul(is_reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        operands = (other, self) if is_reflected else (self, other)
        return self.__array_ufunc__(np.matmul, "__call__", *operands)

    return method


class Operators:
    __slots__ = ()
    _laziness: ClassVar[int]
    # NumPy's protocols lead to the reductions, which are built on this class. So they are set from
    # above, by gpured/_api/numpy_protocols.py.
    __array_ufunc__: ClassVar[Callable[..., Any]]
    __array_function__: ClassVar[Callable[..., Any]]

    def _from_term(self, node: Node, frame: Frame) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _both("add")
    __sub__, __rsub__ = _both("subtract")
    __mul__, __rmul__ = _both("multiply")
    __truediv__, __rtruediv__ = _both("divide")
    __floordiv__, __rfloordiv__ = _both("floor_divide")
    __mod__, __rmod__ = _both("remainder")
    __pow__, __rpow__ = _both("power")
    __lshift__, __rlshift__ = _both("left_shift")
    __rshift__, __rrshift__ = _both("right_shift")
    __and__, __rand__ = _both("bitwise_and")
    __or__, __ror__ = _both("bitwise_or")
    __xor__, __rxor__ = _both("bitwise_xor")
    __matmul__, __rmatmul__ = _matmul(is_reflected=False), _matmul(is_reflected=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")

"""Python's operators and NumPy's protocols, shared by Array, Expr and the placeholders."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gpured._base.dtypes import UnsupportedInputError
from gpured._eval.elementwise import compute
from gpured._eval.forms import apply_plainly
from gpured._eval.terms import WEAK_SCALARS, Term, combine
from gpured._ir.graph import Node
from gpured._ir.lowering import RULES, call, power_operator
from gpured._memory.interop import wraps_results

Build = Callable[..., Node]
Method = Callable[[Any, Any], Any]

BUILDS: dict[str, Build] = {name: functools.partial(call, name) for name in RULES}


def result_of(term: Term, operands: Sequence[Any]) -> Any:
    """`term` as the laziest type among the operands that it was made from."""
    leader = None
    for x in operands:
        if isinstance(x, Operators) and (leader is None or x._laziness > leader._laziness):
            leader = x
    return compute(term) if leader is None else leader._from_term(term)


def operate(build: Build, *operands: Any) -> Any:
    """Programs are cached by `build`, which should therefore be the same object on every call."""
    result = apply_plainly(build, operands)
    return result_of(combine(build, operands), operands) if result is None else result


def _operate_or_defer(build: Build, operands: tuple[Any, Any], other: Any, is_eager: bool) -> Any:
    if getattr(other, "__array_ufunc__", True) is None:
        return NotImplemented
    if type(other) not in WEAK_SCALARS and wraps_results(other, operands):
        return NotImplemented
    try:
        if is_eager and (result := apply_plainly(build, operands)) is not None:
            return result
        term = combine(build, operands)
    except UnsupportedInputError:
        if isinstance(other, np.ndarray):  # Its reflected operator would download the data.
            raise
        return NotImplemented
    return result_of(term, operands)


def _forward(function: str | Build) -> Method:
    build = BUILDS[function] if isinstance(function, str) else function
    return lambda self, other: _operate_or_defer(build, (self, other), other, not self._laziness)


def _reflected(name: str) -> Method:
    build = BUILDS[name]
    return lambda self, other: _operate_or_defer(build, (other, self), other, not self._laziness)


def _unary(name: str) -> Callable[[Any], Any]:
    build = BUILDS[name]
    return lambda self: operate(build, self)


class Operators:
    __slots__ = ()
    _laziness: ClassVar[int]

    def _from_term(self, term: Term) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward(power_operator), _reflected("power")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")

    # The protocols lead to the reductions, which are built on this class: hence the late imports.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from gpured._api.numpy_protocols import array_ufunc

        return array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        from gpured._api.numpy_protocols import array_function

        return array_function(function, types, args, kwargs)

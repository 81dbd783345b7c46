"""`gr.functions`, and the host functions that mean the same."""

from __future__ import annotations

import builtins
import inspect
import math
import operator
import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from gpured._base.messages import unknown_name
from gpured._ir.lowering import RULES
from gpured._trace.operators import BUILDS, operate


class DeviceFunction:
    """An elementwise function that both back ends have. Pass it as a map, or call it inside one."""

    __slots__ = ("__name__",)

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arrays: Any) -> Any:
        return operate(BUILDS[self.__name__], *arrays)

    def __repr__(self) -> str:
        return f"gpured.functions[{self.__name__!r}]"


_BY_NAME = {name: DeviceFunction(name) for name in RULES}


class Functions(Mapping[str, DeviceFunction]):
    """The elementwise functions that a reduction can fuse, by name. It is read-only.

    Pass a name as a map, or call its value inside one.

    >>> gr.sum("relu", [-1.0, 2.0])
    np.float64(2.0)
    >>> gr.sum(lambda v: gr.functions["relu"](v - 1), [-1.0, 2.0])
    np.float64(1.0)
    """

    __slots__ = ()

    def __getitem__(self, name: str) -> DeviceFunction:
        return _BY_NAME[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_BY_NAME)

    def __len__(self) -> int:
        return len(_BY_NAME)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<gpured.functions: {', '.join(sorted(self))}>"


functions = Functions()

_RENAMED = {
    math: {
        **{f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
        "pow": "power",
    },
    operator: {
        **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"},
        **{"floordiv": "floor_divide", "mod": "remainder", "pow": "power", "abs": "absolute"},
        **{"neg": "negative", "pos": "positive", "invert": "invert", "inv": "invert"},
        **{"and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor", "not_": "logical_not"},
        **{"lshift": "left_shift", "rshift": "right_shift", "eq": "equal", "ne": "not_equal"},
        **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    },
    builtins: {"abs": "absolute", "pow": "power", "min": "minimum", "max": "maximum"},
}
_SCIPY = {"erf": "erf", "erfc": "erfc", "gammaln": "lgamma", "expit": "sigmoid"}

_EQUIVALENTS: dict[Any, str] = {
    # math.remainder rounds its quotient to nearest, where NumPy's rounds down.
    **{getattr(math, n): n for n in RULES if hasattr(math, n) and n != "remainder"},
    **{getattr(m, host): name for m, names in _RENAMED.items() for host, name in names.items()},
    **{r.ufunc: name for name, r in RULES.items() if r.ufunc.__name__ == name},
}


def device_name(f: Any) -> str | None:
    """The device function that `f` names or means, or None for a callable that must be traced."""
    if type(f) is np.ufunc and f in _EQUIVALENTS:  # First, as every ufunc call on an Array asks.
        return _EQUIVALENTS[f]
    if isinstance(f, str):
        if f not in _BY_NAME:
            raise unknown_name("function", f, functions)
        return f
    if isinstance(f, DeviceFunction):
        return f.__name__
    if getattr(f, "__module__", None) == "scipy.special":
        f = getattr(f, "__wrapped__", f)  # SCIPY_ARRAY_API=1 wraps its ufuncs.
    if not isinstance(f, (np.ufunc, BuiltinFunctionType)):
        return None
    name = f.__name__
    if name in _SCIPY and inspect.unwrap(getattr(sys.modules.get("scipy.special"), name, id)) is f:
        return _SCIPY[name]
    return _EQUIVALENTS.get(f)

"""`gpured.array_api.special`, where SciPy looks for a namespace's special functions.

Without it, SciPy would download an Array to compute any of them, and say nothing.
"""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.creation import asarray
from gpured._base.messages import CONSUMERS, warn
from gpured._memory.place import Place
from gpured._numpy.operands import on_host
from gpured._trace.expr import lazy
from gpured._trace.functions import functions


def _times(x: Any, y: Any, logarithm: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm)


def _logit(p: Any) -> Any:
    # The quotient loses the digits of a result near zero.
    return np.where(abs(p - 0.5) < 0.2, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


def _rel_entr(x: Any, y: Any) -> Any:
    ratio = x / y
    is_normal = (ratio > np.finfo(x.dtype).smallest_normal) & (ratio < math.inf)
    logarithm = np.where(is_normal, np.log(ratio), np.log(x) - np.log(y))
    logarithm = np.where((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y), logarithm)
    at_edges = np.where((x == 0) & (y >= 0), 0, x.dtype.type(math.inf))
    return np.where(((x > 0) & (y > 0)) | np.isnan(x) | np.isnan(y), x * logarithm, at_edges)


# These take Exprs of one real dtype.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "erf": functions["erf"],
    "erfc": functions["erfc"],
    "expit": functions["sigmoid"],
    "gammaln": lambda x: np.where(np.isinf(x), x, functions["lgamma"](x)),
    "logit": _logit,
    "ndtr": lambda x: functions["erfc"](x * -math.sqrt(0.5)) / 2,
    "entr": lambda x: np.where(x < 0, -math.inf, _times(x, x, -np.log(x))),
    "rel_entr": _rel_entr,
    "xlogy": lambda x, y: _times(x, y, np.log(y)),
    "xlog1py": lambda x, y: _times(x, y, np.log1p(y)),
}


def _fused(name: str, ufunc: Any, args: tuple[Any, ...]) -> Any:
    """The result as an Expr, or None if there is no formula for these arguments."""
    if name not in _FORMULAS:
        return None
    kinds = [type(x) if type(x) in (int, float, complex) else lazy(x).dtype for x in args]
    loop = ufunc.resolve_dtypes((*kinds, None))[-1]
    return _FORMULAS[name](*[lazy(x).astype(loop) for x in args]) if loop.char in "fd" else None


def _call(name: str, *args: Any, **keywords: Any) -> Any:
    function = inspect.unwrap(getattr(sys.modules["scipy.special"], name))
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1:
        args, keywords = args[:-1], keywords | {"out": args[-1]}
    out = keywords.get("out")
    device = Place.of(*[x for x in (*args, out) if isinstance(x, Array)]).device
    result = _fused(name, function, args) if keywords.keys() <= {"out"} else None
    if result is None:
        if device != "cpu":
            message = (
                f"gpured has no scipy.special.{name} for these arguments on {device}, "
                "so they are copied to the host, and the result back"
            )
            warn(UserWarning(message), *CONSUMERS)
        result = function(*map(on_host, args), **{k: on_host(v) for k, v in keywords.items()})
    return asarray(result, device=device) if out is None else np.positive(result, out=out)


class Special:
    """SciPy's special functions, whose results stay on their arguments' device."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(sys.modules.get("scipy.special"), name):
            raise AttributeError(f"scipy.special has not been imported, or has no {name!r}")
        return functools.partial(_call, name)

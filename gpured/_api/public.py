"""What every public reduction has around it: the shortcut, the map form, and NumPy's fallback."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, overload

import numpy as np

from gpured import _core
from gpured._base.dtypes import UnsupportedInputError
from gpured._eval.terms import Symbolic, Term
from gpured._memory.interop import redefines_numpy
from gpured._reduce import shortcuts as _shortcuts
from gpured._reduce.along import Along
from gpured._trace.expr import Expr
from gpured._trace.tracing import Source, trace

P = ParamSpec("P")

# NumPy's own versions of these read the data under a mask as if it were not there.
_BLIND_TO_MASKS = frozenset(("ptp", "count_nonzero", "vector_norm", "vecdot", "array_equal"))


class Reduction(Protocol[P]):
    """A reduction of one array, which also takes a map and its arrays in that one's place."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, f: str | Callable[..., Any], /, *arrays: Any, **keywords: Any) -> Any: ...


def source_of(a: Any) -> Source:
    return a if isinstance(a, Source) else Source(None, (a,))


def as_expr(a: Any) -> Expr:
    """A reduction's first argument, for one that needs to know its shape or dtype."""
    traced = trace(source_of(a))
    if traced.is_tuple:
        raise ValueError("f returns a tuple; use gr.mapreduce, with an op for each value")
    return Expr(Term(traced.values[0], traced.frame))


def numpy_namesake(name: str) -> Any:
    return getattr(np.linalg if name == "vector_norm" else np, name, None)


def _by_numpy(name: str, args: Any, kwargs: dict[str, Any], error: UnsupportedInputError) -> Any:
    """Hands input that gpured has no kernels for to NumPy, where that is the same request."""
    function = numpy_namesake(name)
    given = [*args, *kwargs.values()]
    keywords = {k: v for k, v in kwargs.items() if k not in ("axis", "dims", "device")}
    axis = Along(kwargs.get("axis"), kwargs.get("dims")).chosen_axis()
    if axis is not None:
        keywords["axis"] = axis
    ours = any(isinstance(x, (_core.Strided, Symbolic)) for x in given)
    if function is None or ours or kwargs.get("device") is not None:
        raise error
    weights = args[2] if len(args) > 2 else kwargs.get("weights")
    weighted = name == "average" and weights is not None
    if (weighted or name in _BLIND_TO_MASKS) and any(map(np.ma.is_masked, given)):
        raise error
    return _core.without_downloads(function, *args, **keywords)


def or_by_numpy(function: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(function)
    def reduction(*args: P.args, **kwargs: P.kwargs) -> Any:
        if any(map(redefines_numpy, args or kwargs.values())):
            with contextlib.suppress(UnsupportedInputError):
                return _by_numpy(function.__name__, args, kwargs, UnsupportedInputError())
        try:
            return function(*args, **kwargs)
        except UnsupportedInputError as error:
            return _by_numpy(function.__name__, args, kwargs, error)

    return reduction


def publish(name: str, family: Callable[Concatenate[str, P], Any], doc: str) -> Reduction[P]:
    """The reduction `family(name, ...)`, as a function of that name."""
    # A renamed copy, so that Python's errors about arguments name what the user called.
    named = types.FunctionType(family.__code__, family.__globals__, name, family.__defaults__)
    named.__kwdefaults__, named.__qualname__ = family.__kwdefaults__, name
    direct = types.MethodType(named, name)
    unmapped = or_by_numpy(direct)
    programs: dict[Any, _core.Program] = {}
    shortcut = _core.shortcut
    code = family.__code__
    parameters = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    settings, refused = _shortcuts.SETTINGS & parameters, _shortcuts.ARRAYS - parameters
    takes_positional_axis = code.co_argcount > 2  # As `_core.shortcut` assumes.

    def general(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        mapped = bool(args) and (isinstance(args[0], str) or callable(args[0]))
        if len(args) == 1 + mapped or (args and not mapped and takes_positional_axis):
            f, x = args[:2] if mapped else (None, args[0])
            rest = kwargs.copy()
            chosen = {key: rest.pop(key) for key in kwargs if key in settings} if kwargs else {}
            where, out = rest.get("where", True), rest.get("out")
            if refused.isdisjoint(rest) and (
                found := _shortcuts.find(name, f, x, chosen, where, out)
            ):
                if takes_positional_axis and not chosen and found.warning is None:
                    programs.update(found.programs)
                if (result := found.run(x, args, rest)) is not None:
                    return result
        return direct(Source(args[0], args[1:]), **kwargs) if mapped else unmapped(*args, **kwargs)

    def reduction(*args: Any, **kwargs: Any) -> Any:
        result = shortcut(programs, args, kwargs)
        return general(args, kwargs) if result is None else result

    functools.update_wrapper(reduction, direct)
    reduction.__module__, reduction.__doc__ = "gpured", doc
    return reduction

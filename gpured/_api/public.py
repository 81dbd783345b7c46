"""What every public reduction has around it: the shortcut, common keywords and the map form."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

import numpy as np

from gpured import _core
from gpured._api.numpy_fallback import as_subclass, by_numpy, is_numpys
from gpured._base.dtypes import UnsupportedInputError
from gpured._eval.shortcuts import SETTING_TYPES
from gpured._reduce.axes import Call
from gpured._trace.functions import DeviceFunction
from gpured._trace.tracing import TRACER, Traced

P = ParamSpec("P")
R = TypeVar("R")

_COMMON_KEYWORDS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
    for name, default in (("dims", None), ("device", None), ("progress", False))
]


class Reduction(Protocol[P]):
    """A function with these parameters, which also takes `dims`, `device` and `progress`."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...


def _respell(kwargs: dict[str, Any], axis_keyword: str = "axis") -> None:
    """Replaces torch's names for keywords."""
    for theirs, ours in (("dim", axis_keyword), ("keepdim", "keepdims")):
        if theirs in kwargs:
            if ours in kwargs:
                raise TypeError(f"{theirs} is another name for {ours}; give only one of them")
            value = kwargs.pop(theirs)
            kwargs[ours] = tuple(value) if isinstance(value, list) else value


def takes_dim(function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function whose keyword is `axis` take torch's `dim`."""

    @functools.wraps(function)
    def respelled(*args: P.args, **kwargs: P.kwargs) -> R:
        _respell(kwargs)
        return function(*args, **kwargs)

    return respelled


def publish(
    name: str, family: Callable[Concatenate[Call, P], Any], doc: str | None, takes_map: Any = None
) -> Reduction[P]:
    """The reduction `family(call, ...)`, as a function of that name.

    If the arguments may start with a map, `takes_map` traces it, and gives the family's. Its
    `first_array` is the position of the map's first array.
    """
    # A renamed copy, so that Python's errors about arguments name what the user called.
    body = types.FunctionType(family.__code__, family.__globals__, name, family.__defaults__)
    body.__kwdefaults__, body.__qualname__ = family.__kwdefaults__, name
    takes_any = family.__code__.co_flags & inspect.CO_VARARGS
    most_positional = sys.maxsize if takes_any else family.__code__.co_argcount - 1
    axis_keyword = "axis" if takes_any or "axis" in family.__code__.co_varnames else "dims"

    def general(args: tuple[Any, ...], kwargs: dict[str, Any], taught: list[Any] | None) -> Any:
        first = args[0] if args else kwargs.get("a")
        is_mapped = takes_map and args and (callable(first) or isinstance(first, str))
        if is_mapped and taught is None:  # The shortcut can tell a graph, though not a function.
            result = shortcut(*takes_map(args), **kwargs)
        else:
            call = Call(name, None, None, False, taught)
            if kwargs:
                _respell(kwargs, axis_keyword)
                call.dims, call.device = kwargs.pop("dims", None), kwargs.pop("device", None)
                call.progress = kwargs.pop("progress", False)
            if len(args) > most_positional and not is_mapped:
                raise TypeError(
                    f"{name}() takes {most_positional} positional argument(s), "
                    f"not {len(args)}; write axis= and the rest as keywords"
                )
            if is_mapped:
                return body(call, *takes_map(args), **kwargs)
            if type(first) not in (np.ndarray, Traced) and is_numpys(name, first):
                with contextlib.suppress(UnsupportedInputError):
                    return by_numpy(call, body, args, kwargs, UnsupportedInputError())
            try:
                result = body(call, *args, **kwargs)
            except UnsupportedInputError as error:
                return by_numpy(call, body, args, kwargs, error)
        for x in (*args, *map(kwargs.get, ("a", "weights", "mean"))) if kwargs else args:
            if type(x) is not np.ndarray and isinstance(x, np.ndarray):
                is_out = kwargs.get("out") is not None or any(result is y for y in args)
                return result if is_out else as_subclass(name, x, result)
        return result

    first_array = getattr(takes_map, "first_array", 0)
    shortcut = _core.Shortcut(general, (*SETTING_TYPES, DeviceFunction), False, TRACER, first_array)

    def reduction(*args: Any, **kwargs: Any) -> Any:
        return shortcut(*args, **kwargs)

    reduction.__name__ = reduction.__qualname__ = name
    reduction.__module__, reduction.__doc__ = "gpured", doc
    reduction.__signature__ = _signature_of(family)  # type: ignore[attr-defined]
    return reduction


@functools.cache
def _signature_of(family: Callable[..., Any]) -> inspect.Signature:
    return inspect.Signature(
        [*inspect.signature(family).parameters.values(), *_COMMON_KEYWORDS][1:]
    )


def public(family: Callable[Concatenate[Call, P], Any], takes_map: Any = None) -> Reduction[P]:
    """`publish`, for a function that is a family of one."""
    return publish(family.__name__, family, family.__doc__, takes_map)

"""Sending another library's function to ours, when it is called on an Array and only then."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from gpured._api.array import Array


def divert(path: str, position: int, ours: Callable[..., Any]) -> None:
    """`path` is "module:name". The argument at `position` is the array, a Dask array of them, or
    an xarray variable that holds either.

    A release of the library that has no such function is left as it is.
    """
    module, _, name = path.partition(":")
    *outer, name = name.split(".")
    owner = functools.reduce(lambda x, part: getattr(x, part, None), outer, sys.modules.get(module))
    if (theirs := getattr(owner, name, None)) is None:
        return

    @functools.wraps(theirs)
    def either(*args: Any, **kwargs: Any) -> Any:
        x = args[position] if position < len(args) else None
        x = getattr(x, "_data", x)
        return (ours if isinstance(getattr(x, "_meta", x), Array) else theirs)(*args, **kwargs)

    package = module.partition(".")[0] + "."
    importers = [each for key, each in list(sys.modules.items()) if key.startswith(package)]
    for holder in (owner, *importers):
        if vars(holder).get(name) is theirs:
            setattr(holder, name, either)

"""`Array.__array_namespace__`, by which other libraries find `gpured.array_api`."""

from __future__ import annotations

import importlib
import sys
from types import MethodType, ModuleType
from typing import Any

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> ModuleType:
    """`gpured.array_api`, which is imported when it is first asked for."""
    if api_version is not None and api_version not in VERSIONS:
        raise ValueError(f"api_version must be one of {', '.join(VERSIONS)}, not {api_version!r}")
    return importlib.import_module("gpured.array_api")


class NamespaceMethod:
    """`__array_namespace__`, as a method that xarray does not see.

    xarray prefers a namespace to NumPy's protocols, and then indexes by the standard alone: it
    refuses vectorised indexing, and `x[[0, 1], [0, 1]] = 0` writes two elements where four are
    meant. It offers no way to opt out, so the method is missing for xarray's own code, but for
    the module that chooses whose functions to compute with, which is given NumPy's.
    """

    def __get__(self, array: Any, owner: type | None = None) -> Any:
        if array is None:
            return __array_namespace__
        package, _, module = str(sys._getframe(1).f_globals.get("__name__")).partition(".")
        if package == "xarray" and module.endswith("array_api_compat"):
            return lambda: importlib.import_module("gpured._adapters.xarray_namespace")
        # NamedArray asks the class whether there is a namespace, and then has to get one.
        if package == "xarray" and not module.startswith("namedarray"):
            raise AttributeError("xarray reaches a gr.Array through NumPy's protocols")
        return MethodType(__array_namespace__, array)

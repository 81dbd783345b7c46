"""Runs a library's adapter once that library has been imported, before or after gpured.

Importing the libraries here would take seconds, and none of them asks an array to introduce itself.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

from gpured._base.messages import warn

_ADAPTERS = {"dask.array": "dask", "einops": "einops", "flox": "flox", "xarray": "xarray"}


def _adapt(name: str) -> None:
    try:
        importlib.import_module(f"gpured._adapters.{_ADAPTERS[name]}").adapt()
    except Exception as error:  # This runs inside another library's import, which must not fail.
        warn(RuntimeWarning(f"this release of {name} may download a gr.Array: {error!r}"))


class _Loader:
    """Stands in for a library's loader until the library is run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _adapt(module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in _ADAPTERS:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec: Any = finder.find_spec(name, path, target)
                if spec and spec.loader:
                    spec.loader = _Loader(spec.loader)
                    return spec
        return None


sys.meta_path.insert(0, _Finder())
for _name in _ADAPTERS:
    if sys.modules.get(_name):
        _adapt(_name)

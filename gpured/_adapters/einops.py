"""einops's plain functions, which take only the kinds of array that they have a backend for."""

from __future__ import annotations

from typing import Any

from einops._backends import NumpyBackend

from gpured._api.array import Array


class Backend(NumpyBackend):  # type: ignore[misc]
    """NumPy's functions and ndarray's methods, which keep an Array on its device."""

    framework_name = "gpured"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Array)


def adapt() -> None:
    """einops looks through the subclasses of its backends, so defining one was enough."""

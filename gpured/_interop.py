"""Taking in other libraries' arrays, and handing results back as theirs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gpured import _core

if TYPE_CHECKING:
    from gpured._array import Array

Data: TypeAlias = "Array | np.ndarray[Any, Any]"


def is_array(obj: object) -> bool:
    return isinstance(obj, np.ndarray | _core.Strided)


def adopt(obj: Any) -> Data:
    """`obj` as an ndarray or an Array, where it lies and with no copy."""
    return obj if isinstance(obj, _core.Strided) else np.asarray(obj)  # type: ignore[return-value]

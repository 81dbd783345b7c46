"""The supported dtypes, and what the front end asks about them."""

from __future__ import annotations

import functools
import importlib
from typing import Any, TypeAlias

import numpy as np

from gpured import _core

DType: TypeAlias = "np.dtype[Any]"

BOOL: DType = np.dtype(np.bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


class UnsupportedInputError(TypeError):
    """A container or dtype that gpured has no kernels for, though NumPy may."""


@functools.cache
def named(name: str) -> DType:
    """The dtype with a name from `_core.DTYPES`."""
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def as_dtype(given: Any) -> DType:
    """`np.dtype`, which already takes CuPy's and JAX's dtypes, extended to torch's."""
    if type(given).__module__ != "torch":
        return np.dtype(given)  # type: ignore[no-any-return]
    name = str(given).removeprefix("torch.")
    if name not in _core.DTYPES:
        raise TypeError(f"gpured does not support {given}; use one of {', '.join(_core.DTYPES)}")
    return named(name)


def supported(dtype: Any) -> DType:
    """`dtype` in native byte order."""
    found = as_dtype(dtype)
    if _core.dtype_id(found) < 0:
        raise UnsupportedInputError(
            f"gpured does not support dtype {found}; convert to one of {', '.join(_core.DTYPES)}"
        )
    return found if found.isnative else found.newbyteorder()


def requested(dtype: Any) -> DType | None:
    """The `dtype=` of a ufunc or a reduction."""
    if dtype is None:
        return None
    if not as_dtype(dtype).isnative:
        raise TypeError(f"dtype= cannot select a byte order; pass {supported(dtype)}")
    return supported(dtype)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} according to the rule "
            f"{casting!r}"
        )


def is_integral(dtype: DType) -> bool:
    return dtype.kind in "biu"


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind not in "biufc"


def is_short_float(dtype: DType) -> bool:
    """Whether `dtype` is float16 or bfloat16."""
    return dtype.itemsize == 2 and not is_integral(dtype)


def inexact(dtype: DType) -> DType:
    """The dtype of a mean: float64 for integers."""
    return FLOAT64 if is_integral(dtype) else dtype


def real_part(dtype: DType) -> DType:
    if dtype.kind != "c":
        return dtype
    return FLOAT32 if dtype.itemsize == 8 else FLOAT64


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic on `dtype` is done in: one of at least 32 bits."""
    if dtype.itemsize >= 4:
        return dtype
    if dtype.kind == "u":
        return UINT32
    return INT32 if is_integral(dtype) else FLOAT32

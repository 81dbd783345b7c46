"""The standard's dtypes, the functions that describe them, and `__array_namespace_info__`."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np

from gpured._base import devices
from gpured._base.dtypes import FLOAT64, INT64, DType, as_dtype, widened
from gpured._core import Strided

_NAMES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
"""
STANDARD: dict[str, DType] = {name: np.dtype(name) for name in _NAMES.split()}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return x.dtype if isinstance(x, (Strided, np.ndarray)) else as_dtype(x)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float dtype or array, as Python floats: NumPy's scalars would promote."""
    dtype = _dtype_of(type)
    found = (importlib.import_module("ml_dtypes") if dtype.name == "bfloat16" else np).finfo(dtype)
    limits = map(float, (found.eps, found.max, found.min, found.smallest_normal))
    return FloatInfo._make((found.bits, *limits, found.dtype))


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype or array."""
    return np.iinfo(_dtype_of(type))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether a dtype, or an array's, promotes to `to`."""
    return np.can_cast(_dtype_of(from_), to)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is a dtype or of a kind, such as "real floating", or one in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    dtype = as_dtype(dtype)
    if not isinstance(kind, str):
        return bool(dtype == as_dtype(kind))
    return np.isdtype(widened(dtype) if dtype.name == "bfloat16" else dtype, kind)


FUNCTIONS = (finfo, iinfo, can_cast, isdtype)


class Info:
    """What the namespace offers. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return devices.default_device()

    def devices(self) -> tuple[str, ...]:
        return tuple(devices.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        devices.resolve_device(device)
        return {
            "real floating": FLOAT64,
            "complex floating": STANDARD["complex128"],
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        devices.resolve_device(device)
        return {name: d for name, d in STANDARD.items() if kind is None or isdtype(d, kind)}

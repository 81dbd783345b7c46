"""Taking in whatever the user passes as an array, with no mask lost and nothing downloaded."""

from __future__ import annotations

import array
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._base.dtypes import DType, UnsupportedInputError
from gpured._base.packages import package_of
from gpured._memory.libraries import library_of

Data: TypeAlias = "_core.Strided | np.ndarray[Any, Any]"

_SCALARS = (int, float, complex, np.generic)
_FLAT_SEQUENCES = (str, bytes, bytearray, range, memoryview, array.array)
_TABLE_PACKAGES = ("pandas", "pyarrow", "polars")


def is_array(x: object) -> bool:
    """Whether `x` lends its own memory: as an ndarray, by DLPack or by the CUDA array interface."""
    return (
        isinstance(x, (np.ndarray, _core.Strided))
        or library_of(x) is not None
        or hasattr(x, "__cuda_array_interface__")
    )


def _is_masked(x: Any) -> bool:
    """Whether `x` is a masked array, or a Dask array of them."""
    x = x._meta if package_of(x) == "dask" else x
    return isinstance(x, np.ndarray) and hasattr(x, "mask")


def _is_labelled(x: Any) -> bool:
    """Whether `x` is xarray's wrapper around one array, which is `x.data`."""
    return package_of(x) == "xarray" and hasattr(type(x), "data")


def _is_tabular(x: Any) -> bool:
    """Whether `x` is a column, or a table of them."""
    return package_of(x) in _TABLE_PACKAGES and hasattr(x, "__len__")


def redefines_numpy(x: Any) -> bool:
    """Whether NumPy's functions mean more for `x` than for its elements, so that it should decide.

    That is so of masked arrays and matrices, and of pandas and xarray, which skip NaN and keep
    labels. NumPy must be called `without_downloads`, as a container may hold an Array on a GPU.
    """
    if isinstance(x, np.ndarray):
        overrides = type(x).__array_ufunc__ is not np.ndarray.__array_ufunc__
        return overrides or isinstance(x, np.matrix) or _is_masked(x)
    if _is_labelled(x):
        return not _is_masked(x.data)  # Some of NumPy's functions would drop that mask.
    is_ours_to_reduce = package_of(x) in ("gpured", "dask", "polars")
    return hasattr(type(x), "__array_ufunc__") and not is_ours_to_reduce and not is_array(x)


def wraps_results(x: Any, operands: Sequence[Any]) -> bool:
    """Whether an operator or a ufunc should be left to `x`, which labels or chunks the result.

    pandas would download an Array that is on a GPU, and none of them can hold an Expr.
    """
    package = package_of(x)
    if package not in ("xarray", "pandas", "dask"):
        return False
    ours = [y for y in operands if package_of(y) == "gpured"]
    return all(
        isinstance(y, _core.Strided) and (package != "pandas" or y.device == "cpu") for y in ours
    )


def _has_nulls(x: Any) -> bool:
    if package_of(x) != "pandas":
        return len(x.drop_null() if hasattr(x, "drop_null") else x.drop_nulls()) < len(x)
    if x.ndim > 1:
        typed = [i for i, dtype in enumerate(x.dtypes) if not isinstance(dtype, np.dtype)]
        return any(_has_nulls(x.iloc[:, i]) for i in typed)
    return not isinstance(x.dtype, np.dtype) and bool(x.isna().any())  # NaN is a value.


def hides_elements(x: Any) -> bool:
    """Whether `x` has masked elements or nulls, or is a Dask array whose chunks may."""
    if _is_tabular(x):
        return _has_nulls(x)
    return _is_masked(x) if package_of(x) == "dask" else np.ma.is_masked(x)


def _without_nulls(x: Any) -> Any:
    """A column or table that NumPy can convert. It would turn a null into NaN, or an object."""
    if _has_nulls(x):
        raise TypeError(
            f"this {type(x).__name__} has nulls, and gpured would lose their mask; "
            "drop them, or fill them and pass where="
        )
    is_frame = package_of(x) == "pandas" and x.ndim > 1
    if is_frame and not all(isinstance(dtype, np.dtype) for dtype in x.dtypes):
        return np.stack([np.asarray(column) for _, column in x.items()]).T
    return x


def _must_stay_on_gpu(sequence: Sequence[Any], may_download: bool) -> bool:
    """NumPy would stack the items of nested sequences on the host, and drop their masks."""
    items = list(sequence)
    for _ in range(64):  # NumPy refuses deeper nesting.
        kinds = set(map(type, items))
        nested = set(filter(_is_nested, kinds))
        arrays = {k for k in kinds - nested if k is not np.ndarray and not issubclass(k, _SCALARS)}
        for item in (item for item in items if type(item) in arrays) if arrays else ():
            if adopt(item, may_download=may_download).device != "cpu" and not may_download:
                return True
        if not nested:
            break
        items = [item for inner in items if type(inner) in nested for item in inner]
    return False


def _is_nested(kind: type) -> bool:
    return issubclass(kind, Sequence) and not issubclass(kind, _FLAT_SEQUENCES)


def _borrow_by_interface(x: Any, interface: dict[str, Any]) -> _core.Strided:
    if interface.get("mask") is not None:
        raise TypeError("gpured would lose this array's mask; pass its data, and where=")
    layout = interface["shape"], interface.get("strides"), np.dtype(interface["typestr"])
    borrowed = _core.borrow_gpu_memory(x, interface["data"], *layout)
    resolve_device(borrowed.device)  # If we cannot use that GPU, this says why.
    if stream := interface.get("stream"):
        # The interface promises its stream for as long as the array; Numba's can be held alone.
        _core.move_home(borrowed, stream, getattr(x, "stream", x))
    return borrowed


def adopt(
    x: Any, dtype: DType | None = None, *, copy: bool | None = None, may_download: bool = False
) -> Data:
    """The elements of `x`, where they lie, and with no copy if they have memory to share.

    `dtype` and `copy` are as for `np.asarray`, and apply only to what NumPy has to convert.
    """
    if isinstance(x, _core.Strided):
        return x
    if isinstance(x, np.ndarray):
        if _is_masked(x):
            raise TypeError(
                "gpured would lose the mask of a masked array; "
                "pass x.filled(value), or x.data with where=~x.mask"
            )
        return np.asarray(x)
    if _is_tabular(x):
        x = _without_nulls(x)
    if library := library_of(x):
        return library.adopt(x)
    if interface := getattr(x, "__cuda_array_interface__", None):
        return _borrow_by_interface(x, interface)
    if _is_labelled(x):
        return adopt(x.data, dtype, copy=copy, may_download=may_download)
    if package_of(x) == "dask" and copy is not False:
        return adopt(x.compute())  # Its __array__ would drop masks, and download.
    if _is_nested(type(x)) and _must_stay_on_gpu(x, may_download):
        if copy is False:
            raise ValueError("copy=False, but the items of a sequence have to be stacked")
        items: list[Any] = [adopt(item, dtype) for item in x]
        return np.stack(items)
    convert = functools.partial(np.array, x, dtype, copy=copy, subok=True)
    return adopt(convert() if may_download else _core.without_downloads(convert))


def as_data(x: Any, dtype: DType | None = None) -> Data:
    """`adopt` for an operand, which may not mean more than its elements, nor be a Dask array."""
    if type(x) is np.ndarray or isinstance(x, _core.Strided):
        return x
    if package_of(x) in ("torch", "cupy", "jax") and (library := library_of(x)):
        return library.adopt(x)  # The checks below would show in a small call's time.
    if _is_labelled(x):
        if _is_masked(x.data) or package_of(x.data) == "dask":
            raise TypeError("this xarray object holds a masked or a Dask array; pass x.data")
        return as_data(x.data)
    if package_of(x) in ("gpured", "dask") or (redefines_numpy(x) and not _is_tabular(x)):
        raise UnsupportedInputError(
            f"gpured would lose what a {type(x).__name__} holds besides its elements; "
            "pass an ndarray, and any mask as where="
        )
    return adopt(x, dtype)

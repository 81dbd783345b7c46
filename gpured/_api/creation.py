"""The functions that make an Array, or turn one into an ndarray."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpured import _core
from gpured._api.array import Array
from gpured._base.devices import resolve_device
from gpured._base.dtypes import DType, as_dtype, supported
from gpured._eval.elementwise import assign
from gpured._memory.interop import adopt, is_array
from gpured._memory.libraries import is_lazy_view
from gpured._trace.expr import Expr

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpured._core import _ShapeLike as ShapeLike


def _evaluate(expr: Expr, dtype: DType | None, device: str | None) -> Array:
    if device is not None:
        result = empty(expr.shape, expr.dtype if dtype is None else dtype, device=device)
        assign(result, expr)
        return result
    values = expr.compute()
    if isinstance(values, (np.ndarray, np.generic)):
        values = _core.from_numpy(np.asarray(values), True)
    return asarray(values, dtype)


def asarray(
    obj: Any, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Array:
    """`obj` as an Array, sharing its memory where it can.

    With `device=None` the data stays where it is. `copy=True` always copies, and `copy=False`
    raises a ValueError if a copy is needed.

    >>> gr.asarray([1, 2, 3], "float32")
    Array([1., 2., 3.], dtype=float32, device='cpu')
    """
    wanted = None if dtype is None else supported(dtype)
    device = None if device is None else resolve_device(device)
    if copy is False and (isinstance(obj, Expr) or is_lazy_view(obj)):
        raise ValueError("copy=False, but the values are lazy and have yet to be stored")
    if isinstance(obj, Expr):
        return _evaluate(obj, wanted, device)
    x: Any = adopt(obj, wanted, copy=False if copy is False else None, may_download=device == "cpu")
    wanted = supported(x.dtype) if wanted is None else wanted
    device = device or x.device
    if not copy and device == x.device and wanted == x.dtype:
        if isinstance(x, Array):
            x._library = None  # Its results are Arrays from now on.
            return x
        if x.flags.aligned:
            is_lent = is_array(obj) or (hasattr(obj, "__array__") and not np.isscalar(obj))
            return _core.from_numpy(x, x.flags.owndata and not is_lent)
    if copy is False:
        raise ValueError(f"copy=False, but a copy is needed to make aligned {wanted} on {device}")

    if wanted != x.dtype:
        x = x.astype(wanted)
        if device == x.device:
            return x if isinstance(x, Array) else _core.from_numpy(x, True)
    result = _core.empty_like(x, wanted, device)
    _core.transfer(result, x)
    return result


def to_device(obj: Any, device: str | None = None, *, copy: bool | None = None) -> Array:
    """`obj` as an Array on that device, or on the default one.

    Data that is there already is shared, not copied. So writing to `to_device(ndarray)` changes
    the ndarray on the CPU, and not on a GPU: pass `copy=True` to get a copy on both.
    `copy=False` raises a ValueError if a copy is needed.

    >>> gr.to_device([1, 2, 3], "cpu")
    Array([1, 2, 3], dtype=int64, device='cpu')
    """
    return asarray(obj, device=resolve_device(device), copy=copy)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An Array that shares the memory of any object with a `__dlpack__` method.

    >>> gr.from_dlpack(np.arange(3))
    Array([0, 1, 2], dtype=int64, device='cpu')
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__ method: use gr.asarray")
    return asarray(x, device=device, copy=copy)


def asnumpy(obj: Any) -> np.ndarray[Any, Any]:
    """`obj` as an ndarray, 0-d for a scalar. Data on a GPU is waited for and downloaded.

    >>> gr.asnumpy(gr.ones(2))
    array([1., 1.])
    """
    if isinstance(obj, np.ndarray):
        return obj
    return _core.asnumpy(adopt(obj.compute() if isinstance(obj, Expr) else obj, may_download=True))


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An uninitialised Array, of float64 and on the default device unless told otherwise."""
    return _core.empty(shape, supported(dtype), resolve_device(device))


def full(
    shape: ShapeLike, fill_value: Any, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """An Array filled with `fill_value`, whose dtype it takes unless told otherwise.

    >>> gr.full((1, 2), 7, device="cpu")
    Array([[7, 7]], dtype=int64, device='cpu')
    """
    result = empty(shape, adopt(fill_value).dtype if dtype is None else dtype, device=device)
    assign(result, fill_value)
    return result


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An Array of zeros. The arguments are those of `empty`."""
    return full(shape, 0, as_dtype(dtype), device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An Array of ones. The arguments are those of `empty`."""
    return full(shape, 1, as_dtype(dtype), device=device)


def broadcast_to(array: Any, shape: ShapeLike) -> Array:
    """A read-only view of `array` with the given shape.

    >>> gr.broadcast_to([1, 2], (3, 2)).strides
    (0, 8)
    """
    return asarray(array)._broadcast(shape)

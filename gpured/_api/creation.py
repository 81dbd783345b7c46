"""The functions that make an Array, or turn one into an ndarray."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpured import _core
from gpured._api.array import Array
from gpured._base.devices import resolve_device
from gpured._eval.elementwise import assign
from gpured._memory import interop as _interop
from gpured._memory import transfer as _transfer
from gpured._memory.interop import Data
from gpured._trace.expr import Expr

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpured._core import _ShapeLike as ShapeLike


def _can_share(x: Data) -> bool:
    return isinstance(x, Array) or (x.dtype.isnative and x.flags.aligned)


def _evaluate(expr: Expr, dtype: np.dtype[Any] | None, device: str | None) -> Array:
    if device is None:
        return asarray(expr.compute(), dtype)
    result = empty(expr.shape, expr.dtype if dtype is None else dtype, device=device)
    assign(result, expr)
    return result


def asarray(
    obj: Any, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Array:
    """`obj` as an Array, sharing its memory where it can.

    With `device=None` the data stays where it is. `copy=True` always copies, and `copy=False`
    raises a ValueError if a copy is needed.

    >>> gr.asarray([1, 2, 3], "float32")
    Array([1., 2., 3.], dtype=float32, device='cpu')
    """
    wanted = None if dtype is None else _transfer.native(np.dtype(dtype))
    device = None if device is None else resolve_device(device)
    if copy is False and (isinstance(obj, Expr) or _interop.is_lazy_view(obj)):
        raise ValueError("copy=False, but the values are lazy and have yet to be stored")
    if isinstance(obj, Expr):
        return _evaluate(obj, wanted, device)
    if isinstance(obj, np.ndarray) and hasattr(obj, "mask"):
        raise TypeError("an Array has no mask: pass x.filled(value), or x.data with where=~x.mask")

    if _interop.is_array(obj):
        x = _interop.adopt(obj)
    else:
        x = np.asarray(obj, wanted, copy=False if copy is False else None)
    wanted = _transfer.native(x.dtype) if wanted is None else wanted
    device = device or x.device
    if not copy and device == x.device and wanted == x.dtype and _can_share(x):
        if isinstance(x, np.ndarray):
            return _core.from_numpy(x)
        x._library = None  # Its results are Arrays from now on.
        return x
    if copy is False:
        raise ValueError(f"copy=False, but a copy is needed to make aligned {wanted} on {device}")

    if wanted != _transfer.native(x.dtype):
        x = x.astype(wanted)
        if device == x.device:
            return asarray(x)
    result = _transfer.empty_like(x, wanted, device, x)
    _transfer.transfer(result, x)
    return result


def to_device(obj: Any, device: str | None = None) -> Array:
    """`obj` as an Array on that device, or on the default one.

    >>> gr.to_device([1, 2, 3], "cpu")
    Array([1, 2, 3], dtype=int64, device='cpu')
    """
    return asarray(obj, device=resolve_device(device))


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
    return _transfer.asnumpy(_interop.adopt(obj.compute() if isinstance(obj, Expr) else obj))


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An uninitialised Array, of float64 and on the default device unless told otherwise."""
    return _core.empty(shape, _transfer.native(np.dtype(dtype)), resolve_device(device))


def full(
    shape: ShapeLike, fill_value: Any, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """An Array filled with `fill_value`, whose dtype it takes unless told otherwise.

    >>> gr.full((1, 2), 7, device="cpu")
    Array([[7, 7]], dtype=int64, device='cpu')
    """
    result = empty(
        shape, _interop.adopt(fill_value).dtype if dtype is None else dtype, device=device
    )
    assign(result, fill_value)
    return result


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An Array of zeros. The arguments are those of `empty`."""
    return full(shape, 0, np.dtype(dtype), device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An Array of ones. The arguments are those of `empty`."""
    return full(shape, 1, np.dtype(dtype), device=device)


def broadcast_to(array: Any, shape: ShapeLike) -> Array:
    """A read-only view of `array` with the given shape.

    >>> gr.broadcast_to([1, 2], (3, 2)).strides
    (0, 8)
    """
    return asarray(array)._broadcast(shape)

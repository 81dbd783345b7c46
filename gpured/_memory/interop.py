"""Taking in other libraries' arrays with no copy, and handing results back as theirs."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._memory.export import DL_CUDA_DEVICES, DL_VERSION, LEGACY_STREAM, dl_device_of

if TYPE_CHECKING:
    from gpured._api.array import Array

Data: TypeAlias = "Array | np.ndarray[Any, Any]"


class Library:
    """A producer of DLPack tensors. With no more known of it, its results are Arrays."""

    def __init__(self, array_type: type) -> None:
        table = getattr(array_type, "__dlpack_c_exchange_api__", None)
        self._table = table if _core.is_exchange_table(table) else None

    def current_stream(self, ordinal: int) -> tuple[int, object]:
        """The stream that the library is working on, and whatever keeps that alive."""
        return (_core.stream_by_table(self._table, ordinal) if self._table else 0), None

    def borrow(self, obj: Any) -> Array:
        if self._table:
            return _core.import_by_table(self._table, obj)
        kind, ordinal = obj.__dlpack_device__()
        on_gpu = kind in DL_CUDA_DEVICES
        stream = self.current_stream(ordinal)[0] or LEGACY_STREAM if on_gpu else None
        try:
            capsule = obj.__dlpack__(stream=stream, max_version=DL_VERSION)
        except TypeError:  # It predates DLPack 1.0.
            capsule = obj.__dlpack__(stream=stream)
        return _core.import_capsule(capsule)

    def follow(self, x: Array) -> None:
        """Puts work on `x`, which is on a GPU, on the stream that is current now."""
        _core.move_home(x, *self.current_stream(dl_device_of(x.device)[1]))

    def wrap(self, result: Array) -> Any:
        return result


class _Torch(Library):
    def current_stream(self, ordinal: int) -> tuple[int, object]:
        if self._table:
            return super().current_stream(ordinal)
        stream = sys.modules["torch"].cuda.current_stream(ordinal)
        return stream.cuda_stream, stream

    def borrow(self, obj: Any) -> Array:
        if obj.requires_grad:
            raise TypeError(
                "gpured has no autograd, and this tensor requires grad: pass x.detach()"
            )
        if obj.layout != sys.modules["torch"].strided:
            raise TypeError(f"gpured reads dense tensors, not {obj.layout}: pass x.to_dense()")
        if not is_lazy_view(obj):
            return super().borrow(obj)
        copy = super().borrow(obj.resolve_conj().resolve_neg())
        copy._forbid_writes()  # They would not reach the tensor.
        return copy

    def wrap(self, result: Array) -> Any:
        return sys.modules["torch"].from_dlpack(result)


class _CuPy(Library):
    def current_stream(self, ordinal: int) -> tuple[int, object]:
        stream = sys.modules["cupy"].cuda.get_current_stream(ordinal)
        return stream.ptr, stream

    def wrap(self, result: Array) -> Any:
        if result.device == "cpu":
            return result._numpy() if result.ndim else _core.read_scalar(result)
        return sys.modules["cupy"].from_dlpack(result)


class _Jax(Library):
    def borrow(self, obj: Any) -> Array:
        x = super().borrow(obj)
        x._forbid_writes()  # Its arrays are immutable, which its capsules cannot say.
        return x

    def wrap(self, result: Array) -> Any:
        return sys.modules["jax"].numpy.from_dlpack(result)


@functools.lru_cache(maxsize=256)
def _library_for(array_type: type) -> Library | None:
    if not hasattr(array_type, "__dlpack__"):
        return None
    known = {"torch": _Torch, "cupy": _CuPy, "jax": _Jax, "jaxlib": _Jax}
    packages = (base.__module__.partition(".")[0] for base in array_type.__mro__)
    return next((known[name] for name in packages if name in known), Library)(array_type)


def _library_of(obj: object) -> Library | None:
    array_type: type = type(obj)
    return _library_for(array_type)


def _borrow_by_interface(obj: Any, interface: dict[str, Any]) -> Array:
    if interface.get("mask") is not None:
        raise TypeError("gpured would lose this array's mask; pass a plain array, and where=")
    layout = interface["shape"], interface.get("strides"), np.dtype(interface["typestr"])
    x = _core.borrow_gpu_memory(obj, interface["data"], *layout)
    if stream := interface.get("stream"):
        # The interface promises its stream for as long as the array; Numba's can be held alone.
        _core.move_home(x, stream, getattr(obj, "stream", obj))
    return x


def is_lazy_view(obj: Any) -> bool:
    """Whether `obj` is a torch view whose memory lacks its conjugation or negation."""
    return isinstance(_library_of(obj), _Torch) and (obj.is_conj() or obj.is_neg())


def is_array(obj: object) -> bool:
    return (
        isinstance(obj, (np.ndarray, _core.Strided))
        or _library_of(obj) is not None
        or hasattr(obj, "__cuda_array_interface__")
    )


def adopt(obj: Any) -> Data:
    """`obj` as an ndarray or an Array, where it lies. Only `is_lazy_view`s and lists are copied."""
    if isinstance(obj, np.ndarray):
        return np.asarray(obj)
    if isinstance(obj, _core.Strided):
        return obj  # type: ignore[return-value]
    if library := _library_of(obj):
        x = library.borrow(obj)
        x._library = library
    elif interface := getattr(obj, "__cuda_array_interface__", None):
        x = _borrow_by_interface(obj, interface)
    else:
        return np.asarray(obj)
    if x.device != "cpu":
        resolve_device(x.device)  # If we cannot use that GPU, this says why.
        if library:
            library.follow(x)
    return x

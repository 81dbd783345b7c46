"""Borrowing other libraries' arrays by DLPack, and handing results back as theirs."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._base.packages import package_defining
from gpured._core import Strided

_DL_VERSION = (1, 1)
_DL_GPUS = (2, 13)  # CUDA memory, and managed memory.
_LEGACY_STREAM = 1


class Library:
    """A producer of DLPack tensors. With no more known of it, its results are Arrays."""

    def __init__(self, array_type: type) -> None:
        table = getattr(array_type, "__dlpack_c_exchange_api__", None)
        self._table = table if _core.is_exchange_table(table) else None

    def current_stream(self, ordinal: int) -> tuple[int, object]:
        """The stream that the library is working on, and whatever keeps that alive."""
        return (_core.stream_by_table(self._table, ordinal) if self._table else 0), None

    def _borrow(self, obj: Any) -> Strided:
        if self._table:
            return _core.import_by_table(self._table, obj)
        stream = None
        if hasattr(obj, "__dlpack_device__"):
            kind, ordinal = obj.__dlpack_device__()
            if kind in _DL_GPUS:
                stream = self.current_stream(ordinal)[0] or _LEGACY_STREAM
        try:
            capsule = obj.__dlpack__(stream=stream, max_version=_DL_VERSION)
        except TypeError:  # It predates DLPack 1.0.
            capsule = obj.__dlpack__(stream=stream)
        return _core.import_capsule(capsule)

    def adopt(self, obj: Any) -> Strided | np.ndarray[Any, Any]:
        x = self._borrow(obj)
        x._library = self
        if x.device != "cpu":
            resolve_device(x.device)  # If we cannot use that GPU, this says why.
            self.follow(x)
        return x

    def follow(self, x: Strided) -> None:
        """Puts work on `x`, which is on a GPU, on the stream that is current now."""
        _core.move_home(x, *self.current_stream(x.__dlpack_device__()[1]))

    def wrap(self, result: Strided) -> Any:
        return result


def _check_tensor(torch: Any, tensor: Any) -> Any:
    """Refuses a tensor that is more than the elements in its storage, and returns that storage."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "gpured has no autograd, and this tensor requires grad: "
            "pass x.detach(), or call it under torch.no_grad()"
        )
    if tensor.is_nested:
        raise TypeError("gpured cannot read a nested tensor: pass each of x.unbind()")
    if tensor.layout is not torch.strided:
        raise TypeError(f"gpured reads dense tensors, not {tensor.layout}: pass x.to_dense()")
    try:
        storage = tensor.untyped_storage()
        has_memory = storage.device.type != "meta" and (storage.data_ptr() or not tensor.numel())
    except RuntimeError:
        has_memory = False
    if not has_memory:
        raise TypeError(
            f"this {type(tensor).__name__} has no storage to read: it is meta, fake, freed, or a "
            "wrapper such as a DTensor, a masked tensor or an argument under torch.func; "
            "pass an ordinary tensor, and any mask as where="
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError("gpured has no autograd, and would drop this tangent: pass x.detach()")
    return storage


class _Torch(Library):
    def current_stream(self, ordinal: int) -> tuple[int, object]:
        if self._table:
            return super().current_stream(ordinal)
        stream = sys.modules["torch"].cuda.current_stream(ordinal)
        return stream.cuda_stream, stream

    def _borrow(self, obj: Any) -> Strided:
        torch = sys.modules["torch"]
        storage = _check_tensor(torch, obj)
        if obj.is_conj() or obj.is_neg():
            copy = self._borrow(obj.detach().resolve_conj().resolve_neg())
            copy._forbid_writes()  # They would not reach the tensor.
            return copy
        x = super()._borrow(obj.detach() if obj.requires_grad else obj)
        if x.size and x._end > storage.data_ptr() + storage.nbytes():
            raise TypeError("this tensor's storage has been resized, and is too small for it")
        # Autograd can tell that a tensor it saved has changed only by the version counter.
        x._on_write(torch.autograd.graph.increment_version, obj)
        return x

    def wrap(self, result: Strided) -> Any:
        return sys.modules["torch"].from_dlpack(result)


class _CuPy(Library):
    def current_stream(self, ordinal: int) -> tuple[int, object]:
        stream = sys.modules["cupy"].cuda.get_current_stream(ordinal)
        return stream.ptr, stream

    def wrap(self, result: Strided) -> Any:
        if result.device == "cpu":
            return _core.asnumpy(result) if result.ndim else _core.read_scalar(result)
        return sys.modules["cupy"].from_dlpack(result)


class _Jax(Library):
    def _borrow(self, obj: Any) -> Strided:
        if isinstance(obj, sys.modules["jax"].core.Tracer):
            raise TypeError(
                "gpured needs data, and under jax.jit, vmap or grad an array is only a tracer; "
                "call gpured outside the transformed function, or through jax.pure_callback"
            )
        x = super()._borrow(obj)
        x._forbid_writes()  # Its arrays are immutable, which its capsules cannot say.
        return x

    def wrap(self, result: Strided) -> Any:
        return sys.modules["jax"].numpy.from_dlpack(result)


class _Arrow(Library):
    def adopt(self, obj: Any) -> Strided | np.ndarray[Any, Any]:
        values = np.asarray(obj).view()  # Its __dlpack__ knows no bools, dates or dictionaries.
        values.flags.writeable = False
        return _core.from_numpy(values) if _core.dtype_id(values.dtype) >= 0 else values


_KNOWN = {"torch": _Torch, "cupy": _CuPy, "jax": _Jax, "pyarrow": _Arrow}
_UNKNOWN = Library(object)


@functools.lru_cache(maxsize=256)
def _library_for(array_type: type) -> Library | None:
    if not hasattr(array_type, "__dlpack__"):
        return None
    return _KNOWN.get(package_defining(array_type), Library)(array_type)


def library_of(obj: object) -> Library | None:
    """Whose array `obj` is, if it speaks DLPack."""
    array_type: type = type(obj)
    if library := _library_for(array_type):
        return library
    # A wrapper that forwards every attribute may hold more than the elements, such as units.
    is_own = "__dlpack__" in getattr(obj, "__dict__", ()) or not hasattr(obj, "__array__")
    return _UNKNOWN if is_own and hasattr(obj, "__dlpack__") else None


def is_lazy_view(obj: Any) -> bool:
    """Whether `obj` is a torch view whose memory lacks its conjugation or negation."""
    return isinstance(library_of(obj), _Torch) and (obj.is_conj() or obj.is_neg())

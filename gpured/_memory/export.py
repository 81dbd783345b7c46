"""Lending an Array to another library: DLPack and the CUDA array interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._memory import transfer as _transfer

if TYPE_CHECKING:
    from gpured._api.array import Array

DL_VERSION = (1, 1)
DL_CPU, DL_CUDA = 1, 2
DL_CUDA_DEVICES = (DL_CUDA, 13)  # The other is managed memory.
LEGACY_STREAM = 1


def dl_device_of(device: str) -> tuple[int, int]:
    return (DL_CPU, 0) if device == "cpu" else (DL_CUDA, int(device.removeprefix("cuda:")))


def _device_named(dl_device: tuple[int, int]) -> str:
    kind, ordinal = dl_device
    if kind not in (DL_CPU, DL_CUDA):
        raise BufferError(f"an Array cannot be exported to DLPack device {dl_device}")
    return "cpu" if kind == DL_CPU else resolve_device(f"cuda:{ordinal}")


def _reason_to_copy(x: Array, device: str, versioned: bool) -> str | None:
    steps = [stride for extent, stride in zip(x.shape, x.strides, strict=True) if extent > 1]
    if device != x.device:
        return f"it is on {x.device}"
    if any(step < 0 for step in steps):
        return "it has negative strides"  # Some releases of torch abort on them.
    if any(step % x.itemsize for step in (x._address, *steps)):
        return "its elements are not aligned to their size"
    if not x._writable and not versioned:
        return "it is read-only, and the consumer cannot be told so"
    return None


def to_dlpack(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    device = x.device if dl_device is None else _device_named(dl_device)
    if stream == 0 or (stream or 0) < -1:
        raise ValueError(f"DLPack has no stream {stream}: the default stream is 1")
    versioned = max_version is not None and max_version[0] >= DL_VERSION[0]
    reason = _reason_to_copy(x, device, versioned)
    if reason and copy is False:
        raise BufferError(f"this Array cannot be exported without a copy: {reason}")
    if reason or copy:
        x, original = _transfer.empty_like(x, x.dtype, device, x), x
        _transfer.transfer(x, original)
    if device != "cpu":
        _core.share(x, LEGACY_STREAM if stream is None else stream)
    return _core.export_capsule(x, versioned, bool(reason or copy))


def cuda_array_interface(x: Array) -> dict[str, Any]:
    if x.device == "cpu":
        raise AttributeError("an Array on the CPU has no __cuda_array_interface__")
    _core.share(x, None)  # Some consumers ignore the interface's stream, so this waits.
    return {
        "version": 3,
        "shape": x.shape,
        "strides": None if _transfer.is_contiguous(x) else x.strides,
        "typestr": x.dtype.str,
        "data": (x._address if x.size else 0, not x._writable),
        "stream": None,
    }

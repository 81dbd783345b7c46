"""Which devices there are, and their queues and memory."""

import functools
import os
import re
import sys
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.packages import package_of
from gpured._core import DeviceError


class Build(NamedTuple):
    """What the kernels were compiled by, and for: `90` is machine code and `75ptx` is PTX."""

    cuda_release: str
    targets: tuple[str, ...]

    def is_native_on(self, capability: int) -> bool:
        native = (int(target) for target in self.targets if target.isdigit())
        return any(capability // 10 * 10 <= target <= capability for target in native)

    def runs_on(self, capability: int) -> bool:
        ptx = (int(target[:-3]) for target in self.targets if target.endswith("ptx"))
        return self.is_native_on(capability) or any(target <= capability for target in ptx)


class Gpu(NamedTuple):
    model: str
    capability: int
    multiprocessors: int
    problem: str | None


@functools.cache
def build() -> Build:
    with open(os.path.join(_core.kernel_folder(), "targets.txt"), encoding="ascii") as record:
        release, *targets = record.read().split()
    return Build(release, tuple(targets))


def driver_release() -> str:
    major, rest = divmod(_core.driver_version(), 1000)
    return f"{major}.{rest // 10}"


def how_to_get_native_code(capability: int | str) -> str:
    return (
        f"for native code, reinstall with GPURED_CUDA_ARCHS={capability} "
        "and pip's --force-reinstall --no-cache-dir"
    )


def _problem_with(capability: int) -> str | None:
    release, targets = build()
    if not build().runs_on(capability):
        return (
            f"this build has no code for sm_{capability} (it has: {' '.join(targets) or 'none'}); "
            f"reinstall with GPURED_CUDA_ARCHS={capability}, which must be 75 or more"
        )
    major, _, minor = release.partition(".")
    too_old = f"the NVIDIA driver is too old: it runs CUDA {driver_release()}, and this build"
    if _core.driver_version() < 1000 * int(major):
        return f"{too_old} needs CUDA {major}"
    is_too_old_for_ptx = _core.driver_version() < 1000 * int(major) + 10 * int(minor or 0)
    if is_too_old_for_ptx and not build().is_native_on(capability):
        return f"{too_old}'s PTX needs CUDA {release}; {how_to_get_native_code(capability)}"
    return None


@functools.cache
def gpus() -> dict[str, Gpu]:
    """Every GPU, usable or not. Raises a DeviceError that says why, if there is none."""
    return {
        f"cuda:{ordinal}": Gpu(model, capability, multiprocessors, _problem_with(capability))
        for ordinal, (model, capability, multiprocessors) in enumerate(_core.gpus())
    }


def devices() -> list[str]:
    """The usable devices: `["cpu", "cuda:0", ...]`.

    `python -m gpured info` says why a GPU is not among them.

    >>> gr.devices()[0]
    'cpu'
    """
    try:
        return ["cpu", *(name for name, gpu in gpus().items() if not gpu.problem)]
    except DeviceError:
        return ["cpu"]


def default_device() -> str:
    """`GPURED_DEVICE` if that is set, else the first GPU, else `"cpu"`."""
    if chosen := os.environ.get("GPURED_DEVICE"):
        return _known_device(chosen, "GPURED_DEVICE")
    return devices()[:2][-1]


@functools.cache
def _known_device(name: str, source: str) -> str:
    if name == "cpu":
        return name
    match = re.fullmatch(r"cuda(?::([0-9]{1,9}))?", name)
    if not match:
        raise ValueError(f"{source} must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    device = f"cuda:{int(match[1] or 0)}"
    try:
        found = gpus()
        problem = found[device].problem if device in found else f"the GPUs are {', '.join(found)}"
    except DeviceError as error:
        problem = str(error)
    if problem:
        raise DeviceError(f"{source}={name!r} cannot be used: {problem}")
    return device


def _name_of(device: Any) -> str:
    """The name of a device of torch, CuPy or JAX."""
    package = package_of(device)
    if package == "torch" and isinstance(device, sys.modules["torch"].device):
        cuda = sys.modules["torch"].cuda
        if str(device) == "cuda" and cuda.is_initialized():
            return f"cuda:{cuda.current_device()}"
        return "cpu" if device.type == "cpu" else str(device)
    if package == "cupy" and hasattr(device, "id"):
        return f"cuda:{device.id}"
    if package == "jax" and hasattr(device, "platform"):
        return f"cuda:{device.local_hardware_id}" if device.platform == "gpu" else device.platform
    raise TypeError(
        f"device must be a string such as 'cpu' or 'cuda:0', or a device of torch, CuPy or JAX, "
        f"not {device!r}"
    )


def resolve_device(device: Any) -> str:
    """A user's `device=` as a name from `devices()`."""
    if device is None:
        return default_device()
    return _known_device(device if isinstance(device, str) else _name_of(device), "device")


# Pinning takes longer than a copy, so a streamed call leaves its buffers here for the next.
idle_staging_buffers: dict[str, list[_core.StagingBuffer]] = {}


class MemoryInfo(NamedTuple):
    """Bytes that gpured has allocated on one device."""

    in_use: int
    cached: int
    peak: int


def synchronize(device: str | None = None) -> None:
    """Waits for all work that is queued on the device."""
    _core.synchronize(resolve_device(device))


def memory_info(device: str | None = None) -> MemoryInfo:
    """The bytes `in_use` by arrays and scratch, those `cached` for reuse, and the `peak` in use.

    On the CPU it counts every `Array` whose memory gpured allocated, and no ndarray.
    """
    return MemoryInfo(*_core.memory_usage(resolve_device(device)))


def free_cached_memory(device: str | None = None) -> None:
    """Waits for the device, gives the cached memory back to the driver, and restarts `peak`."""
    synchronize(device)
    idle_staging_buffers.pop(resolve_device(device), None)
    _core.trim_memory(resolve_device(device))

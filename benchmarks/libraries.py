"""How gpured and each peer takes a case's operands, runs it, and waits for the result."""

import importlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpured as gr
from benchmarks import namespaces
from benchmarks.case import Case, Function
from benchmarks.data import views

Call = Callable[[], Any]


class Library:
    """As it stands, a host library that runs only the cases which name it."""

    namespace: Any = None
    gives_answers = True

    def __init__(self, name: str, device: str) -> None:
        self.name, self.device = name, device
        self.module = self.load()

    def load(self) -> Any:
        return importlib.import_module(self.name)

    def function(self, case: Case) -> Function | None:
        if self.name in case.peers:
            return partial(case.peers[self.name], self.module)
        return partial(case.formula, self.namespace) if case.formula and self.namespace else None

    def bind(self, function: Function, case: Case, arrays: list[Any]) -> Call:
        return partial(function, *views(case, map(self.convert, arrays)))

    def convert(self, array: Any) -> Any:
        return array

    def wait(self, result: Any) -> None:
        pass

    def restart_peak(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")

    def peak(self) -> int:
        """The most bytes of the device's memory held since `restart_peak`."""
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


class Gpured(Library):
    def load(self) -> Any:
        gr.empty(1, device=self.device)  # Starts the context, which no first call should pay for.
        return gr

    def function(self, case: Case) -> Function | None:
        return case.ours

    def bind(self, function: Function, case: Case, arrays: list[Any]) -> Call:
        if case.takes_arrays:
            arrays = [gr.asarray(array, device=self.device) for array in arrays]
        return super().bind(function, case, arrays)

    def convert(self, array: Any) -> Any:
        return array if self.device == "cpu" else gr.asarray(array, device=self.device)

    def wait(self, result: Any) -> None:
        if self.device != "cpu":
            gr.synchronize(self.device)

    def restart_peak(self) -> None:
        if self.device == "cpu":
            super().restart_peak()
        else:
            gr.free_cached_memory(self.device)

    def peak(self) -> int:
        return super().peak() if self.device == "cpu" else int(gr.memory_info(self.device).peak)


class Unedited(Gpured):
    """Plain NumPy code, given gr.Arrays."""

    def function(self, case: Case) -> Function | None:
        return Library.function(self, case)


class Numpy(Library):
    def load(self) -> Any:
        self.namespace = namespaces.numpy_like(np, namespaces.logsumexp)
        return np


class Cupy(Library):
    def load(self) -> Any:
        cupy = super().load()
        cupy.cuda.Device(ordinal(self.device)).use()
        special = importlib.import_module("cupyx.scipy.special")
        self.namespace = namespaces.numpy_like(cupy, special.logsumexp)
        return cupy

    def convert(self, array: Any) -> Any:
        return self.module.asarray(array)

    def wait(self, result: Any) -> None:
        self.module.cuda.runtime.deviceSynchronize()


class Torch(Library):
    def load(self) -> Any:
        torch: Any = importlib.import_module("torch")
        torch.cuda.set_device(self.device)
        self.namespace = namespaces.torch_like(torch)
        return torch

    def convert(self, array: Any) -> Any:
        return self.module.as_tensor(array, device=self.device)

    def wait(self, result: Any) -> None:
        self.module.cuda.synchronize()

    def restart_peak(self) -> None:
        self.module.cuda.empty_cache()
        self.module.cuda.reset_peak_memory_stats()

    def peak(self) -> int:
        return int(self.module.cuda.max_memory_allocated())


class TorchCompile(Torch):
    def bind(self, function: Function, case: Case, arrays: list[Any]) -> Call:
        self.module.compiler.reset()  # Cases share code, and would reach the limit on recompiles.
        return super().bind(self.module.compile(function, dynamic=False), case, arrays)


class JaxJit(Library):
    def load(self) -> Any:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax: Any = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        special = importlib.import_module("jax.scipy.special")
        self.namespace = namespaces.numpy_like(jax.numpy, special.logsumexp)
        self._device = jax.devices("gpu")[ordinal(self.device)]
        return jax

    def bind(self, function: Function, case: Case, arrays: list[Any]) -> Call:
        # JAX has no views: a slice is free only inside the compiled function.
        compiled = self.module.jit(lambda *whole: function(*views(case, whole)))
        return partial(compiled, *self.module.block_until_ready([*map(self.convert, arrays)]))

    def convert(self, array: Any) -> Any:
        shared = array if isinstance(array, np.ndarray) else self.module.numpy.from_dlpack(array)
        return self.module.device_put(shared, self._device)

    def wait(self, result: Any) -> None:
        self.module.block_until_ready(result)


class Cub(Torch):
    def load(self) -> Any:
        return importlib.import_module("benchmarks.cub").Cub(self.device)

    def convert(self, array: Any) -> Any:
        return array

    def wait(self, result: Any) -> None:
        self.module.wait()


CPU_PEERS = {
    "unedited": Unedited,
    "numpy": Numpy,
    "bottleneck": Library,
    "numexpr": Library,
    "numbagg": Library,
}
GPU_PEERS = {
    "unedited": Unedited,
    "cupy": Cupy,
    "torch": Torch,
    "jax.jit": JaxJit,
    "torch.compile": TorchCompile,
    "cub": Cub,
}


def ordinal(device: str) -> int:
    return int(device.partition(":")[2])


def use_empty_compiler_caches() -> tempfile.TemporaryDirectory[str]:
    """So that a first call costs what it does on a new machine. Lasts as long as the result."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    for name in ("GPURED", "CUPY", "TORCHINDUCTOR", "TRITON"):
        os.environ.setdefault(f"{name}_CACHE_DIR", os.path.join(folder.name, name))
    return folder

"""Compiles cub.cu with nvcc, and calls it on torch's tensors."""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch


class Cub:
    def __init__(self, device: str) -> None:
        torch.cuda.set_device(device)
        self.device = device
        major, minor = torch.cuda.get_device_capability(device)
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_suffix(".cu"), f"{folder}/cub.so"
            flags = f"-O2 -std=c++17 -arch=sm_{major}{minor} -shared -Xcompiler -fPIC".split()
            subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
            self.library = ctypes.CDLL(library)

    def by_key(self, keys: Any, values: Any, n_runs: int) -> tuple[Any, Any]:
        """Is told the number of runs, so that it need not wait for it as gpured does."""
        run_keys, sums, count = keys.new_empty(n_runs), values.new_empty(n_runs), keys.new_empty(1)
        self._call(self.library.by_key, [keys, values, run_keys, sums, count], len(values))
        return run_keys, sums

    def by_segment(self, offsets: Any, values: Any) -> Any:
        sums = values.new_empty(len(offsets) - 1)
        self._call(self.library.by_segment, [offsets, values, sums], len(sums))
        return sums

    def scan(self, name: str, values: Any) -> Any:
        results = torch.empty_like(values)
        self._call(getattr(self.library, f"scan_{name}"), [values, results], len(values))
        return results

    def wait(self) -> None:
        torch.cuda.synchronize()

    def _call(self, function: Any, tensors: list[Any], n: int) -> None:
        size = ctypes.c_size_t()
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
        arguments = [ctypes.byref(size), *pointers, ctypes.c_int64(n)]
        status = function(None, *arguments)
        scratch = torch.empty(size.value, dtype=torch.uint8, device=self.device)
        if status := status or function(ctypes.c_void_p(scratch.data_ptr()), *arguments):
            raise RuntimeError(f"CUB failed with status {status}")

"""python -m gpured [info | check]"""

import argparse
import os
import platform
import sys
import time

import numpy as np

import gpured as gr
from gpured import _check, _core
from gpured._base import compiling as _compiling
from gpured._base import devices as _devices


def demonstrate() -> None:
    """Runs a fused reduction on the default device, and checks it against NumPy."""
    a = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
    x = gr.to_device(a)
    print(f"x is a {a.shape[0]} x {a.shape[1]} array of {x.dtype} on {x.device}")
    print("gr.sum(np.cos, x, dims=0) =", gr.sum(np.cos, x, dims=0), sep="\n")

    repeats = 0
    start = time.perf_counter()
    while repeats == 0 or (repeats < 20 and time.perf_counter() < start + 1):
        result = gr.sum(np.cos, x, dims=0)
        repeats += 1
    gr.synchronize()
    ours = (time.perf_counter() - start) / repeats
    start = time.perf_counter()
    np.cos(a).sum(axis=0)
    numpy = time.perf_counter() - start
    print(f"{ours * 1e3:.3f} ms, {x.nbytes / ours / 1e9:.1f} GB/s (NumPy: {numpy * 1e3:.1f} ms)")

    error = np.abs(gr.asnumpy(result) / np.cos(a, dtype=np.float64).sum(axis=0) - 1).max()
    print(f"largest relative error against float64: {error:.1e}")
    if not error < 1e-5:
        sys.exit("that is wrong: please report it, with the output of `python -m gpured info`")


def describe_compiling() -> list[str]:
    lines = [_compiling.describe_compiler()]
    try:
        lines.append(f"compiling: {_compiling.default_mode()}")
        problem = _core.cache_problem()
        cache = f"kernel cache: {_compiling.cache_folder()}"
        lines.append(f"{cache}; unusable: {problem}" if problem else cache)
    except (OSError, ValueError) as error:
        lines.append(f"no compiling: {error}")
    return lines


def describe_gpu(gpu: _devices.Gpu) -> str:
    about = f"{gpu.model}, sm_{gpu.capability}, {gpu.multiprocessors} SMs"
    if gpu.problem:
        return f"{about}; unusable: {gpu.problem}"
    if _devices.build().is_native_on(gpu.capability):
        return about
    remedy = _devices.how_to_get_native_code(gpu.capability)
    return f"{about}; the driver compiles its kernels on first use, from PTX; {remedy}"


def describe() -> list[str]:
    build = _devices.build()
    targets = f"CUDA {build.cuda_release} for {' '.join(build.targets)}"
    lines = [
        f"gpured {gr.__version__}, NumPy {np.__version__}, Python {platform.python_version()}",
        f"compiled targets: {targets if build.targets else 'none (a CPU-only build)'}",
        f"cpu: {platform.machine()}, {_core.cpu_isa()}, {gr.get_num_threads()} threads",
    ]
    try:
        for name, gpu in _devices.gpus().items():
            lines.append(f"{name}: {describe_gpu(gpu)}")
        lines.append(f"driver: CUDA {_devices.driver_release()}")
    except gr.DeviceError as error:
        lines.append(f"no GPU: {error}")
        if build.targets and not any(target.isdigit() for target in build.targets):
            remedy = _devices.how_to_get_native_code("native, where the GPU is visible,")
            lines.append(f"this build has only PTX, which a driver compiles on first use; {remedy}")
    try:
        lines.append(f"default device: {gr.default_device()}")
    except (gr.DeviceError, ValueError) as error:
        lines.append(f"no default device: {error}")
    return lines + describe_compiling()


def check(device: str | None, quick: bool, only: str) -> None:
    os.environ.setdefault("GPURED_MEMORY", "poison")  # Scratch and outputs alike.
    if failures := _check.check(gr.empty(0, device=device).device, quick, only):
        print(_check.report(failures, "\n".join(describe())))
        sys.exit(1)
    print("passed")


def main() -> None:
    parser = argparse.ArgumentParser("python -m gpured", description=demonstrate.__doc__)
    parser.set_defaults(run=demonstrate)
    commands = parser.add_subparsers()
    info = commands.add_parser("info", help="list the devices and the compiler, or say why not")
    info.set_defaults(run=lambda: print(*describe(), sep="\n"))
    checks = commands.add_parser("check", help="run every kernel against a reference")
    checks.set_defaults(run=check)
    checks.add_argument("--device", help="the default device, unless given")
    checks.add_argument("--quick", action="store_true", help="every kernel, but on few shapes")
    checks.add_argument("--only", default="", metavar="REGEX", help="the cases that match")
    options = vars(parser.parse_args())
    try:
        options.pop("run")(**options)
    except gr.DeviceError as error:
        sys.exit(f"gpured: {error}")


if __name__ == "__main__":
    main()

"""Runs a command with "cuda:0" emulated on the CPU: python tests/emulator/run.py COMMAND...

Whatever is stale of the emulator and its kernels is built first. See docs/development/emulator.md.
"""

import contextlib
import fcntl
import json
import os
import shlex
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FOLDER = ROOT / "build" / "emulator"
CC = shlex.split(os.environ.get("CC", "cc"))
sys.path.insert(0, str(ROOT))

from builder.jobs import Job, run_stale  # noqa: E402 (it needs the path set above)
from builder.kernels import modules, write_records  # noqa: E402


def job(name, command):
    """`command` is given the paths of the output and of its list of dependencies."""
    output, depfile = FOLDER / name, FOLDER / f"{name}.d"
    return Job([str(word) for word in command(output, depfile)], output, depfile)


def driver_object(source):
    flags = ["-std=gnu11", "-O2", "-g", "-Icsrc", "-fPIC", "-c", source, "-MMD"]
    return job(f"{source.name}.o", lambda out, deps: [*CC, *flags, "-MF", deps, "-o", out])


def driver(objects):
    flags = ["-shared", *objects, "-pthread", "-ldl", "-Wl,-soname,libcuda.so.1", "-o"]
    return job(
        "libcuda.so.1", lambda out, deps: [*CC, *flags, out, f"-Wl,--dependency-file={deps}"]
    )


def compiler_job():
    command = shlex.join([sys.executable, str(HERE / "generated.py")])
    flags = ["-shared", "-fPIC", f"-DGENERATED_COMMAND={json.dumps(command)}", HERE / "nvrtc.c"]
    return job("nvrtc.so", lambda out, deps: [*CC, *flags, "-MMD", "-MF", deps, "-o", out])


def kernels(folder, name, source, defines):
    command = [sys.executable, HERE / "translate.py", os.path.relpath(source, ROOT)]
    return job(f"{folder}/{name}.fatbin", lambda out, deps: [*command, out, deps, *defines])


@contextlib.contextmanager
def building():
    """Holds a lock, since tests may run side by side."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "lock", "w") as lock, contextlib.redirect_stdout(sys.stderr):
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def compiler():
    """Builds the stand-in for NVRTC alone, whose faults serve on a real GPU too."""
    with building():
        run_stale([compiler_job()])
    return compiler_job().output


def build(folder, chosen):
    """Builds the driver and some modules."""
    objects = [
        driver_object(source) for source in sorted(HERE.glob("*.c")) if source.stem != "nvrtc"
    ]
    with building():
        run_stale([*objects, compiler_job(), *(kernels(folder, *module) for module in chosen)])
        run_stale([driver([each.output for each in objects])])
        inputs = HERE / "intrinsics.hpp", HERE / "translate.py"
        write_records(FOLDER / folder, "13.0", ["75", "80", "90"], *inputs)
        for path in (FOLDER / folder).glob("*.fatbin"):
            if all(path.stem != name for name, _, _ in chosen):
                path.unlink()


def environment(folder="kernels", chosen=None):
    """Builds what is stale, and returns the variables that put a process on the emulator.

    Modules other than the project's own go in a folder of another name.
    """
    build(folder, modules() if chosen is None else chosen)
    libraries = filter(None, [str(FOLDER), os.environ.get("LD_LIBRARY_PATH")])
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "GPURED_KERNEL_DIR": str(FOLDER / folder),
        "GPURED_NVRTC": str(compiler_job().output),
        "GPURED_CACHE_DIR": str(FOLDER / "cache"),  # Its cubins would be no use to a GPU.
        "GPURED_EMULATED": "1",
        "GPURED_MEMORY": os.environ.get("GPURED_MEMORY", "exact"),  # A pool would hide overruns.
    }


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | environment())

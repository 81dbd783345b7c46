"""The compiler's process: `python nvrtc.py KERNEL_FOLDER [PARENT_ID]`.

With a parent, it compiles one source as csrc/gpu/compiled/child.c describes. Without, it prints
which compiler it would use, or why there is none. It is a script, and imports neither gpured nor
NumPy, which would double the time that it takes to start.
"""

import ctypes
import glob
import os
import signal
import sys

SOCKET = 3
PR_SET_PDEATHSIG = 1

# These have the same code for each function of the math library that kernels call, as
# tests/compare_nvrtc.py shows. Any other release can only stand in for its own nvcc.
ALIKE_RELEASES = ("13.0", "13.1", "13.2", "13.3", "13.4", "13.5")

# Functions with no `__device__` are the host's to NVRTC unless told, and it would warn of each
# `extern` table. Its own cache would start CUDA.
OWN_OPTIONS = ("-default-device", "-diag-suppress=20044", "--minimal", "--no-cache")


class NoCompilerError(Exception):
    pass


class CompileError(Exception):
    pass


def _library_path() -> str:
    if chosen := os.environ.get("GPURED_NVRTC"):
        # Some releases look for this companion only on the library path, unless it is loaded.
        folder = os.path.dirname(chosen)
        for name in glob.glob("libnvrtc-builtins.so.*", root_dir=folder) if folder else ():
            ctypes.CDLL(os.path.join(folder, name))
        return chosen
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return str(load_nvidia_dynamic_lib("nvrtc").abs_path)


class Compiler:
    """An NVRTC that gives the bits of the kernels in `folder`."""

    def __init__(self, folder: str, any_release: bool = False) -> None:
        with open(os.path.join(folder, "compiler.txt"), encoding="ascii") as record:
            built_by, self.build, *options = record.read().split()
        self.options = [*options, *OWN_OPTIONS, f"-I{folder}/include"]
        suitable = ALIKE_RELEASES if built_by in (*ALIKE_RELEASES, "none") else (built_by,)
        remedy = "pip install 'gpured[jit]'"
        if suitable != ALIKE_RELEASES:
            remedy = f"in place of the extra 'jit', install NVRTC {built_by}"

        major, minor = ctypes.c_int(), ctypes.c_int()
        try:
            self.path = _library_path()
            self.library = ctypes.CDLL(self.path)
            self.library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        except Exception as error:
            reason = str(error).partition("\n")[0][:200]
            raise NoCompilerError(f"NVRTC was not found; {remedy} ({reason})") from None
        self.release = f"{major.value}.{minor.value}"
        if self.release not in suitable and not any_release:
            raise NoCompilerError(
                f"NVRTC {self.release} may not round as this build's kernels do, which need "
                f"one of {', '.join(suitable)}; {remedy} (found {self.path})"
            )

    def _output(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        self.library[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
        output = ctypes.create_string_buffer(size.value)
        self.library[f"nvrtcGet{name}"](program, output)
        return output.raw

    def compile(self, source: bytes, *more_options: str, output: str = "CUBIN") -> bytes:
        """The source's first line ends with its target, such as `sm_90`."""
        target = source.partition(b"\n")[0].split()[-1].decode()
        options = [os.fsencode(each) for each in (*self.options, f"-arch={target}", *more_options)]
        program = ctypes.c_void_p()
        status = self.library.nvrtcCreateProgram(
            ctypes.byref(program), source, b"generated.cu", 0, None, None
        ) or self.library.nvrtcCompileProgram(
            program, len(options), (ctypes.c_char_p * len(options))(*options)
        )
        if status:
            log = self._output(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise CompileError(f"NVRTC {self.release} failed with status {status}: {log}")
        return self._output(program, output)


def serve(folder: str, parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:  # It died before that took hold.
        return
    # Whatever else the parent left open, someone may be waiting to see closed.
    for name in os.listdir("/proc/self/fd"):
        if int(name) > SOCKET:
            os.closerange(int(name), int(name) + 1)
    os.set_inheritable(SOCKET, False)

    with open(SOCKET, "rb", closefd=False) as request:
        source = request.read()
    try:
        compiler = Compiler(folder)
        if compiler.build.encode() not in source.partition(b"\n")[0]:
            raise NoCompilerError("gpured was rebuilt or upgraded after this process had started")
        letter, answer = b"c", compiler.compile(source)
    except NoCompilerError as error:
        letter, answer = b"n", str(error).encode(errors="replace")
    except Exception as error:
        letter, answer = b"f", str(error).encode(errors="replace")
    with open(SOCKET, "wb") as reply:
        reply.write(letter + len(answer).to_bytes(8, sys.byteorder) + answer)


def describe(folder: str) -> str:
    try:
        compiler = Compiler(folder)
    except (NoCompilerError, OSError) as error:
        return f"no compiler: {error}"
    return f"compiler: NVRTC {compiler.release}, {compiler.path}"


if __name__ == "__main__":
    if len(sys.argv) > 2:
        serve(sys.argv[1], int(sys.argv[2]))
    else:
        print(describe(sys.argv[1]))

"""The modes of the compiled tier, and what the core must be told to run it."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

from gpured import _core

_MODES = ("background", "wait", "off")


def _checked(mode: object, source: str) -> str:
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"{source} must be 'background', 'wait' or 'off', not {mode!r}")
    return mode


@contextmanager
def in_mode(mode: str) -> Iterator[None]:
    """Takes the core's private mode too."""
    token = _core.compile_mode.set(_core.COMPILE_MODES.index(mode))
    try:
        yield
    finally:
        _core.compile_mode.reset(token)


def compiling(mode: Literal["background", "wait", "off"]) -> AbstractContextManager[None]:
    """Says when maps and custom ops are compiled for the GPU, inside a `with` block.

    `"background"` compiles those that have run for long enough, while calls go on. `"wait"`
    compiles each before it runs, and raises a `DeviceError` if there is no compiler. `"off"` uses
    only the kernels that gpured was built with. The default is `GPURED_COMPILE`, or else
    `"background"`. Like `np.errstate`, it holds for this thread or task.

    The mode changes speed alone, never a result's bits. It has no effect on the CPU.

    >>> with gr.compiling("off"):
    ...     print(gr.sum(lambda a: a * a + 1, np.arange(4.0)))
    18.0
    """
    return in_mode(_checked(mode, "mode"))


def default_mode() -> str:
    return _checked(os.environ.get("GPURED_COMPILE") or "background", "GPURED_COMPILE")


def cache_folder() -> str:
    """Each user has a folder inside the chosen one, which may therefore be shared."""
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    caches = xdg if os.path.isabs(xdg) else "~/.cache"
    chosen = os.environ.get("GPURED_CACHE_DIR") or os.path.join(caches, "gpured")
    return os.path.join(os.path.abspath(os.path.expanduser(chosen)), f"user-{os.geteuid()}")


def _compiler_command() -> list[str]:
    # A frozen application's executable would run the application again.
    python = "" if getattr(sys, "frozen", False) else sys.executable or ""
    script = os.path.join(os.path.dirname(__file__), "nvrtc.py")
    return [python, "-P", script, os.path.abspath(_core.kernel_folder())]


def describe_compiler() -> str:
    """A line that starts with "compiler:", or else "no compiler:"."""
    import subprocess  # It would add to every program's start.

    try:
        asked = subprocess.run(_compiler_command(), capture_output=True, text=True, check=False)
    except OSError as error:
        return f"no compiler: its process did not start ({error})"
    return asked.stdout.strip() or f"no compiler: it crashed, with status {asked.returncode}"


def setup() -> tuple[int, list[bytes], list[bytes], bytes, str]:
    """The core calls this once, before its first job on a GPU."""
    with open(os.path.join(_core.kernel_folder(), "compiler.txt"), encoding="ascii") as record:
        build = record.read().split()[1]
    return (
        _core.COMPILE_MODES.index(default_mode()),
        [os.fsencode(word) for word in (*_compiler_command(), str(os.getpid()))],
        [name + b"=" + value for name, value in os.environb.items()],
        os.fsencode(cache_folder()),
        build,
    )

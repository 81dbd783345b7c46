"""How the C sources become gpured._core."""

import os
import shlex
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from builder import ROOT
from builder.jobs import Job

# Contraction would make results depend on the instruction set. Integers wrap as NumPy's do.
FLAGS = (
    *("-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-fwrapv", "-fno-strict-aliasing", "-fvisibility=hidden", "-fPIC", "-pthread"),
    *("-Wall", "-Wextra", "-Wno-unused-parameter", "-Icsrc"),
    *("-isystem", sysconfig.get_path("include"), "-isystem", np.get_include()),
)


def _setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def object_jobs(folder: Path) -> list[Job]:
    jobs = []
    for path in sorted(ROOT.glob("csrc/**/*.c")):
        source = path.relative_to(ROOT)
        output, depfile = (folder / source.with_suffix(suffix) for suffix in (".o", ".d"))
        compiler = [*_setting("CC", "cc"), *FLAGS, *_setting("CFLAGS")]
        files = ["-MMD", "-MF", str(depfile), "-c", str(source), "-o", str(output)]
        jobs.append(Job(compiler + files, output, depfile))
    return jobs


def link_command(objects: Iterable[Path], output: Path) -> list[str]:
    linker = [*_setting("CC", "cc"), "-shared", "-pthread", *_setting("LDFLAGS")]
    return [*linker, *map(str, objects), "-ldl", "-lm", "-o", str(output)]

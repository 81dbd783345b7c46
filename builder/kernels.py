"""How cuda/kernels/*.cu become fatbins, and for which GPUs."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from builder import ROOT, headers
from builder.jobs import Job

# A GPU runs the machine code of its own major version. The oldest target's PTX serves the rest.
ALL_TARGETS = "75 80 90 100 120 75ptx"

# For nvcc and NVRTC alike. Left to contract a * b + c, each would do so where it saw fit, and a
# compiled kernel's bits would differ from a built one's.
OPTIONS = ("-std=c++17", "--fmad=false")

# nvcc's wheel leaves its companions unpinned, and they must all be of one release.
COMPILER_WHEELS = [
    f"nvidia-{name}==13.0.*"
    for name in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")
]


class Module(NamedTuple):
    name: str
    source: Path
    defines: list[str]


def modules() -> list[Module]:
    """One for each source, or N for a source with a line `// Parts: N`."""
    found = []
    for source in sorted(ROOT.glob("cuda/kernels/*.cu")):
        if parts := re.search(r"^// Parts: (\d+)$", source.read_text(), re.MULTILINE):
            for part in range(int(parts[1])):
                found.append(Module(f"{source.stem}_{part}", source, [f"-DGR_PART={part}"]))
        else:
            found.append(Module(source.stem, source, []))
    # Interpreters take longest to compile, so they start first and the cores finish together.
    return sorted(found, key=lambda module: not module.name.startswith(("program", "exact_pass")))


def _native_targets() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    found = {int(a + b) for a, b in re.findall(r"^(\d+)\.(\d)$", answer, re.MULTILINE)}
    return [str(target) for target in sorted(found) if target >= int(ALL_TARGETS.split()[0])]


def targets() -> list[str]:
    setting = os.environ.get("GPURED_CUDA_ARCHS") or ALL_TARGETS
    if setting == "none":
        return []
    if setting == "native":
        return _native_targets()
    chosen = re.split(r"[,;\s]+", setting.strip())
    if not all(re.fullmatch(r"\d{2,3}(ptx)?", target) for target in chosen):
        raise SystemExit(
            f"GPURED_CUDA_ARCHS={setting!r}: expected none, native or a list such as '90 75ptx'"
        )
    return chosen


def find_tool(name: str) -> str | None:
    """A program of the system's CUDA toolkit, or else of NVIDIA's wheels."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels.submodule_search_locations if wheels else None) or []
    return shutil.which(
        name, path=os.pathsep.join([*os.get_exec_path(), *(f"{root}/cu13/bin" for root in roots)])
    )


def missing_wheels() -> list[str]:
    return COMPILER_WHEELS if targets() and not find_tool("nvcc") else []


def _write_line(path: Path, *words: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(" ".join(words) + "\n")
    draft.replace(path)  # In one step, as a running process may be reading it.


def write_records(folder: Path, release: str, chosen: list[str], *more_inputs: Path) -> None:
    """Tells gpured which drivers and GPUs the fatbins in `folder` suit, and how they were made."""
    major = release.partition(".")[0] if chosen else "0"
    _write_line(folder / "targets.txt", major, *chosen)
    digest = headers.digest([release, *OPTIONS], more_inputs)
    _write_line(folder / "compiler.txt", release, digest, *OPTIONS)


def cuda_release() -> str:
    """Such as 13.0."""
    banner = subprocess.check_output([str(find_tool("nvcc")), "--version"], text=True)
    return banner.partition("release ")[2].partition(",")[0]


def _gencode(target: str) -> str:
    number = target.removesuffix("ptx")
    return f"-gencode=arch=compute_{number},code={'sm' if number == target else 'compute'}_{number}"


def fatbin_jobs(folder: Path, chosen: list[str]) -> list[Job]:
    if not chosen:
        return []
    nvcc = find_tool("nvcc")
    if not nvcc:
        raise SystemExit("nvcc was not found: build with pip, or set GPURED_CUDA_ARCHS=none")
    compiler = [nvcc, *OPTIONS, "-Icsrc", "-Icuda", "-fatbin", "--compress-mode=size"]
    compiler += map(_gencode, chosen)
    jobs = []
    for name, source, defines in modules():
        output, depfile = folder / f"{name}.fatbin", folder / f"{name}.d"
        files = ["-MMD", "-MF", str(depfile), str(source.relative_to(ROOT)), "-o", str(output)]
        jobs.append(Job(compiler + defines + files, output, depfile))
    return jobs

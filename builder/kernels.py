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
OLDEST = 75
ALL_TARGETS = [str(OLDEST), "80", "90", "100", "120", f"{OLDEST}ptx"]
OLDEST_NVCC = (12, 8)

# For nvcc and NVRTC alike. Left to contract a * b + c, each would do so where it saw fit, and a
# compiled kernel's bits would differ from a built one's.
OPTIONS = ("-std=c++17", "--fmad=false")

# Kernels use no host code, but nvcc reads the host's headers all the same. With _GNU_SOURCE, those
# of glibc 2.42 and later declare an `rsqrt` that clashes with CUDA 13.0's.
HOST_OPTIONS = ("-U_GNU_SOURCE", "-D_DEFAULT_SOURCE", "-allow-unsupported-compiler")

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


def _visible_gpus() -> list[int]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    found = {int(a + b) for a, b in re.findall(r"^(\d+)\.(\d)$", answer, re.MULTILINE)}
    return sorted(capability for capability in found if capability >= OLDEST)


def _default_targets() -> list[str]:
    """For each visible GPU, the best that nvcc has, which may be only an older one's PTX."""
    listing = subprocess.check_output([_nvcc(), "--list-gpu-arch"], text=True)
    known = [int(number) for number in re.findall(r"^compute_(\d+)$", listing, re.MULTILINE)]
    chosen = []
    for capability in _visible_gpus():
        best = max(number for number in known if number <= capability)
        chosen += [str(best)] * (best // 10 == capability // 10) + [f"{best}ptx"]
    return list(dict.fromkeys(chosen)) or [f"{OLDEST}ptx"]


def targets() -> list[str]:
    setting = os.environ.get("GPURED_CUDA_ARCHS")
    if not setting:
        return _default_targets()
    if setting == "all":
        return ALL_TARGETS
    if setting == "none":
        return []
    if setting == "native":
        return [str(capability) for capability in _visible_gpus()]
    chosen = re.split(r"[,;\s]+", setting.strip())
    if not all(re.fullmatch(r"\d{2,3}(ptx)?", target) for target in chosen):
        raise SystemExit(
            f"GPURED_CUDA_ARCHS={setting!r}: "
            "expected all, native, none or a list such as '90 75ptx'"
        )
    return chosen


def _release_of(tool: str) -> str:
    banner = subprocess.check_output([tool, "--version"], text=True)
    return banner.partition("release ")[2].partition(",")[0]


def find_tool(name: str) -> str | None:
    """A program of the system's CUDA toolkit if that is recent enough, else of NVIDIA's wheels."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels.submodule_search_locations if wheels else None) or []
    for folder in [*os.get_exec_path(), *(f"{root}/cu13/bin" for root in roots)]:
        tool = shutil.which(name, path=folder)
        if tool and tuple(map(int, re.findall(r"\d+", _release_of(tool)))) >= OLDEST_NVCC:
            return tool
    return None


def _nvcc() -> str:
    if nvcc := find_tool("nvcc"):
        return nvcc
    raise SystemExit(
        "nvcc {}.{} or later was not found: ".format(*OLDEST_NVCC)
        + "build with pip, or set GPURED_CUDA_ARCHS=none"
    )


def missing_wheels() -> list[str]:
    has_kernels = not os.environ.get("GPURED_CUDA_ARCHS") or targets()
    return COMPILER_WHEELS if has_kernels and not find_tool("nvcc") else []


def _write_line(path: Path, *words: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(" ".join(words) + "\n")
    draft.replace(path)  # In one step, as a running process may be reading it.


def write_records(folder: Path, release: str, chosen: list[str], *more_inputs: Path) -> None:
    """Tells gpured which drivers and GPUs the fatbins in `folder` suit, and how they were made."""
    _write_line(folder / "targets.txt", release, *chosen)
    digest = headers.digest([release, *OPTIONS], more_inputs)
    _write_line(folder / "compiler.txt", release, digest, *OPTIONS)


def cuda_release() -> str:
    """Such as 13.0."""
    return _release_of(_nvcc())


def _gencode(target: str) -> str:
    number = target.removesuffix("ptx")
    return f"-gencode=arch=compute_{number},code={'sm' if number == target else 'compute'}_{number}"


def fatbin_jobs(folder: Path, chosen: list[str]) -> list[Job]:
    if not chosen:
        return []
    # The smallest files take a twentieth longer to build, which is worth it only for a release.
    packing = "--compress-mode=size" if chosen == ALL_TARGETS else "-Xfatbin=-compress-all"
    compiler = [_nvcc(), *OPTIONS, *HOST_OPTIONS, "-Icsrc", "-Icuda", "-fatbin", packing]
    compiler += map(_gencode, chosen)
    jobs = []
    for name, source, defines in modules():
        output, depfile = folder / f"{name}.fatbin", folder / f"{name}.d"
        files = ["-MMD", "-MF", str(depfile), str(source.relative_to(ROOT)), "-o", str(output)]
        jobs.append(Job(compiler + defines + files, output, depfile))
    return jobs

"""The headers that generated kernels include, which are installed beside the built kernels."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from builder import ROOT

# For each folder on the include path, what kernels may take from it.
PATTERNS = {"cuda": ["**/*.cuh"], "csrc": ["core/*.h", "gpu/abi/*.h"]}


def _headers() -> dict[Path, Path]:
    """By the name that includes each."""
    return {
        path.relative_to(ROOT / folder): path
        for folder, patterns in PATTERNS.items()
        for pattern in patterns
        for path in sorted((ROOT / folder).glob(pattern))
    }


def install(folder: Path) -> None:
    """A copy even for a build in place, whose kernels must not see later edits."""
    for name, path in _headers().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / name)


def digest(settings: Sequence[str], more_inputs: Sequence[Path]) -> str:
    """Changes with those, with the headers, and with the script that runs NVRTC."""
    paths = [*_headers().values(), ROOT / "gpured/_base/nvrtc.py", *more_inputs]
    contents = [(str(path.relative_to(ROOT)), path.read_bytes()) for path in paths]
    return hashlib.sha256(repr((settings, contents)).encode()).hexdigest()[:32]

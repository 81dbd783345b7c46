"""`python -m gpured check` passes on a sound build, and fails on one with a planted fault."""

import os
import subprocess
import sys

import pytest
from emulator import run
from support import EMULATED

from builder.kernels import modules
from gpured import _check, _core


def check(*options, variables=None):
    command = [sys.executable, "-m", "gpured", "check", *options]
    env = os.environ | (variables or {})
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_quick_check_passes(device):
    done = check("--quick", "--device", device)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"{device}: ")


def test_a_filter_that_matches_nothing_fails():
    done = check("--only", "no such case")
    assert done.returncode == 1
    assert "no case matches" in done.stdout


@pytest.mark.skipif(not EMULATED, reason="the fault is planted in an emulated kernel")
def test_a_kernel_without_its_barriers_fails(tmp_path):
    (tmp_path / "fault.h").write_text("#define __syncthreads()\n")
    name, source, defines = next(module for module in modules() if module.name == "named_0")
    faulty = run.environment("faulty", [(name, source, [*defines, f"-include{tmp_path}/fault.h"])])
    for folder in (_core.kernel_folder(), faulty["GPURED_KERNEL_DIR"]):
        for entry in os.scandir(folder):
            (tmp_path / entry.name).unlink(missing_ok=True)
            (tmp_path / entry.name).symlink_to(entry.path)
    options = ["--device", "cuda", "--only", "fold sum float32 9001x3"]
    assert check(*options).returncode == 0
    done = check(*options, variables={"GPURED_KERNEL_DIR": str(tmp_path)})
    assert done.returncode == 1
    for part in ("FAILED", "fold sum float32 9001x3", "expected", "Emulated GPU", "driver: CUDA"):
        assert part in done.stdout


@pytest.mark.parametrize("fault", ["writes nothing", "loses an element"])
def test_a_faulty_back_end_fails(monkeypatch, device, fault):
    sound = _core.run

    def faulty(program, operands, outputs, shape, axes, device):
        if fault == "loses an element":
            sound(program, [x[1:] for x in operands], outputs, [shape[0] - 1], axes, device)

    only = r"fold long_sum float64 131074\["
    assert _check.check(device, only=only) == []
    monkeypatch.setattr(_core, "run", faulty)
    assert "1 of 1 wrong" in _check.check(device, only=only)[0]

"""Which targets and compiler a build chooses, given stand-ins for nvidia-smi and nvcc."""

import pytest

from builder import kernels

NVCC = """
case $1 in
--version) echo "Cuda compilation tools, release {release}, V{release}.88" ;;
--list-gpu-arch) printf 'compute_%s\\n' 75 80 86 89 90 100 120 ;;
esac
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(setting, gpus, release="13.0"):
        tools = {"nvcc": NVCC.format(release=release)}
        if gpus is not None:
            tools["nvidia-smi"] = f"printf '%s\\n' {gpus}"
        for name, text in tools.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("GPURED_CUDA_ARCHS", setting)
        monkeypatch.setattr(kernels.importlib.util, "find_spec", lambda name: None)

    return set_up


@pytest.mark.parametrize(
    ("setting", "gpus", "expected"),
    [
        ("", "8.6", "86 86ptx"),
        ("", "9.0 7.5 9.0", "75 75ptx 90 90ptx"),
        ("", "12.1 12.0", "120 120ptx"),
        ("", "14.0", "120ptx"),
        ("", "6.1", "75ptx"),
        ("", "No devices were found", "75ptx"),
        ("", None, "75ptx"),
        ("all", "8.6", "75 80 90 100 120 75ptx"),
        ("native", "8.6 6.1", "86"),
        ("native", None, ""),
        ("none", "8.6", ""),
        ("90,75ptx", "8.6", "90 75ptx"),
    ],
)
def test_targets(machine, setting, gpus, expected):
    machine(setting, gpus)
    assert kernels.targets() == expected.split()


def test_a_bad_setting_is_refused(machine):
    machine("sm_90", None)
    with pytest.raises(SystemExit, match="expected all, native, none or a list"):
        kernels.targets()


@pytest.mark.parametrize(
    ("setting", "release", "fetches"),
    [("", "12.0", True), ("90", "9.2", True), ("none", "12.0", False), ("", "12.8", False)],
)
def test_the_compiler_is_fetched_if_the_systems_is_too_old(machine, setting, release, fetches):
    machine(setting, None, release)
    assert bool(kernels.missing_wheels()) == fetches

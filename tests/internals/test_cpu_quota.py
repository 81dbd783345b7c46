"""The CPU quota of a container, read from made-up cgroup files."""

import ctypes
import subprocess

import pytest

from builder import ROOT

NONE = 2**31 - 1


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.fixture(scope="module")
def quota_cpus(tmp_path_factory):
    library = tmp_path_factory.mktemp("quota") / "cpus.so"
    command = ["cc", "-shared", "-fPIC", "-Icsrc", "csrc/core/cpus.c", "-o", library]
    subprocess.run(command, cwd=ROOT, check=True)
    return ctypes.CDLL(library).gr_quota_cpus


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "75000 50000\n"}, 2),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, NONE),
        ("0::/a/b:c\n", {"a/b:c/cpu.max": "3 1", "a/cpu.max": "8 1", "other/cpu.max": "1 1"}, 3),
        ("0::/a/b\n", {"a/b/cpu.max": "max 1", "a/cpu.max": "4 1"}, 4),
        ("3:cpuset:/x\n2:cpuacct,cpu:/a\n0::/\n", v1("cpu/a", 500_000) | v1("cpu/x", 1), 5),
        ("2:cpu,cpuacct:/docker/outside/the/mount\n", v1("cpu", 600_000), 6),
        ("1:cpu:/\n", v1("cpu", -1), NONE),
        ("0::/\n", {}, NONE),
        ("nonsense\n\n:\n0::/" + "x" * 9000, {"cpu.max": "5 0"}, NONE),
    ],
    ids=lambda value: str(value)[:24],
)
def test_quota(quota_cpus, tmp_path, memberships, files, expected):
    for name, text in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quota_cpus(bytes(tmp_path / "memberships"), bytes(tmp_path)) == expected

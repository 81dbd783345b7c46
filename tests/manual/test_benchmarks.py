"""The benchmarks run, at a small size, and notice a wrong answer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import float64
from benchmarks.bench import Bench
from benchmarks.case import Case, Operand
from benchmarks.report import COMPILED, Report
from builder.kernels import find_tool

TABLES = "axes host elementwise first small keyed exact custom streaming memory".split()
TABLES += ["programs", "scans", "sorting", "ranks", "stores", "keyed-programs", "keyed-gathers"]
TABLES += ["nested", "products", "counts", "functions", "jobs"]
TABLES += ["reshaped", "shapes", "contests", "reads", "scaling"]


def test_every_case_gives_the_right_answer(tmp_path):
    command = [sys.executable, "-m", "benchmarks", *TABLES, "--device=cpu", "--shrink=8192"]
    command += ["--peers=numpy", f"--json={tmp_path}/results.json"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Geometric mean" in done.stdout
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert {row["table"] for row in rows} == {"limit", *TABLES}


def test_jobs_are_compared_with_the_better_of_torchs_times():
    """The second job has nothing to compile."""
    times = {"gpured": (8, 2), COMPILED: (1,), "torch": (2, 8), "torch.compile": (4, 1)}
    rows = [
        {"table": "jobs", "case": str(job), "library": library, "seconds": seconds}
        for library, each in times.items()
        for job, seconds in enumerate(each)
    ]
    mean, worst = Report({"about": {}, "rows": rows}).ratios("jobs")
    assert (mean[1:3], worst[1:3]) == (["**2.83**", "**1**"], ["**4**", "**2**"])


@pytest.mark.parametrize("wrong", [lambda x: x[1:].sum(), lambda x: np.float32("nan"), np.cumsum])
def test_a_wrong_answer_is_not_timed(wrong):
    bench = Bench("cpu", [], 8192, "", None)
    bench.compare("axes", [Case("sum", (Operand((100,)),), wrong, lambda xp, x: xp.sum(x))])
    (row,) = bench.results["rows"]
    assert row["error"].startswith("AssertionError")
    assert "seconds" not in row


@pytest.mark.skipif("GPURED_SANITIZED" in os.environ, reason="it runs none of the C code")
@pytest.mark.skipif(not all(map(find_tool, ["nvcc", "nvdisasm"])), reason="needs CUDA's tools")
def test_float32_takes_few_float64_instructions():
    cases = {case.name: case for case in float64.cases()}
    for name in ("var", "norm", "prod", "logsumexp", "logsumexp, short rows", "sum, by segment"):
        assert 0 < float64.count(cases[name]) <= 12, name
    for name in ("cumsum", "cumprod", "logaddexp.accumulate"):
        assert float64.count(cases[name]) == 0, name

"""Runs compilers in parallel, skipping outputs that are up to date."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from builder import ROOT


@dataclass(frozen=True)
class Job:
    """A command, run in the project's root, that writes `output` and a Make-style `depfile`."""

    command: Sequence[str]
    output: Path
    depfile: Path

    @property
    def _record(self) -> Path:
        """Holds the command that made the output, and exists only if that succeeded."""
        return self.output.with_name(self.output.name + ".command")

    def is_stale(self) -> bool:
        try:
            rule = self.depfile.read_text().replace("\\\n", " ").splitlines()[0]
            inputs = shlex.split(rule.partition(": ")[2])
            newest = max((ROOT / name).stat().st_mtime_ns for name in inputs)
            changed = newest >= self.output.stat().st_mtime_ns
            return changed or self._record.read_text() != shlex.join(self.command)
        except FileNotFoundError:
            return True

    def run(self) -> None:
        print("building", self.output.name, flush=True)
        self.output.parent.mkdir(parents=True, exist_ok=True)
        self._record.unlink(missing_ok=True)
        subprocess.run(self.command, cwd=ROOT, check=True)
        self._record.write_text(shlex.join(self.command))


def run_stale(jobs: Iterable[Job]) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(Job.run, filter(Job.is_stale, jobs)))

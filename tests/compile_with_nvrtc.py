"""Compiles sources as the compiled tier would, with no GPU: compile_with_nvrtc.py SOURCE...

It takes the oldest target, which has the fewest instructions and which few developers run.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpured import _core
from gpured._base.nvrtc import CompileError, Compiler


def main(paths):
    compiler = Compiler(_core.kernel_folder())

    def problem_of(path):
        try:
            compiler.compile(b"// sm_75\n" + Path(path).read_bytes())
        except CompileError as error:
            return f"{path}: {error}"
        return None

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        problems = list(filter(None, pool.map(problem_of, paths)))
    print(f"NVRTC {compiler.release} compiled {len(paths) - len(problems)} of {len(paths)} sources")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)

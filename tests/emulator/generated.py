"""Compiles a generated source for the emulator, and prints the result's path: generated.py SOURCE

The source is kept in build/emulator/generated/ under a name made from its text, so it is compiled
again only if a header that it includes has changed.
"""

import contextlib
import fcntl
import hashlib
import subprocess
import sys
from pathlib import Path

import run


def main(given):
    # The first line has the digest of all the headers, whether this includes them or not.
    text = Path(given).read_bytes().partition(b"\n")[2]
    name = hashlib.sha256(text).hexdigest()[:16]
    source = run.FOLDER / "generated" / f"{name}.cu"
    source.parent.mkdir(parents=True, exist_ok=True)
    job = run.kernels("generated", name, source, [])
    with open(source.with_suffix(".lock"), "w") as lock, contextlib.redirect_stdout(None):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not source.exists() or source.read_bytes() != text:
            source.write_bytes(text)
        try:
            run.run_stale([job])
        except subprocess.CalledProcessError:
            sys.exit(f"in {source}")
        # A cache of "cubins" may outlast this build of the source, so each is named by its bytes.
        library = job.output.read_bytes()
        cubin = source.with_name(f"{hashlib.sha256(library).hexdigest()[:16]}.so")
        if not cubin.exists():
            draft = source.with_suffix(".draft")
            draft.write_bytes(library)
            draft.replace(cubin)
    print(cubin, end="")


if __name__ == "__main__":
    main(sys.argv[1])

"""A kernel with a compiled map and fixed folds, given an interpreter's geometry, gives its bits."""

import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
from emulator import run
from support import EMULATED

import gpured as gr
from gpured._check.gpu_paths import tuned

# The modules that the parts of compiled.cu stand in for, and those that the calls need besides.
PATTERNS = ("floats", "lines", "short", "store", "ordered", "segments", "groups")
HELPERS = ("boundaries", "keyed_finish", "readback")


def calls(device):
    """Yields a name and some results, for each of the programs in compiled.cu."""
    random = np.random.default_rng(0)

    def distance(*shape):
        p, q = (gr.to_device(random.lognormal(0, 3, shape).astype("f4"), device) for _ in "pq")
        return abs(gr.lazy(p) - q)

    for shape, axis in [((1, 70_001), 1), ((5, 9001), 1), ((3001, 37), 0)]:
        yield f"floats {shape}", gr.reduce(("sum", "max", "var"), distance(*shape), dims=axis)
        with tuned(floats=0):
            yield f"lines {shape}", gr.reduce(("sum", "argmax", "var"), distance(*shape), dims=axis)
    for shape, axis in [((700, 3), 1), ((130, 101), 1), ((9, 1001), 0)]:
        for op in ("max", "argmax"):
            yield f"short {op} {shape}", gr.reduce(("sum", op, "var"), distance(*shape), dims=axis)
    yield "store", (gr.asarray(distance(40, 301)),)
    x = gr.to_device(random.normal(size=(3, 5001)).astype("f4"), device)
    with tuned(piece_depths=1024):  # Joining the pieces of an output would take another program.
        yield "ordered", (gr.reduce(lambda a, b: abs(a) + abs(b), x, dims=1),)
    offsets = gr.to_device(np.array([0, 3, 40, 41, 700, 9000, 9100, 20_000]), device)
    yield "segments", gr.reduce_by_segment(offsets, distance(20_000), ("sum", "max", "var"))
    # Groups are folded in no fixed order, so these values leave nothing to round.
    labels = gr.to_device(random.integers(40, size=3000), device)
    p, q = (gr.to_device(random.choice(np.float32(some), 3000), device) for some in ([1, 2], [0]))
    exact = abs(gr.lazy(p) - q)
    yield "groups", gr.reduce_by_group(labels, exact, ("sum", "prod"), size=40)


def checksums(device):
    return {
        name: [zlib.crc32(gr.asnumpy(result).tobytes()) for result in results]
        for name, results in calls(device)
    }


@pytest.mark.skipif(not EMULATED, reason="it builds its kernels for the emulator")
def test_compiled_cuda_kernels_give_the_bits_of_the_interpreters(gpu):
    chosen = [module for module in run.modules() if module.name in HELPERS]
    for part, pattern in enumerate(PATTERNS):
        chosen.append((f"program_{pattern}_0", run.HERE / "compiled.cu", [f"-DGR_PART={part}"]))
    # The folder holds no interpreter, so a call that wanted one would fail.
    variables = os.environ | run.environment("compiled", chosen)
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    done = subprocess.run(
        [sys.executable, __file__], env=variables, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == checksums(gpu)


if __name__ == "__main__":
    print(json.dumps(checksums("cuda")))

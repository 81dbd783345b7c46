"""Runs a fuzzer on every device: python tests/fuzz/run.py FUZZER [--seconds N] [--seed FIRST]

A turn depends only on its seed. After a crash, the last one tried is in build/fuzz-seed.
"""

import argparse
import importlib
import itertools
import os
import random
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT), str(ROOT / "tests")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=["programs", "states"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    fuzzer = importlib.import_module(f"fuzz.{options.fuzzer}")
    devices = importlib.import_module("gpured").devices()
    end = time.monotonic() + options.seconds
    (ROOT / "build").mkdir(exist_ok=True)
    with open(ROOT / "build" / "fuzz-seed", "wb") as note:
        for seed in itertools.count(options.seed):
            os.pwrite(note.fileno(), b"%20d\n" % seed, 0)
            try:
                fuzzer.one(random.Random(seed), devices)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            if time.monotonic() > end:
                break
    print(f"seeds {options.seed} to {seed} on {', '.join(devices)}: nothing found")


if __name__ == "__main__":
    main()

"""Repeats a loss in a fresh process until it runs compiled, and prints how long that took."""

import json
import sys
import time

import numpy as np

import gpured as gr
from gpured._check import tiers

PATIENCE_S = 120


def main(device: str, length: int) -> None:
    z, y = (gr.full(length, value, np.float32, device=device) for value in (0.3, 0.6))
    gr.synchronize(device)
    start, times = time.perf_counter(), list[float]()
    while not times or times[-1] < PATIENCE_S:
        with gr.compiling("background"), tiers.counted() as launches:
            gr.mean(lambda p, q: np.maximum(p, 0) - p * q + np.log1p(np.exp(-abs(p))), z, y).item()
        times.append(time.perf_counter() - start)
        if launches["compiled"]:
            longest = max(np.diff(times, prepend=0))
            print(json.dumps({"calls": len(times), "seconds": times[-1], "longest_s": longest}))
            return
    sys.exit("the program never ran compiled")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

"""The memory limit: the fastest plain read of a large array, by code that is not gpured's."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from benchmarks.libraries import Call, ordinal

# Reads `unroll` 16-byte words at a time. The store never happens, but keeps the loads alive.
READER = """
extern "C" __global__ void read_all(const uint4 *words, long long n, unsigned *sink)
{
    unsigned seen = 0;
    const long long tile = (long long)blockDim.x * UNROLL;
    for (long long at = blockIdx.x * tile + threadIdx.x; at < n; at += gridDim.x * tile) {
        uint4 w[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; i++) w[i] = words[at + i * blockDim.x];
#pragma unroll
        for (int i = 0; i < UNROLL; i++) seen |= w[i].x | w[i].y | w[i].z | w[i].w;
    }
    if (seen == 1) *sink = seen;
}
"""
THREADS, UNROLL = 256, 4
TILE_BYTES = 16 * THREADS * UNROLL


def gpu_readers(array: Any, device: str) -> Iterator[tuple[Call, Any]]:
    """Calls that read the array, a whole number of tiles, each with a way to wait for it."""
    import cupy

    cupy.cuda.Device(ordinal(device)).use()
    words, sink = cupy.asarray(array), cupy.zeros(1, np.uint32)
    kernel = cupy.RawKernel(READER.replace("UNROLL", str(UNROLL)), "read_all")
    tiles = words.nbytes // TILE_BYTES
    multiprocessors = cupy.cuda.Device().attributes["MultiProcessorCount"]
    arguments = (words, np.int64(tiles * THREADS * UNROLL), sink)
    for blocks in (4 * multiprocessors, 8 * multiprocessors, 32 * multiprocessors, tiles):
        call = partial(kernel, (blocks,), (THREADS,), arguments)
        yield call, lambda _: cupy.cuda.runtime.deviceSynchronize()


def cpu_readers(array: Any, device: str) -> Iterator[tuple[Call, Any]]:
    threads = len(os.sched_getaffinity(0))
    pieces = np.array_split(array.view(np.uint32), threads)
    with ThreadPoolExecutor(threads) as pool:
        yield lambda: list(pool.map(np.max, pieces)), lambda _: None

"""Whole jobs of several calls, each written with gpured, in plain NumPy and in torch."""

import importlib
import math
from collections.abc import Iterator
from typing import Any

from benchmarks.case import Case, Function, Operand, shrunk
from benchmarks.jobs import settings, with_gpured, with_numpy


def _operands(divisor: int) -> Iterator[tuple[str, str, list[Operand]]]:
    """Each job's title, the name of its functions, and its inputs."""
    side = math.isqrt(divisor)

    def vectors(length: int, count: int, fill: str = "random") -> list[Operand]:
        return [Operand((length,), "float32", fill, seed) for seed in range(1, count + 1)]

    def labels(length: int, count: int, dtype: str = "int64") -> Operand:
        return Operand((length,), dtype, "labels", count)

    logits = Operand(shrunk((8192, 131072), divisor), "bfloat16")
    title = "cross-entropy of bfloat16 logits, 8192 x 131072"
    yield title, "cross_entropy", [logits, labels(*logits.shape)]
    rows = Operand(shrunk((65536, 4096), divisor))
    yield "layer norm, 65536 x 4096", "layer_norm", [rows, *vectors(4096, 2)]
    yield "peaks, histogram and a percentile, 65536 x 4096", "calibration", [rows]

    x, y = (Operand((10**5 // side, 3), parameter=seed) for seed in range(2))
    (weights,) = vectors(x.shape[0], 1, "shares")
    yield "kernel density, 10^5 points", "kernel_density", [x, y]
    yield "N-body forces, 10^5 points", "n_body", [x, weights]
    yield "a Sinkhorn round, 10^5 points", "sinkhorn", [x, y, weights]
    points = Operand((4 * 10**6 // divisor, 64), fill="clusters", parameter=64)
    yield "a k-means step, 4 x 10^6 x 64, k = 64", "k_means", [points, Operand((64, 64))]
    queries, points = Operand((512, 128)), Operand((10**6 // divisor, 128), parameter=1)
    yield "10 nearest of 10^6 x 128, for 512 queries", "nearest", [queries, points]

    field = Operand((1461, max(360 // side, 2), max(720 // side, 2)), fill="with_nans")
    others = [Operand((1461,), "int64", "months"), *vectors(field.shape[1], 1, "shares")]
    yield "monthly normals and mean anomaly, 1461 x 360 x 720", "anomalies", [field, *others]
    n = 6 * 10**7 // divisor
    columns = [labels(n, settings.GROUPS), Operand((n,), "int32"), *vectors(n, 4, "shares")]
    yield "six aggregates by 6 groups, 6 x 10^7 rows", "aggregates", columns
    frames = Operand(shrunk((25, 4096, 2048), divisor), fill="spiked")
    yield "median stack, 25 x 4096 x 2048", "median_stack", [frames]
    yield "three rounds of sigma clipping, 25 x 4096 x 2048", "sigma_clip", [frames]
    prices = Operand(shrunk((2520, 10**5), divisor), fill="prices")
    yield "worst drawdown, 2520 x 100000", "drawdown", [prices]
    n, links = 4 * 10**6 // divisor, 25
    graph = [Operand((n + 1,), "int32", "even_offsets", links), labels(n * links, n, "int32")]
    shares = [*vectors(n * links, 1, "shares"), *vectors(n, 1, "shares")]
    yield "five PageRank steps, 10^8 edges", "pagerank", graph + shares


def _as_peer(job: Function) -> Function:
    return lambda module, *arrays: job(*arrays)


def _in_float64(job: Function) -> Function:
    def widened(xp: Any, x: Any) -> Any:
        return xp.asarray(x, dtype=xp.float64) if "float" in str(x.dtype) else x

    return lambda xp, *arrays: job(*(widened(xp, x) for x in arrays))


def jobs(divisor: int, has_torch: bool) -> Iterator[Case]:
    """`has_torch` says whether the operands are made as tensors, and the answers by torch."""
    for title, name, operands in _operands(divisor):
        plain = getattr(with_numpy, name)
        versions = {"numpy": plain, "unedited": plain}
        if has_torch:
            spellings = vars(importlib.import_module("benchmarks.jobs.with_torch"))
            versions["torch"] = spellings[name]
            versions["torch.compile"] = spellings.get(f"fused_{name}", spellings[name])
        yield Case(
            title,
            tuple(operands),
            getattr(with_gpured, name),
            peers={library: _as_peer(job) for library, job in versions.items()},
            reference=_in_float64(versions.get("torch", plain)),
            takes_arrays=True,
        )

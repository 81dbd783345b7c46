"""Every pattern keeps within the limits of other GPUs than the H100, on the emulator.

A device is described once in a process, so each model runs this file as a script.
"""

import functools
import operator
import os
from pathlib import Path

import numpy as np
import pytest
from fresh import python
from support import EMULATED

import gpured as gr
from gpured._base.devices import gpus

MANY_OPS = ("sum", "var", "max", "argmin", "logsumexp", "skew", "vector_norm", "nanmean")


def hungry(v, live=20):
    """Each value that stays live takes shared memory."""
    terms = [v + i for i in range(live)]
    return functools.reduce(operator.add, terms) - functools.reduce(operator.sub, terms[::-1])


def as_fields(v):
    return tuple(v + i for i in range(16))


def join_fields(a, b):
    return tuple(p + q for p, q in zip(a, b, strict=True))


def results(put):
    """Of the calls that want the most shared memory or threads of each pattern."""
    rng = np.random.default_rng(0)
    x = put(rng.integers(1, 99, (96, 700)).astype("f8"))
    flat, narrow = x.reshape(-1), x.astype("f4")
    for name, a in {"f4": narrow[:9], "f8": x[:9], "c16": x[:9] * 1j}.items():
        mapped, rows = hungry(gr.lazy(a.reshape(-1))), np.arange(a.size)
        yield f"store, {name}", mapped.compute()
        for shape, axis in [((-1,), 0), ((9, -1), 0), ((-1, 300), 1), ((-1, 7), 1)]:
            yield f"{shape}, {name}", gr.sum(hungry, a.reshape(shape), axis=axis)
        yield f"segments, {name}", gr.reduce_by_key(put(rows // 40), mapped)
        for size in (128, 3000):
            labels = put(rows % size)
            yield f"{size} groups, {name}", gr.reduce_by_group(labels, mapped)
        yield f"histogram, {name}", gr.histogram(np.real(mapped) + np.imag(mapped), 9999, (0, 9999))
        yield f"scan, {name}", gr.cumsum(mapped)
    for a in (narrow, x):
        for axis in (None, 0, 1):
            for op in ("sum", "argmax", "var", "fsum", MANY_OPS):
                yield f"{op}, {axis}", gr.reduce(op, a[:40], axis=axis)
            for call in (gr.median, gr.sort, gr.argsort, gr.cumsum):
                yield f"{call.__name__}, {axis}", call(a[:33], axis=axis)
        yield "quantiles", gr.quantile(a, np.linspace(0, 1, 64))
        yield "tall medians", gr.median(a.reshape(-1, 32), axis=0)
        yield "top-k", gr.topk(a[:9], 100)
        yield "product", a @ a.T
        for inner in (3, 16, 40):
            p, q = gr.lazy(a[:, None, :inner]), gr.lazy(a.T[None, :300, :inner])
            distances = ((p - q) ** 2).sum(-1)
            yield f"pairs, {inner}", gr.reduce(("sum", "var"), distances, axis=1)
            yield f"nearest, {inner}", gr.topk(distances, 64, largest=False)
    rows, part = np.arange(9000), flat[:9000]
    for size in (100, 1000):
        yield "ops by group", gr.reduce_by_group(put(rows % size), part, MANY_OPS)
    yield "ops by key", gr.reduce_by_key(put(rows // 50), part, MANY_OPS)
    for bins in (8000, 12_000, 16_000, 25_000, 60_000):
        yield f"{bins} bins", gr.histogram(narrow, bins, (0, 128))
        yield f"{bins} weighted", gr.histogram(part, bins, (0, 128), weights=part)
        yield f"{bins} edges", gr.searchsorted(put(np.arange(bins) / 64), part)
    yield "unique", gr.unique(flat)
    z = x[:3] * 1j
    for axis in (0, 1):
        yield "custom op", gr.mapreduce(as_fields, join_fields, z, axis=axis)
        yield "custom scan", gr.mapscan(as_fields, join_fields, z, axis=axis)


def arrays_in(result):
    if isinstance(result, tuple):
        return [array for part in result for array in arrays_in(part)]
    return [gr.asnumpy(result)]


def compare_with_the_cpu():
    on_each = (results(functools.partial(gr.to_device, device=name)) for name in ("cuda", "cpu"))
    for (name, result), (_, reference) in zip(*on_each, strict=True):
        for got, expected in zip(arrays_in(result), arrays_in(reference), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=name)


def fill_shared_memory():
    """Around where a warp's values fill it, each call works or says what to do."""
    x, labels = gr.ones(240, device="cuda"), gr.to_device(np.arange(240) // 9, "cuda")
    for call in (
        functools.partial(gr.reduce_by_key, labels),
        functools.partial(gr.reduce_by_group, labels),
        lambda weights: gr.histogram(x, [0, 0.5, 2], weights=weights),
    ):
        with pytest.raises(ValueError, match="compute a part of it first"):
            for live in range(22, 52):
                call(hungry(gr.lazy(x), live))
        assert live > 22


@pytest.mark.skipif(not EMULATED, reason="needs the emulator's kernels")
@pytest.mark.parametrize("model", ["75", "86"])
def test_every_pattern(gpu, model):
    folders = os.pathsep.join([str(Path(__file__).parents[1]), str(Path(gr.__file__).parents[1])])
    variables = {"GPURED_EMULATOR_MODEL": model, "GPURED_COMPILE": "off", "PYTHONPATH": folders}
    assert python(__file__, **variables) == f"sm_{model} agrees\n"


if __name__ == "__main__":
    compare_with_the_cpu()
    fill_shared_memory()
    print(f"sm_{gpus()['cuda:0'].capability} agrees")

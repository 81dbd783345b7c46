"""The cases of sorting and of distinct values. On a CPU they are a sixteenth of the size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand


def _case(name: str, x: Operand, ours: Function, by_numpy: Function, by_torch: Function) -> Case:
    """NumPy's way is CuPy's too. The reference is that of the library that holds the data."""

    def reference(xp: Any, x: Any) -> Any:
        return by_numpy(np, x) if isinstance(x, np.ndarray) else by_torch(x)

    peers = {"numpy": by_numpy, "cupy": by_numpy, "torch": lambda torch, x: by_torch(x)}
    return Case(name, (x,), ours, None, peers, reference)


def _sort(name: str, x: Operand, axis: int = -1) -> Case:
    return _case(
        f"sort, {name}",
        x,
        lambda x: gr.sort(x, axis),
        lambda np, x: np.sort(x, axis),
        lambda x: x.sort(axis).values,
    )


def _argsort(name: str, x: Operand) -> Case:
    return _case(
        f"argsort, {name}",
        x,
        gr.argsort,
        lambda np, x: np.argsort(x, kind="stable"),
        lambda x: x.argsort(stable=True),
    )


def _unique(name: str, x: Operand, keyword: str = "return_counts") -> Case:
    return _case(
        f"{keyword.replace('return', 'unique')}, {name}",
        x,
        lambda x: gr.unique(x, **{keyword: True}),
        lambda np, x: np.unique(x, **{keyword: True}),
        lambda x: x.unique(**{keyword: True}),
    )


def _isin(name: str, x: Operand, n_tests: int) -> Case:
    def by_torch(x: Any) -> Any:
        from torch import isin

        return isin(x, x[:n_tests])

    return _case(
        f"isin, {n_tests} {name}",
        x,
        lambda x: gr.isin(x, x[:n_tests]),
        lambda np, x: np.isin(x, x[:n_tests]),
        by_torch,
    )


def sorting(divisor: int, is_cpu: bool = False) -> Iterator[Case]:
    n = 2**27 // divisor // (16 if is_cpu else 1)
    yield _sort("float32", Operand((n,)))
    yield _argsort("float32", Operand((n,)))
    yield _case(
        "array_api.argsort, float32, descending",
        Operand((n,)),
        lambda x: gr.array_api.argsort(x, descending=True),
        lambda np, x: np.argsort(-x, kind="stable"),
        lambda x: x.argsort(stable=True, descending=True),
    )
    for fill in ("sorted", "constant", "few_values"):
        yield _sort(f"float32, {fill.replace('_', ' ')}", Operand((n,), fill=fill))
    yield _sort("float16", Operand((n,), "float16"))
    yield _sort("float64", Operand((n,), "float64"))
    yield _argsort("float64", Operand((n,), "float64"))
    yield _argsort("int32, 1000 values", Operand((n,), "int32", "labels", 1000))
    for width in (16, 256, 4096, 16384):
        yield _sort(f"Nx{width} axis=1", Operand((max(n // width, 1), min(width, n))))
    yield _sort("Nx1024 axis=0", Operand((max(n // 1024, 1), 1024)), 0)
    for count in (1000, n // 8):
        labels = Operand((n,), "int64", "labels", count)
        sparse = Operand((n,), "int64", "sparse_labels", count)
        yield _unique(f"int64, {count} values", labels)
        yield _unique(f"int64, {count} sparse values", sparse)
        yield _unique(f"int64, {count} sparse values", sparse, "return_inverse")
    yield _unique("int64, one hot value", Operand((n,), "int64", "one_hot_label", 1000))
    for n_tests in (4, 10_000):
        yield _isin("int64", Operand((n // 2,), "int64", "labels", 10**5), n_tests)
    yield _isin("sparse int64", Operand((n // 2,), "int64", "sparse_labels", 10**5), 10_000)

"""The CPU cases in which a peer is close to gpured, or ahead of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk
from benchmarks.cases import plain


def _same(name: str, function: Function, *operands: Operand, takes_arrays: bool = False) -> Case:
    """`function` takes gpured or NumPy, and the operands."""

    def by_numpy(xp: Any, *arrays: Any) -> Any:
        return function(np, *arrays)

    return Case(name, operands, partial(function, gr), by_numpy, takes_arrays=takes_arrays)


def _top_ten(xp: Any, x: Any) -> Any:
    best = np.argpartition(x, -10)[-10:]
    return x[best[np.argsort(-x[best])]]


def _small() -> Iterator[Case]:
    x, y = Operand((1000,), "float64"), Operand((1000,), "float64", "shares", 1)
    labels, edges = Operand((1000,), "int64", "labels", 100), np.linspace(-2, 2, 20) ** 3
    yield _same("histogram of 1000", lambda m, x: m.histogram(x), x)
    yield _same("histogram of 1000, weighted", lambda m, x, w: m.histogram(x, weights=w), x, y)
    yield _same("histogram of 1000, given edges", lambda m, x: m.histogram(x, edges), x)
    yield _same("histogram of 1000, density", lambda m, x: m.histogram(x, edges, density=True), x)
    yield _same("histogram of 1000, a gr.Array", lambda m, x: m.histogram(x), x, takes_arrays=True)
    yield _same("histogram2d of 1000", lambda m, x, y: m.histogram2d(x, y), x, y)
    yield _same("bincount of 1000", lambda m, x: m.bincount(x), labels)
    yield _same(
        "power.accumulate of 1000", lambda m, x: np.power.accumulate(x), labels, takes_arrays=True
    )
    yield Case("top 10 of 1000", (x,), lambda x: gr.topk(x, 10).values, _top_ten)
    yield _same(
        "weighted quantile of 1000",
        lambda m, x, w: m.quantile(x, 0.3, weights=w, method="inverted_cdf"),
        x,
        y,
    )
    yield Case(
        "sum of a lambda, of 1000",
        (x,),
        lambda x: gr.sum(lambda a: a * a + 1, x),
        lambda xp, x: xp.sum(x * x + 1),
    )
    yield _same("x.T * 2, 100x100", lambda m, x: x.T * 2, Operand((100, 100)), takes_arrays=True)


def _by_group(op: str, n: int, groups: int) -> Case:
    def reference(xp: Any, labels: Any, x: Any) -> Any:
        counts, sums, squares = (np.bincount(labels, x**power, groups) for power in range(3))
        return sums if op == "sum" else squares / counts - (sums / counts) ** 2

    def by_numbagg(numbagg: Any, labels: Any, x: Any) -> Any:
        keywords = {"ddof": 0} if op == "var" else {}
        return getattr(numbagg, f"group_nan{op}")(x, labels, num_labels=groups, **keywords)

    return Case(
        f"{op} by group, {groups} groups",
        (Operand((n,), "int32", "labels", groups), Operand((n,), "float64")),
        lambda labels, x: gr.reduce_by_group(labels, x, op, size=groups),
        peers={"numbagg": by_numbagg},
        reference=reference,
    )


def contests(divisor: int) -> Iterator[Case]:
    """The large ones have 2^22 elements."""

    def array(dtype: str, *shape: int, fill: str = "random", parameter: int = 0) -> Operand:
        return Operand(shrunk(shape, divisor), dtype, fill, parameter)

    n = 2**22
    x, y = array("float64", n), array("float64", n, parameter=1)
    yield from _small()
    for op, sizes in (("sum", (1000, 10**5, 2**20)), ("var", (1000, 10**5))):
        for groups in sizes:
            yield _by_group(op, n // divisor, max(groups // divisor, 1))
    labels = array("int64", n, fill="labels", parameter=max(2**20 // divisor, 1))
    yield _same("bincount, 2^20 labels", lambda m, x: m.bincount(x), labels)
    yield _same("vecdot", lambda m, x, y: m.vecdot(x, y), x, y)
    x, y = array("float32", n), array("float32", n, parameter=1)
    yield _same("vecdot of float32", lambda m, x, y: m.vecdot(x, y), x, y)
    turns = array("complex128", 2048, 2048, fill="near_one")
    yield _same("complex prod, axis=0", lambda m, x: m.prod(x, 0), turns)
    turns = array("complex64", 2048, 2048, fill="near_one")
    yield _same("complex64 prod, axis=0", lambda m, x: m.prod(x, 0), turns)
    yield _same("complex max, axis=0", lambda m, x: m.max(x, 0), array("complex128", 2048, 2048))
    yield _same("complex max, 2xN axis=0", lambda m, x: m.max(x, 0), array("complex128", 2, n // 2))
    digits = array("int64", n, fill="labels", parameter=3)
    yield _same("power.accumulate", lambda m, x: np.power.accumulate(x), digits, takes_arrays=True)
    yield _same("count_nonzero of int64", lambda m, x: m.count_nonzero(x), digits)
    for dtype in ("float32", "float64"):
        rows = array(dtype, n // 1000, 1000)
        yield _same(f"argmax of {dtype}, rows of 1000", lambda m, x: m.argmax(x, 1), rows)
        for width in (130, 1000):  # Too small for a second thread.
            name = f"argmax of {dtype}, {2**16 // width} rows of {width}"
            yield _same(name, lambda m, x: m.argmax(x, 1), array(dtype, 2**16 // width, width))
    for op, dtype, shape in (
        ("sum", "float32", (1024, 4, 1024)),
        ("max", "float64", (1000, 3, 1400)),
        ("max", "uint8", (14, 14, 21400)),
    ):
        name = f"{op} of {dtype} {'x'.join(map(str, shape))}.T, axis=1"
        yield plain(name, op, replace(array(dtype, *shape), view=np.transpose), 1)
    flags = Operand((2048,), "bool", "true_last", view=lambda x: np.broadcast_to(x, (2048, 2048)).T)
    yield _same("any of a broadcast vector", lambda m, x: m.any(x), flags)
    few = array("float32", n, fill="few_values")
    yield Case("sort of few values", (few,), gr.sort, lambda xp, x: np.sort(x))

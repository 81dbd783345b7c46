"""Indexing by arrays, and lazy gathers fused into reductions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk

ROW_ENTRIES = 25


def _indices(count: int, length: int, dtype: str = "int64") -> Operand:
    return Operand((count,), dtype, "labels", length)


def _same_everywhere(name: str, f: Function, *operands: Operand) -> Case:
    """The compilers are left out: they take no result whose shape depends on the data."""
    peers = dict.fromkeys(("numpy", "cupy", "torch"), lambda module, *arrays: f(*arrays))
    return Case(name, operands, f, None, peers, lambda xp, *arrays: f(*arrays), takes_arrays=True)


def _sparse_product(entries: int, dtype: str) -> Case:
    n = entries // ROW_ENTRIES

    def by_torch(torch: Any, offsets: Any, columns: Any, data: Any, v: Any) -> Any:
        return torch.sparse_csr_tensor(offsets, columns, data, (n, n), check_invariants=False) @ v

    return Case(
        f"CSR product, {ROW_ENTRIES} a row, {dtype} columns",
        (
            Operand((n + 1,), dtype, "even_offsets", ROW_ENTRIES),
            _indices(n * ROW_ENTRIES, n, dtype),
            Operand((n * ROW_ENTRIES,)),
            Operand((n,), parameter=1),
        ),
        lambda offsets, i, data, v: gr.reduce_by_segment(offsets, data * gr.lazy(v)[i]),
        None,
        {"torch": by_torch, "numpy": lambda np, o, i, a, v: np.add.reduceat(a * v[i], o[:-1])},
        lambda xp, o, i, a, v: xp.sum((a * v[i]).reshape(n, -1), axis=1, dtype=xp.float64),
    )


def _cross_entropy(shape: tuple[int, ...]) -> Case:
    def ours(logits: Any, labels: Any) -> Any:
        chosen = gr.lazy(logits)[gr.counting(len(labels)), labels]
        return gr.mean(gr.logsumexp(logits, axis=1) - chosen)

    def formula(xp: Any, logits: Any, labels: Any) -> Any:
        rows = xp.cumsum(labels >= 0, 0) - 1
        return xp.mean(xp.logsumexp(logits, 1) - logits[rows, labels])

    def reference(xp: Any, logits: Any, labels: Any) -> Any:
        return formula(xp, xp.asarray(logits, dtype=xp.float64), labels)

    peers = {"torch": lambda torch, *arrays: torch.nn.functional.cross_entropy(*arrays)}
    name = f"cross-entropy by label, {shape[0]}x{shape[1]}"
    return Case(name, (Operand(shape), _indices(*shape)), ours, formula, peers, reference)


def _assigned(x: Any, index: Any, values: Any) -> Any:
    x[index] = values
    return x


def _added_at(count: int, length: int) -> Case:
    def add_at(zeros: Any, index: Any, values: Any) -> Any:
        np.add.at(zeros, index, values)
        return zeros

    return Case(
        f"add.at, {length} places",
        (_indices(count, length), Operand((count,))),
        lambda i, x: add_at(gr.zeros(length, x.dtype, device=x.device), i, x),
        None,
        {
            "numpy": lambda np, i, x: add_at(np.zeros(length, x.dtype), i, x),
            "torch": lambda torch, i, x: x.new_zeros(length).index_add_(0, i, x),
        },
        lambda xp, i, x: xp.bincount(i, x, minlength=length),
        takes_arrays=True,
    )


def indexing(divisor: int) -> Iterator[Case]:
    n = 2**27 // divisor
    for dtype in ("int32", "int64"):
        yield _sparse_product(10**8 // divisor, dtype)
    yield _cross_entropy(shrunk((8192, 32768), divisor))
    x = Operand((n,))
    for name, length in (("all", n), ("4096", 4096)):
        table = Operand((min(length, n),))
        yield _same_everywhere(
            f"x[i], among {name}", lambda x, i: x[i], table, _indices(n, *table.shape)
        )
    yield _same_everywhere("x[mask]", lambda x, m: x[m], x, Operand((n,), "bool", "coin_flips"))
    yield _same_everywhere("x[x > 2]", lambda x: x[x > 2], x)
    for width in (4, 256):
        rows = max(n // width, 1)
        table, index = Operand((rows, width)), _indices(rows, rows)
        yield _same_everywhere(f"x[i], rows of {width}", lambda x, i: x[i], table, index)
    target, shuffle = Operand((n // 4,), parameter=1), Operand((n // 4,), "int64", "permutation")
    yield _same_everywhere("x[i] = y", _assigned, target, shuffle, Operand((n // 4,)))
    for length in (1000, 2**20):
        yield _added_at(n, length)

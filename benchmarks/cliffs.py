"""A sweep over shapes, dtypes, ops and views, in search of slow cases."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Operand
from benchmarks.cases import mapped, plain

BYTES = 256 << 20
LENGTHS = sorted({2**k + step for k in range(1, 14) for step in (-1, 0, 1)} - {1})

# Columns: op or map, dtype, view. The first is run at every shape, and the rest take turns.
VARIANTS = [
    ("sum", "float32", ""),
    ("sum", "float32", "transposed"),
    ("sum", "float32", "misaligned"),
    ("sum", "float32", "times a row"),
    ("sum", "float32", "times a column"),
    ("max", "float32", ""),
    ("argmax", "float32", ""),
    ("var", "float32", ""),
    ("cos", "float32", ""),
    ("sum", "float64", ""),
    ("sum", "float16", ""),
    ("sum", "complex64", ""),
    ("sum", "int32", ""),
    ("max", "int16", ""),
    ("sum", "uint8", ""),
    ("max", "uint8", "misaligned"),
    ("min+max+mean", "float32", ""),
]
TURNS = 2


def _case(op: str, dtype: str, view: str, n: int, shape: tuple[int, int], axis: int) -> Case:
    rows, columns = shape
    name = f"{op} {dtype} {rows}x{columns} axis={axis} {view}".rstrip()

    def matrix(flat: Any) -> Any:
        used = flat[int(view == "misaligned") :][: rows * columns]
        return used.reshape(columns, rows).T if view == "transposed" else used.reshape(shape)

    # Each shape is a view of the same buffer, which is therefore filled once.
    operand = Operand((n + 1,), dtype, view=matrix)
    if len(ops := tuple(op.split("+"))) > 1:
        return Case(
            name,
            (operand,),
            lambda x: gr.reduce(ops, x, dims=axis),
            lambda xp, x: tuple(getattr(xp, each)(x, axis=axis) for each in ops),
        )
    if not view.startswith("times"):
        return mapped(name, op, operand, axis) if op == "cos" else plain(name, op, operand, axis)
    line = (1, columns) if view.endswith("row") else (rows, 1)
    weights = Operand((n,), dtype, parameter=1, view=lambda flat: flat[: max(line)].reshape(line))
    return Case(
        name,
        (operand, weights),
        lambda x, w: gr.mapreduce("multiply", "add", x, w, dims=axis),
        lambda xp, x, w: xp.sum(x * w, axis=axis),
    )


def cliffs(divisor: int) -> Iterator[Case]:
    for v, (op, dtype, view) in enumerate(VARIANTS):
        n = BYTES // divisor // np.dtype(dtype).itemsize
        for length in LENGTHS if v == 0 else LENGTHS[v % TURNS :: TURNS]:
            if length**2 > 2 * n:
                break
            for shape in ((n // length, length), (length, n // length)):
                for axis in (0, 1):
                    yield _case(op, dtype, view, n, shape, axis)

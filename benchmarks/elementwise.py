"""Elementwise work on the CPU, in many layouts. Each case is one expression for both libraries."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.case import Case, Function, Operand, shrunk

# 32 MB of float64, or nearly.
FLAT = (2**22,)
SQUARE = (2048, 2048)
IMAGE = (1080, 1280, 3)
PIXELS = (2**22 // 3, 3)


def _case(name: str, f: Function, *operands: Operand) -> Case:
    def formula(xp: Any, *arrays: Any) -> Any:
        return f(*arrays)

    return Case(name, operands, f, formula, reference=formula, takes_arrays=True)


def _into(name: str, f: Function, view: Function, target: Operand, x: Operand) -> Case:
    """`f` has an `out`, which is a view of the target. A second call leaves it the same."""

    def write(target: Any, x: Any) -> Any:
        return f(view(target), x, out=view(target))

    def reference(xp: Any, target: Any, x: Any) -> Any:
        return f(view(target), x)

    return Case(
        name, (target, x), write, lambda xp, *a: write(*a), reference=reference, takes_arrays=True
    )


def _layouts(divisor: int) -> Iterator[Case]:
    def data(*shape: int, dtype: str = "float64", seed: int = 0) -> Operand:
        return Operand(shrunk(shape, divisor), dtype, parameter=seed)

    x, flat = data(*SQUARE), data(*FLAT)
    rows, columns = x.shape
    y, turned = data(*SQUARE, seed=1), Operand((columns, rows), "float64", parameter=1)
    yield _case("x * 2", lambda x: x * 2, x)
    yield _case("x + y", lambda x, y: x + y, x, y)
    yield _case("x.T * 2", lambda x: x.T * 2, x)
    yield _case("x + y.T", lambda x, y: x + y.T, x, turned)
    yield _case("x.T + y.T", lambda x, y: x.T + y.T, x, y)
    for axes in ((2, 1, 0), (0, 2, 1), (1, 0, 2), (3, 1, 0, 2)):
        cube = data(*[161 if len(axes) == 3 else 45] * len(axes))
        yield _case(f"x.transpose{axes} * 2", lambda x, axes=axes: x.transpose(axes) * 2, cube)
    yield _case("channels first", lambda x: x.transpose(2, 0, 1) * 2, data(*IMAGE))
    yield _case("channels last", lambda x: x.transpose(1, 2, 0) * 2, data(*IMAGE[::-1]))
    yield _case("image on its side", lambda x: x.transpose(1, 0, 2) * 2, data(*IMAGE))
    yield _case("x[::-1] * 2", lambda x: x[::-1] * 2, flat)
    yield _case("x[::2] * 2", lambda x: x[::2] * 2, flat)
    yield _case("x[:, :2] * 2, Nx3", lambda x: x[:, :2] * 2, data(*PIXELS))
    yield _case("x + row", lambda x: x + x[0], x)
    yield _case("x + column", lambda x: x + x[:, :1], x)
    yield _case("x + row, Nx3", lambda x: x + x[0], data(*PIXELS))
    yield _case("x.T.copy()", lambda x: x.T.copy(), x)
    yield _case("x.T.astype(float32)", lambda x: x.T.astype("float32"), x)
    yield _into("maximum in place, y.T", np.maximum, lambda y: y.T, turned, x)
    twice = Operand((*flat.shape, 2), "float64")
    yield _into("maximum in place, y[:, 0]", np.maximum, lambda y: y[:, 0], twice, flat)
    for dtype in ("uint8", "int16", "float32", "complex128"):
        yield _case(f"x * 2, {dtype}", lambda x: x * 2, data(*SQUARE, dtype=dtype))
        yield _case(f"x.T * 2, {dtype}", lambda x: x.T * 2, data(*SQUARE, dtype=dtype))


def elementwise(divisor: int) -> Iterator[Case]:
    yield from _layouts(divisor)
    for side in (10, 32, 100, 316, 1000, 3162):
        x = Operand(shrunk((side, side), divisor), "float64")
        yield _case(f"x + 1, {side}x{side}", lambda x: x + 1, x)
        yield _case(f"x.T * 2, {side}x{side}", lambda x: x.T * 2, x)

"""The cases of each table. Every function takes the divisor that shrinks sizes for a quick run."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpured as gr
from benchmarks.case import Case, Function, Operand, shrunk

SQUARE = (16384, 16384)
GIB_OF_FLOAT32 = 2**28


def plain(name: str, op: str, operand: Operand, axis: Any = None, **peers: Function) -> Case:
    """A reduction that every array library has under the same name."""
    keywords = {} if axis is None else {"axis": axis}
    return Case(
        name,
        (operand,),
        lambda x: getattr(gr, op)(x, **keywords),
        lambda xp, x: getattr(xp, op)(x, **keywords),
        peers,
    )


def mapped(name: str, f: str, operand: Operand, axis: int) -> Case:
    return Case(
        name,
        (operand,),
        lambda x: gr.sum(f, x, dims=axis),
        lambda xp, x: xp.sum(getattr(xp, f)(x), axis=axis),
    )


def _rows_of(width: int) -> tuple[int, int]:
    return GIB_OF_FLOAT32 // width, width


# Columns: name, op, axis, shape, and the rest of the operand.
PLAIN_AXES: list[tuple[Any, ...]] = [
    ("sum f32 all", "sum", None, (2**28,)),
    ("sum f64 all", "sum", None, (2**27,), "float64"),
    ("sum f16 all", "sum", None, (2**29,), "float16"),
    ("sum u8 all", "sum", None, (2**30,), "uint8"),
    ("sum i32 all", "sum", None, (2**28,), "int32"),
    ("sum c64 all", "sum", None, (2**27,), "complex64"),
    ("any bool all", "any", None, (2**30,), "bool", "true_last"),
    ("sum 16384x16384 axis=1", "sum", 1, SQUARE),
    ("sum 16384x16384 axis=0", "sum", 0, SQUARE),
    ("sum 16383x16387 axis=1", "sum", 1, (16383, 16387)),
    ("sum 16383x16387 axis=0", "sum", 0, (16383, 16387)),
    ("sum Nx3 axis=1", "sum", 1, _rows_of(3)),
    ("sum Nx3 axis=0", "sum", 0, _rows_of(3)),
    ("sum Nx17 axis=1", "sum", 1, _rows_of(17)),
    ("sum Nx100 axis=1", "sum", 1, _rows_of(100)),
    ("sum Nx100 axis=0", "sum", 0, _rows_of(100)),
    ("sum 8xN axis=1", "sum", 1, (8, 2**25)),
    ("sum 8xN axis=0", "sum", 0, (8, 2**25)),
    ("sum 512x1024x512 axis=1", "sum", 1, (512, 1024, 512)),
    ("sum 256x320x57x57 axis=(0, 2, 3)", "sum", (0, 2, 3), (256, 320, 57, 57)),
    ("mean uint8 4096x296x296x3 axis=(0, 1, 2)", "mean", (0, 1, 2), (4096, 296, 296, 3), "uint8"),
    (
        "sum of the view [1:-1, 1:-1]",
        "sum",
        None,
        SQUARE,
        "float32",
        "random",
        0,
        lambda x: x[1:-1, 1:-1],
    ),
    ("prod axis=0", "prod", 0, SQUARE, "float32", "near_one"),
    ("max axis=1", "max", 1, SQUARE),
    ("argmax all", "argmax", None, (2**28,)),
    ("argmax axis=0", "argmax", 0, SQUARE),
    ("argmin Nx10 axis=1", "argmin", 1, _rows_of(10)),
    ("var all", "var", None, (2**28,)),
    ("var axis=0", "var", 0, SQUARE),
    ("nanmean 365x720x1024 axis=0", "nanmean", 0, (365, 720, 1024), "float32", "with_nans"),
    ("logsumexp 8192x32768 axis=1", "logsumexp", 1, (8192, 32768)),
]


def _pair(shape: tuple[int, ...], dtype: str = "float32") -> tuple[Operand, Operand]:
    return Operand(shape, dtype), Operand(shape, dtype, parameter=1)


def axes(divisor: int) -> Iterator[Case]:
    for name, op, axis, shape, *rest in PLAIN_AXES:
        yield plain(name, op, Operand(shrunk(shape, divisor), *rest), axis)
    square, halves = Operand(shrunk(SQUARE, divisor)), _pair(shrunk((8192, 16384), divisor))
    yield mapped("sum(cos) axis=0", "cos", square, 0)
    yield mapped("sum(abs) axis=1", "abs", square, 1)
    yield Case(
        "sum((x-y)^2) axis=1",
        halves,
        lambda x, y: gr.mapreduce(lambda p, q: (p - q) ** 2, "add", x, y, dims=1),
        lambda xp, x, y: xp.sum((x - y) ** 2, axis=1),
    )
    yield Case(
        "sum(exp(-x*x/2) * y)",
        halves,
        lambda x, y: gr.mapreduce(lambda p, q: np.exp(-p * p / 2) * q, "add", x, y),
        lambda xp, x, y: xp.sum(xp.exp(-x * x / 2) * y),
    )
    yield Case(
        "min, max, mean and var together",
        (square,),
        lambda x: gr.reduce(("min", "max", "mean", "var"), x),
        lambda xp, x: (xp.min(x), xp.max(x), xp.mean(x), xp.var(x)),
    )


def first_calls(divisor: int) -> Iterator[Case]:
    """Functions, lambdas and shapes that no other table has used."""
    shape = shrunk((1021, 509), divisor)
    yield mapped("a new function", "exp", Operand(shape), 1)
    yield Case(
        "a new lambda",
        _pair(shape),
        lambda x, y: gr.mapreduce(lambda p, q: np.cos(p) * abs(q) + p, "max", x, y, dims=0),
        lambda xp, x, y: xp.max(xp.cos(x) * xp.abs(y) + x, axis=0),
    )
    yield plain("a new shape", "sum", Operand(shrunk((13, 101, 7, 59), divisor)), (1, 3))
    yield plain("a new dtype", "max", Operand(shape, "int16"), 0)


def _wide_sum(xp: Any, x: Any) -> Any:
    return xp.sum(x, dtype=xp.float64)


def _whole_sum(name: str, n: int, dtype: str = "float32") -> Case:
    """With the least Python around the call, and the same for each library."""
    operands = (Operand((n,), dtype),)
    return Case(name, operands, lambda x: gr.sum(x), lambda xp, x: xp.sum(x), reference=_wide_sum)


def small_calls(divisor: int) -> Iterator[Case]:
    yield _whole_sum("sum of 100 float64", 100, dtype="float64")
    yield _whole_sum("sum of 1000 float32", 1000)
    yield Case(
        "sum of 1000 float32, to a Python float",
        (Operand((1000,)),),
        lambda x: float(gr.sum(x)),
        peers=dict.fromkeys(("numpy", "cupy", "torch"), lambda module, x: float(module.sum(x))),
        reference=_wide_sum,
    )
    x, offsets = (Operand((100,), "float64"),), itertools.count(1)
    yield Case("x[1:5]", x, lambda x: x[1:5], lambda xp, x: x[1:5], takes_arrays=True)
    yield Case("x + 1", x, lambda x: x + 1, lambda xp, x: x + 1, takes_arrays=True)
    yield Case(
        "sum of a lambda",
        x,
        lambda x: gr.sum(lambda v: (v - 3) ** 2, x),
        lambda xp, x: xp.sum((x - 3) ** 2),
    )

    def ceiling() -> float:
        """New on every call, and above every element, so that there is one answer to check."""
        return 100.0 + next(offsets)

    yield Case(
        "sum of a lambda with a changing scalar",
        x,
        lambda x: gr.sum(lambda v: np.minimum(v, ceiling()) ** 2, x),
        lambda xp, x: xp.sum(xp.clip(x, None, ceiling()) ** 2),
    )


def sizes(divisor: int) -> Iterator[Case]:
    for exponent in range(3, 10):
        yield _whole_sum(f"sum of 10^{exponent} float32", *shrunk((10**exponent,), divisor))


def _by_key(values: Operand, run: int) -> Case:
    n = values.shape[0]

    def reference(xp: Any, keys: Any, x: Any) -> Any:
        is_last = keys < 0
        is_last[:-1], is_last[-1] = keys[:-1] != keys[1:], True
        return keys[is_last], _differences(xp.cumsum(x, 0, dtype=xp.float64)[is_last])

    return Case(
        f"by key, runs of {run}",
        (Operand((n,), "int32", "runs", run), values),
        lambda keys, x: gr.reduce_by_key(keys, x),
        peers={"cub": lambda cub, keys, x: cub.by_key(keys, x, -(-n // run))},
        reference=reference,
    )


def _differences(totals: Any) -> Any:
    """Each running total less the one before it."""
    totals[1:] = totals[1:] - totals[:-1]
    return totals


def _by_segment(name: str, offsets: Operand, values: Operand) -> Case:
    def reduceat(module: Any, offsets: Any, x: Any) -> Any:
        return module.add.reduceat(x, offsets[:-1])

    return Case(
        f"by segment, {name}",
        (offsets, values),
        lambda offsets, x: gr.reduce_by_segment(offsets, x),
        peers={
            "numpy": reduceat,
            "cupy": reduceat,
            "torch": lambda torch, offsets, x: torch.segment_reduce(x, "sum", offsets=offsets),
            "cub": lambda cub, offsets, x: cub.by_segment(offsets, x),
        },
        reference=lambda xp, offsets, x: _differences(
            xp.cumsum(x, 0, dtype=xp.float64)[offsets[1:] - 1]
        ),
    )


def _unless_usual(dtype: str) -> str:
    return "" if dtype == "float32" else f"{dtype}, "


def _by_group(values: Operand, groups: int, fill: str = "labels") -> Case:
    def bincount(module: Any, labels: Any, x: Any) -> Any:
        return module.bincount(labels, weights=x, minlength=groups)

    def index_add(torch: Any, labels: Any, x: Any) -> Any:
        return x.new_zeros(groups).index_add_(0, labels, x)

    def group_sum(numbagg: Any, labels: Any, x: Any) -> Any:
        return numbagg.group_nansum(x, labels, num_labels=groups)

    order = "" if fill == "labels" else f", {fill.replace('_', ' ')}"
    return Case(
        f"by group, {_unless_usual(values.dtype)}{groups} groups{order}",
        (Operand(values.shape, "int32", fill, groups), values),
        lambda labels, x: gr.reduce_by_group(labels, x, size=groups),
        peers={
            "numpy": bincount,
            "cupy": bincount,
            "torch": index_add if groups > 1000 else bincount,  # The quicker of the two.
            "numbagg": group_sum,
        },
        reference=lambda xp, labels, x: bincount(xp, labels, xp.asarray(x, dtype=xp.float64)),
    )


def _statistic_by_segment(op: str, count: int, length: int, *row: int) -> Case:
    return Case(
        f"by segment, {op}, segments of {'x'.join(map(str, (length, *row)))}",
        (Operand((count + 1,), "int64", "even_offsets", length), Operand((count * length, *row))),
        lambda offsets, x: gr.reduce_by_segment(offsets, x, op),
        reference=lambda xp, _, x: getattr(xp, op)(x.reshape(count, length, *row), axis=1),
    )


def _statistic_by_group(op: str, values: Operand, groups: int) -> Case:
    def reference(xp: Any, labels: Any, x: Any) -> Any:
        result = xp.asarray(x[:groups] * 0, dtype=xp.float64)
        for group in range(groups):
            rows = xp.asarray(x[labels == group], dtype=xp.float64)
            result[group] = getattr(xp, op)(rows, axis=0)
        return result

    shape = "x".join(map(str, values.shape))
    return Case(
        f"by group, {op}, {_unless_usual(values.dtype)}{shape}, {groups} groups",
        (Operand(values.shape[:1], "int32", "labels", groups), values),
        lambda labels, x: gr.reduce_by_group(labels, x, op, size=groups),
        reference=reference,
    )


def keyed(divisor: int) -> Iterator[Case]:
    n = 2**27 // divisor
    values = Operand((n,))
    for run in (1, 4, 100, 2**20):
        yield _by_key(values, run)
    for length in (1, 4, 100, 2**20):
        count = max(n // length, 1)
        offsets = Operand((count + 1,), "int64", "even_offsets", length)
        yield _by_segment(f"segments of {length}", offsets, Operand((count * length,)))
    yield _by_segment(
        "skewed lengths", Operand((n // 100 + 2,), "int64", "skewed_offsets", n), values
    )
    for summed in (values, Operand((n,), "float64")):
        for groups in (12, 1000, 2**20):
            yield _by_group(summed, groups)
        for groups, fill in itertools.product((1000, 2**20), ("sorted_labels", "one_hot_label")):
            yield _by_group(summed, groups, fill)
    for op in ("max", "mean", "var"):
        yield _statistic_by_segment(op, n // 100, 100)
    yield _statistic_by_segment("sum", n // 64 // 20, 20, 64)
    yield _statistic_by_group("var", values, 12)
    yield _statistic_by_group("var", Operand((n,), "float64"), 12)
    yield _statistic_by_group("mean", Operand((n // 32, 32)), 64)
    yield _statistic_by_group("nanmean", Operand((365, n // 365), fill="with_nans"), 12)


def _fsum_along(name: str, shape: tuple[int, ...], axis: int) -> Case:
    return Case(
        f"fsum float32, {name}",
        (Operand(shape),),
        lambda x: gr.fsum(x, axis=axis),
        reference=lambda xp, x: xp.sum(x, axis=axis, dtype=xp.float64),
    )


def exact(divisor: int) -> Iterator[Case]:
    for dtype, n in (("float32", 2**28), ("float64", 2**27)):
        for fill, label in (("random", "normal"), ("lognormal", "log-normal")):
            operands = (Operand((n // divisor,), dtype, fill),)
            yield Case(
                f"fsum {dtype}, {label}", operands, lambda x: gr.fsum(x), reference=_wide_sum
            )
    rows = 2**14 // divisor
    for name, shape, axis in (
        ("axis=0", (rows, 2**14), 0),
        ("axis=1", (rows, 2**14), 1),
        ("Nx3 axis=0", (rows * 5461, 3), 0),
        ("Nx3 axis=1", (rows * 5461, 3), 1),
        ("Nx100 axis=1", (rows * 164, 100), 1),
    ):
        yield _fsum_along(name, shape, axis)
    yield Case(
        "fsum float32, of (x-y)^2",
        _pair((2**27 // divisor,)),
        lambda x, y: gr.fsum(lambda p, q: (p - q) ** 2, x, y),
        reference=lambda xp, x, y: _wide_sum(xp, (x - y) ** 2),
    )
    yield Case(
        "fsum float64, cancelling, which takes the second pass",
        (Operand((2**27 // divisor,), "float64", "cancelling"),),
        lambda x: gr.fsum(x),
        reference=lambda xp, x: xp.sum(x[:0]),
    )


def _accelerated(name: str, op: str, operand: Operand, axis: int | None = None) -> Case:
    """The accelerators have only nan-functions, which give the same on clean data."""
    nan_op = "nan" + op.removeprefix("nan")
    keywords = {"ddof": 0} if op == "var" else {}

    def nan_function(module: Any, x: Any) -> Any:
        return getattr(module, nan_op)(x, axis=axis, **keywords)

    peers = {"bottleneck": nan_function, "numbagg": nan_function}
    if op in ("sum", "max"):
        peers["numexpr"] = _numexpr(f"{op}(x, axis={axis})")
    return plain(name, op, operand, axis, **peers)


def _numexpr(text: str) -> Function:
    return lambda numexpr, x, y=None: numexpr.evaluate(text, {"x": x, "y": y})


def host(divisor: int) -> Iterator[Case]:
    def doubles(*shape: int, fill: str = "random") -> Operand:
        return Operand(shrunk(shape, divisor), "float64", fill)

    flat, matrix, narrow = doubles(2**25), doubles(4096, 8192), doubles(2**23, 4)
    yield _accelerated("sum", "sum", flat)
    yield _accelerated("max", "max", flat)
    yield _accelerated("var", "var", flat)
    yield Case(
        "sum(exp(x))",
        (flat,),
        lambda x: gr.sum(np.exp, x),
        lambda xp, x: xp.sum(xp.exp(x)),
        {"numexpr": _numexpr("sum(exp(x))")},
    )
    yield Case(
        "sum((x-y)**2)",
        _pair(flat.shape, "float64"),
        lambda x, y: gr.mapreduce(lambda p, q: (p - q) ** 2, "add", x, y),
        lambda xp, x, y: xp.sum((x - y) ** 2),
        {"numexpr": _numexpr("sum((x - y) ** 2)")},
    )
    yield _by_group(flat, 1000)
    yield _accelerated("sum axis=0", "sum", matrix, 0)
    yield _accelerated("argmax axis=0", "argmax", matrix, 0)
    yield _accelerated("nanmean axis=0", "nanmean", doubles(4096, 8192, fill="with_nans"), 0)
    yield _accelerated("sum Nx4 axis=1", "sum", narrow, 1)
    yield _accelerated("sum Nx4 axis=0", "sum", narrow, 0)
    yield _accelerated("mean uint8 Nx3 axis=0", "mean", Operand((2**26 // divisor, 3), "uint8"), 0)
    yield Case("fsum", (flat,), lambda x: gr.fsum(x), reference=_wide_sum)

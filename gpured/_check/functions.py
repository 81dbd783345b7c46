"""Every device function and cast, against NumPy on edge values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, is_bfloat16
from gpured._check.case import Case, NDArray, Trial, dtypes_in, runner, upload, within
from gpured._ir.graph import Node, load

# IEEE arithmetic leaves these no freedom on real arguments.
_EXACT = {
    *("negative", "absolute", "sign", "square", "reciprocal", "floor", "ceil", "trunc", "rint"),
    *("sqrt", "spacing", "add", "subtract", "multiply", "divide", "floor_divide", "remainder"),
    *("fmod", "minimum", "maximum", "fmin", "fmax", "copysign", "nextafter", "heaviside", "ldexp"),
    "make_complex",
}
_EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax"}
# NumPy's formulas for these cancel, so a part is only as good as the whole complex number.
_CANCELLING = {"multiply", "square", "power", "exp2", "expm1", "log1p"}
# Below this size, the error of these is absolute.
_FLOORS = {"logaddexp": 1.0, "logaddexp2": 1.0, "lgamma": 1.0, "erfc": 1e-3}


def _make_complex(re: NDArray, im: NDArray) -> NDArray:
    return np.stack(np.broadcast_arrays(re, im), -1).view(np.result_type(re, 1j))[..., 0]


def edge_values(dtype: DType, few: bool = False) -> NDArray:
    rng = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = np.array([0, 1, 2, 3, 6, 7, 31, 32, 33, 63, 64, 65, 256, 2**16]).astype(dtype)
        ends = np.array([low, low + 1, high // 2, high - 1, high], dtype)
        return np.concatenate([small, -small, ends, rng.integers(low, high, 20, dtype)])
    if is_bfloat16(dtype):
        return edge_values(np.dtype(np.float32)).astype(dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        parts = edge_values(info.dtype, few)
        return _make_complex(parts[:, None], parts).ravel()
    sizes = [0, 0.5, 1, 2, 3, 5, np.inf, np.nan, *rng.uniform(0, 2, 2)]
    if not few:
        top = math.log(info.max)
        sizes += [info.smallest_subnormal, info.tiny, info.eps, info.max, info.max**0.5]
        sizes += [1 - info.epsneg, 1 + info.eps, 0.1, 0.6, 0.8, 1.5, 2.5, np.pi / 2, np.pi, 21]
        sizes += [top - 1, top + 0.5, top + 9, 2**31, 2**53, *10 ** rng.uniform(-9, 9, 12)]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def _is_specified(name: str, a: NDArray, b: NDArray) -> NDArray:
    """Where NumPy gives a result, and the same one on every processor."""
    kind = a.dtype.kind
    if name == "power" and kind == "i":
        return b >= 0
    if name == "reciprocal" and kind in "iu":
        return np.not_equal(a, 0)
    if name == "rough_divide":  # Its last bit may decide whether it overflows.
        return np.asarray(~np.isclose(abs(a.astype(np.float64) / b), np.finfo(a.dtype).max))
    if name == "ldexp":
        return np.equal(b, np.trunc(b))
    if name == "square" and kind == "c":  # Whether it fuses decides how it overflows.
        return np.asarray(~np.isfinite(a) | np.isfinite(abs(a) ** 2 * 2))
    return np.ones(a.shape, bool)


def arguments(name: str, arity: int, dtype: DType) -> list[NDArray]:
    values = edge_values(dtype, few=arity == 2 and dtype.kind == "c")
    grids = [grid.ravel() for grid in np.meshgrid(*[values] * arity)]
    keep = _is_specified(name, grids[0], grids[-1])
    return [grid[keep] for grid in grids]


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def reference(name: str, args: Sequence[NDArray]) -> NDArray:
    if name == "make_complex":
        return _make_complex(*args)
    if name == "ldexp":
        return np.asarray(np.ldexp(args[0], args[1].clip(-9999, 9999).astype(int)))
    if scalar := {"erf": math.erf, "erfc": math.erfc, "lgamma": _lgamma}.get(name):
        return np.array([*map(scalar, args[0].tolist())]).astype(args[0].dtype)
    return np.asarray(getattr(np, name.removeprefix("rough_"))(*args))


def agrees(name: str, args: Sequence[NDArray], want: NDArray, got: NDArray) -> NDArray:
    """Special values and the signs of zeros must match exactly."""
    if want.dtype.kind not in "fc":
        return within(want)(got)
    info, dtype = np.finfo(want.dtype), args[0].dtype
    ulps = 0 if name in _EXACT and dtype.kind != "c" else 100 if name == "power" else 10
    floor: NDArray | float = _FLOORS.get(name, 0.0)
    if dtype.kind == "c" and name in _CANCELLING:
        floor = np.nan_to_num(abs(want), posinf=0) + (name == "log1p")
    result = np.ones(want.shape, bool)
    for g, w in [(got.real, want.real), (got.imag, want.imag)][: 1 + (want.dtype.kind == "c")]:
        # C leaves signs open beside a NaN, and that of a complex zero that came from one.
        is_open = np.isnan(want) | (np.isnan(args[0]) & (w == 0) & (dtype.kind == "c"))
        g, w = (np.where(is_open, abs(part), part) for part in (g, w))
        step = info.eps * np.maximum(abs(w), floor) + info.smallest_subnormal
        result &= within(w, np.where(np.isfinite(w), ulps * step, 0))(g)
        if name not in _EITHER_ZERO:
            result &= (np.signbit(g) == np.signbit(w)) | (w != 0) | (g != 0)
    return result


def _stored(op: str, args: Sequence[NDArray], want: NDArray, device: str) -> Trial:
    node = Node(op, want.dtype, tuple(load(upload(arg, device)) for arg in args))
    return Trial(
        runner(lambda x: _core.compile_stores([x]), [node], want.shape, (), want, device),
        want,
        within(want),
        args,
    )


def _function_trial(name: str, arity: int, dtype: DType, device: str) -> Trial:
    args = arguments(name, arity, dtype)
    want = reference(name, args)
    return _stored(name, args, want, device)._replace(agrees=partial(agrees, name, args, want))


def _cast_trial(source: DType, target: DType, device: str) -> Trial:
    values = edge_values(source, few=source.kind == "c")
    exact = values.astype(np.float32) if is_bfloat16(source) else values
    exact = exact if target.kind in "bc" else exact.real
    keep = np.ones(values.shape, bool)
    if target.kind in "iu" and exact.dtype.kind == "f":
        wide = exact.astype(np.float64)
        keep = (wide >= np.iinfo(target).min) & (wide < np.iinfo(target).max)
    elif is_bfloat16(target):  # ml_dtypes rounds twice, by way of float32.
        keep = exact.astype(np.float32).astype(exact.dtype) == exact
    return _stored("cast", [values[keep]], exact[keep].astype(target), device)


def cases(quick: bool) -> Iterator[Case]:
    for name, arity, bits in _core.FUNCTIONS:
        for dtype in dtypes_in(bits)[-1 if quick else 0 :]:
            yield Case(f"function {name} {dtype}", partial(_function_trial, name, arity, dtype))
    dtypes = dtypes_in()
    for i, source in enumerate(dtypes):
        for target in [dtypes[i - 1]] if quick else dtypes:
            yield Case(f"cast {source} to {target}", partial(_cast_trial, source, target))

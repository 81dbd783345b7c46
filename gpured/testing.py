"""Assertions that compare arrays where they live, in one pass and without a temporary."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpured._api import reductions
from gpured._api.creation import asarray, asnumpy
from gpured._base.packages import package_of
from gpured._trace.expr import lazy

__all__ = ["assert_allclose", "assert_array_equal"]


def __dir__() -> list[str]:
    """Keeps this module's imports out of completion."""
    return __all__


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: Any = 1e-7,
    atol: Any = 0,
    equal_nan: bool = True,
    err_msg: object = "",
    *,
    strict: bool = False,
) -> None:
    """Raises AssertionError unless `|actual - desired| <= atol + rtol * |desired|` everywhere.

    The difference is the true one, whatever the dtypes. An infinity matches only itself, and a NaN
    matches only a NaN, and that only with `equal_nan`. The shapes must match, unless one is a
    scalar; with `strict` they always must, and so must the dtypes. `err_msg` joins the report.

    >>> gr.testing.assert_allclose([1.0, 2.0, 4.0], [1.0, 2.5, 4.0], rtol=0.1)
    Traceback (most recent call last):
    AssertionError: Not equal to tolerance rtol=0.1, atol=0
    Mismatched elements: 1 / 3 (33.3%)
    Worst absolute error: 0.5 at index (1,): actual 2.0, desired 2.5
    Worst relative error: 0.2 at index (1,): actual 2.0, desired 2.5
    """
    __tracebackhide__ = True
    rtol, atol = float(rtol), float(atol)
    heading = f"Not equal to tolerance rtol={rtol:g}, atol={atol:g}"
    _compare(actual, desired, (rtol, atol), equal_nan, f"{heading}\n{err_msg}".rstrip(), strict)


def assert_array_equal(
    actual: Any, desired: Any, err_msg: object = "", *, strict: bool = False
) -> None:
    """Raises AssertionError unless all elements are exactly equal, a NaN being equal to a NaN.

    The other arguments are those of `assert_allclose`.

    >>> gr.testing.assert_array_equal([1.0, np.nan], [1, np.nan])
    """
    __tracebackhide__ = True
    _compare(actual, desired, None, True, f"Arrays are not equal\n{err_msg}".rstrip(), strict)


def _values_and_mask(x: Any) -> tuple[Any, Any]:
    """The elements as an Expr, and where they are masked, or None."""
    if package_of(x) == "xarray":
        x = x.data
    if package_of(x) == "dask" and (np.isnan(x.size) or np.ma.isMaskedArray(x._meta)):
        x = x.compute()
    if package_of(x) == "torch":
        x = x.detach()
    if package_of(x) == "jax":
        x = asarray(x)  # JAX would narrow our counts and errors to 32 bits.
    if np.ma.isMaskedArray(x):
        return lazy(np.asarray(x.data)), lazy(np.ma.getmaskarray(x))
    return lazy(np.asarray(x) if isinstance(x, np.matrix) else x), None


class _Exact(NamedTuple):
    """A value of any dtype as `real + rest + 1j * imag`, in float64 Exprs or else zeros."""

    real: Any
    rest: Any  # What float64 rounds off a 64-bit integer.
    imag: Any

    @classmethod
    def of(cls, x: Any) -> _Exact:
        real = x.real.astype(np.float64)
        if x.dtype.kind == "c":
            return cls(real, 0.0, x.imag.astype(np.float64))
        if x.dtype not in (np.int64, np.uint64):
            return cls(real, 0.0, 0.0)
        low = x & 2047  # The other 53 bits fit a float64.
        return cls(real, ((x - low).astype(np.float64) - real) + low, 0.0)

    def times(self, factor: Any) -> _Exact:
        return _Exact(*[part if type(part) is float else part * factor for part in self])

    def distance(self, other: _Exact) -> Any:
        real, imag = (self.real - other.real) + (self.rest - other.rest), self.imag - other.imag
        return abs(real) if type(imag) is float else np.hypot(real, imag)


def _compare(
    actual: Any,
    desired: Any,
    tolerances: tuple[float, float] | None,
    equal_nan: bool,
    heading: str,
    strict: bool,
) -> None:
    __tracebackhide__ = True
    (x, x_mask), (y, y_mask) = _values_and_mask(actual), _values_and_mask(desired)
    if x.shape != y.shape and (strict or (x.ndim and y.ndim)):
        raise AssertionError(f"{heading}\nShapes differ: actual {x.shape}, desired {y.shape}")
    if strict and x.dtype != y.dtype:
        raise AssertionError(f"{heading}\nDtypes differ: actual {x.dtype}, desired {y.dtype}")

    p, q, zero = _Exact.of(x), _Exact.of(y), _Exact(0.0, 0.0, 0.0)
    scale: Any = 1.0
    if {x.dtype.name, y.dtype.name} & {"float64", "complex128"}:
        # Between finite values, a quarter of any distance is finite.
        scale = np.where(np.isinf(p.distance(q)) | np.isinf(q.distance(zero)), 0.25, 1.0)
    distance, size = p.times(scale).distance(q.times(scale)), q.times(scale).distance(zero)

    matches = (p.real == q.real) & (p.rest == q.rest) & (p.imag == q.imag)
    if tolerances:
        rtol, atol = tolerances
        matches |= (distance <= atol * scale + rtol * size) & np.isfinite(x) & np.isfinite(y)
    if equal_nan:
        matches |= np.isnan(x) & np.isnan(y)
    for mask in (x_mask, y_mask):
        matches = matches if mask is None else matches | mask
    if count := int(reductions.count_nonzero(~matches)):
        errors = {"absolute": distance / scale, "relative": distance / size}
        raise AssertionError(f"{heading}\n{_report(count, ~matches, errors, x, y)}")


def _report(count: int, mismatched: Any, errors: dict[str, Any], x: Any, y: Any) -> str:
    def element(values: Any, index: tuple[int, ...]) -> Any:
        # Only a reduction can evaluate an Expr of Dask arrays.
        return asnumpy(reductions.max(values[index] if values.ndim else values))[()]

    share = 100 * count / mismatched.size
    lines = [f"Mismatched elements: {count} / {mismatched.size} ({share:.3g}%)"]
    for kind, error in errors.items():
        position = int(reductions.argmax(np.where(mismatched, error, -1)))
        index = tuple(map(int, np.unravel_index(position, mismatched.shape)))
        lines.append(
            f"Worst {kind} error: {element(error, index):g} at index {index}: "
            f"actual {element(x, index)!s}, desired {element(y, index)!s}"
        )
    return "\n".join(lines)

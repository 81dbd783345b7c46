"""Assertions that compare arrays where they live, in one pass and without a temporary."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._api.reductions import count_nonzero, mapreduce
from gpured._base import dtypes as _dtypes
from gpured._eval.terms import combine
from gpured._ir import composites as _composites
from gpured._ir.graph import Node, cast, select
from gpured._ir.lowering import call
from gpured._trace.expr import Expr, lazy

__all__ = ["assert_allclose", "assert_array_equal"]


def __dir__() -> list[str]:
    """Keeps this module's imports out of completion."""
    return __all__


def assert_allclose(
    actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """Raises AssertionError unless `|actual - desired| <= atol + rtol * |desired|` everywhere.

    The shapes must match, unless one is a scalar. An infinity matches only itself, and a NaN
    matches only a NaN, and that only with `equal_nan`.

    >>> gr.testing.assert_allclose([1.0, 2.0, 4.0], [1.0, 2.5, 4.0], rtol=0.1)
    Traceback (most recent call last):
    AssertionError: Not equal to tolerance rtol=0.1, atol=0
    Mismatched elements: 1 / 3 (33.3%)
    Worst absolute error: 0.5 at index (1,): actual 2.0, desired 2.5
    Worst relative error: 0.2 at index (1,): actual 2.0, desired 2.5
    """
    __tracebackhide__ = True
    heading = f"Not equal to tolerance rtol={rtol:g}, atol={atol:g}"
    x, y = _comparable(actual, desired, heading)
    close = combine(lambda p, q: _composites.isclose(p, q, rtol, atol, equal_nan), (x, y))
    _assert_none(~Expr(*close), x, y, heading)


def assert_array_equal(actual: Any, desired: Any) -> None:
    """Raises AssertionError unless all elements are equal, a NaN being equal to a NaN.

    The shapes must match, unless one is a scalar.

    >>> gr.testing.assert_array_equal([1.0, np.nan], [1, np.nan])
    """
    __tracebackhide__ = True
    heading = "Arrays are not equal"
    x, y = _comparable(actual, desired, heading)
    _assert_none((x != y) & ~Expr(*combine(_composites.both_nan, (x, y))), x, y, heading)


def _comparable(actual: Any, desired: Any, heading: str) -> tuple[Expr, Expr]:
    __tracebackhide__ = True
    x, y = lazy(actual), lazy(desired)
    if x.ndim and y.ndim and x.shape != y.shape:
        raise AssertionError(f"{heading}\nShapes differ: actual {x.shape}, desired {y.shape}")
    return x, y


def _distance(x: Node, y: Node) -> Node:
    if not (_dtypes.is_integral(x.dtype) and _dtypes.is_integral(y.dtype)):
        wide = np.result_type(x.dtype, y.dtype, _dtypes.FLOAT64)
        return call("absolute", call("subtract", cast(x, wide), cast(y, wide)))
    # Large integers that differ can be one float, so they are subtracted first.
    p, q = cast(x, _dtypes.UINT64), cast(y, _dtypes.UINT64)
    gap = select(call("less", x, y), call("subtract", q, p), call("subtract", p, q))
    return cast(gap, _dtypes.FLOAT64)


def _assert_none(mismatched: Expr, x: Expr, y: Expr, heading: str) -> None:
    __tracebackhide__ = True
    count = int(count_nonzero(mismatched))
    if count == 0:
        return

    def errors(bad: Any, distance: Any, desired: Any) -> tuple[Any, ...]:
        size = abs(desired.astype(np.result_type(desired.dtype, _dtypes.FLOAT64)))
        absolute, relative = np.where(bad, distance, -1), np.where(bad, distance / size, -1)
        return absolute, absolute, relative, relative

    worst = mapreduce(
        errors, ("max", "argmax") * 2, mismatched, Expr(*combine(_distance, (x, y))), y
    )
    share = 100 * count / mismatched.size
    lines = [heading, f"Mismatched elements: {count} / {mismatched.size} ({share:.3g}%)"]
    for kind, (error, position) in (("absolute", worst[:2]), ("relative", worst[2:])):
        index = tuple(map(int, np.unravel_index(int(position), mismatched.shape)))
        actual, desired = (np.asarray(v[index] if v.ndim else v)[()] for v in (x, y))
        lines.append(
            f"Worst {kind} error: {float(error):g} at index {index}: "
            f"actual {actual!s}, desired {desired!s}"
        )
    raise AssertionError("\n".join(lines))

"""`log(sum(b * exp(x)))` for weighted or complex terms, which may cancel.

No reducer keeps such a sum, so it takes three passes. The first finds the largest x. The terms that
have it are their weights exactly, and the second pass sums those apart from the rest, so that what
cancels among them leaves nothing. The third sums the rest, on a scale of their own.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpured._ir.statistics import Options
from gpured._reduce.axes import Call
from gpured._trace.expr import lazy
from gpured._trace.tracing import Mapped, trace

_LN2 = math.log(2)
_SHRINK = 64  # No sum of weights overflows once they are divided by 2 to this power.


def _twos(log: Any) -> Any:
    """The exponent of the power of two nearest to `exp(log)`; or 0, if that is well in range."""
    return np.where((abs(log) > 600) & np.isfinite(log), np.rint(log / _LN2), 0)


def signed_logsumexp(x: Any, b: Any, call: Call, axis: Any) -> Any:
    """Takes Exprs of float64 or complex128, and gives one that keeps the reduced axes."""

    def reduce(*pairs: tuple[str, Any]) -> list[Any]:
        ops, values = zip(*pairs, strict=True)
        options = Options(initial=tuple([-math.inf if op == "max" else None for op in ops]))
        traced = trace(Mapped(lambda *each: each, values))
        return list(map(lazy, call.reduce(ops, traced, axis, True, options=options)))

    x = np.where(b == 0, -math.inf, x)  # A zero weight removes its term, even an infinite one.
    (top,) = reduce(("max", x.real))
    is_top = (x == top) & (top > -math.inf)
    leading, b, x = np.where(is_top, b, 0), np.where(is_top, 0, b), np.where(is_top, -math.inf, x)
    lead, shrunk, second, largest = reduce(
        ("fsum", leading),
        ("fsum", leading * 2.0**-_SHRINK),
        ("max", x.real),
        ("max", x.real + np.log(abs(b))),
    )
    lead_log = np.where(np.isinf(lead), np.log(abs(shrunk)) + _SHRINK * _LN2, np.log(abs(lead)))

    # Extreme weights, and terms far below the others, are brought into range by powers of two.
    second = np.where(np.isfinite(second), second, 0)
    scale, shift = _twos(largest - second), _twos(x.real - second)
    half = np.floor((shift - scale) / 2)
    weights = b * np.exp2(half) * np.exp2(shift - scale - half)
    (rest,) = reduce(("fsum", weights * np.exp(x - second - shift * _LN2)))
    rest_log = np.log(abs(rest)) + scale * _LN2

    # The larger of the two parts, times one plus the ratio of the other to it.
    gap = np.where((lead == 0) & (top < math.inf), -math.inf, lead_log - rest_log + (top - second))
    sign = np.sign(np.where(gap > 0, lead, rest))
    other = np.sign(np.where(gap > 0, rest, lead)) * np.exp(-abs(gap))
    correction = np.where(sign == 1, np.log1p(other), np.log(sign + other))
    logs = np.where(gap > 0, lead_log + correction + top, rest_log + correction + second)
    return np.where(np.isfinite(rest), logs, np.log(lead + rest))

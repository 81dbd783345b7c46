"""np.cov and np.corrcoef."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._api.creation import asarray, empty
from gpured._api.numpy_registry import implements
from gpured._base.dtypes import FLOAT64, DType, supported
from gpured._base.messages import warn
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._trace.expr import lazy

# The observations are centred, and multiplied, this many bytes at a time.
PIECE_BYTES = 1 << 27


def _variables(x: Any, name: str, is_transposed: bool, device: str) -> Any:
    """A variable in each row."""
    if x.ndim > 2:
        raise ValueError(f"{name} has more than 2 dimensions")
    x = asarray(x, device=device)[(None,) * (2 - x.ndim)]
    return x.T if is_transposed else x


def _checked_weights(given: Any, name: str, count: int, device: str) -> Any:
    weights = asarray(given, FLOAT64, device=device)
    if name == "fweights" and not np.all(lazy(weights) == np.round(lazy(weights))):
        raise TypeError("fweights must be integer")
    if weights.ndim > 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if weights.shape != (count,):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if np.any(lazy(weights) < 0):
        raise ValueError(f"{name} cannot be negative")
    return weights


def _weights_and_divisor(
    fweights: Any, aweights: Any, ddof: float, count: int, device: str
) -> tuple[Any, float]:
    if fweights is None and aweights is None:
        return None, count - ddof
    f = 1 if fweights is None else _checked_weights(fweights, "fweights", count, device)
    a = 1 if aweights is None else _checked_weights(aweights, "aweights", count, device)
    weights: Any = f * a
    total = float(weights.sum())
    if total == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return weights, total - ddof * float(np.sum(lazy(weights) * a)) / total


def _centred(parts: list[Any], means: list[Any], piece: slice, dtype: DType) -> Any:
    """Some observations of all the variables, laid out as those of the first part are."""
    first, n_variables = parts[0][:, piece], sum(map(len, parts))
    shape = (n_variables, first.shape[1])
    if abs(first.strides[0]) < abs(first.strides[1]) and len(first) > 1:
        joined = empty(shape[::-1], dtype, device=first.device).T
    else:
        joined = empty(shape, dtype, device=first.device)
    start = 0
    for x, mean in zip(parts, means, strict=True):
        joined[start : start + len(x)] = lazy(x[:, piece]).astype(dtype) - mean
        start += len(x)
    return joined


def _scatter(parts: list[Any], weights: Any, dtype: DType) -> Any:
    """The sums of the products of deviations from the means."""
    means = [np.average(lazy(x).astype(dtype), 1, weights, keepdims=True) for x in parts]
    step = max(PIECE_BYTES // (dtype.itemsize * sum(map(len, parts))), sum(map(len, parts)))
    total = None
    for start in range(0, parts[0].shape[1] or 1, step):
        piece = slice(start, start + step)
        x = _centred(parts, means, piece, dtype)
        y = x if weights is None else x * weights[piece]
        sums = x @ (np.conjugate(y) if dtype.kind == "c" else y).T
        total = sums if total is None else total + sums
    return total


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    given = [as_data(x) for x in (m, y, fweights, aweights) if x is not None]
    m, device = given[0], Place.of(*given).device
    parts = [_variables(m, "m", not rowvar and m.ndim != 1, device)]
    if y is not None:
        y = given[1]
        parts.append(_variables(y, "y", not rowvar and y.ndim == 2 and len(y) != 1, device))
    if len(parts[0]) == 0:
        return empty((0, 0), FLOAT64, device=device)
    count = parts[0].shape[1]
    if parts[-1].shape[1] != count:
        raise ValueError(f"m has {count} observations, but y has {parts[-1].shape[1]}")
    dtype = np.result_type(*[x.dtype for x in parts], FLOAT64) if dtype is None else dtype
    ddof = int(not bias) if ddof is None else int(ddof)
    weights, divisor = _weights_and_divisor(fweights, aweights, ddof, count, device)
    if divisor <= 0:
        warn(RuntimeWarning("Degrees of freedom <= 0 for slice"))
    covariances = _scatter(parts, weights, supported(dtype))
    covariances *= 1 / divisor if divisor > 0 else np.inf
    return covariances if len(covariances) > 1 else covariances[0, 0]


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spreads = np.sqrt(lazy(np.diagonal(c).real))
    c = (lazy(c) / spreads[:, None] / spreads).compute()
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        np.clip(part, -1, 1, out=part)
    return c

"""flox's grouped reductions and scans of an Array, by our keyed calls.

xarray hands a chunked `groupby` or `resample` to flox. All of flox's engines put their results in
host arrays, and it has no way to add one, so its entry to them is diverted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._adapters.diverting import divert
from gpured._api.array import Array
from gpured._api.keyed import reduce_by_group
from gpured._api.scans import scan
from gpured._base.dtypes import is_integral
from gpured._numpy.operands import as_array, empty_beside, on_host
from gpured._trace.expr import Expr, counting, lazy

# These give the group's fill value if it has only NaNs, where our ops of those names give NaN.
_SKIPPING = {"nan" + op: op for op in ("min", "max", "argmin", "argmax", "first", "last", "mean")}
_OPS = {"sum", "nansum", "prod", "nanprod", "any", "all", "median", "nanmedian"}
_OPS |= {*_SKIPPING, *_SKIPPING.values()}


def _in_groups(labels: Any, size: int) -> tuple[Any, Any]:
    """An order that brings each group together, and where each starts in it."""
    known = on_host(labels)
    return np.argsort(known, stable=True), np.append(0, np.bincount(known, minlength=size).cumsum())


def _quantiles(
    func: str, labels: Any, x: Array, size: int, fill_value: Any, dtype: Any, q: Any
) -> Any:
    order, starts = _in_groups(labels, size)
    result = empty_beside([x], (*np.shape(q), *x.shape[:-1], size), dtype)
    result.fill(np.nan if fill_value is None else fill_value)
    grouped = x[..., order]
    for group in np.flatnonzero(np.diff(starts)):
        members = grouped[..., starts[group] : starts[group + 1]]
        result[..., group] = getattr(np, func)(members, q, -1)
    return result


def _running(func: str, labels: Any, x: Array, dtype: Any) -> Any:
    order, starts = _in_groups(labels, 0)
    values, result = lazy(x[..., order]), empty_beside([x], x.shape, dtype or x.dtype)
    if func == "ffill":
        positions = counting(len(order))
        is_kept = (values == values) | np.isin(np.arange(len(order)), starts)
        latest = scan("max", np.where(is_kept, positions, 0), axis=-1)
        result[..., order] = np.take_along_axis(values, latest, -1)
    else:
        terms = np.where(values == values, values, 0) if func == "nancumsum" else values
        result[..., order] = scan("+", terms, axis=-1, offsets=starts, dtype=result.dtype)
    return result


def _aggregate(
    labels: Any,
    x: Array,
    *,
    func: str,
    size: Any = None,
    fill_value: Any = None,
    dtype: Any = None,
    q: Any = None,
    **_: Any,
) -> Any:
    """flox has put the grouped axis last, and casts the result to `dtype`."""
    if func == "identity":
        return x
    if func in ("cumsum", "nancumsum", "ffill"):
        return _running(func, labels, x, dtype)
    size = int(labels.max()) + 1 if size is None else size
    if func in ("quantile", "nanquantile"):
        return _quantiles(func, labels, x, size, fill_value, dtype, q)
    values: Expr = lazy(x)
    is_number = values == values
    if func == "nanlen":
        values, func = is_number, "sum"
    if func not in _OPS:
        raise TypeError(f"gpured has no grouped {func} for flox; download the data with gr.asnumpy")
    return reduce_by_group(
        as_array(labels),
        values if dtype is None or "arg" in func else values.astype(dtype),
        _SKIPPING.get(func, func),
        size=size,
        axis=-1,
        where=is_number if func in _SKIPPING and not is_integral(x.dtype) else True,
        fill_value=0 if fill_value is None else fill_value,
    )


def _meta(strategy: Any, chunked: Any, *, dtype: Any, **_: Any) -> Any:
    """flox would call the chunks' class, as it does ndarray."""
    return np.empty_like(chunked._meta, dtype)


def adapt() -> None:
    divert("flox.aggregations:generic_aggregate", 1, _aggregate)
    divert("flox.reindex:ReindexStrategy.get_dask_meta", 1, _meta)

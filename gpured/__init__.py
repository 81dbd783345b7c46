"""Fused, accurate reductions at memory speed, on NVIDIA GPUs and on any CPU.

>>> x = gr.to_device(np.arange(6.0).reshape(2, 3))
>>> gr.asnumpy(gr.sum(np.square, x, dims=0))
array([ 9., 17., 29.])
"""

import importlib as _importlib
import typing as _typing

from gpured._adapters import watching as _watching  # noqa: F401
from gpured._api import nested as _nested  # noqa: F401
from gpured._api import numpy_protocols as _numpy_protocols  # noqa: F401
from gpured._api import numpy_registry as _registry
from gpured._api import old_names as _old_names  # noqa: F401
from gpured._api.array import Array
from gpured._api.creation import (
    asarray,
    asnumpy,
    broadcast_to,
    empty,
    from_dlpack,
    full,
    ones,
    to_device,
    zeros,
)
from gpured._api.pairs import allclose, array_equal, vecdot
from gpured._api.reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    average,
    count_nonzero,
    fsum,
    logsumexp,
    mapreduce,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    prod,
    ptp,
    reduce,
    std,
    sum,
    var,
    vector_norm,
)
from gpured._api.scans import (
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    mapscan,
    nancumprod,
    nancumsum,
    scan,
)
from gpured._api.searching import digitize, searchsorted
from gpured._api.sorting import argpartition, argsort, partition, sort
from gpured._base import messages as _messages
from gpured._base.compiling import compiling
from gpured._base.devices import (
    default_device,
    devices,
    free_cached_memory,
    memory_info,
    synchronize,
)
from gpured._core import DeviceError, get_num_threads, set_num_threads
from gpured._trace.expr import Expr, constant, counting, lazy
from gpured._trace.functions import functions

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "Array",
    "DeviceError",
    "Expr",
    "all",
    "allclose",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "argpartition",
    "argsort",
    "array_api",
    "array_equal",
    "asarray",
    "asnumpy",
    "average",
    "bincount",
    "broadcast_to",
    "compiling",
    "constant",
    "count_nonzero",
    "counting",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "default_device",
    "devices",
    "digitize",
    "empty",
    "free_cached_memory",
    "from_dlpack",
    "fsum",
    "full",
    "functions",
    "get_num_threads",
    "histogram",
    "histogram2d",
    "histogram_bin_edges",
    "histogramdd",
    "isin",
    "lazy",
    "logsumexp",
    "mapreduce",
    "mapscan",
    "max",
    "mean",
    "median",
    "memory_info",
    "min",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "ones",
    "partition",
    "percentile",
    "prod",
    "ptp",
    "quantile",
    "reduce",
    "reduce_by_group",
    "reduce_by_key",
    "reduce_by_segment",
    "scan",
    "searchsorted",
    "set_num_threads",
    "sort",
    "std",
    "sum",
    "synchronize",
    "testing",
    "to_device",
    "topk",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "var",
    "vecdot",
    "vector_norm",
    "zeros",
]

if _typing.TYPE_CHECKING:  # A checker that saw `__getattr__` would accept any name.
    from gpured import array_api, testing
    from gpured._api.accumulator import Accumulator
    from gpured._api.histograms import (
        bincount,
        histogram,
        histogram2d,
        histogram_bin_edges,
        histogramdd,
    )
    from gpured._api.keyed import reduce_by_group, reduce_by_key, reduce_by_segment
    from gpured._api.membership import isin
    from gpured._api.ranks import (
        median,
        nanmedian,
        nanpercentile,
        nanquantile,
        percentile,
        quantile,
        topk,
    )
    from gpured._api.unique import unique, unique_all, unique_counts, unique_inverse, unique_values
else:

    def __getattr__(name: str) -> object:
        if name in ("array_api", "testing"):
            return _importlib.import_module(f"gpured.{name}")
        if name in _registry.LATE_NAMES:
            return globals().setdefault(name, _registry.load_late(name))
        raise _messages.no_attribute(__name__, name)


def __dir__() -> list[str]:
    return [*{*globals(), *__all__}]

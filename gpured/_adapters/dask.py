"""Tells Dask that an Array may be a chunk, and how to name one without downloading it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._adapters.diverting import divert
from gpured._api.array import Array
from gpured._api.ranks import nanmedian, nanquantile
from gpured._api.reductions import mapreduce
from gpured._trace.expr import counting, lazy

_GOLDEN, _MIXERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def _mixed(word: Any) -> Any:
    """SplitMix64's finaliser: each bit of the result depends on every bit of the word."""
    for shift, factor in zip((30, 27), _MIXERS, strict=True):
        word = (word ^ (word >> shift)) * factor
    return word ^ (word >> 31)


def _token(x: Array) -> Any:
    """Dask would hash a pickle. This is a 128-bit hash of the elements, taken where they are."""
    position = _mixed(counting(x.size, 1, dtype=np.uint64).reshape(x.shape) * _GOLDEN)
    hashes = []
    for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
        word = _mixed(lazy(part.view(f"u{part.itemsize}")) + position)
        hashes += [int(each) for each in mapreduce(lambda w: (w, _mixed(w)), ("sum", "sum"), word)]
    return "gpured.Array", x.shape, str(x.dtype), x.device, hashes


def adapt() -> None:
    from dask.array.chunk_types import register_chunk_type
    from dask.base import normalize_token

    register_chunk_type(Array)
    normalize_token.register(Array, _token)
    # Dask's own go to numbagg, or else index by tuples of positions, both on the host.
    divert("dask.array.reductions:nanmedian", 0, nanmedian)
    divert("dask.array.reductions:nanquantile", 0, nanquantile)

"""Rulers, which say how a histogram's coordinate finds its bin: see csrc/core/histogram.h."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.dtypes import FLOAT32, FLOAT64, DType, is_integral, widened
from gpured._memory.place import Place

Edges: TypeAlias = "np.ndarray[Any, Any]"

MOST_CELLS = 2**30 - 1
MOST_RULERS = 31


class Ruler(NamedTuple):
    dtype: DType  # That the coordinate is cast to.
    n_bins: int
    limits: Edges | None = None  # The least value of each bin, and the least past the last.
    spacing: tuple[float, ...] = ()  # The first limit and the bins in a unit, if those are even.

    def at(self, place: Place) -> tuple[Any, ...]:
        """As `_core.run` takes it at some place."""
        if self.limits is None:
            return (self.n_bins,)
        return self.n_bins, place.fetch(self.limits), *self.spacing


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise ValueError(f"a histogram has at most 2**30 - 1 bins, not {count}")


def by_label(dtype: DType, n_bins: int) -> Ruler:
    return Ruler(widened(dtype), n_bins)


def _integer_limits(dtype: DType, edges: Edges) -> Edges:
    """Those that no value can reach are left out."""
    bounds, (*starts, last) = np.iinfo(dtype), edges.tolist()
    return np.array([max(x, bounds.min) for x in (*starts, last + 1) if x <= bounds.max], dtype)


def by_edges(dtype: DType, edges: Edges) -> Ruler:
    """For two or more edges that do not fall. The last bin includes its upper edge."""
    n_bins = len(edges) - 1
    are_integers = is_integral(dtype) and dtype.itemsize == 8 and is_integral(edges.dtype)
    if are_integers and max(-int(edges[0]), int(edges[-1])) >= 2**53:
        return Ruler(dtype, n_bins, _integer_limits(dtype, edges))
    limits = np.empty(len(edges), FLOAT32 if dtype.itemsize < 4 or dtype == FLOAT32 else FLOAT64)
    return Ruler(limits.dtype, n_bins, limits, _core.write_limits(edges, limits))

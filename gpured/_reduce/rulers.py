"""Rulers, which say how a histogram's coordinate finds its bin: see csrc/core/histogram.h."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpured._base.dtypes import FLOAT32, FLOAT64, DType, is_integral, widened
from gpured._memory.place import Place

Edges: TypeAlias = "np.ndarray[Any, Any]"

MOST_CELLS = 2**30 - 1
MOST_RULERS = 31
# With more, a float32 would have too few bits left to tell which edge is nearest.
_MOST_SPACED_BINS = 2**20
# So few are searched for sooner than the edges are shown to be even.
_FEW_VALUES = 2048


class Ruler(NamedTuple):
    dtype: DType  # That the coordinate is cast to.
    n_bins: int
    limits: Edges | None = None  # The least value of each bin, and the least past the last.
    spacing: tuple[float, ...] = ()  # The first limit and the bins in a unit, if those are even.

    def at(self, place: Place | None) -> tuple[Any, ...]:
        """As `_core.run` takes it at some place, or else on the host."""
        if self.limits is None:
            return (self.n_bins,)
        return self.n_bins, place.fetch(self.limits) if place else self.limits, *self.spacing


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise ValueError(f"a histogram has at most 2**30 - 1 bins, not {count}")


def by_label(dtype: DType, n_bins: int) -> Ruler:
    return Ruler(widened(dtype), n_bins)


def _integer_limits(dtype: DType, edges: Edges) -> Edges:
    """Those that no value can reach are left out."""
    bounds, (*starts, last) = np.iinfo(dtype), edges.tolist()
    return np.array([max(x, bounds.min) for x in (*starts, last + 1) if x <= bounds.max], dtype)


def _float_limits(dtype: DType, edges: Edges) -> Edges:
    wide = edges.astype(FLOAT64)
    if dtype == FLOAT64:
        wide[-1] = math.nextafter(wide[-1], math.inf) if wide[-1] < math.inf else math.nan
        return wide
    limits = wide.astype(dtype)
    is_short = limits < wide
    is_short[-1] = limits[-1] <= wide[-1]
    np.nextafter(limits, dtype.type(np.inf), out=limits, where=is_short)
    if wide[-1] == np.inf:  # Only NaN sorts after it.
        limits[-1] = np.nan
    return limits


def _spacing_of(limits: Edges) -> tuple[float, ...]:
    """It is tried on every limit, with a margin for whether the sum after it is fused."""
    n_bins = len(limits) - 1
    if n_bins > _MOST_SPACED_BINS and limits.dtype == FLOAT32:
        return ()
    offsets = limits - limits[0]
    scale = n_bins / offsets[-1]
    is_even = abs(offsets * scale - np.arange(n_bins + 1)).max() < 0.25
    return (float(limits[0]), float(scale)) if is_even else ()


@np.errstate(all="ignore")
def by_edges(dtype: DType, edges: Edges, n_values: float = math.inf) -> Ruler:
    """For two or more edges that do not fall. The last bin includes its upper edge."""
    n_bins = len(edges) - 1
    are_integers = is_integral(dtype) and dtype.itemsize == 8 and is_integral(edges.dtype)
    if are_integers and max(-int(edges[0]), int(edges[-1])) >= 2**53:
        return Ruler(dtype, n_bins, _integer_limits(dtype, edges))
    compared = FLOAT32 if dtype.itemsize < 4 or dtype == FLOAT32 else FLOAT64
    limits = _float_limits(compared, edges)
    return Ruler(compared, n_bins, limits, _spacing_of(limits) if n_values > _FEW_VALUES else ())

"""A Dask array as an operand of a graph. Only gpured/_reduce/dask.py can run such a graph."""

from __future__ import annotations

import math
from typing import Any, Self

from gpured._core import Frame
from gpured._memory.views import View

# The length of an axis whose chunks have unknown sizes. Being one object, it equals itself as part
# of a shape.
UNKNOWN: Any = math.nan

UNKNOWN_SIZES = "the Dask array's chunk sizes are unknown; call its compute_chunk_sizes() first"


class Chunked(View):
    """A view of a Dask array."""

    device = "dask"

    @classmethod
    def of(cls, base: Any) -> Self:
        shape = tuple([UNKNOWN if math.isnan(n) else n for n in base.shape])
        return cls._whole(base, shape, tuple([1 if n is UNKNOWN else n for n in shape]))

    @property
    def array(self) -> Any:
        """The view as a Dask array."""
        if UNKNOWN in self.shape or self is Chunked.of(self.base):
            return self.base
        return self.applied_to(self.base)


def is_chunked(frame: Frame) -> bool:
    """Whether any operand is a Dask array."""
    return Chunked in map(type, frame.anchors)


def first_dask_array(frame: Frame) -> Any:
    """The operand whose kind of chunk the results take."""
    return next(x for x in frame.anchors if isinstance(x, Chunked)).array

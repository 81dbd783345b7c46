"""Two arrays that broadcast, seen as batches of matrices whose rows are taken in pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import DType, is_integral
from gpured._eval.terms import Shape

# On a GPU a fold reads a matrix times a longer vector at the speed of memory. It is also quicker
# for matrices with longer rows and fewer sums than these.
_SHORT_VECTOR = 8
_SHORT_ROW, _FEW_SUMS = 32, 16


class Pairing(NamedTuple):
    """The axes of `shape` by their roles. Only x follows the rows, and only y the columns."""

    shape: Shape
    batch: list[int]
    rows: list[int]
    columns: list[int]
    inner: list[int]

    @classmethod
    def of(cls, x: Any, y: Any, inner: Sequence[int]) -> Pairing:
        found = cls(tuple(map(max, x.shape, y.shape)), [], [], [], list(inner))
        for d, extent in enumerate(found.shape):
            if d in inner or extent == 1:
                continue
            in_x, in_y = (z.shape[d] != 1 and z.strides[d] != 0 for z in (x, y))
            (found.batch if in_x == in_y else found.rows if in_x else found.columns).append(d)
        return found

    def count(self, axes: Sequence[int]) -> int:
        return math.prod([self.shape[d] for d in axes])

    def swapped(self) -> Pairing:
        return self._replace(rows=self.columns, columns=self.rows)

    @property
    def is_transposed(self) -> bool:
        """Whether sums in C order would have neighbouring rows side by side."""
        return bool(self.rows and self.columns) and self.columns[-1] < self.rows[-1]

    @property
    def kept(self) -> list[int]:
        """The axes of the sums, as they are worked out."""
        return self.batch + self.rows + self.columns

    def shape_without(self, axes: Sequence[int]) -> list[int]:
        return [n for d, n in enumerate(self.shape) if d not in axes]

    def matrices(self, x: Any) -> Any:
        """Of x, once it has the whole shape: batch axes, then one of rows, and one of terms."""
        own = [*self.batch, *self.rows, *self.inner]
        others = [d for d in range(len(self.shape)) if d not in own]
        x = x.transpose(*others, *own)[*[0] * len(others), ...]
        is_merged = len(self.batch) > _core.TILED_BATCH_AXES
        batches = (self.count(self.batch),) if is_merged else x.shape[: len(self.batch)]
        return x.reshape(*batches, self.count(self.rows), self.count(self.inner))

    def suits_tiles(self, dtype: DType, device: str) -> bool:
        """Whether they are quicker than a fold. On the CPU, NumPy's matmul stands for them."""
        rows, columns, terms = map(self.count, (self.rows, self.columns, self.inner))
        if device == "cpu":
            return not is_integral(dtype) and terms > 1 and (rows * columns > 1 or not self.batch)
        if min(rows, columns) == 1:
            return rows * columns > 1 and 1 < terms <= _SHORT_VECTOR
        return terms > 1 and (terms <= _SHORT_ROW or rows * columns >= _FEW_SUMS)

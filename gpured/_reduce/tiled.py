"""Dot products and squared distances of the rows of two stored arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, real_part, widened
from gpured._eval.elementwise import evaluate
from gpured._eval.sorting import taken
from gpured._eval.terms import unbroadcast
from gpured._ir.graph import cast, load
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.pairing import Pairing
from gpured._reduce.slices import fold_last_axis
from gpured._reduce.topk import Best, Chooser

# With fewer rows than this to choose for, most of each tile would be idle.
_LEAST_CHOOSING_ROWS = 12


def _real_sums(x: Any, y: Any, beside: Data, is_distance: bool, may_split: bool) -> Any:
    sums = _core.run_tiled(x, y, beside, is_distance, may_split)[0]  # type: ignore[index]
    if len(sums) == 1:
        return sums
    parts = sums.transpose(1, 2, 3, 0)
    total: Any = fold_last_axis("add", load(parts), parts.shape, Place.of(sums))
    return total.astype(sums.dtype, copy=False)  # Integers were widened.


def _complex_dots(x: Any, y: Any, beside: Data, may_split: bool) -> Any:
    """One real product: the real parts of x meet y, and its imaginary parts meet `1j * y`."""
    *batches, n_rows, length = y.shape
    both: Any = _core.empty((*batches, length, 2, n_rows), y.dtype, y.device, beside)
    _core.transfer(both[..., 0, :], y.mT)
    np.multiply(y.mT, 1j, out=both[..., 1, :])
    x, real = x if x.strides[-1] == x.itemsize else x.copy(), real_part(x.dtype)
    rows = both.reshape(*batches, 2 * length, n_rows).view(real).mT
    return _real_sums(x.view(real), rows, beside, False, may_split).view(x.dtype)


def row_sums(
    x: Data, y: Data, beside: Data, is_distance: bool = False, may_split: bool = True
) -> Any:
    """For two batches of matrices, the sum for each pair of rows, in some dense shape."""
    if x.device == "cpu" and is_distance:
        return _core.host_distances(*(z.reshape(-1, *z.shape[-2:]) for z in (x, y)))
    if x.device == "cpu":
        with np.errstate(all="ignore"):
            return np.matmul(_core.asnumpy(x), _core.asnumpy(y).mT, order="C")
    if x.dtype.kind == "c":
        return _complex_dots(x, y, beside, may_split)
    return _real_sums(x, y, beside, is_distance, may_split)


class Tiled(NamedTuple):
    """The sums along the inner axes of x * y, or of (x - y) ** 2."""

    is_distance: bool
    x: Data
    y: Data
    dtype: DType  # That both are cast to.
    pairing: Pairing
    place: Place
    is_part: bool

    def _matrices(self, x: Any, pairing: Pairing) -> Any:
        x = self.place.fetch(x)
        if x.dtype != self.dtype:
            x = unbroadcast(x)
            x = evaluate(cast(load(x), self.dtype), x.shape, self.place)
        if isinstance(x, np.ndarray):
            return pairing.matrices(np.broadcast_to(x, pairing.shape))
        return pairing.matrices(x._broadcast(pairing.shape))

    def _operands(self, pairing: Pairing) -> tuple[Any, Any, Any]:
        """The matrices, and an array whose stream the results are to take."""
        x, y = self._matrices(self.x, pairing), self._matrices(self.y, pairing.swapped())
        return x, y, x if self.place.gives_numpy or self.place.model is None else self.place.model

    def _swapped(self) -> Tiled:
        return self._replace(x=self.y, y=self.x, pairing=self.pairing.swapped())

    def _in_order(self, result: Data, axes: list[int], shape: list[int], dtype: DType) -> Data:
        """A dense result whose elements follow `axes` and then one more, in C order."""
        if axes != sorted(axes) or result.dtype != dtype:
            result = result.reshape([*(self.pairing.shape[d] for d in axes), -1])
            result = result.transpose(*sorted(range(len(axes)), key=axes.__getitem__), len(axes))
            result = evaluate(cast(load(result), dtype), result.shape, self.place)
        return result.reshape(shape)

    def stored(self, dtype: DType | None = None) -> Data:
        """Every sum, in C order. The dtype is that of x, unless another is given."""
        pairing, dtype = self.pairing, dtype or self.x.dtype
        if pairing.is_transposed:
            return self._swapped().stored(dtype)
        sums = row_sums(*self._operands(pairing), self.is_distance, not self.is_part)
        return self._in_order(sums, pairing.kept, pairing.shape_without(pairing.inner), dtype)

    def _merged(self, found: Best, k: int, largest: bool, nan_first: bool) -> Best:
        """The best of the splits' own. Those are in order, which settles their ties."""
        values, indices = (z.reshape(-1, z.shape[2] * k) for z in found)
        if values.shape[1] == k:
            return found
        if nan_first:
            op = "argmax" if largest else "argmin"
            among = fold_last_axis(op, load(values), values.shape, self.place)[:, None]
            values = taken(values, among, self.place)
        else:
            values, among = Chooser(k, largest).of_rows(values, self.place)
        return Best(values, taken(indices, among, self.place))

    def best(
        self, axis: int, k: int, largest: bool, nan_first: bool = False, roots: bool = False
    ) -> Best | None:
        """The k best sums along an axis, which becomes the last; or None if they must be stored.

        A NaN ranks highest, as in topk. With `nan_first` it is the one best, as in argmin.
        With `roots`, the square roots of distances are ranked and returned.
        """
        pairing = self.pairing
        if axis in pairing.rows:
            return self._swapped().best(axis, k, largest, nan_first, roots)
        is_served = (
            self.place.device != "cpu" and self.x.dtype == self.dtype and self.dtype.kind == "f"
        )
        has_rows = pairing.count(pairing.rows) >= _LEAST_CHOOSING_ROWS
        if not (is_served and has_rows and k > 0 and axis in pairing.columns):
            return None
        batch = pairing.batch + [d for d in pairing.columns if d != axis]
        operands = self._operands(pairing._replace(batch=batch, columns=[axis]))
        found: Any = _core.run_tiled(
            *operands, self.is_distance, False, k, largest, nan_first, roots
        )
        if found is None:
            return None
        shape = [*pairing.shape_without([*pairing.inner, axis]), k]
        best = self._merged(Best(*found), k, largest, nan_first)
        return Best(*(self._in_order(z, batch + pairing.rows, shape, z.dtype) for z in best))


def tiled(
    term: str,
    x: Data,
    y: Data,
    inner: Sequence[int],
    place: Place,
    *,
    dtype: DType | None = None,
    force: bool = False,
) -> Tiled | None:
    """The sums of "dot" or "distance", unless a fold is the better way to them, or the only one.

    x and y have as many axes as each other, and are cast to `dtype`. `force` is for a part of a
    larger result: any shape is taken, and the bits of a sum do not depend on it.
    """
    dtype, is_distance = widened(dtype or x.dtype), term == "distance"
    if is_distance and dtype.kind != "f":
        return None
    if 0 in x.shape + y.shape:
        return None
    pairing = Pairing.of(x, y, inner)
    if force or pairing.suits_tiles(dtype, place.device):
        return Tiled(is_distance, x, y, dtype, pairing, place, force)
    return None

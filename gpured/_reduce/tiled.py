"""Dot products and squared distances of the rows of two stored arrays, as batches of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import DType, is_integral, real_part, widened
from gpured._eval.elementwise import assign, evaluate
from gpured._eval.sorting import taken
from gpured._eval.terms import Shape, unbroadcast
from gpured._ir.graph import cast, load
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.slices import fold_last_axis
from gpured._reduce.topk import Best, Chooser

# The least tile on a GPU, as rows, columns and terms. It does about this many terms in the time
# that a fold takes for one.
_TILE = (32, 16, 16)
_ADVANTAGE = 12
# With fewer rows than this to choose for, most of each tile would be idle.
_LEAST_CHOOSING_ROWS = 12


class _Roles(NamedTuple):
    """The axes of two arrays that broadcast. Only x follows the rows, and only y the columns."""

    batch: list[int]
    rows: list[int]
    columns: list[int]
    inner: list[int]


def _roles_of(x: Data, y: Data, inner: Sequence[int]) -> _Roles:
    roles = _Roles([], [], [], list(inner))
    for d in range(x.ndim):
        if d not in inner:
            in_x, in_y = (z.shape[d] != 1 and z.strides[d] != 0 for z in (x, y))
            is_batch = (in_x and in_y) or (not in_x and not in_y and x.shape[d] * y.shape[d] > 1)
            (roles.batch if is_batch else roles.columns if in_y else roles.rows).append(d)
    return roles


class Tiled(NamedTuple):
    """The sums along the inner axes of x * y, or of (x - y) ** 2."""

    is_distance: bool
    x: Data
    y: Data
    dtype: DType  # That both are cast to.
    shape: Shape  # That both broadcast to.
    roles: _Roles
    place: Place
    is_part: bool

    def _count(self, axes: Sequence[int]) -> int:
        return math.prod([self.shape[d] for d in axes])

    def _matrices(self, z: Any, own: list[int], others: list[int]) -> Any:
        """One operand, with the batch axes, then one for its own axes, and one for the inner."""
        batch, inner, place = self.roles.batch, self.roles.inner, self.place
        z = place.fetch(z)
        if z.dtype != self.dtype:
            z = unbroadcast(z)
            z = evaluate(cast(load(z), self.dtype), z.shape, place)
        is_host = place.device == "cpu"
        z = np.broadcast_to(_core.asnumpy(z), self.shape) if is_host else z._broadcast(self.shape)
        z = z.transpose(*others, *batch, *own, *inner)[(0,) * len(others)]
        batches = (-1,) if len(batch) > _core.TILED_BATCH_AXES else z.shape[: len(batch)]
        return z.reshape(*batches, self._count(own), self._count(inner))

    def _operands(self) -> tuple[Any, Any]:
        _, rows, columns, _ = self.roles
        return self._matrices(self.x, rows, columns), self._matrices(self.y, columns, rows)

    def _run(self, x: Data, y: Data, *keeping: Any) -> Any:
        model = x if self.place.gives_numpy or self.place.model is None else self.place.model
        return _core.run_tiled(x, y, model, self.is_distance, not self.is_part, *keeping)

    def _real_sums(self, x: Data, y: Data) -> Data:
        sums = self._run(x, y)[0]
        if len(sums) == 1:
            return sums  # type: ignore[no-any-return]
        parts = sums.transpose(1, 2, 3, 0)
        return fold_last_axis("add", load(parts), parts.shape, self.place)

    def _complex_sums(self, x: Any, y: Any) -> Data:
        """One real product: y becomes two rows, which give the real and the imaginary part."""
        real = real_part(self.dtype)
        pairs = self.place.empty(x.shape, x.dtype) if x.strides[-1] != x.itemsize else x
        if pairs is not x:
            assign(pairs, x)
        both = self.place.empty((*y.shape[:-1], 2, y.shape[-1], 2), real)
        np.negative(y.imag, out=both[..., 0, :, 1])
        for key, part in (((0, 0), y.real), ((1, 0), y.imag), ((1, 1), y.real)):
            assign(both[..., key[0], :, key[1]], part)
        rows = both.reshape(*y.shape[:-2], 2 * y.shape[-2], -1)
        return self._real_sums(pairs.view(real), rows).view(self.dtype)  # type: ignore[arg-type]

    def _in_order(self, result: Data, axes: list[int], dtype: DType, *last: int) -> Data:
        """A result whose elements follow `axes`, in C order with those sorted."""
        result = result.reshape([self.shape[d] for d in axes] + [*last])
        order = sorted(range(len(axes)), key=axes.__getitem__)
        long = [d for d in axes if self.shape[d] > 1]
        result = result.transpose(*order, *range(len(axes), result.ndim))
        if long == sorted(long) and result.dtype == dtype:
            return result
        return evaluate(cast(load(result), dtype), result.shape, self.place)

    def _swapped(self) -> Tiled:
        batch, rows, columns, inner = self.roles
        return self._replace(x=self.y, y=self.x, roles=_Roles(batch, columns, rows, inner))

    def stored(self, dtype: DType | None = None) -> Data:
        """Every sum, in C order. The dtype is that of the operands, unless another is given."""
        batch, rows, columns, _ = self.roles
        dtype = dtype or self.x.dtype
        if columns and rows and columns[-1] < rows[-1] and self.shape[rows[-1]] > 1:
            return self._swapped().stored(dtype)
        x, y = self._operands()
        if self.place.device == "cpu":
            sums = np.matmul(x, y.mT)
        else:
            sums = self._complex_sums(x, y) if self.dtype.kind == "c" else self._real_sums(x, y)
        return self._in_order(sums, batch + rows + columns, dtype)

    def best(self, axis: int, k: int, largest: bool, nan_first: bool = False) -> Best | None:
        """The k best sums along an axis, which becomes the last; or None if they must be stored.

        A NaN ranks highest, as in topk. With `nan_first` it is the one best, as in argmin.
        """
        batch, rows, columns, inner = self.roles
        if axis in rows and self.shape[axis] > 1:
            return self._swapped().best(axis, k, largest, nan_first)
        is_served = self.place.device != "cpu" and self.dtype.kind == "f" and k > 0
        if not is_served or axis not in columns or self.x.dtype != self.dtype:
            return None
        if self._count(rows) < _LEAST_CHOOSING_ROWS:
            return None
        batch = batch + [d for d in columns if d != axis]
        x, y = self._replace(roles=_Roles(batch, rows, [axis], inner))._operands()
        if (found := self._run(x, y, k, largest, nan_first)) is None:
            return None
        values, indices = (z.reshape(-1, z.shape[2] * k) for z in found)
        if values.shape[1] > k:  # The splits are in order, which settles their ties.
            if nan_first:
                op = "argmax" if largest else "argmin"
                among = fold_last_axis(op, load(values), values.shape, self.place)[:, None]
                values = taken(values, among, self.place)
            else:
                values, among = Chooser(k, largest).of_rows(values, self.place)
            indices = taken(indices, among, self.place)
        return Best(*(self._in_order(z, batch + rows, z.dtype, k) for z in (values, indices)))

    def pays(self) -> bool:
        batches, rows, columns, terms = map(self._count, self.roles)
        if self.place.device == "cpu":
            return terms > 1 and (rows * columns > 1 or batches == 1)
        sizes = max(rows, columns), min(rows, columns), terms
        padded = math.prod([-(-n // side) * side for n, side in zip(sizes, _TILE, strict=True)])
        return min(sizes) > 1 and padded <= _ADVANTAGE * math.prod(sizes)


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
    if is_integral(dtype) or (is_distance and (place.device == "cpu" or dtype.kind == "c")):
        return None
    if 0 in x.shape + y.shape:
        return None
    shape = tuple(map(max, x.shape, y.shape))
    found = Tiled(is_distance, x, y, dtype, shape, _roles_of(x, y, inner), place, force)
    return found if force or found.pays() else None

"""gr.Array. Its views, copies and exports are Strided's, and its arithmetic is in methods.py."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpured import _core
from gpured._api import indexing, sorting
from gpured._api.everyday import EverydayMethods
from gpured._api.methods import ArrayMethods
from gpured._api.namespace import NamespaceMethod
from gpured._base.devices import resolve_device
from gpured._base.dtypes import check_cast, supported
from gpured._base.messages import warn_if_download_is_hidden
from gpured._eval.elementwise import assign
from gpured._eval.moves import assign_picked, picked
from gpured._trace.expr import lazy, placeholders_in

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_PICKLE_VERSION = 1


class Array(EverydayMethods, _core.Strided, ArrayMethods):
    """An n-dimensional array on the CPU or a GPU. `asarray` and `to_device` make one.

    >>> x = gr.asarray([[1, 2, 3], [4, 5, 6]])
    >>> x.T[1:].sum(axis=1)
    Array([7, 9], dtype=int64, device='cpu')
    """

    __slots__ = ()
    __module__ = "gpured"
    __array_priority__ = 0.0  # As an ndarray's. Dask's tensordot reads it.

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts, or read-only zeros for a real dtype."""
        if self.dtype.kind == "c":
            return self._view(self.itemsize // 2, self.shape, self.strides, self.real.dtype)
        return _core.moved(np.zeros((), self.dtype), self.device, self)._broadcast(self.shape)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return super().real

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def mT(self) -> Any:
        """A view with the last two axes swapped."""
        return np.matrix_transpose(self)

    __array_namespace__ = NamespaceMethod()

    def to_device(self, device: Any, /, *, stream: None = None) -> Array:
        """This array if it is on that device, and otherwise a copy there."""
        if stream is not None:
            raise ValueError("stream must be None: a copy is queued on the array's home stream")
        if (device := resolve_device(device)) == self.device:
            return self
        moved = _core.empty_like(self, self.dtype, device)
        _core.transfer(moved, self)
        return moved

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._writable:
            raise ValueError("assignment destination is read-only")
        if _core.is_basic_key(key):
            assign(self[key], value)
        else:
            assign_picked(self, key, value)

    def _picked(self, key: Any) -> Any:
        """`self[key]`, for a key that holds arrays."""
        return lazy(self)[key] if placeholders_in(key) else picked(self, key)

    take, nonzero = indexing.take, indexing.nonzero
    sort, argsort = sorting.sort_in_place, sorting.argsort
    partition, argpartition = sorting.partition_in_place, sorting.argpartition

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        """The slices along an axis where `condition` is true, as by `np.compress`."""
        return indexing.compress(condition, self, axis, out)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def astype(
        self,
        dtype: DTypeLike,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The elements cast to `dtype`. With `copy=False`, this array if it has that dtype."""
        dtype = supported(dtype)
        if casting != "unsafe":
            check_cast(self.dtype, dtype, casting)
        if order != "K":
            ordered: Any = np.asarray(self.astype(dtype, copy=copy), order=order, like=self)
            return ordered  # type: ignore[no-any-return]
        if not copy and dtype == self.dtype:
            return self
        cast = _core.empty_like(self, dtype, self.device)
        assign(cast, self)
        return cast

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_VERSION, _core.asnumpy(self), self.device)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray[Any, Any]:
        if self.device == "cpu":
            return np.array(_core.asnumpy(self), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot become an ndarray without a copy")
        if self.ndim:
            warn_if_download_is_hidden(self.device)
        return np.asarray(_core.asnumpy(self), dtype)

    def _printed(self, **options: Any) -> str:
        settings = np.get_printoptions()
        if self.size <= settings["threshold"]:
            return np.array2string(_core.asnumpy(self), **options)
        # Each long axis becomes its two ends, with one more element for NumPy to elide.
        end = settings["edgeitems"] + 1
        shape, strides = [], []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            shape += [2, end] if extent > 2 * end else [extent]
            strides += [(extent - end) * stride, stride] if extent > 2 * end else [stride]
        ends = _core.asnumpy(self._view(0, shape, strides, self.dtype))
        ends = ends.reshape([min(extent, 2 * end) for extent in self.shape])
        return np.array2string(ends, threshold=0, **options)

    def __repr__(self) -> str:
        values = self._printed(separator=", ", prefix="Array(", suffix=",")
        hides_shape = "..." in values or (self.size == 0 and self.ndim != 1)
        details = f"dtype={self.dtype}, device={self.device!r})"
        details = f"shape={self.shape}, {details}" if hides_shape else details
        text = f"Array({values},"
        fits = len(text.rpartition("\n")[2]) + len(details) < np.get_printoptions()["linewidth"]
        return text + (" " if fits else "\n      ") + details

    def __str__(self) -> str:
        return self._printed() if self.ndim else str(_core.read_scalar(self))


_core.set_array_type(Array)


def _unpickle(version: int, *content: Any) -> Array:
    """Stored pickles name this function, so it must keep its name and its place."""
    if version > _PICKLE_VERSION:
        raise ValueError(f"this Array was pickled in format {version}: upgrade gpured to read it")
    values, device = content
    array = _core.empty_like(values, supported(values.dtype), resolve_device(device))
    _core.transfer(array, values)
    return array


_unpickle.__module__ = "gpured._array"

"""ndarray's everyday methods. Many call NumPy's function of that name, which comes back to us."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.numpy_registry import entries
from gpured._base.dtypes import supported
from gpured._core import Strided


def by_numpy(name: str) -> Callable[..., Any]:
    function = getattr(np, name)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"As `np.{name}` of this array."
    return method


def is_contiguous(x: Strided) -> bool:
    """In C order."""
    step = x.itemsize
    for extent, stride in zip(x.shape[::-1], x.strides[::-1], strict=True):
        if extent != 1 and stride != step:
            return x.size == 0
        step *= extent
    return True


class Flags:
    """What `ndarray.flags` says of a layout, by attribute or by key."""

    __slots__ = ("_array",)
    aligned = True

    def __init__(self, array: Strided) -> None:
        self._array = array

    c_contiguous = contiguous = property(lambda self: is_contiguous(self._array))
    f_contiguous = fortran = property(lambda self: is_contiguous(self._array.T))

    @property
    def writeable(self) -> bool:
        return self._array._writable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        if not value:
            self._array._forbid_writes()
        elif not self.writeable:
            raise ValueError("a read-only Array cannot be made writeable; copy it")

    def __getitem__(self, key: str) -> Any:
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}
        try:
            return getattr(self, short.get(key, key.lower()))
        except AttributeError:
            raise KeyError(f"Unknown flag {key!r}") from None


class Flat:
    """An array's elements by their positions in C order, as `ndarray.flat`."""

    __slots__ = ("base",)

    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size  # type: ignore[no-any-return]

    def __iter__(self) -> Any:
        return iter(self.base.reshape(-1))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, np.integer)):
            position = range(self.base.size)[key]
            return self.base[np.unravel_index(position, self.base.shape)].copy()
        picked = self.base.reshape(-1)[key]
        return picked.copy() if _core.is_basic_key(key) else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        vector = self.base.reshape(-1)
        if np.size(value) > 1:  # The values repeat, if they are too few.
            values = np.asarray(value, vector.dtype, like=vector)
            value = np.resize(values, vector[key].shape)
        if np.size(value):
            vector[key] = value
        if not _core.may_overlap(vector, self.base):
            self.base[...] = vector.reshape(self.base.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base, dtype).flatten()


class EverydayMethods:
    __slots__ = ()

    squeeze, swapaxes, diagonal = by_numpy("squeeze"), by_numpy("swapaxes"), by_numpy("diagonal")
    ravel, repeat, round = by_numpy("ravel"), by_numpy("repeat"), by_numpy("round")
    dot, trace = by_numpy("dot"), by_numpy("trace")
    put = by_numpy("put")

    def reshape(self: Any, /, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        """The elements with another shape: a view if the strides allow one."""
        if order == "C" and copy is None:
            return Strided.reshape(self, *shape)
        ours = entries()[np.reshape].function  # NumPy 2.0's takes no `copy`.
        return ours(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def copy(self: Any, order: Any = "C") -> Any:
        """A copy on the same device."""
        return Strided.copy(self) if order == "C" else np.copy(self, order)

    def flatten(self: Any, order: Any = "C") -> Any:
        """A copy with one axis."""
        vector = self.ravel(order)
        return vector.copy() if _core.may_overlap(vector, self) else vector

    def view(self: Any, dtype: Any = None) -> Any:
        """The same bytes as another dtype. If its size differs, so does the last axis's length."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if supported(dtype) != dtype:
            raise TypeError(f"an Array is always in native byte order, so it has no {dtype} view")
        if dtype.itemsize == self.itemsize:
            return self._view(0, self.shape, self.strides, dtype)
        if self.ndim == 0 or (
            self.shape[-1] > 1 and self.size and self.strides[-1] != self.itemsize
        ):
            raise ValueError(
                "to change to a dtype of another size, the last axis must be contiguous"
            )
        length, rest = divmod(self.shape[-1] * self.itemsize, dtype.itemsize)
        if rest:
            raise ValueError(f"the last axis does not hold a whole number of {dtype} elements")
        return self._view(
            0, (*self.shape[:-1], length), (*self.strides[:-1], dtype.itemsize), dtype
        )

    def fill(self: Any, value: Any) -> None:
        """Sets every element to a scalar."""
        if np.ndim(value):
            raise ValueError("fill takes a scalar; to fill from an array, write x[...] = values")
        self[...] = value

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **keywords: Any) -> Any:
        """As `np.clip` of this array."""
        return np.clip(self, min, max, out, **keywords)

    def choose(self: Any, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
        """As `np.choose`. The choices are one sequence, or an argument each."""
        return np.choose(self, choices[0] if len(choices) == 1 else choices, out, mode)

    def conj(self: Any, out: Any = None, /) -> Any:
        """The complex conjugates, or this array if it is real."""
        return self if self.dtype.kind != "c" and out is None else np.conjugate(self, out)

    conjugate = conj

    def item(self: Any, *index: Any) -> Any:
        """The only element, or that at a flat position or an index, as a Python scalar."""
        if not index:
            return Strided.item(self)
        key = index[0] if len(index) == 1 else index
        return Strided.item(self[key] if isinstance(key, tuple) else self.flat[int(key)])

    def tolist(self: Any) -> Any:
        """The elements as nested lists of Python scalars. On a GPU it waits and downloads."""
        return _core.asnumpy(self).tolist()

    def tobytes(self: Any, order: Any = "C") -> bytes:
        """The elements' bytes. On a GPU it waits and downloads."""
        return _core.asnumpy(self).tobytes(order)

    @property
    def data(self: Any) -> Any:
        """The array itself, as in torch. xarray reads this of a mask."""
        return self

    @property
    def flags(self: Any) -> Flags:
        """Whether the array is `c_contiguous`, `f_contiguous` and `writeable`."""
        return Flags(self)

    @property
    def flat(self: Any) -> Flat:
        """The elements by their positions in C order, to read or to assign."""
        return Flat(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        Flat(self)[:] = value

    def __divmod__(self: Any, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self: Any, other: Any) -> Any:
        return np.divmod(other, self)

    def __contains__(self: Any, value: Any) -> bool:
        return bool(np.any(self == value))

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        """A 0-d Array stands for a NumPy scalar, which has this."""
        if self.ndim:
            raise TypeError("round() takes a scalar; for an array, use np.round")
        return round(self.item()) if ndigits is None else self.round(ndigits)

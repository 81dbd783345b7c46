"""Where a call's work runs, and what kind of array it returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._memory import transfer as _transfer
from gpured._memory.chunked import Chunked
from gpured._memory.interop import Data


def _device_of(operands: Sequence[Data]) -> str:
    gpus = {x.device for x in operands} - {"cpu"}
    if len(gpus) > 1:
        raise ValueError(
            f"the operands are on {' and '.join(sorted(gpus))}: choose one with device="
        )
    return gpus.pop() if gpus else "cpu"


class Place:
    """The device of one call, and the operand whose kind and stream its results take."""

    __slots__ = ("_model", "device")

    def __init__(
        self, operands: Sequence[Data], device: str | None = None, fallback: str | None = None
    ) -> None:
        """`device` is the user's choice. `fallback` serves if there is none, and no operand."""
        if Chunked in map(type, operands):
            raise TypeError(
                "only reductions along axes take a Dask array; compute it, or use its map_blocks"
            )
        if device is None and operands:
            self.device = _device_of(operands)
        else:
            self.device = resolve_device(fallback if device is None else device)
        self._model = operands[0] if operands else None
        for x in reversed(operands):
            if x.device == self.device:
                self._model = x
            # An Expr may have been built while its library was on another stream.
            if x.device != "cpu" and not isinstance(x, np.ndarray) and x._library:
                x._library.follow(x)

    def fetch(self, x: Data) -> Data:
        """`x` on this device, to read from."""
        return x if x.device == self.device else _transfer.moved(x, self.device, self._model)

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Data:
        return _transfer.allocate(shape, dtype, self.device, self._model)

    def model(self) -> Data:
        """An empty array that makes a place like this one, and keeps no operand alive."""
        if isinstance(self._model, np.ndarray):
            return np.empty(0)
        empty = _core.empty((0,), np.dtype(bool), self.device, self._model)
        empty._library = None if self._model is None else self._model._library
        return empty

    def wrap(self, result: Data) -> Any:
        """A result as the kind of array that the caller passed in."""
        model = self._model
        is_uploaded = model is not None and model.device == "cpu" != self.device
        if isinstance(model, np.ndarray) or is_uploaded:
            if isinstance(result, np.ndarray):
                return result if result.ndim else result[()]
            return _transfer.asnumpy(result) if result.ndim else _core.read_scalar(result)
        array = _core.from_numpy(result) if isinstance(result, np.ndarray) else result
        return model._library.wrap(array) if model is not None and model._library else array

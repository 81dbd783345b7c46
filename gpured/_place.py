"""Where a call's work runs, and what kind of array it returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core, _transfer
from gpured._devices import resolve_device
from gpured._interop import Data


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
        if device is None and operands:
            self.device = _device_of(operands)
        else:
            self.device = resolve_device(fallback if device is None else device)
        self._model = operands[0] if operands else None
        for x in operands:
            if x.device == self.device:
                self._model = x
                break

    def fetch(self, x: Data) -> Data:
        """`x` on this device, to read from."""
        return x if x.device == self.device else _transfer.moved(x, self.device, self._model)

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Data:
        return _transfer.allocate(shape, dtype, self.device, self._model)

    def wrap(self, result: Data) -> Any:
        """A result as the kind of array that the caller passed in."""
        model = self._model
        if isinstance(model, np.ndarray) or (
            model is not None and model.device == "cpu" != self.device
        ):
            if isinstance(result, _core.Strided) and result.ndim == 0:
                return _core.read_scalar(result)
            host = _transfer.asnumpy(result)
            return host if host.ndim else host[()]
        return _core.from_numpy(result) if isinstance(result, np.ndarray) else result

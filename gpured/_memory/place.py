"""Where a call's work runs, and what kind of array it returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.devices import resolve_device
from gpured._base.dtypes import BOOL, DType
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.tables import Table, span_of


def _device_of(operands: Sequence[Data]) -> str:
    device = "cpu"
    for x in operands:
        if x.device not in ("cpu", "dask"):
            if device not in ("cpu", x.device):
                gpus = " and ".join(sorted((device, x.device)))
                raise ValueError(f"the operands are on {gpus}: choose one with device=")
            device = x.device
    return device


class Place:
    """The device of one call, and the operand whose kind and stream its results take."""

    __slots__ = (
        "_doubt",
        "_may_err",
        "_progress",
        "_tables",
        "device",
        "gives_numpy",
        "is_mixed",
        "model",
    )

    def __init__(
        self, frame: _core.Frame, device: str | None = None, progress: bool = False
    ) -> None:
        """`device` and `progress` are the user's choices."""
        operands, self._progress = frame.anchors, progress
        if device is None and operands:
            self.device = _device_of(operands)
        else:
            self.device = resolve_device(frame.device if device is None else device)
        self.is_mixed = False  # Whether some operand is on another device.
        model = operands[0] if operands else None
        for x in reversed(operands):
            if x.device == self.device:
                model = x
            elif x.device == "dask":
                raise TypeError(
                    "only reductions along axes take a Dask array; "
                    "compute it, or use its map_blocks"
                )
            else:
                self.is_mixed = True
            # An Expr may have been built while its library was on another stream.
            if isinstance(x, _core.Strided) and x._library and x.device != "cpu":
                x._library.follow(x)
        self.model = model
        self._doubt: Data | None = None
        self._may_err = False  # Whether some table's indices are not known to be good.
        self._tables: dict[int, tuple[Any, Any]] | None = None
        self.gives_numpy = isinstance(model, np.ndarray) or (
            model is not None and model.device == "cpu" != self.device
        )

    @classmethod
    def of(cls, *operands: Data) -> Place:
        return cls(_core.Frame((), operands))

    def fetch(self, x: Any) -> Any:
        """An input, on this device if it is an array, and as `_core.run` takes it if a table."""
        if type(x) is Table:
            if self._doubt is None:
                self._doubt = self.fetch(np.zeros((), BOOL))
            self._may_err |= x.axis is not None
            return self._vector_of(x), self._doubt
        if type(x) is Inner:
            return x.stored(self)
        if getattr(x, "device", self.device) == self.device:
            return x
        return _core.moved(x, self.device, self.model)

    def _vector_of(self, table: Table) -> Any:
        # Several tables, and every streamed piece, may share one upload.
        self._tables = self._tables or {}
        if id(table.data) not in self._tables:
            self._tables[id(table.data)] = table.data, self.fetch(table.data)
        data = self._tables[id(table.data)][1]
        if data.ndim == 1:
            return data
        span, steps = span_of(data)
        if table.along is None:
            return span
        step = steps[table.along]
        return _core.Counter((table.length - 1) * max(-step, 0), table.length, (step,))

    def take_progress(self) -> bool:
        """Whether to show progress. The work within the first that asks shows none of its own."""
        progress, self._progress = self._progress, False
        return progress

    def has_doubt(self) -> bool:
        """Whether a table fetched here may have met a bad index. It waits for the device."""
        return self._may_err and self._doubt is not None and bool(self._doubt.item())

    def forget_doubt(self) -> None:
        self._doubt = None

    def empty(self, shape: Sequence[int], dtype: DType) -> Data:
        if self.gives_numpy and self.device == "cpu":
            return np.empty(shape, dtype)
        return _core.empty(shape, dtype, self.device, self.model)

    def empty_model(self) -> Data:
        """An empty array that makes a place like this one, and keeps no operand alive."""
        if isinstance(self.model, np.ndarray):
            return np.empty(0)
        empty = _core.empty((0,), BOOL, self.device, self.model)
        empty._library = None if self.model is None else self.model._library
        return empty

    def wrap_array(self, result: Data) -> Any:
        """`wrap`, for a result that NumPy leaves as an array even if it has no axes."""
        return _core.asnumpy(result) if self.gives_numpy else self.wrap(result)

    def wrap(self, result: Data) -> Any:
        """A result as the kind of array that the caller passed in."""
        if self.gives_numpy:
            if isinstance(result, np.ndarray):
                return result if result.ndim else result[()]
            return _core.asnumpy(result) if result.ndim else _core.read_scalar(result)
        array = _core.from_numpy(result, True) if isinstance(result, np.ndarray) else result
        library = getattr(self.model, "_library", None)
        return library.wrap(array) if library else array

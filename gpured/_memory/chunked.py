"""A Dask array as an operand of a graph. Only gpured/_reduce/dask.py can run such a graph."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._base.layout import Layout


def is_dask_array(x: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(x, module.Array)


class Chunked:
    device = "dask"

    def __init__(self, array: Any) -> None:
        if np.isnan(array.size):
            raise ValueError(
                "the Dask array's chunk sizes are unknown; call its compute_chunk_sizes() first"
            )
        self.array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype

    def viewed(self, shape: tuple[int, ...], change: Callable[[Layout], Layout]) -> Chunked:
        """Broadcast to `shape`, and then indexed or transposed as `change` does to a layout."""
        changed = change(Layout(0, shape, (0,) * len(shape))).shape
        key: list[int | slice] = []
        targets = []
        for axis in range(len(shape)):
            # A layout that counts along one axis shows where that axis goes.
            unit = tuple([int(a == axis) for a in range(len(shape))])
            start, _, steps = change(Layout(0, shape, unit))
            target = next((a for a, step in enumerate(steps) if step), None)
            if target is None:
                key.append(start)
                continue
            stop = start + steps[target] * changed[target]
            key.append(slice(start, stop if stop >= 0 else None, steps[target]))
            targets.append(target)
        array = np.broadcast_to(self.array, shape)[tuple(key)]
        array = array.transpose(np.argsort(targets).tolist())
        return Chunked(array[*(slice(None) if a in targets else None for a in range(len(changed)))])

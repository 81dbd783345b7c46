"""What every keyed reduction does with its values, its op and its keywords."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._core import SCALAR, Frame
from gpured._eval.elementwise import evaluate
from gpured._eval.recipe import Job, Pass, Recipe, run
from gpured._eval.terms import as_term, with_mask
from gpured._ir.graph import load
from gpured._ir.lowering import call
from gpured._ir.statistics import Options
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.axes import axis_index
from gpured._reduce.custom import CustomOp
from gpured._reduce.ops import op_names, prepare_ops
from gpured._trace.tracing import Traced


def is_several(given: Any) -> bool:
    """Whether `given` is a tuple of arrays. A tuple of numbers is one array."""
    return isinstance(given, tuple) and not all(map(np.isscalar, given))


class KeyedJob(Job):
    """The values of one call, ready to run before it is known how many results there will be."""

    def __init__(
        self,
        part: str,
        keys: Sequence[Frame],
        values: Any,
        op: Any,
        axis: Any,
        where: Any,
        options: Options,
        device: str | None,
    ) -> None:
        """`part` is "run", "segment" or "group"."""
        names = op_names(op)
        self._part, self.is_custom = part, names is None
        has_parts = (names is None or isinstance(op, tuple)) and is_several(values)
        terms = list(map(as_term, values)) if has_parts else [as_term(values)]
        frame = SCALAR
        for _, other in terms:
            frame = frame.join(other)
        frame, mask = with_mask(frame, where)
        shape, axes = frame.shape, (axis_index(axis, len(frame.shape)),)
        self.n_rows = shape[axes[0]]
        traced = Traced(tuple([node for node, _ in terms]), frame, has_parts)
        for key in reversed(keys):
            frame = key.reshaped(shape).join(frame)
        super().__init__(shape, axes, (), Place(frame, device), None)
        self._is_tuple = isinstance(op, tuple) if names else has_parts
        if names:
            warns = self.place.device == "cpu"
            self._prepared = prepare_ops(names, self._is_tuple, traced, mask, options, part, warns)
        else:
            self._prepared = CustomOp(op, traced, options).prepare(
                traced.values, mask, in_parts=True
            )

    def reduce(
        self, count: int, kind: tuple[Any, ...], refuse: Callable[[int], None] | None
    ) -> Any:
        """Folds `count` parts. `kind` is for `_core.run`, and `refuse` takes a bad position."""
        (axis,), self._kind, self._refuse = self.axes, kind, refuse
        self.result_shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        results = tuple(map(self.place.wrap, run(*self._prepared, self)))
        return results if self._is_tuple else results[0]

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> None:
        kind, place = self._kind, self.place
        if self.is_custom:
            kind = (*recipe.kind, kind[1])
        bad, empty = _core.run(
            main.program, values, outputs, self.shape, self.axes, place.device, *kind
        )
        if bad is not None and self._refuse:
            self._refuse(bad)
        if empty is None or recipe.filled is None:
            return
        if self.is_custom:
            values[recipe.filled] = outputs[-1]
        else:
            column = kind[1][:, *[None] * (len(self.shape) - self.axes[0] - 1)]
            differ = call("not_equal", load(column[1:]), load(column[:-1]))
            values[recipe.filled] = evaluate(differ, column[1:].shape, place)

    def name_result(self, position: int) -> str:
        (axis,), shape = self.axes, self.result_shape
        return f"{self._part} {position // math.prod(shape[axis + 1 :]) % shape[axis]}"

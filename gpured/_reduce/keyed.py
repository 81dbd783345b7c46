"""What every keyed reduction does with its values, its op and its keywords."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpured._base.dtypes import supported
from gpured._core import SCALAR, Frame
from gpured._eval.recipe import run
from gpured._eval.terms import Term, as_term, with_mask
from gpured._ir.graph import constant
from gpured._ir.statistics import Options
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import by_rows
from gpured._reduce.axes import axis_index
from gpured._reduce.custom import CustomOp
from gpured._reduce.ops import (
    KEYED_OPS,
    as_ddof,
    fill_of_each,
    initial_of_each,
    op_names,
    prepare_ops,
    values_of_each,
)
from gpured._reduce.parts import Parts, PartsJob
from gpured._trace.tracing import Traced


def is_several(given: Any) -> bool:
    """Whether `given` is a tuple of arrays. A tuple of numbers is one array."""
    return isinstance(given, tuple) and not all(map(np.isscalar, given))


def _as_values(given: Any) -> Term:
    if isinstance(given, (int, float, complex, np.number, np.bool)):
        return constant(given, supported(np.asarray(given).dtype)), SCALAR
    return as_term(given)


class KeyedCall:
    """The values and the ops of one call, checked before its parts are found."""

    def __init__(
        self,
        part: str,
        keys: Sequence[Frame],
        count_rows: Callable[[], int],
        values: Any,
        op: Any,
        axis: Any,
        where: Any,
        options: Options,
        device: str | None,
    ) -> None:
        """`part` is the name of the Parts, and `count_rows` says how often to repeat a scalar."""
        names = op_names(op, is_keyed=True)
        options = options._replace(ddof=as_ddof(options.ddof, names))
        has_parts = (names is None or isinstance(op, tuple)) and is_several(values)
        terms = list(map(_as_values, values)) if has_parts else [_as_values(values)]
        frame = SCALAR
        for _, other in terms:
            frame = frame.join(other)
        if not frame.shape:
            frame = frame.reshaped((count_rows(),))
        frame, self._mask = with_mask(frame, where)
        self._shape, self._axis = frame.shape, axis_index(axis, len(frame.shape))
        self.n_rows = self._shape[self._axis]
        self._traced = traced = Traced(tuple([node for node, _ in terms]), frame, has_parts)
        for key in reversed(keys):
            frame = key.reshaped(self._shape).join(frame)
        self.place, self.is_custom = Place(frame, device), names is None
        self._is_tuple = isinstance(op, tuple) if names else has_parts
        self._by_rows: dict[int, by_rows.Op] = {}
        if names is None:
            self._custom = CustomOp(op, traced, options)
            return
        if not KEYED_OPS.isdisjoint(names):
            names, traced, options = self._set_aside(names, options)
        is_tuple, warns = self._is_tuple, self.place.device == "cpu"
        self._folds = names and prepare_ops(
            names, is_tuple, traced, self._mask, options, part, warns
        )

    def _set_aside(
        self, names: tuple[str, ...], options: Options
    ) -> tuple[tuple[str, ...], Traced, Options]:
        """Keeps the ops that are not folds, and returns the request for the others."""
        values = values_of_each(len(names), self._traced)
        initials = initial_of_each(len(names), self._is_tuple, options.initial)
        fills = fill_of_each(len(names), self._is_tuple, options.fill_value)
        for i, name in enumerate(names):
            if name in KEYED_OPS:
                own = options._replace(initial=initials[i], fill_value=fills[i])
                self._by_rows[i] = by_rows.Op(name, values[i], own)
        rest = [i for i in range(len(names)) if i not in self._by_rows]
        options = options._replace(
            initial=tuple([initials[i] for i in rest]),
            fill_value=tuple([fills[i] for i in rest]),
        )
        traced = Traced(tuple([values[i] for i in rest]), self._traced.frame, True)
        return tuple([names[i] for i in rest]), traced, options

    def reorder(self, order: Data) -> None:
        """For a custom op: takes the rows of the values and the mask in this order."""
        values = by_rows.Values(self._shape, self._axis, self.place)
        nodes = [values.at(node, by_rows.stored(order)) for node in self._traced.values]
        self._traced = Traced(tuple(nodes), self._traced.frame, self._traced.is_tuple)
        self._mask = self._mask and values.at(self._mask, by_rows.stored(order))

    def reduce(self, parts: Parts) -> Any:
        job = PartsJob(parts, self._shape, self._axis, self.is_custom)
        if self.is_custom:
            prepared = self._custom.prepare(self._traced.values, self._mask, in_parts=True)
            results = run(*prepared, job)
        else:
            results = run(*self._folds, job) if self._folds else []
        if self._by_rows:
            rows = by_rows.PartRows(parts, self._shape, self._axis, self._mask)
            for i, op in self._by_rows.items():
                results.insert(i, op.run(rows))
        wrapped = tuple(map(self.place.wrap, results))
        return wrapped if self._is_tuple else wrapped[0]

"""What every keyed reduction does with its values, its op and its keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured._base.dtypes import requested
from gpured._base.layout import Layout
from gpured._eval.execution import bind_operands, check_exponents
from gpured._eval.terms import SCALAR, Term, as_term
from gpured._ir.statistics import NO_VALUE, Options
from gpured._reduce.along import axis_index, with_mask
from gpured._reduce.custom import CustomReduction
from gpured._reduce.keyed_recipe import Recipe, plain_recipe
from gpured._reduce.ops import for_each_op, op_names, options_for_each
from gpured._trace.tracing import Traced

if TYPE_CHECKING:
    from gpured._memory.interop import Data


def as_terms(given: Any) -> tuple[list[Term], bool]:
    """One array, or each of a tuple of them. A tuple of numbers is one array."""
    if isinstance(given, tuple) and not all(map(np.isscalar, given)):
        return [as_term(part) for part in given], True
    return [as_term(given)], False


def stored(term: Term) -> Data | None:
    """The array that the term is, if it is one."""
    data = term.node.payload
    is_array = term.node.op == "load" and not isinstance(data, Layout)
    return data if is_array and data.shape == term.frame.shape else None


class KeyedValues:
    """The values of one call, ready to run before it is known how many results there will be."""

    def __init__(
        self,
        kind: str,
        keys: Sequence[Term],
        values: Any,
        op: Any,
        axis: Any,
        where: Any,
        initial: Any,
        fill_value: Any,
        dtype: Any,
        device: str | None,
    ) -> None:
        """`kind` is "run", "segment" or "group", and the rest are as the user gave them."""
        names = op_names(op)
        self.is_custom, self._is_tuple = names is None, isinstance(op, tuple)
        takes_parts = self.is_custom or self._is_tuple
        terms, has_parts = as_terms(values) if takes_parts else ([as_term(values)], False)
        frame = SCALAR
        for term in terms:
            frame = frame.join(term.frame)
        frame, mask = with_mask(frame, where)
        self._shape = frame.shape
        self._axis = axis_index(axis, len(frame.shape))
        self.n_rows = frame.shape[self._axis]
        traced = Traced(tuple([term.node for term in terms]), frame, has_parts)
        for key in reversed(keys):
            frame = key.frame._replace(shape=()).join(frame)
        self.place = place = frame.place(device)
        if names is None:
            self._is_tuple = has_parts
            self._custom = CustomReduction(op, traced, mask, requested(dtype), initial, fill_value)
            return

        warns = place.device == "cpu"  # A warning is not worth a wait for the GPU.
        array = None if takes_parts or mask else stored(terms[0])
        if array is not None and dtype is None and initial is fill_value is NO_VALUE:
            self._recipe = plain_recipe(kind, names[0], terms[0].node.dtype, warns)
            self._operands = [place.fetch(array)]
            return
        options = Options(requested(dtype), initial=initial, mask=mask)
        each = options_for_each(len(names), options) if self._is_tuple else [options]
        self._recipe = Recipe(kind, names, traced, each, self._fills(fill_value, len(names)), warns)
        check_exponents(self._recipe.compiled, self._shape, place)
        self._operands = bind_operands(self._recipe.compiled, self._shape, place)

    def _fills(self, fill_value: Any, count: int) -> Sequence[Any]:
        if self._is_tuple and isinstance(fill_value, tuple):
            return for_each_op(count, fill_value, "fill_value")
        return [None if fill_value is NO_VALUE else fill_value] * count

    def _wrap(self, results: Sequence[Data]) -> Any:
        wrapped = tuple(map(self.place.wrap, results))
        return wrapped if self._is_tuple else wrapped[0]

    def reduce_in_order(self, offsets: Data) -> Any:
        """The results of a custom op, over checked offsets."""
        return self._wrap(self._custom.over_segments(self._axis, offsets, self.place))

    def allocate(self, count: int) -> list[Data]:
        shape = (*self._shape[: self._axis], count, *self._shape[self._axis + 1 :])
        return [self.place.empty(shape, result.dtype) for result in self._recipe.results]

    def arguments(self, outputs: list[Data]) -> tuple[Any, ...]:
        """The values as the core takes them."""
        return self._recipe.compiled.program, self._operands, outputs, self._shape, self._axis

    def deliver(self, outputs: list[Data], offsets: Data | None = None) -> Any:
        """`offsets` are those of segments, if some segment has no rows."""
        return self._wrap(self._recipe.finish(outputs, self._axis, offsets, self.place))

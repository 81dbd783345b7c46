"""What every keyed reduction does with its values: the op, the keywords, and empty results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpured._along import axis_index, with_mask
from gpured._compiler import Fold, Result, compile_results
from gpured._custom import CustomReduction
from gpured._dtypes import BOOL, INT64, requested
from gpured._elementwise import evaluate
from gpured._execution import bind_operands, check_exponents, execute
from gpured._graph import Node, constant, load, select
from gpured._lowering import call
from gpured._ops import describe, for_each_op, op_names, options_for_each
from gpured._statistics import NO_VALUE, Alarm, Options, Statistic, as_element
from gpured._terms import SCALAR, Shape, Term, as_term
from gpured._tracing import Placeholder, Traced
from gpured._transfer import asnumpy

if TYPE_CHECKING:
    from gpured._interop import Data
    from gpured._place import Place

Outputs = dict[Result, "Data"]


def as_terms(given: Any) -> tuple[list[Term], bool]:
    """One array, or each of a tuple of them. A tuple of numbers is one array."""
    if isinstance(given, tuple) and not all(map(np.isscalar, given)):
        return [as_term(part) for part in given], True
    return [as_term(given)], False


def reduced(result: Result, shape: Shape, place: Place) -> Any:
    """A result over all of `shape`, on the host."""
    output = place.empty((), result.dtype)
    execute(compile_results([result]), [output], shape, range(len(shape)), place)
    return asnumpy(output)


def _any(condition: Node, shape: Shape, place: Place) -> bool:
    return bool(reduced(Result("VALUE", BOOL, Fold("bit_or", condition)), shape, place))


def _counted(result: Result) -> Result:
    """A mean over all the elements is told how many there are; a keyed one has to count them."""
    first = result.first
    if result.kind != "MEAN" or result.second or first.reducer == "moments":
        return result
    return result._replace(second=Fold("count", first.value, first.mask))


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
        self._kind, self.is_custom = kind, names is None
        self._is_tuple = isinstance(op, tuple)
        terms, has_parts = (
            as_terms(values) if self._is_tuple or not names else ([as_term(values)], False)
        )
        frame = SCALAR
        for term in terms:
            frame = frame.join(term.frame)
        frame, self._mask = with_mask(frame, where)
        self._shape = frame.shape
        self._axis = axis_index(axis, len(frame.shape))
        self.n_rows = frame.shape[self._axis]
        traced = Traced(tuple([term.node for term in terms]), frame, has_parts)
        for key in reversed(keys):
            frame = key.frame._replace(shape=()).join(frame)
        self.place = frame.place(device)
        if names is None:
            self._is_tuple = has_parts
            self._custom = CustomReduction(
                op, traced, self._mask, requested(dtype), initial, fill_value
            )
        else:
            self._describe(names, traced, Options(requested(dtype), None, initial, self._mask))
            self._compile(fill_value)

    def _describe(self, names: Sequence[str], traced: Traced, options: Options) -> None:
        if "fsum" in names:
            raise TypeError('keyed reductions do not take "fsum"; use "add", with dtype=np.float64')
        each = options_for_each(len(names), options) if self._is_tuple else [options]
        self._names = names
        self._statistics = [
            s._replace(results=tuple(map(_counted, s.results)))
            if s.results[0].kind == "MEAN"
            else s
            for s in describe(names, traced, each)
        ]

    def _read_fills(self, fill_value: Any) -> list[Node | None]:
        count = len(self._statistics)
        if fill_value is NO_VALUE:
            return [None] * count
        has_each = self._is_tuple and isinstance(fill_value, tuple)
        fills = for_each_op(count, fill_value, "fill_value") if has_each else [fill_value] * count
        return [
            None if fill is None else constant(as_element(fill, s.dtype)[0], s.dtype)
            for fill, s in zip(fills, self._statistics, strict=True)
        ]

    def _heeds(self, alarm: Alarm) -> bool:
        """A warning is not worth a wait for the GPU."""
        return self.place.device == "cpu" or not issubclass(alarm.category, Warning)

    def _compile(self, fill_value: Any) -> None:
        self._fills = self._read_fills(fill_value)
        results = [result for s in self._statistics for result in s.results]
        # The count is of a value that is folded anyway, and only those who need it pay for it.
        first = results[0].first
        counter = Fold("count", first.value, self._mask)
        self._count, self._is_filled = (Result("VALUE", d, counter) for d in (INT64, BOOL))
        alarms = [alarm for s in self._statistics for alarm in s.alarms if self._heeds(alarm)]
        results += [alarm.witness or self._count for alarm in alarms]
        self._minds_empty = any(self._fills) or any(s.lacks_identity for s in self._statistics)
        if self._minds_empty and (self._mask or self._kind == "group"):
            results.append(self._is_filled)
        self._results = list(dict.fromkeys(results))
        compiled = compile_results(self._results)
        check_exponents(compiled, self._shape, self.place)
        self._program = compiled.program
        self._operands = bind_operands(compiled, self._shape, self.place)

    def _wrap(self, results: Sequence[Data]) -> Any:
        wrapped = tuple(map(self.place.wrap, results))
        return wrapped if self._is_tuple else wrapped[0]

    def reduce_in_order(self, offsets: Data) -> Any:
        """The results of a custom op, over checked offsets."""
        return self._wrap(self._custom.over_segments(self._axis, offsets, self.place))

    def allocate(self, count: int) -> Outputs:
        shape = (*self._shape[: self._axis], count, *self._shape[self._axis + 1 :])
        return {result: self.place.empty(shape, result.dtype) for result in self._results}

    def arguments(self, outputs: Outputs) -> tuple[Any, ...]:
        """The values as the core takes them."""
        return self._program, self._operands, list(outputs.values()), self._shape, self._axis

    def _filled(self, outputs: Outputs, offsets: Data | None) -> Node | None:
        """Which results saw an element, or None if that is all of them or does not matter."""
        if self._is_filled in outputs:
            return load(outputs[self._is_filled])
        if offsets is None:
            return None
        column = offsets[(slice(None), *[None] * (len(self._shape) - self._axis - 1))]
        return call("not_equal", load(column[1:]), load(column[:-1]))

    def deliver(self, outputs: Outputs, offsets: Data | None = None) -> Any:
        """`offsets` are those of segments, if some segment has no rows."""
        is_filled = self._filled(outputs, offsets) if self._minds_empty else None
        delivered: list[Data] = []
        for name, statistic, fill in zip(self._names, self._statistics, self._fills, strict=True):
            parts = [outputs[result] for result in statistic.results]
            shape = parts[0].shape
            if is_filled and statistic.lacks_identity and not fill:
                self._refuse_empty(name, is_filled, shape)
            self._sound_alarms(statistic, outputs, is_filled if fill else None)
            value = parts[0]
            if statistic.finish or (fill and is_filled) or any(value is d for d in delivered):
                node = statistic.finish(*map(load, parts)) if statistic.finish else load(value)
                value = evaluate(
                    select(is_filled, node, fill) if fill and is_filled else node, shape, self.place
                )
            delivered.append(value)
        return self._wrap(delivered)

    def _refuse_empty(self, name: str, is_filled: Node, shape: Shape) -> None:
        is_empty = call("logical_not", is_filled)
        if not _any(is_empty, shape, self.place):
            return
        flat = reduced(Result("INDEX", INT64, Fold("arg_extreme", is_empty)), shape, self.place)
        key = int(flat) // math.prod(shape[self._axis + 1 :]) % shape[self._axis]
        raise ValueError(
            f"{self._kind} {key} is empty, and {name} has no identity; pass fill_value="
        )

    def _sound_alarms(self, statistic: Statistic, outputs: Outputs, among: Node | None) -> None:
        """A result that is replaced by `fill_value` is not `among` those that can sound one."""
        for alarm in filter(self._heeds, statistic.alarms):
            witness = outputs[alarm.witness or self._count]
            due = alarm.test(Placeholder(Term(load(witness), SCALAR)))._term.node
            if _any(call("logical_and", due, among) if among else due, witness.shape, self.place):
                alarm.sound()

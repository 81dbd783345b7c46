"""What a keyed reduction computes for its ops, and how that becomes the results.

A kernel finishes an empty run, segment or group from the identity. Whatever else the rules want
for one is done here, afterwards.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpured._base.dtypes import BOOL, INT64, DType
from gpured._eval.elementwise import evaluate
from gpured._eval.execution import execute, is_ever_true
from gpured._eval.terms import SCALAR, Shape, Term
from gpured._ir.compiler import Fold, Result, compile_results
from gpured._ir.graph import Node, constant, load, select
from gpured._ir.lowering import call
from gpured._ir.statistics import Alarm, Options, Statistic, as_element
from gpured._memory.transfer import asnumpy
from gpured._reduce.ops import describe
from gpured._trace.tracing import Placeholder, Traced

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place


def reduced(result: Result, shape: Shape, place: Place) -> Any:
    """A result over all of `shape`, on the host."""
    output = place.empty((), result.dtype)
    execute(compile_results([result]), [output], shape, range(len(shape)), place)
    return asnumpy(output)


def _counted(statistic: Statistic) -> Statistic:
    """A mean over all the elements is told how many there are; a keyed one has to count them."""
    result = statistic.results[0]
    if result.kind != "MEAN" or result.second or result.first.reducer == "moments":
        return statistic
    count = Fold("count", result.first.value, result.first.mask)
    return statistic._replace(results=(result._replace(second=count),))


class Recipe:
    """Its program has an output for each of `results`. It knows no shapes."""

    def __init__(
        self,
        kind: str,
        names: Sequence[str],
        traced: Traced,
        options: Sequence[Options],
        fill_values: Sequence[Any],
        warns: bool,
    ) -> None:
        """`kind` is "run", "segment" or "group", and a fill value may be None."""
        if "fsum" in names:
            raise TypeError('keyed reductions do not take "fsum"; use "add", with dtype=np.float64')
        self._kind, self._names, self._warns = kind, names, warns
        self._statistics = statistics = list(map(_counted, describe(names, traced, options)))
        self._fills = [
            None if fill is None else constant(as_element(fill, s.dtype)[0], s.dtype)
            for fill, s in zip(fill_values, statistics, strict=True)
        ]
        results = [result for s in statistics for result in s.results]
        # The count is of a value that is folded anyway, and only those who need it pay for it.
        mask = options[0].mask
        counter = Fold("count", results[0].first.value, mask)
        self._count, self._is_filled = (Result("VALUE", d, counter) for d in (INT64, BOOL))
        results += [a.witness or self._count for s in statistics for a in self._alarms_of(s)]
        self._minds_empty = any(self._fills) or any(s.lacks_identity for s in statistics)
        if self._minds_empty and (mask or kind == "group"):
            results.append(self._is_filled)
        self.results = list(dict.fromkeys(results))
        self.compiled = compile_results(self.results)

    def _alarms_of(self, statistic: Statistic) -> list[Alarm]:
        return [alarm for alarm in statistic.alarms if self._warns or alarm.is_error]

    def finish(
        self, arrays: Sequence[Data], axis: int, offsets: Data | None, place: Place
    ) -> list[Data]:
        """A result for each op. `offsets` are those of segments, if some segment has no rows."""
        outputs, shape = dict(zip(self.results, arrays, strict=True)), arrays[0].shape
        is_filled = None
        if self._minds_empty and self._is_filled in outputs:
            is_filled = load(outputs[self._is_filled])
        elif self._minds_empty and offsets is not None:
            column = offsets[(slice(None), *[None] * (len(shape) - axis - 1))]
            is_filled = call("not_equal", load(column[1:]), load(column[:-1]))

        finished: list[Data] = []
        for name, statistic, fill in zip(self._names, self._statistics, self._fills, strict=True):
            if is_filled and statistic.lacks_identity and not fill:
                self._refuse_empty(name, is_filled, shape, axis, place)
            kept = is_filled if fill else None  # The results that no fill value replaces.
            for alarm in self._alarms_of(statistic):
                witness = Placeholder(Term(load(outputs[alarm.witness or self._count]), SCALAR))
                due = alarm.test(witness)._term.node
                if is_ever_true(call("logical_and", due, kept) if kept else due, shape, place):
                    alarm.sound()
            parts = [outputs[result] for result in statistic.results]
            if statistic.finish or kept or any(parts[0] is other for other in finished):
                node = statistic.finish(*map(load, parts)) if statistic.finish else load(parts[0])
                parts = [
                    evaluate(select(kept, node, fill) if kept and fill else node, shape, place)
                ]
            finished.append(parts[0])
        return finished

    def _refuse_empty(
        self, name: str, is_filled: Node, shape: Shape, axis: int, place: Place
    ) -> None:
        is_empty = call("logical_not", is_filled)
        if not is_ever_true(is_empty, shape, place):
            return
        flat = reduced(Result("INDEX", INT64, Fold("arg_extreme", is_empty)), shape, place)
        key = int(flat) // math.prod(shape[axis + 1 :]) % shape[axis]
        raise ValueError(
            f"{self._kind} {key} is empty, and {name} has no identity; pass fill_value="
        )


@functools.lru_cache(maxsize=256)
def plain_recipe(kind: str, name: str, dtype: DType, warns: bool) -> Recipe:
    """For one op on one array, with no keywords. That array is the program's one operand."""
    traced = Traced((Node("load", dtype, ()),), SCALAR)
    return Recipe(kind, [name], traced, [Options()], [None], warns)

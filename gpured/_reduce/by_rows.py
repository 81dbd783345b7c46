"""The keyed ops that are not folds. Each finds the rows of the parts, and gathers their values.

`first` and `last` take one row of each part. The others need all of them at once. A band of
parts of like length is padded to the same, which makes it an array to reduce along an axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT32, INT64, DType, inexact, is_integral
from gpured._core import Frame
from gpured._eval.elementwise import evaluate, store
from gpured._eval.masks import Selected
from gpured._eval.moves import assign_picked
from gpured._eval.recipe import Job, run
from gpured._eval.terms import Shape, as_term
from gpured._ir.graph import Node, cast, constant, load, nodes_of, select
from gpured._ir.lowering import call
from gpured._ir.statistics import NO_VALUE, Alarm, Options, describe, refuse_keywords
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.ops import alarm_for_empty_part, as_fill, prepare_ops
from gpured._reduce.parts import Consecutive, Groups, Parts, PartsJob, fetched
from gpured._reduce.quantiles import median_along
from gpured._trace.expr import Expr
from gpured._trace.tracing import Traced

_N_CLASSES = 64  # Of length: class c has those from over 2**(c - 1) up to 2**c.
# About how many elements the CPU, and a GPU, take in the time that it costs to start on a band.
_PASS_ELEMENTS = (2**15, 2**22)


def stored(x: Any) -> Expr:
    """An array as an Expr that has no say in where work runs."""
    return Expr(load(x), Frame(x.shape))


def _node(x: Any) -> Node:
    return as_term(x)[0]


def _banded(sizes: list[int], longest: list[int], allowed: int) -> list[tuple[int, int]]:
    """Ranges of classes. One joins the longer before it, if that pads it to few enough rows."""
    bands: list[tuple[int, int]] = []
    for c in reversed(range(_N_CLASSES)):
        if sizes[c] and bands and sizes[c] * longest[bands[-1][1]] <= allowed:
            bands[-1] = c, bands[-1][1]
        elif sizes[c]:
            bands.append((c, c))
    return bands


class Values:
    """Gathers along one axis of graphs that have some shape."""

    def __init__(self, shape: Shape, axis: int, place: Place) -> None:
        self.shape, self.axis, self.place = shape, axis, place

    def at(self, x: Node, rows: Expr) -> Node:
        """`x` with the axes of `rows` in place of its own."""
        return _node(Expr(x, Frame(self.shape))[*[slice(None)] * self.axis, rows])

    def along(self, x: Node, rows: Expr) -> Node:
        """`x` at a row for each column, as by `np.take_along_axis`."""
        key = [self.spread(_core.Counter(0, n, (1,)), i) for i, n in enumerate(self.shape)]
        key[self.axis] = rows
        return _node(Expr(x, Frame(self.shape))[*key])

    def spread(self, x: Any, axis: int) -> Expr:
        """An array or an Expr whose last axis is to lie along `axis`."""
        x = x if isinstance(x, Expr) else stored(x)
        return x[..., *[None] * (len(self.shape) - axis - 1)]  # type: ignore[no-any-return]


class PartRows(Values):
    """What the ops of one call share: which rows of each part are in the mask."""

    def __init__(self, parts: Parts, shape: Shape, axis: int, mask: Node | None) -> None:
        super().__init__(shape, axis, parts.place)
        self.parts, self.mask = parts, mask and fetched(mask, self.place)
        self.result_shape = parts.result_shape(shape, axis)

    @functools.cached_property
    def ends(self) -> tuple[Expr, Expr]:
        """The first row for each result, and the one after its last. Equal ones mean none."""
        parts, axis = self.parts, self.axis
        if not self.mask and not isinstance(parts, Groups):
            return self._span_ends()
        first = self.spread(_core.Counter(0, parts.n_rows, (1,)), axis)
        leaves = [x.payload.shape for x in nodes_of([self.mask or _node(first)]) if x.op == "load"]
        shape = np.broadcast_shapes((1,) * len(self.shape), first.shape, *leaves)
        ops = {"min": _node(first), "max": _node(first + 1)}
        starts, stops = parts.fold(ops, shape, axis, self.mask)
        return stored(starts), stored(stops)

    @functools.cached_property
    def is_filled(self) -> Node:
        starts, stops = self.ends if self.mask else self._span_ends()
        return _node(starts < stops)

    def _span_ends(self) -> tuple[Expr, Expr]:
        spans = self.parts.spans
        return self.spread(spans.starts, self.axis), self.spread(spans.stops, self.axis)

    def first_where(self, condition: Node) -> str | None:
        """Names the part of the first result for which a condition holds. It waits."""
        if 0 in self.result_shape:
            return None
        traced = Traced((condition,), Frame(self.result_shape))
        prepared = prepare_ops(("any", "argmax"), True, traced, None, Options())
        axes = tuple(range(len(self.shape)))
        found, at = run(*prepared, Job(self.result_shape, axes, (), self.place, None))
        job = PartsJob(self.parts, self.shape, self.axis)
        return job.name_result(at.item()) if found.item() else None

    def sound_if(self, condition: Node, alarm: Alarm) -> None:
        """A warning is not worth a wait for the GPU."""
        if (alarm.is_error or self.place.device == "cpu") and (name := self.first_where(condition)):
            alarm.sound(name)

    def _bands(self) -> Iterator[tuple[Any, int]]:
        """All the parts, or some by their numbers, and the length of the longest of them."""
        (starts, stops, _), count, place = self.parts.spans, self.parts.count, self.place
        if 0 in self.result_shape:
            return
        lengths: Any = np.maximum(stored(stops) - stored(starts), 1)
        classes = stored(evaluate(cast(_node(np.ceil(np.log2(lengths))), INT32), (count,), place))
        by_class = Groups(_node(classes), _N_CLASSES, count, place)
        found = by_class.fold(dict.fromkeys(("count", "max"), _node(lengths)), (count,))
        sizes, longest = (_core.asnumpy(x).tolist() for x in found)
        allowed = _PASS_ELEMENTS[place.device != "cpu"] * count // math.prod(self.result_shape)
        bands = _banded(sizes, longest, allowed)
        for least, most in bands:
            is_member = as_term((classes >= least) & (classes <= most))
            chosen = stored(Selected(is_member, place).positions()) if bands[1:] else slice(None)
            yield chosen, longest[most]

    def _padded(self, x: Node, pad: Node, chosen: Any, length: int) -> tuple[Node, Shape]:
        """The chosen parts along the axis, with their rows along a new one after it."""
        (starts, stops, order), n_rows, axis = self.parts.spans, self.parts.n_rows, self.axis
        first, stop = (self._compute(stored(ends)[chosen])[:, None] for ends in (starts, stops))
        shape = (*self.shape[:axis], first.shape[0], length, *self.shape[axis + 1 :])
        if n_rows == 0:
            return pad, shape
        rows: Any = first + stored(_core.Counter(0, length, (1,)))
        is_seen = _node(self.spread(rows < stop, axis))
        rows = np.minimum(rows, n_rows - 1)
        rows = rows if order is None else stored(order)[rows]
        if self.mask:
            is_seen = call("logical_and", is_seen, self.at(self.mask, rows))
        return select(is_seen, self.at(x, rows), pad), shape

    def _compute(self, x: Expr) -> Expr:
        return stored(evaluate(cast(_node(x), INT64), x.shape, self.place))

    def reduce_padded(
        self, x: Node, pad: float, dtype: DType, reduce: Callable[[Job, Node], Data]
    ) -> Data:
        """`reduce` must take no notice of `pad`, which stands in for the rows that a part lacks."""
        result, axis, x = (
            self.place.empty(self.result_shape, dtype),
            self.axis,
            fetched(x, self.place),
        )
        for chosen, length in self._bands():
            padded, shape = self._padded(x, constant(pad, x.dtype), chosen, length)
            kept = (*shape[: axis + 1], *shape[axis + 2 :])
            reduced = reduce(Job(shape, (axis + 1,), kept, self.place, None), padded)
            if isinstance(chosen, slice):
                _core.transfer(result, reduced)
            else:
                assign_picked(result, (*[slice(None)] * axis, chosen), reduced)
        return result


def _nanmedian(job: Job, x: Node) -> Data:
    return median_along((x, Frame(job.shape)), job.axes, job.place, skips_nan=True)


class Op:
    """One op of a call. Making it checks its keywords."""

    def __init__(self, name: str, x: Node, options: Options) -> None:
        self._name, self._x, self._options = name, x, options._replace(fill_value=NO_VALUE, ddof=0)
        if name == "fsum":
            self._dtype = describe(name, x, self._options).dtype
        else:
            refuse_keywords(name, (), options)
            self._dtype = x.dtype if name in ("first", "last") else inexact(x.dtype)
        has_fill = options.fill_value is not None and options.fill_value is not NO_VALUE
        self._fill = as_fill(options.fill_value, self._dtype) if has_fill else None

    def run(self, rows: PartRows) -> Data:
        if self._name in ("first", "last"):
            return self._end(rows)
        result = self._fsum(rows) if self._name == "fsum" else self._median(rows)
        if self._fill:
            store(result, select(rows.is_filled, load(result), self._fill), Frame(result.shape))
        return result

    def _end(self, rows: PartRows) -> Data:
        starts, stops = rows.ends
        is_filled: Any = starts < stops
        if not self._fill and (rows.mask or not isinstance(rows.parts, Consecutive)):
            rows.sound_if(_node(~is_filled), alarm_for_empty_part(self._name))
        if rows.parts.n_rows == 0 or 0 in rows.result_shape:
            return evaluate(self._fill or constant(0, self._dtype), rows.result_shape, rows.place)
        row: Any = np.where(is_filled, starts if self._name == "first" else stops - 1, 0)
        value = rows.along(self._x, row)
        value = select(_node(is_filled), value, self._fill) if self._fill else value
        return evaluate(value, rows.result_shape, rows.place)

    def _fsum(self, rows: PartRows) -> Data:
        def fsum(job: Job, padded: Node) -> Data:
            traced = Traced((padded,), Frame(job.shape))
            return run(*prepare_ops(("fsum",), False, traced, None, self._options), job)[0]

        if self._options.initial is None and not self._fill:  # As in NumPy: no identity.
            rows.sound_if(call("logical_not", rows.is_filled), alarm_for_empty_part("add"))
        return rows.reduce_padded(self._x, 0, self._dtype, fsum)

    def _median(self, rows: PartRows) -> Data:
        x, shape = cast(self._x, self._dtype), rows.shape
        result = rows.reduce_padded(x, math.nan, self._dtype, _nanmedian)
        if not self._fill:
            is_empty = call("logical_not", rows.is_filled)
            rows.sound_if(is_empty, Alarm(RuntimeWarning, "Mean of empty slice"))
        if is_integral(self._x.dtype):
            return result
        if self._name == "median":
            (has_nan,) = rows.parts.fold({"any": call("isnan", x)}, shape, rows.axis, rows.mask)
            nan = constant(math.nan, self._dtype)
            store(result, select(load(has_nan), nan, load(result)), Frame(result.shape))
        elif rows.place.device == "cpu":
            (all_nan,) = rows.parts.fold({"all": call("isnan", x)}, shape, rows.axis, rows.mask)
            rows.sound_if(load(all_nan), Alarm(RuntimeWarning, "All-NaN slice encountered"))
        return result

"""The third stage of a reduction: its statistics are placed, run along axes, and delivered."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpured._base.dtypes import BOOL, is_integral, supported
from gpured._eval.elementwise import as_destination, assign, evaluate, is_direct, overlapping
from gpured._eval.execution import execute
from gpured._eval.terms import Frame, Shape, Symbolic, as_term
from gpured._ir.compiler import Result, compile_results
from gpured._ir.graph import Node, load
from gpured._ir.statistics import NO_VALUE, Alarm, Options, Statistic
from gpured._memory.interop import as_data, is_array
from gpured._reduce.custom import CustomReduction
from gpured._reduce.ops import describe, for_each_op, options_for_each
from gpured._reduce.partials import Blanking, Folds, Ordered
from gpured._reduce.streaming import stream, streams
from gpured._trace.tracing import Source, Traced, trace

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place

_ARG_OPS = frozenset(("argmin", "argmax", "nanargmin", "nanargmax"))
# Without where=, these refuse the axis 0 or -1 of a scalar, which the others let pass.
_STRICT_OPS = frozenset(("mean", "average", "var", "std", "vector_norm"))
_STRICT_FOR_INTEGERS = _STRICT_OPS | {"nanvar", "nanstd", "nanmean"}


class Along(NamedTuple):
    """The keywords that say where a reduction runs and what shape it leaves, as they were given."""

    axis: Any = None
    dims: Any = None
    keepdims: Any = False
    device: str | None = None
    out: Any = None
    progress: bool = False

    def chosen_axis(self) -> Any:
        if self.axis is not None and self.dims is not None:
            raise TypeError("dims is another name for axis; give only one of them")
        return self.dims if self.axis is None else self.axis

    def axes(self, ndim: int, lenient: bool = False) -> tuple[int, ...]:
        axis = self.chosen_axis()
        if axis is None:
            return tuple(range(ndim))
        if not isinstance(axis, tuple):
            if ndim == 0 and lenient and axis_index(axis, 1) == 0:
                return ()
            return (axis_index(axis, ndim),)
        axes = tuple([axis_index(a, ndim) for a in axis])
        if len(set(axes)) < len(axes):
            raise ValueError("duplicate value in 'axis'")
        return axes

    @property
    def keeps_dims(self) -> bool:
        return self.keepdims is not NO_VALUE and bool(self.keepdims)

    def result_shape(self, shape: Shape, axes: Sequence[int]) -> Shape:
        if self.keeps_dims:
            return tuple([1 if i in axes else n for i, n in enumerate(shape)])
        return tuple([n for i, n in enumerate(shape) if i not in axes])


def axis_index(axis: Any, ndim: int) -> int:
    if isinstance(axis, (bool, np.bool)):
        raise TypeError("an axis must be an integer, not a bool")
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index % ndim


def with_mask(frame: Frame, where: Any) -> tuple[Frame, Node | None]:
    """Reads `where=`."""
    if where is True or where is NO_VALUE:
        return frame, None
    if not (is_array(where) or isinstance(where, Symbolic) or hasattr(where, "__array_ufunc__")):
        where = as_data(where, BOOL)
    mask, other = as_term(where)
    if mask.dtype != BOOL:
        raise TypeError(f"where must have dtype bool, not {mask.dtype}; compare it with 0")
    return frame.enclose(other, "where"), mask


def reduce_traced(
    op: Any, names: Sequence[str], traced: Traced, along: Along, options: Options
) -> Any:
    if not isinstance(op, tuple):
        outs, each = [along.out], [options]
    else:
        count = len(names)
        outs = [None] * count if along.out is None else list(for_each_op(count, along.out, "out"))
        each = options_for_each(count, options)
    for i, out in enumerate(outs):
        if out is not None:
            each[i] = each[i]._replace(out=supported(as_destination(out).dtype))
    axes = _axes_for(names, traced, along, options)
    values = run(describe(names, traced, each), traced.frame, axes, along, outs)
    return tuple(values) if isinstance(op, tuple) else values[0]


def check_arg_ops(names: Sequence[str], axis: Any, has_mask: bool = False) -> None:
    if not _ARG_OPS.isdisjoint(names):
        if isinstance(axis, tuple):
            raise TypeError("argmin and argmax take one axis or None, not a tuple")
        if has_mask:
            raise TypeError("argmin and argmax take no where; mask in the map, with np.where")


def _axes_for(names: Sequence[str], traced: Traced, along: Along, options: Options) -> Shape:
    check_arg_ops(names, along.chosen_axis(), options.mask is not None)
    ndim = len(traced.frame.shape)
    strict = _STRICT_FOR_INTEGERS if is_integral(traced.values[0].dtype) else _STRICT_OPS
    return along.axes(ndim, lenient=options.mask is not None or strict.isdisjoint(names))


def check_identity(statistic: Statistic, length: int) -> None:
    """Refuses a statistic that has no value for no elements, if it could meet none."""
    name = statistic.lacks_identity
    if name is not None and statistic.results[0].first.mask:
        raise ValueError(
            f"reduction operation '{name}' does not have an identity, so to use a where mask "
            "one has to specify 'initial'"
        )
    if name is not None and length == 0:
        if name in _ARG_OPS:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")


def pending_alarms(
    statistics: Sequence[Statistic], length: int, size: int, device: str
) -> list[Alarm]:
    """Sounds the alarms that the shape decides, and returns those that need the data.

    Each of `size` outputs is made from `length` elements.
    """
    pending = []
    for statistic in statistics:
        for alarm in statistic.alarms:
            witness = alarm.witness
            if alarm.counts and (witness is None or size > 0) and alarm.test(length):
                alarm.sound()
            elif witness and (device == "cpu" or alarm.is_error):
                pending.append(alarm)  # A warning is not worth a wait for the GPU.
    return pending


def holds_anywhere(test: Callable[[Any], Any], data: Data) -> bool:
    if isinstance(data, np.ndarray) and data.size < 2**16:  # Quicker than building a program.
        return bool(np.count_nonzero(test(data)))
    return bool(reduce_traced("any", ["any"], trace(Source(test, (data,))), Along(), Options()))


def sound_alarms(alarms: Sequence[Alarm], outputs: Mapping[Result, Data]) -> None:
    for alarm in alarms:
        if alarm.witness and holds_anywhere(alarm.test, outputs[alarm.witness]):
            alarm.sound()


def finished(statistic: Statistic, outputs: Mapping[Result, Data], place: Place) -> Data:
    parts = [outputs[result] for result in statistic.results]
    if statistic.finish is None:
        return parts[0]
    return evaluate(statistic.finish(*map(load, parts)), parts[0].shape, place)


def needed_results(statistics: Sequence[Statistic], alarms: Sequence[Alarm]) -> list[Result]:
    results = [result for statistic in statistics for result in statistic.results]
    return list(dict.fromkeys(results + [a.witness for a in alarms if a.witness]))


def concluded(
    statistics: Sequence[Statistic],
    alarms: Sequence[Alarm],
    results: Sequence[Result],
    arrays: Sequence[Data],
    place: Place,
) -> list[Data]:
    """The statistics, from an array for each of `results`."""
    outputs = dict(zip(results, arrays, strict=True))
    sound_alarms(alarms, outputs)
    return [finished(statistic, outputs, place) for statistic in statistics]


def _destinations(outs: Sequence[Any], shape: Shape) -> list[Data | None]:
    destinations = [None if out is None else as_destination(out) for out in outs]
    for destination in destinations:
        if destination is not None and destination.shape != shape:
            raise ValueError(f"out has shape {destination.shape}, but the result has {shape}")
    return destinations


def run(
    statistics: Sequence[Statistic], frame: Frame, axes: Shape, along: Along, outs: Sequence[Any]
) -> list[Any]:
    """One pass over the data, giving each statistic as the caller's kind of array or in its out."""
    shape = along.result_shape(frame.shape, axes)
    length = math.prod([frame.shape[axis] for axis in axes])
    for statistic in statistics:
        check_identity(statistic, length)
    if frame.is_chunked:
        from gpured._reduce.dask import reduce_statistics

        return reduce_statistics(statistics, frame, axes, along)
    destinations = _destinations(outs, shape)
    work = frame.place(along.device)
    alarms = pending_alarms(statistics, length, math.prod(shape), work.device)

    results = needed_results(statistics, alarms)
    compiled = compile_results(results)
    streamed = streams(compiled.operands, frame.shape, work, along.progress)
    place = frame.place() if streamed else work  # Results may not fit the GPU either.
    outputs: dict[Result, Data] = {}
    # An error must leave out as it was, so nothing is written there while one may still come.
    if not any(alarm.is_error for alarm in alarms) and not (streamed and compiled.exponents):
        for statistic, out in zip(statistics, destinations, strict=True):
            if (
                out is not None
                and statistic.finish is None
                and out.dtype == statistic.dtype
                and is_direct(out, place)
                and not overlapping(out, [*compiled.operands, *outputs.values()])
            ):
                outputs[statistic.results[0]] = out
    for result in results:
        if result not in outputs:
            outputs[result] = place.empty(shape, result.dtype)
    arrays = [outputs[result] for result in results]
    if streamed:
        stream(Folds(results), compiled.operands, arrays, frame.shape, axes, work, along.progress)
    else:
        execute(compiled, arrays, frame.shape, axes, place)
    sound_alarms(alarms, outputs)

    delivered = []
    taken = [d for d in destinations if d is not None]
    for statistic, out, destination in zip(statistics, outs, destinations, strict=True):
        value = finished(statistic, outputs, place)
        if destination is None:
            if any(value is other for other in taken):  # The same op was asked for twice.
                value = evaluate(load(value), shape, place)
            taken.append(value)
        elif value is not destination:
            assign(destination, value)
        delivered.append(work.wrap(value) if out is None else out)
    return delivered


def _custom_values(
    custom: CustomReduction, frame: Frame, axes: Shape, along: Along, work: Place
) -> list[Data]:
    shape = along.result_shape(frame.shape, axes)
    if work.device != "cpu":
        reducer, blanking = Ordered(custom), Blanking()
        reducer.grafted(blanking)
        if streams(blanking.operands, frame.shape, work, along.progress):
            values = [frame.place().empty(shape, dtype) for dtype in reducer.dtypes]
            stream(reducer, blanking.operands, values, frame.shape, axes, work, along.progress)
            return values
    return custom.along(axes, shape, work)


def run_custom(custom: CustomReduction, traced: Traced, along: Along) -> Any:
    frame, count = traced.frame, len(traced.values)
    axes = along.axes(len(frame.shape), lenient=True)
    if frame.is_chunked:
        from gpured._reduce.dask import reduce_custom

        lazy = reduce_custom(custom, frame, axes, along)
        return tuple(lazy) if traced.is_tuple else lazy[0]
    shape = along.result_shape(frame.shape, axes)
    is_spread = traced.is_tuple and along.out is not None
    outs = for_each_op(count, along.out, "out") if is_spread else [along.out] * count
    destinations = _destinations(outs, shape)
    place = frame.place(along.device)
    delivered = []
    values = _custom_values(custom, frame, axes, along, place)
    for value, out, destination in zip(values, outs, destinations, strict=True):
        if destination is not None:
            assign(destination, value)
        delivered.append(place.wrap(value) if out is None else out)
    return tuple(delivered) if traced.is_tuple else delivered[0]

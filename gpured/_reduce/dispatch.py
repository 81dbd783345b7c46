"""Where every reduction of one source along axes enters, and its quick way out.

Most calls need one program and new arrays for its results. What stage two and the compiler work
out for such a call is a recipe, cached by the form of its graphs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import BOOL, requested
from gpured._base.layout import Layout
from gpured._eval.execution import execute
from gpured._eval.forms import Form, as_plain, form_of, scalar_key, stand_ins
from gpured._eval.terms import SCALAR, WEAK_SCALARS, Shape, as_argument
from gpured._ir.compiler import Compiled, Result, compile_results
from gpured._ir.graph import Node
from gpured._ir.lowering import call
from gpured._ir.statistics import NO_VALUE, Options, Statistic
from gpured._memory.place import Place
from gpured._reduce.along import (
    Along,
    check_arg_ops,
    check_identity,
    needed_results,
    pending_alarms,
    reduce_traced,
    run_custom,
    sound_alarms,
    with_mask,
)
from gpured._reduce.custom import CustomReduction
from gpured._reduce.ops import describe, op_names
from gpured._trace.functions import device_name
from gpured._trace.tracing import Source, Traced, trace


def reduce_source(
    op: Any, source: Source, along: Along, where: Any = True, dtype: Any = None, **keywords: Any
) -> Any:
    """Takes a call's arguments as they were given. `keywords` are fields of Options."""
    names = op_names(op)
    options = Options(requested(dtype), **keywords)
    settings = None if names is None else _settings(op, names, along, options)
    if settings and (values := _reduce_plain(settings, source, along, where)):
        return tuple(values) if isinstance(op, tuple) else values[0]

    traced = trace(source)
    frame, mask = with_mask(traced.frame, where)
    if names is None:
        custom = CustomReduction(op, traced, mask, options.dtype, **keywords)
        return run_custom(custom, traced._replace(frame=frame), along)
    if settings and not frame.is_chunked:
        form, operands = form_of(traced.values + ((mask,) if mask else ()))
        request = (settings, form, traced.is_tuple, mask is not None)
        if values := _follow(request, operands, frame.shape, frame.place(), along):
            return tuple(values) if isinstance(op, tuple) else values[0]

    for name, keyword in (("center", "mean"), ("weights", "weights")):
        if keywords.get(name) is not None:
            keywords[name], other = as_argument(keywords[name])
            frame = frame.enclose(other, keyword)
    options = Options(options.dtype, mask=mask, **keywords)
    return reduce_traced(op, names, traced._replace(frame=frame), along, options)


# The ops' names, dtype, initial's scalar_key, ddof and ord.
Settings = tuple[Any, ...]


def _settings(op: Any, names: tuple[str, ...], along: Along, o: Options) -> Settings | None:
    """What a recipe depends on besides the graphs, if the call can have one."""
    if along.out is not None or along.device is not None or along.progress:
        return None
    if o.center is not None or o.weights is not None or type(o.ord) not in WEAK_SCALARS:
        return None
    if o.initial is NO_VALUE:
        return names, o.dtype, None, o.ddof, o.ord
    if type(o.initial) in WEAK_SCALARS and not isinstance(op, tuple):
        return names, o.dtype, scalar_key(o.initial), o.ddof, o.ord
    return None


@functools.lru_cache(maxsize=1024)
def _plain_form(name: str, key: tuple[Any, ...], has_mask: bool) -> tuple[Form, list[int]]:
    args = stand_ins(key)
    mask = [args.pop()] if has_mask else []
    return form_of([call(name, *args), *mask])


def _reduce_plain(settings: Settings, source: Source, along: Along, where: Any) -> list[Any] | None:
    """A named map of plain arrays, which needs no tracing."""
    name = "identity" if source.f is None else device_name(source.f)
    plain = name and as_plain(source.arrays)
    has_mask = where is not True
    if plain and has_mask:
        shape, plain = plain.shape, as_plain((*source.arrays, where))
        if not plain or plain.shape != shape or getattr(where, "dtype", None) != BOOL:
            return None
    if not plain:
        return None
    form, order = _plain_form(name, plain.key, has_mask)
    operands = [plain.arrays[i] for i in order]
    request = (settings, form, False, has_mask)
    return _follow(request, operands, plain.shape, Place(plain.arrays), along)


class _Recipe(NamedTuple):
    statistics: list[Statistic]  # The first results are theirs, and any others are witnesses.
    results: list[Result]
    program: _core.Program
    order: list[int]  # Of the form's operands, in the program.
    has_rules: bool  # Whether it has alarms, or lacks an identity.


@functools.lru_cache(maxsize=512)
def _recipe(
    settings: Settings, form: Form, is_tuple: bool, has_mask: bool, on_cpu: bool
) -> _Recipe | None:
    names, dtype, initial, ddof, ord = settings
    values = form.graphs()
    mask: Node | None = values.pop() if has_mask else None
    if dtype is not None and any(value.dtype.kind == "c" for value in values):
        return None  # The cast may have to warn, each time.
    options = Options(dtype, None, initial[0] if initial else NO_VALUE, mask, ddof, ord)
    statistics = describe(names, Traced(tuple(values), SCALAR, is_tuple), [options] * len(names))
    if any(s.finish for s in statistics) or len({s.results for s in statistics}) < len(names):
        return None
    alarms = [alarm for s in statistics for alarm in s.alarms]
    results = needed_results(statistics, [a for a in alarms if on_cpu or a.is_error])
    program, operands, exponents = compile_results(results)
    order = [x.offset if isinstance(x, Layout) else x for x in operands]
    has_rules = bool(alarms) or any(s.lacks_identity for s in statistics)
    return None if exponents else _Recipe(statistics, results, program, order, has_rules)


def _follow(
    request: tuple[Settings, Form, bool, bool],
    operands: Sequence[Any],
    shape: Shape,
    place: Place,
    along: Along,
) -> list[Any] | None:
    """The results by the request's recipe, or None if the call needs more than one can say."""
    device = place.device
    # Host operands of a GPU may have to be streamed, and a scalar's axes have rules of their own.
    if not shape or any(getattr(x, "device", device) != device for x in operands):
        return None
    (names, *_), _, _, has_mask = request
    check_arg_ops(names, along.chosen_axis(), has_mask)
    axes = along.axes(len(shape))
    recipe = _recipe(*request, device == "cpu")
    if recipe is None:
        return None
    result_shape = along.result_shape(shape, axes)
    alarms = []
    if recipe.has_rules:
        length = math.prod([shape[axis] for axis in axes])
        for statistic in recipe.statistics:
            check_identity(statistic, length)
        alarms = pending_alarms(recipe.statistics, length, math.prod(result_shape), device)
    outputs = [place.empty(result_shape, result.dtype) for result in recipe.results]
    compiled = Compiled(recipe.program, [operands[i] for i in recipe.order], [])
    execute(compiled, outputs, shape, axes, place)
    if alarms:
        sound_alarms(alarms, dict(zip(recipe.results, outputs, strict=True)))
    return [place.wrap(output) for output in outputs[: len(names)]]

"""Custom ops: associative callables, applied in order along axes or over segments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, DType
from gpured._core import SCALAR, Frame
from gpured._eval.recipe import Recipe, negative_exponents, prepare
from gpured._ir.folds import Fold, graphs_of
from gpured._ir.graph import Node, astype, constant, load, nodes_of, select, substituted
from gpured._ir.lowering import NEGATIVE_POWER, call
from gpured._ir.statistics import NO_VALUE, Alarm, Options, as_element, reduce_dtype
from gpured._memory.chunked import is_chunked
from gpured._memory.inner import Inner
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.ops import as_fill
from gpured._trace.functions import device_name
from gpured._trace.tracing import Placeholder, Traced, trace_call

MAX_FIELDS = 16


class Argument(NamedTuple):
    """The payload of an op's load: a field of `a` (side 0) or of `b`."""

    side: int
    field: int


class _Settings(NamedTuple):
    """The graphs are the fields, any mask, the op's arguments and results, initial and the fill."""

    n_fields: int
    has_mask: bool
    has_initial: bool
    has_fill: bool
    may_be_empty: bool = False
    in_parts: bool = False  # By segment or key.


def _captured_as_constant(frame: Frame, x: Any) -> Any:
    if isinstance(x, Argument):
        return x
    if is_chunked(frame):
        raise TypeError("a custom op cannot capture a Dask array; compute it first")
    x = Place(frame).fetch(x) if type(x) is Inner else x
    dtype = load(x).dtype
    value = constant(x.start if isinstance(x, _core.Counter) else _core.asnumpy(x), dtype)
    # A constant exponent is taken to have been checked, and this one has not.
    return Node("cast", dtype, (value,)) if dtype.kind == "i" else value


def _state(given: Any, keyword: str, is_tuple: bool, dtypes: Sequence[DType]) -> list[Node]:
    if given is NO_VALUE or given is None:
        return []
    if is_tuple and not (isinstance(given, tuple) and len(given) == len(dtypes)):
        raise TypeError(f"{keyword} must be a tuple of {len(dtypes)}, as op's arguments are")
    fields = zip(given if is_tuple else (given,), dtypes, strict=True)
    if keyword == "fill_value":
        return [as_fill(value, dtype) for value, dtype in fields]
    return [constant(as_element(value, dtype), dtype) for value, dtype in fields]


class CustomOp:
    """An op traced for values of some dtypes, with the keywords that change its results."""

    def __init__(self, op: Callable[..., Any], traced: Traced, options: Options) -> None:
        count, is_tuple, initial = len(traced.values), traced.is_tuple, options.initial
        if not 0 < count <= MAX_FIELDS:
            raise ValueError(f"a custom op takes 1 to {MAX_FIELDS} fields, not {count}")
        self.dtypes = [options.dtype or value.dtype for value in traced.values]
        if (name := device_name(op)) and not is_tuple:  # As ufunc.reduce would have it.
            op, (out,) = getattr(np, name), options.out or (None,)
            self.dtypes = [reduce_dtype(name, traced.values[0].dtype, options.dtype, out)]
            initial = op.identity if initial is NO_VALUE else initial
        sides = [
            [Node("load", dtype, (), Argument(side, i)) for i, dtype in enumerate(self.dtypes)]
            for side in (0, 1)
        ]
        arguments = [tuple([Placeholder(node, SCALAR) for node in side]) for side in sides]
        given = arguments if is_tuple else [a[0] for a in arguments]
        joined = trace_call(op, given, SCALAR, "an op joins two values, and a map comes before it")
        if joined.is_tuple != is_tuple or len(joined.values) != count:
            wanted = f"a tuple of {count}" if is_tuple else "one value"
            raise TypeError(f"op must return what each of its arguments is: {wanted}")
        for i, (value, dtype) in enumerate(zip(joined.values, self.dtypes, strict=True)):
            if value.dtype != dtype:
                raise TypeError(
                    f"op takes {dtype}{f' in field {i}' * is_tuple} but returns "
                    f"{value.dtype}; cast with .astype, in the map or in op"
                )
        results = joined.values
        if joined.frame is not SCALAR:
            if any(node.op == "table" for node in nodes_of(results)):
                raise TypeError("a custom op cannot index by an array; do that in the map")
            results = substituted(results, functools.partial(_captured_as_constant, joined.frame))
        start = _state(initial, "initial", is_tuple, self.dtypes)
        fill = _state(options.fill_value, "fill_value", is_tuple, self.dtypes) or start
        self.has_initial, self._has_fill = bool(start), bool(fill)
        self.graphs = [*sides[0], *sides[1], *results, *start, *fill]

    def swap_arguments(self) -> None:
        n = len(self.dtypes)
        self.graphs[: 2 * n] = self.graphs[n : 2 * n] + self.graphs[:n]

    def prepare(
        self,
        values: Sequence[Node],
        mask: Node | None,
        *,
        is_empty: bool = False,
        in_parts: bool = False,
    ) -> tuple[Recipe, list[Any]]:
        fields = [*map(astype, values, self.dtypes), *[mask] * bool(mask)]
        may_be_empty = is_empty or in_parts or bool(mask)
        flags = bool(mask), self.has_initial, self._has_fill, may_be_empty, in_parts
        return prepare(_write_custom, _Settings(len(values), *flags), fields + self.graphs)  # type: ignore[arg-type]


def over_states(recipe: Recipe, inputs: Sequence[Any], states: Sequence[Data]) -> Any:
    """A custom op's recipe and inputs, for folding what its unfinished recipe gave."""
    write, settings, form = recipe.key
    roots = [*map(load, states), *_core.graphs(form, inputs)[1][len(states) :]]
    assert isinstance(settings, _Settings)
    may_be_empty = settings.has_mask or states[0].shape[0] == 0
    return prepare(write, settings._replace(may_be_empty=may_be_empty), roots)


def _any(conditions: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(call, "logical_or"), conditions)


def _applied(
    graphs: Sequence[Node], arguments: Sequence[Node], a: Sequence[Node], b: Sequence[Node]
) -> list[Node]:
    n = len(arguments) // 2
    given = dict(zip([x.payload for x in arguments], [*a[:n], *b[:n]], strict=True))
    return list(substituted(graphs, lambda position: given.get(position, position)))


def program_of_op(
    arguments: Sequence[Node], joined: Sequence[Node], is_checked: bool = False
) -> _core.Program:
    """A kernel cannot raise, so where the op has an integer power, one more field says whether any
    exponent was negative, unless that `is_checked` already."""
    failures, n = [] if is_checked else negative_exponents(joined), len(joined)
    dtypes = [x.dtype for x in joined] + [BOOL] * bool(failures)
    a, b = ([Node("load", d, (), i) for i, d in enumerate(dtypes, at)] for at in (0, len(dtypes)))
    op = _applied(joined, arguments, a, b)
    if failures:
        op.append(_any([a[n], b[n], *_applied(failures, arguments, a, b)]))
    return _core.compile_stores(op)


def _write_custom(recipe: Recipe, settings: _Settings, roots: list[Node]) -> Sequence[Node]:
    def take(count: int) -> list[Node]:
        return [roots.pop(0) for _ in range(count)]

    n = settings.n_fields
    fields, mask = take(n), next(iter(take(settings.has_mask)), None)
    arguments, joined = take(2 * n), take(n)
    initial, fill = take(n * settings.has_initial), take(n * settings.has_fill)

    failures = negative_exponents(joined)
    may_fail = bool(failures)
    fields += [constant(False, BOOL)] * may_fail
    recipe.folds = folds = [Fold("field", value, mask) for value in fields]
    recipe.kind = ("ordered", program_of_op(arguments, joined))
    recipe.check_exponents(graphs_of(recipe.folds))
    has_flags = settings.has_mask if recipe.unfinished else settings.may_be_empty
    dtypes = [x.dtype for x in fields] + [BOOL] * has_flags
    outputs = recipe.add_main(_core.compile_folds(folds, []), [(dtype, ()) for dtype in dtypes])
    results, filled = outputs[:n], outputs[-1] if has_flags else constant(True, BOOL)
    if may_fail:
        joins_initial = initial and not recipe.unfinished
        failures = _applied(failures, arguments, initial, results) if joins_initial else []
        has_failed = call("logical_and", _any([outputs[n], *failures]), filled)
        recipe.check(has_failed, Alarm(ValueError, NEGATIVE_POWER))
    if recipe.unfinished:
        return results + [filled] * has_flags
    # With no mask the offsets tell whether any result is unfilled, which saves a pass and a wait.
    if_any_empty = None
    if settings.in_parts and not mask:
        if_any_empty = recipe.new_value(BOOL)
        recipe.filled = if_any_empty.payload
    if not fill:
        if has_flags:
            message = "{} is empty, and a custom op has no identity; pass initial="
            recipe.check(call("logical_not", filled), Alarm(ValueError, message), if_any_empty)
        return results
    if not initial and not has_flags:
        return results
    values = results
    if initial:  # It goes on the left. An empty result is garbage, which the op must not see.
        right = list(map(select, [filled] * n, results, initial))
        values = _applied(joined, arguments, initial, right)
    return recipe.store(
        list(map(select, [filled] * n, values, fill)), results, None if initial else if_any_empty
    )

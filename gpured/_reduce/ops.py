"""The built-in ops: reading `op`, and writing the recipe that gives each of a tuple its result."""

from __future__ import annotations

import numbers
import pickle
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, INT64, UINT64, DType, is_integral
from gpured._base.messages import unknown_name
from gpured._eval.recipe import Recipe, prepare
from gpured._eval.terms import Symbolic
from gpured._ir.folds import Fold, Result, folds_of, graphs_of, merged
from gpured._ir.graph import Node, constant, select, warn_of_cast
from gpured._ir.lowering import RULES, call
from gpured._ir.statistics import NO_VALUE, OPS, Alarm, Options, Statistic, as_element, describe
from gpured._memory.interop import as_data
from gpured._trace.functions import device_name
from gpured._trace.tracing import Traced

# These have no reducer, and are traced like an op of the user's own.
ALSO_ASSOCIATIVE = frozenset(("copysign", "gcd", "hypot", "lcm", "logaddexp2"))
# A keyed call gathers the rows of these, and cannot fold them. Only "fsum" is also in OPS.
KEYED_OPS = frozenset(("first", "last", "median", "nanmedian", "fsum"))
VARIANCES = frozenset(("var", "std", "nanvar", "nanstd"))
# Packages whose function with the name of an op means that op.
_HOMES_OF_REDUCTIONS = ("builtins", "gpured", "math", "numpy", "scipy")


class Scan(NamedTuple):
    """What to scan by, and how."""

    op: Any  # A binary ufunc, or a custom op.
    dtype: Any = None
    reverse: bool = False
    initial: Any = None
    offsets: Any = None
    is_sequential: bool = False  # Whether the op is not associative.
    includes_identity: bool = False  # Whether the op's identity comes before each line's results.


def _op_name(op: Any, known: Collection[str]) -> str | None:
    """The `known` name that `op` names or means, or None for a callable of the user's own."""
    if isinstance(op, list) and op and all(isinstance(x, str) or callable(x) for x in op):
        raise TypeError("several ops go in a tuple, not a list")
    if not isinstance(op, str) and not callable(op):
        raise TypeError(
            f"op must be a name, a callable or a tuple, not {type(op).__name__}; "
            "it comes before the arrays in reduce and mapreduce, and after them in the keyed calls"
        )
    name = op if isinstance(op, str) else device_name(op)
    if name is None:
        home = str(getattr(op, "__module__", "")).partition(".")[0]
        own = getattr(op, "__name__", None)
        return own if own in known and home in _HOMES_OF_REDUCTIONS else None
    if name in known:
        return name
    if name in KEYED_OPS:
        other = f"call gr.{name}" if "median" in name else "index the array"
        raise ValueError(f"{name!r} is an op only by key, segment or group; along axes, {other}")
    if name in ALSO_ASSOCIATIVE:
        if name is op:
            raise ValueError(f"{op!r} is not an op name; pass np.{op} itself, as a custom op")
        return None
    if name in RULES:
        raise ValueError(
            f"{name} is not an associative binary function, so it cannot be an op; "
            f"as a map it comes first, as in gr.mapreduce({name!r}, 'add', x)"
        )
    raise unknown_name("op", name, known)


def op_names(op: Any, is_keyed: bool = False) -> tuple[str, ...] | None:
    """The name of an op, or of each of a tuple; None for a custom op."""
    if type(op) is str and op in OPS:
        return (op,)
    known = OPS.keys() | KEYED_OPS if is_keyed else OPS
    if not isinstance(op, tuple):
        name = _op_name(op, known)
        return None if name is None else (name,)
    names = tuple(name for one in op if (name := _op_name(one, known)) is not None)
    if len(names) < len(op):
        raise TypeError("a tuple of ops takes no custom callable; write one op on tuples instead")
    if not names:
        raise ValueError("a tuple of ops cannot be empty")
    return names


def as_ddof(ddof: Any, names: tuple[str, ...] | None) -> float:
    """`ddof=`, for all the variances among some ops."""
    if ddof is None:
        raise TypeError("ddof must be a number, not None")
    if ddof != 0 and VARIANCES.isdisjoint(names or ()):
        raise TypeError("ddof is only for the ops var, std, nanvar and nanstd")
    return float(ddof)


def for_each_op(count: int, given: Any, name: str) -> Sequence[Any]:
    """A keyword such as `initial` that, with a tuple of ops, is a tuple too."""
    if not isinstance(given, tuple):
        raise TypeError(f"with a tuple of ops, {name} must be a tuple too, with None for no value")
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} values for {count} ops")
    return given


def _scalar(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value
    if isinstance(value, Symbolic):
        return np.asarray(value)
    if hasattr(value, "shape"):
        return _core.asnumpy(as_data(value))
    kinds: Any = (bool, int, float, complex)  # A subclass, such as an enum, need not pickle.
    return next((kind(value) for kind in kinds if isinstance(value, kind)), value)


def as_fill(value: Any, dtype: DType) -> Node:
    """A `fill_value`, which may be rounded to a float but must not become another number."""
    number = np.asarray(_scalar(value)).item()
    is_kept = not (isinstance(number, complex) and dtype.kind != "c" and number.imag)
    if isinstance(number, complex) and dtype.kind != "c":
        number = number.real
    if is_integral(dtype) and isinstance(number, numbers.Number):
        is_kept = is_kept and number % 1 == 0  # type: ignore[operator]
    message = f"fill_value={value!r} does not fit the result's dtype, {dtype}; cast the values"
    if not is_kept:
        raise ValueError(message)
    try:
        return constant(as_element(number, dtype), dtype)
    except OverflowError:
        raise OverflowError(message) from None


class Request(NamedTuple):
    """What the recipe of some ops depends on, besides the form of their graphs."""

    names: tuple[str, ...]
    options: Options  # With no graphs. Its `out`, and pickles of its scalars, are for each op.
    has_mask: bool
    has_other: bool
    part: str | None  # "run", "segment" or "group", for a keyed call.
    warns: bool  # A warning that depends on the data is not worth a wait for the GPU.
    shares: bool  # Whether two ops may use one state.


def _frozen(values: Sequence[Any]) -> bytes:
    """Scalars as a key that tells 1 from 1.0, and 0.0 from -0.0, and finds a NaN."""
    return pickle.dumps(list(map(_scalar, values)))


def values_of_each(count: int, traced: Traced) -> tuple[Node, ...]:
    if not traced.is_tuple:
        return traced.values * count
    if len(traced.values) != count:
        raise ValueError(
            f"there are {len(traced.values)} values for {count} op(s); give each an op"
        )
    return traced.values


def initial_of_each(count: int, is_tuple: bool, initial: Any) -> Sequence[Any]:
    if initial is NO_VALUE or not is_tuple:
        return [initial] * count
    return [NO_VALUE if x is None else x for x in for_each_op(count, initial, "initial")]


def fill_of_each(count: int, is_tuple: bool, fill: Any) -> Sequence[Any]:
    is_spread = is_tuple and isinstance(fill, tuple)
    return for_each_op(count, fill, "fill_value") if is_spread else [fill] * count


def prepare_ops(
    names: tuple[str, ...],
    is_tuple: bool,
    traced: Traced,
    mask: Node | None,
    options: Options,
    part: str | None = None,
    warns: bool = True,
    shares: bool = True,
) -> tuple[Recipe, list[Any]]:
    """`is_tuple` says whether the ops came as one, and with it their keywords."""
    count, other = len(names), options.other
    roots = values_of_each(count, traced)
    if options.dtype is not None and other is None:
        for value in traced.values:
            warn_of_cast(value.dtype, options.dtype)
    if mask:
        roots += (mask,)
    if other:
        roots, options = (*roots, other), options._replace(other=None)
    if options.initial is not NO_VALUE:
        each = initial_of_each(count, is_tuple, options.initial)
        options = options._replace(initial=_frozen(each))
    if options.fill_value is not NO_VALUE:
        each = fill_of_each(count, is_tuple, options.fill_value)
        options = options._replace(fill_value=_frozen(each))
    request = (names, options, mask is not None, other is not None, part, warns, shares)
    return prepare(_write_ops, request, roots)


def plain_names(recipe: Recipe) -> tuple[str, ...]:
    """The ops of a whole recipe along axes whose graphs are just their values; or else none."""
    write, settings, _ = recipe.key
    if write is not _write_ops or recipe.unfinished:
        return ()
    request = Request(*settings)  # type: ignore[misc]
    has_more = request.has_mask or request.has_other or request.options.initial is not NO_VALUE
    return () if has_more or request.part else request.names


def prepare_repeated(recipe: Recipe, graphs: Sequence[Sequence[Node]]) -> tuple[Recipe, list[Any]]:
    """One recipe that does the work of a plain one for each of several lists of values."""
    request, count = Request(*recipe.key[1]), len(graphs)  # type: ignore[misc]
    options = request.options._replace(out=request.options.out and request.options.out * count)
    request = request._replace(names=request.names * count, options=options)
    return prepare(_write_ops, request, [value for values in graphs for value in values])


def _options_of(request: Request, roots: list[Node]) -> list[Options]:
    """Each op's own, with the graphs that follow the ops' values in `roots`."""
    options, extra = request.options, roots[len(request.names) :]
    options = options._replace(
        mask=extra[0] if request.has_mask else None, other=extra[-1] if request.has_other else None
    )
    each = [options] * len(request.names)
    for field in ("initial", "fill_value", "out"):
        if (given := getattr(options, field)) not in (None, NO_VALUE):
            values = given if field == "out" else pickle.loads(given)
            each = [o._replace(**{field: x}) for o, x in zip(each, values, strict=True)]
    return each


def _adapted(statistic: Statistic, owner: int, request: Request, count: Result) -> Statistic:
    """The statistic with only the alarms that will be checked, and the counts that it needs."""

    def adapt(result: Result) -> Result:
        first, second = result.first, result.second
        if request.part and result.kind == "MEAN" and not second:  # Parts differ in length.
            second = Fold("count", first.value, first.mask)
        first, second = first._replace(owner=owner), second and second._replace(owner=owner)
        return result._replace(first=first, second=second)

    alarms = []
    for alarm in statistic.alarms:
        witness = alarm.witness or (count if request.part else None)
        if witness and (request.warns or alarm.is_error):
            alarms.append(alarm._replace(witness=adapt(witness)))
    return statistic._replace(results=tuple(map(adapt, statistic.results)), alarms=tuple(alarms))


def _alarm_for_no_elements(name: str, has_mask: bool) -> Alarm:
    if has_mask:
        raise ValueError(
            f"reduction operation '{name}' does not have an identity, so to use a where mask "
            "one has to specify 'initial'"
        )
    message = f"zero-size array to reduction operation {name} which has no identity"
    if name.startswith("arg"):
        message = f"attempt to get {name} of an empty sequence"
    return Alarm(ValueError, message, most=0)


def alarm_for_empty_part(name: str) -> Alarm:
    return Alarm(ValueError, f"{{}} is empty, and {name} has no identity; pass fill_value=")


def _write_ops(recipe: Recipe, settings: Any, roots: list[Node]) -> Sequence[Node]:
    request = Request(*settings)
    names, part, options = request.names, request.part, _options_of(request, roots)
    statistics = list(map(describe, names, roots, options))
    if not part:
        lacking = [s.lacks_identity for s in statistics if s.lacks_identity]
        recipe.by_length = [_alarm_for_no_elements(name, request.has_mask) for name in lacking]
        recipe.by_length += [alarm for s in statistics for alarm in s.alarms if not alarm.test]
    # The count is of a value that is folded anyway, and only those who need it pay for it.
    count = Result(
        "VALUE", INT64, Fold("count", statistics[0].results[0].first.value, options[0].mask)
    )
    statistics = [
        _adapted(s, 0 if request.shares else i, request, count) for i, s in enumerate(statistics)
    ]
    fills = [
        None if o.fill_value is None or o.fill_value is NO_VALUE else as_fill(o.fill_value, s.dtype)
        for o, s in zip(options, statistics, strict=True)
    ]
    witnesses = [alarm.witness for s in statistics for alarm in s.alarms if alarm.witness]
    results = [result for s in statistics for result in s.results] + witnesses

    # Offsets show which segments are empty. A run never is, unless a mask empties it.
    minds_empty = bool(part) and (any(fills) or any(s.lacks_identity for s in statistics))
    is_filled = count._replace(dtype=BOOL)
    if minds_empty and (request.has_mask or part == "group" or (part == "segment" and witnesses)):
        results.append(is_filled)
    outputs = _fold(recipe, results)
    if recipe.unfinished:
        return list(outputs.values())
    filled = outputs.get(is_filled) if minds_empty else None
    if minds_empty and not filled and part == "segment":
        filled = recipe.new_value(BOOL)
        recipe.filled = filled.payload

    for name, statistic, fill in zip(names, statistics, fills, strict=True):
        if filled and statistic.lacks_identity and not fill:
            recipe.check(call("logical_not", filled), alarm_for_empty_part(name), needs=filled)
        for alarm in statistic.alarms:
            due = alarm.is_due(outputs[alarm.witness])  # type: ignore[index]
            recipe.check(call("logical_and", due, filled) if filled and fill else due, alarm)
    finished: list[Node] = []
    for statistic in statistics:
        parts = [outputs[result] for result in statistic.results]
        value = statistic.finish(*parts) if statistic.finish else parts[0]
        is_own_array = value is parts[0] and value not in finished
        finished += [value] if is_own_array else recipe.store([value])
    for value, fill in zip(finished, fills, strict=True):
        if filled and fill:
            recipe.store([select(filled, value, fill)], over=[value], needs=filled)
    return finished


def _fold(recipe: Recipe, results: list[Result]) -> dict[Result, Node]:
    """Adds the main pass. Returns the load of each result, or if unfinished, of each state."""
    equals = merged(results)
    wanted = list(dict.fromkeys(equals))
    recipe.folds = folds = folds_of(wanted)
    recipe.check_exponents(graphs_of(folds))
    if recipe.unfinished:
        states = [Result("STATE", UINT64, fold) for fold in folds]
        shapes = [(UINT64, (fold.state.itemsize // UINT64.itemsize,)) for fold in folds]
        loads = recipe.add_main(_core.compile_folds(folds, states), shapes)
        return dict(zip(states, loads, strict=True))
    loads = recipe.add_main(_core.compile_folds(folds, wanted), [(r.dtype, ()) for r in wanted])
    return {r: loads[wanted.index(equal)] for r, equal in zip(results, equals, strict=True)}

"""The ops by name, and tuples of them that share their folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gpured._base.messages import unknown_name
from gpured._ir import statistics as stats
from gpured._ir.compiler import Fold, Numbering, Result, folds_of
from gpured._ir.graph import Node
from gpured._ir.statistics import NO_VALUE, Options, Statistic
from gpured._trace.functions import device_name
from gpured._trace.tracing import Traced

T = TypeVar("T")


class Op(NamedTuple):
    describe: Callable[[Node, Options], Statistic]
    keywords: tuple[str, ...] = ()  # Which of dtype= and initial= it takes.


def _ufunc(name: str, skips_nan: bool = False) -> Op:
    return Op(partial(stats.by_ufunc, name, skips_nan=skips_nan), ("dtype", "initial"))


OPS: dict[str, Op] = {
    **{name: _ufunc(name) for name in stats.BINARY_OPS},
    **dict.fromkeys(("+", "sum"), _ufunc("add")),
    **dict.fromkeys(("*", "prod"), _ufunc("multiply")),
    **dict.fromkeys(("min", "amin"), _ufunc("minimum")),
    **dict.fromkeys(("max", "amax"), _ufunc("maximum")),
    "&": _ufunc("bitwise_and"),
    "|": _ufunc("bitwise_or"),
    "^": _ufunc("bitwise_xor"),
    "any": _ufunc("logical_or"),
    "all": _ufunc("logical_and"),
    "fsum": Op(stats.fsum, ("dtype", "initial")),
    "nansum": _ufunc("add", skips_nan=True),
    "nanprod": _ufunc("multiply", skips_nan=True),
    "nanmin": Op(partial(stats.nan_extreme, "fmin"), ("dtype", "initial")),
    "nanmax": Op(partial(stats.nan_extreme, "fmax"), ("dtype", "initial")),
    "ptp": Op(stats.ptp),
    "count": Op(stats.count),
    "count_nonzero": Op(stats.count_nonzero),
    "argmin": Op(partial(stats.arg_extreme, True)),
    "argmax": Op(partial(stats.arg_extreme, False)),
    "nanargmin": Op(partial(stats.arg_extreme, True, skips_nan=True)),
    "nanargmax": Op(partial(stats.arg_extreme, False, skips_nan=True)),
    **dict.fromkeys(("mean", "average"), Op(stats.mean, ("dtype",))),
    "nanmean": Op(partial(stats.mean, skips_nan=True), ("dtype",)),
    "var": Op(partial(stats.variance, False), ("dtype",)),
    "std": Op(partial(stats.variance, True), ("dtype",)),
    "nanvar": Op(partial(stats.variance, False, skips_nan=True), ("dtype",)),
    "nanstd": Op(partial(stats.variance, True, skips_nan=True), ("dtype",)),
    "vector_norm": Op(stats.vector_norm),
    "logsumexp": Op(stats.logsumexp),
}


# These have no reducer, and are traced like an op of the user's own.
_ALSO_ASSOCIATIVE = frozenset(("copysign", "gcd", "hypot", "lcm", "logaddexp2"))
_HOMES_OF_REDUCTIONS = ("builtins", "math", "numpy", "numpy.linalg", "gpured")


def op_name(op: Any) -> str | None:
    """The key in OPS that `op` names or means, or None for a callable of the user's own."""
    if isinstance(op, str):
        if op in _ALSO_ASSOCIATIVE:
            raise ValueError(f"{op!r} is not an op name; pass np.{op} itself, as a custom op")
        if op not in OPS:
            raise unknown_name("op", op, OPS)
        return op
    if not callable(op):
        raise TypeError(f"op must be a name, a callable or a tuple, not {type(op).__name__}")
    name = device_name(op)
    own = getattr(op, "__name__", None)
    if name is None and own in OPS and getattr(op, "__module__", None) in _HOMES_OF_REDUCTIONS:
        raise TypeError(f"a callable op joins two values; for {own}, pass the name {own!r}")
    if name is not None and name not in OPS and name not in _ALSO_ASSOCIATIVE:
        raise ValueError(f"{name} is not an associative binary function, so it cannot be an op")
    return name if name in OPS else None


def op_names(op: Any) -> tuple[str, ...] | None:
    """`op_name` for an op or for each of a tuple, in which a custom callable has no place."""
    if not isinstance(op, tuple):
        name = op_name(op)
        return None if name is None else (name,)
    names = tuple(name for name in map(op_name, op) if name is not None)
    if len(names) < len(op):
        raise TypeError("a tuple of ops takes no custom callable; write one op on tuples instead")
    if not names:
        raise ValueError("a tuple of ops cannot be empty")
    return names


def for_each_op(count: int, given: Any, name: str) -> Sequence[Any]:
    """A keyword such as `initial` that, with a tuple of ops, is a tuple too."""
    if not isinstance(given, tuple):
        raise TypeError(f"with a tuple of ops, {name} must be a tuple too, with None for no value")
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} values for {count} ops")
    return given


def describe_one(name: str, x: Node, options: Options) -> Statistic:
    op = OPS[name]
    if options.dtype is not None and "dtype" not in op.keywords:
        raise TypeError(f"{name} takes no dtype; cast in the map instead, with astype")
    if options.initial is not NO_VALUE and "initial" not in op.keywords:
        raise TypeError(f"{name} takes no initial")
    return op.describe(x, options)


def options_for_each(count: int, options: Options) -> list[Options]:
    if options.initial is NO_VALUE:
        return [options] * count
    initials = for_each_op(count, options.initial, "initial")
    return [options._replace(initial=NO_VALUE if i is None else i) for i in initials]


def values_for(count: int, values: tuple[T, ...], is_tuple: bool) -> tuple[T, ...]:
    """What each of `count` ops reduces: the map's one value, or its own from a tuple."""
    values = values if is_tuple else values * count
    if len(values) != count:
        raise ValueError(f"f returns {len(values)} values for {count} op(s); give each an op")
    return values


def describe(names: Sequence[str], traced: Traced, options: Sequence[Options]) -> list[Statistic]:
    """A statistic for each op, of the one traced value or of its own."""
    values = values_for(len(names), traced.values, traced.is_tuple)
    statistics = list(map(describe_one, names, values, options))
    return _shared(statistics) if len(statistics) > 1 else statistics


def results_of(statistic: Statistic) -> list[Result]:
    return [*statistic.results, *(alarm.witness for alarm in statistic.alarms if alarm.witness)]


def rewritten(statistics: list[Statistic], change: Callable[[Result], Result]) -> list[Statistic]:
    return [
        s._replace(
            results=tuple(map(change, s.results)),
            alarms=tuple(a._replace(witness=a.witness and change(a.witness)) for a in s.alarms),
        )
        for s in statistics
    ]


def _shared(statistics: list[Statistic]) -> list[Statistic]:
    """Makes equal folds one, and drops a fold whose answer another's state already holds."""
    numbering = Numbering()
    nodes: dict[int, Node] = {}

    def first_equal(node: Node) -> Node:
        return nodes.setdefault(numbering.number(node), node)

    merged = {
        fold: Fold(
            fold.reducer, first_equal(fold.value), fold.mask and first_equal(fold.mask), *fold[3:]
        )
        for fold in folds_of(r for s in statistics for r in results_of(s))
    }
    present = set(merged.values())

    def richer(fold: Fold, poor: tuple[str, ...], rich: str) -> Fold:
        better = Fold(rich, *fold[1:])
        return better if fold.reducer in poor and better in present else fold

    def share(result: Result) -> Result:
        first, second = merged[result.first], result.second and merged[result.second]
        if result.kind == "MEAN":
            first = richer(first, ("sum", "long_sum"), "moments")
            second = None if first.reducer == "moments" else second
        elif result.initial is None:
            first = richer(first, ("extreme",), "arg_extreme")
            second = second and richer(second, ("extreme",), "arg_extreme")
        return Result(result.kind, result.dtype, first, second, result.parameter, result.initial)

    return rewritten(statistics, share)

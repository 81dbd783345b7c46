"""The built-in ops. Each, with its keywords, becomes folds and results.

Nothing here knows a shape, an axis or a device, so one description serves a reduction along axes,
by key, or in batches.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    inexact,
    is_bfloat16,
    is_integral,
    is_short_float,
    real_part,
    supported,
    widened,
)
from gpured._base.messages import warn
from gpured._ir.composites import imag, real, where
from gpured._ir.folds import Fold, Result
from gpured._ir.graph import Node, cast, drops_imaginary, unmasked
from gpured._ir.lowering import call, primitive

# A keyword that was left out. It is NumPy's own marker, which wrappers of NumPy pass on.
NO_VALUE: Any = np._NoValue


class Options(NamedTuple):
    """The keywords that change what is computed."""

    dtype: DType | None = None
    out: Any = None  # The dtype of out=.
    initial: Any = NO_VALUE
    fill_value: Any = NO_VALUE
    ddof: float = 0.0
    ord: float = 2.0
    mask: Node | None = None
    other: Node | None = None  # A variance's mean=, or an average's weights.


class Alarm(NamedTuple):
    """A warning or an error, which is due if `test` holds for any element of `witness`.

    With no test it is due for `most` elements or fewer, and any witness counts those of a result.
    """

    category: type[Exception]
    message: str  # Any {} is for the name of the first result that it is due for.
    witness: Result | None = None
    test: Callable[[Node], Node] | None = None
    most: float = -1.0

    @property
    def is_error(self) -> bool:
        return not issubclass(self.category, Warning)

    def is_due(self, witness: Node) -> Node:
        return self.test(witness) if self.test else call("less_equal", witness, self.most)

    def sound(self, name: str = "") -> None:
        problem = self.category(self.message.format(name))
        if not isinstance(problem, Warning):
            raise problem
        warn(problem)


class Statistic(NamedTuple):
    dtype: DType
    results: tuple[Result, ...]
    # Makes the statistic from the results, elementwise. Without it, there is just one result.
    finish: Callable[..., Node] | None = None
    alarms: tuple[Alarm, ...] = ()
    # Set if no elements give no value: the name that NumPy's error uses.
    lacks_identity: str | None = None


def _direct(result: Result, *alarms: Alarm, lacks_identity: str | None = None) -> Statistic:
    return Statistic(result.dtype, (result,), None, alarms, lacks_identity)


def truncates(source: DType, dtype: DType | None) -> bool:
    """Whether `dtype` has no room for the fraction, imaginary part or NaN of a mean of `source`."""
    return dtype is not None and (is_integral(dtype) or drops_imaginary(source, dtype))


def _without_nan(x: Node, mask: Node | None) -> Node:
    present = call("logical_not", call("isnan", x))
    return call("logical_and", mask, present) if mask else present


def _fold(reducer: str, x: Node, dtype: DType, mask: Node | None, skips_nan: bool) -> Fold:
    """A fold of `x` cast to `dtype`, leaving out a cast that the reducer's state makes anyway."""
    skips_nan = skips_nan and not is_integral(x.dtype) and not is_integral(dtype)
    wraps = reducer in ("int_sum", "int_prod") and is_integral(x.dtype)
    own = x.args[0] if x.op == "cast" and x.dtype == FLOAT32 else x
    if dtype == FLOAT32 and is_short_float(own.dtype) and reducer != "extreme":
        x = own
    elif not wraps:
        x = cast(x, dtype)
    return Fold(reducer, x, mask, False, skips_nan)


def _sum(x: Node, dtype: DType, mask: Node | None, skips_nan: bool = False) -> Fold:
    if is_integral(dtype):
        reducer = "bit_or" if dtype == BOOL else "int_sum"
    else:
        reducer = "complex_sum" if dtype.kind == "c" else "long_sum" if dtype == FLOAT64 else "sum"
    return _fold(reducer, x, dtype, mask, skips_nan)


def _product(x: Node, dtype: DType, mask: Node | None, skips_nan: bool) -> Fold:
    if is_integral(dtype):
        reducer = "bit_and" if dtype == BOOL else "int_prod"
    else:
        reducer = "complex_prod" if dtype.kind == "c" else "prod"
    return _fold(reducer, x, dtype, mask, skips_nan)


def _extreme(least: bool, x: Node, dtype: DType, mask: Node | None, skips_nan: bool) -> Fold:
    reducer = "complex_extreme" if dtype.kind == "c" else "extreme"
    return _fold(reducer, x, dtype, mask, skips_nan)._replace(least=least)


def _count(of: Fold, dtype: DType = INT64) -> Result:
    """How many elements a fold takes."""
    return Result("VALUE", dtype, Fold("count", of.value, of.mask, False, of.skips_nan))


def _takes_all(fold: Fold) -> bool:
    return fold.mask is None and not fold.skips_nan


def _too_few(fold: Fold, most: float, category: type[Exception], message: str) -> Alarm:
    # Where it is enough, a flag takes an eighth of a count's memory.
    witness = None if _takes_all(fold) else _count(fold, BOOL if most < 1 else INT64)
    return Alarm(category, message, witness, most=float(most))


_UFUNC_FOLDS: dict[str, Callable[[Node, DType, Node | None, bool], Fold]] = {
    "add": _sum,
    "multiply": _product,
    **dict.fromkeys(("minimum", "fmin"), partial(_extreme, True)),
    **dict.fromkeys(("maximum", "fmax"), partial(_extreme, False)),
    **{
        f"{family}_{logic}": partial(_fold, f"bit_{logic}")
        for family in ("logical", "bitwise")
        for logic in ("and", "or", "xor")
    },
    "logaddexp": partial(_fold, "log_sum"),
}
BINARY_OPS = tuple(_UFUNC_FOLDS)


@cache
def reduce_dtype(name: str, given: DType, dtype: DType | None, out: DType | None) -> DType:
    loop = getattr(np, name).resolve_dtypes(
        (out, given, None), signature=(dtype, None, None), casting="unsafe", reduction=True
    )
    return supported(loop[0])


@np.errstate(all="ignore")
def as_element(value: Any, dtype: DType) -> np.ndarray[Any, Any]:
    """A scalar such as `initial`, converted as NumPy converts it."""
    element = np.empty(1, dtype)
    element[0] = unmasked(value)
    return element


def by_ufunc(name: str, x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    """`np.<name>.reduce`."""
    dtype = reduce_dtype(name, x.dtype, o.dtype, o.out)
    identity = getattr(np, name).identity
    initial, lacks_identity = None, None
    # A fold would not see a NaN that the cast hides, and would skip an initial that is one.
    cannot_skip = truncates(x.dtype, dtype)
    if o.initial is None or (o.initial is NO_VALUE and identity is None):
        lacks_identity = name
    elif o.initial is not NO_VALUE:
        element = as_element(o.initial, dtype)
        initial = (_core.dtype_id(dtype), element.tobytes())
        cannot_skip |= bool(element != element)
    if skips_nan and cannot_skip and not is_integral(x.dtype):
        x, skips_nan = where(call("isnan", x), identity, x), False
    fold = _UFUNC_FOLDS[name](x, dtype, o.mask, skips_nan or name in ("fmin", "fmax"))
    return _direct(Result("VALUE", dtype, fold, initial=initial), lacks_identity=lacks_identity)


def fsum(x: Node, o: Options) -> Statistic:
    plain = by_ufunc("add", x, o)
    if is_integral(plain.dtype):
        return plain
    total = plain.results[0]
    dtype = plain.dtype
    if o.out is not None and not is_integral(o.out) and (o.out.kind == "c") == (dtype.kind == "c"):
        dtype = o.out  # Casting to a narrower out afterwards would round twice.

    def summed(part: Callable[[Any], Any], values: Node) -> Result:
        initial = None
        if total.initial:
            element = part(np.frombuffer(total.initial[1], plain.dtype))
            initial = (_core.dtype_id(element.dtype), element.tobytes())
        fold = Fold("checked_sum", values, o.mask)
        return Result("VALUE", real_part(dtype), fold, initial=initial)

    first = summed(np.real, real(total.first.value))
    if dtype.kind != "c":
        return plain._replace(dtype=dtype, results=(first,))
    results = (first, summed(np.imag, imag(total.first.value)))
    finish = partial(primitive, "make_complex")
    return plain._replace(dtype=dtype, results=results, finish=finish)


def nan_extreme(name: str, x: Node, o: Options) -> Statistic:
    statistic = by_ufunc(name, x, o)
    if is_integral(statistic.dtype):
        return statistic
    message = "All-NaN slice encountered"
    alarm = Alarm(RuntimeWarning, message, statistic.results[0], partial(call, "isnan"))
    return statistic._replace(alarms=(alarm,))


def count(x: Node, o: Options) -> Statistic:
    return _direct(_count(Fold("count", x, o.mask)))


def count_nonzero(x: Node, o: Options) -> Statistic:
    return _direct(Result("VALUE", INT64, Fold("int_sum", cast(x, BOOL), o.mask)))


def ptp(x: Node, o: Options) -> Statistic:
    dtype = x.dtype if o.out is None else np.promote_types(x.dtype, o.out)
    np.subtract.resolve_dtypes((dtype, dtype, o.out))  # It refuses bools, and some dtypes of out.
    high, low = (_extreme(least, x, dtype, o.mask, False) for least in (False, True))
    return _direct(Result("RANGE", dtype, high, low), lacks_identity="maximum")


def arg_extreme(least: bool, x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    if o.out is not None and not np.can_cast(o.out, INT64):
        raise TypeError(f"out must have an integer dtype that int64 can hold, not {o.out}")
    alarms: tuple[Alarm, ...] = ()
    if skips_nan and not is_integral(x.dtype):
        numbers = Fold("count", x, o.mask, False, True)
        alarms = (_too_few(numbers, 0, ValueError, "All-NaN slice encountered"),)
        # As in NumPy a NaN is replaced, not skipped: it can tie with an infinity.
        worst = math.inf if least else -math.inf
        if x.dtype.kind == "c":
            x = where(call("isnan", x), worst, x)
        else:
            x = call("fmin" if least else "fmax", cast(x, widened(x.dtype)), worst)
    fold = Fold("complex_extreme" if x.dtype.kind == "c" else "arg_extreme", x, o.mask, least)
    name = "argmin" if least else "argmax"
    return _direct(Result("INDEX", INT64, fold), *alarms, lacks_identity=name)


def _mean_dtype(x: Node, o: Options, skips_nan: bool) -> DType:
    if skips_nan and not is_integral(x.dtype):
        for name, given in (("dtype", o.dtype), ("out", o.out)):
            if given is not None and is_integral(given):
                raise TypeError(f"If a is inexact, then {name} must be inexact")
    if o.dtype is not None:
        return o.dtype
    return inexact(x.dtype) if o.out is None else np.promote_types(inexact(x.dtype), o.out)


def mean(x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    dtype = _mean_dtype(x, o, skips_nan)
    if is_integral(x.dtype) and x.dtype.itemsize <= 2 and dtype in (FLOAT32, FLOAT64):
        total = Fold("int_sum", x, o.mask)  # Exact, and it cannot overflow.
    elif skips_nan and drops_imaginary(x.dtype, dtype):  # The cast could hide a NaN.
        total = _sum(x, dtype, _without_nan(x, o.mask))
    else:
        total = _sum(x, dtype, o.mask, skips_nan)
    empty = _too_few(total, 0, RuntimeWarning, "Mean of empty slice")
    if is_integral(dtype):
        results = (Result("VALUE", dtype, total), _count(total))
        return Statistic(dtype, results, lambda s, n: cast(call("divide", s, n), dtype), (empty,))
    divisor = None if _takes_all(total) else _count(total).first
    return _direct(Result("MEAN", dtype, total, divisor), empty)


def count_as_mean(x: Node, o: Options) -> Statistic:
    """What an average without weights has for their sum."""
    dtype = inexact(x.dtype)
    return count(x, o)._replace(dtype=dtype, finish=lambda n: cast(n, dtype))


def sum_of_weights(x: Node, o: Options) -> Statistic:
    assert o.other
    dtype = np.promote_types(inexact(x.dtype), o.other.dtype)
    return _direct(Result("VALUE", dtype, _sum(o.other, widened(dtype), o.mask)))


def weighted_mean(x: Node, o: Options) -> Statistic:
    assert o.other
    (scale,) = sum_of_weights(x, o).results
    dtype, wide = scale.dtype, widened(scale.dtype)
    total = _sum(call("multiply", cast(x, wide), cast(o.other, wide)), wide, o.mask)
    scale = scale._replace(dtype=wide)
    message = "Weights sum to zero, can't be normalized"
    alarm = Alarm(ZeroDivisionError, message, scale, lambda weight: call("equal", weight, 0))
    if dtype.kind == "c":
        results = (Result("VALUE", dtype, total), scale)
        return Statistic(dtype, results, partial(call, "divide"), (alarm,))
    return _direct(Result("MEAN", dtype, total, scale.first), alarm)


def dot(products: Node, o: Options) -> Statistic:
    """The sum of products that are wider than `o.dtype`, rounded to it once."""
    assert o.dtype
    (total,) = by_ufunc("add", products, Options(products.dtype)).results
    return _direct(total._replace(dtype=o.dtype))


def variance(root: bool, x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    skips_nan = skips_nan and not is_integral(x.dtype)
    dtype = _mean_dtype(x, o, skips_nan)
    if root and o.out is not None and is_integral(o.out):
        raise TypeError(f"a standard deviation cannot be written to an out of dtype {o.out}")
    if o.other:
        statistic = _variance_about(root, x, o, skips_nan)
    elif truncates(x.dtype, o.dtype):
        raise TypeError(f"a variance with dtype={dtype} needs two passes; call gr.var or gr.std")
    else:
        mask = _without_nan(x, o.mask) if skips_nan and x.dtype.kind == "c" else o.mask
        parts = [real(x), imag(x)] if x.dtype.kind == "c" else [x]
        if is_integral(x.dtype) or real_part(dtype) == FLOAT64:
            parts = [cast(part, FLOAT64) for part in parts]
        first, *second = (Fold("moments", part, mask, False, skips_nan) for part in parts)
        kind = "DEVIATION" if root else "VARIANCE"
        statistic = _direct(Result(kind, real_part(dtype), first, next(iter(second), None), o.ddof))
        if o.dtype is not None and dtype.kind == "c":
            statistic = statistic._replace(dtype=dtype, finish=lambda value: cast(value, dtype))
    message = "Degrees of freedom <= 0 for slice" + "." * skips_nan
    alarm = _too_few(statistic.results[0].first, o.ddof, RuntimeWarning, message)
    return statistic._replace(alarms=(alarm,))


def _variance_about(root: bool, x: Node, o: Options, skips_nan: bool) -> Statistic:
    assert o.other
    common = o.other.dtype
    natural = x.dtype if skips_nan else FLOAT64 if is_integral(x.dtype) else common
    dtype = real_part(natural) if o.dtype is None else o.dtype
    wide = widened(common)
    squares = call("abs2", call("subtract", cast(x, wide), cast(o.other, wide)))
    mask = _without_nan(x, o.mask) if skips_nan else o.mask
    total = _sum(squares, dtype if is_integral(dtype) else squares.dtype, mask)

    def finish(squares: Node, count: Node) -> Node:
        freedom = call("maximum", call("subtract", count, o.ddof), 0.0)
        value = call("divide", squares, freedom)
        if skips_nan:
            value = where(call("greater", freedom, 0), value, math.nan)
        return cast(call("sqrt", value) if root else value, dtype)

    results = (Result("VALUE", dtype if is_integral(dtype) else FLOAT64, total), _count(total))
    return Statistic(dtype, results, finish)


def standardized_moment(kind: str, x: Node, o: Options) -> Statistic:
    dtype = _mean_dtype(x, o, skips_nan=False)
    if x.dtype.kind == "c":
        raise TypeError(f"the {kind.lower()} of complex values is not defined")
    if is_integral(dtype) or (dtype.kind == "c" and o.dtype is not None):
        raise TypeError(f"a {kind.lower()} needs a float dtype, not {dtype}")
    values = cast(x, FLOAT64) if is_integral(x.dtype) else x
    return _direct(Result(kind, real_part(dtype), Fold("higher_moments", values, o.mask)))


def vector_norm(x: Node, o: Options) -> Statistic:
    order = o.ord
    if is_integral(x.dtype) or is_bfloat16(x.dtype):
        x = cast(x, FLOAT64)
    dtype = real_part(x.dtype)
    if order == 0:
        return by_ufunc("add", cast(x, BOOL), Options(dtype, mask=o.mask))
    if order == 2:
        size = call("absolute", x) if x.dtype.kind == "c" else x
        return _direct(Result("VALUE", dtype, Fold("norm", size, o.mask)))
    size = call("absolute", x)
    if order == 1:
        return by_ufunc("add", size, Options(mask=o.mask))
    if order == math.inf:
        return by_ufunc("maximum", size, Options(initial=0, mask=o.mask))
    if order == -math.inf:
        return by_ufunc("minimum", size, Options(mask=o.mask))
    logs = call("multiply", call("log", cast(size, FLOAT64)), order)  # Powers would overflow.
    return _direct(Result("ROOT", dtype, Fold("log_sum", logs, o.mask), None, order))


def logsumexp(x: Node, o: Options) -> Statistic:
    dtype = inexact(x.dtype)
    if dtype.kind == "c":
        raise TypeError("a complex logsumexp needs two passes; call gr.logsumexp")
    return _direct(Result("VALUE", dtype, _fold("log_sum", x, dtype, o.mask, False)))


class Op(NamedTuple):
    describe: Callable[[Node, Options], Statistic]
    keywords: tuple[str, ...] = ()  # Which of dtype= and initial= it takes.


def _ufunc(name: str, skips_nan: bool = False) -> Op:
    return Op(partial(by_ufunc, name, skips_nan=skips_nan), ("dtype", "initial"))


OPS: dict[str, Op] = {
    **{name: _ufunc(name) for name in BINARY_OPS},
    **dict.fromkeys(("+", "sum"), _ufunc("add")),
    **dict.fromkeys(("*", "prod"), _ufunc("multiply")),
    **dict.fromkeys(("min", "amin"), _ufunc("minimum")),
    **dict.fromkeys(("max", "amax"), _ufunc("maximum")),
    "&": _ufunc("bitwise_and"),
    "|": _ufunc("bitwise_or"),
    "^": _ufunc("bitwise_xor"),
    "any": _ufunc("logical_or"),
    "all": _ufunc("logical_and"),
    "fsum": Op(fsum, ("dtype", "initial")),
    "nansum": _ufunc("add", skips_nan=True),
    "nanprod": _ufunc("multiply", skips_nan=True),
    "nanmin": Op(partial(nan_extreme, "fmin"), ("dtype", "initial")),
    "nanmax": Op(partial(nan_extreme, "fmax"), ("dtype", "initial")),
    "ptp": Op(ptp),
    "count": Op(count),
    "count_nonzero": Op(count_nonzero),
    "argmin": Op(partial(arg_extreme, True)),
    "argmax": Op(partial(arg_extreme, False)),
    "nanargmin": Op(partial(arg_extreme, True, skips_nan=True)),
    "nanargmax": Op(partial(arg_extreme, False, skips_nan=True)),
    **dict.fromkeys(("mean", "average"), Op(mean, ("dtype",))),
    "nanmean": Op(partial(mean, skips_nan=True), ("dtype",)),
    "var": Op(partial(variance, False), ("dtype",)),
    "std": Op(partial(variance, True), ("dtype",)),
    "nanvar": Op(partial(variance, False, skips_nan=True), ("dtype",)),
    "nanstd": Op(partial(variance, True, skips_nan=True), ("dtype",)),
    "skew": Op(partial(standardized_moment, "SKEWNESS"), ("dtype",)),
    "kurtosis": Op(partial(standardized_moment, "KURTOSIS"), ("dtype",)),
    "vector_norm": Op(vector_norm),
    "logsumexp": Op(logsumexp),
}

# Parts of public functions, which a user cannot name as ops.
_PRIVATE_OPS = {
    "count as mean": Op(count_as_mean),
    "sum of weights": Op(sum_of_weights),
    "weighted mean": Op(weighted_mean),
    "dot": Op(dot, ("dtype",)),
}


def refuse_keywords(name: str, taken: tuple[str, ...], options: Options) -> None:
    if options.dtype is not None and "dtype" not in taken:
        raise TypeError(f"{name} takes no dtype; cast in the map instead, with astype")
    if options.initial is not NO_VALUE and "initial" not in taken:
        raise TypeError(f"{name} takes no initial")


def describe(name: str, x: Node, options: Options) -> Statistic:
    op = OPS.get(name) or _PRIVATE_OPS[name]
    refuse_keywords(name, op.keywords, options)
    return op.describe(x, options)

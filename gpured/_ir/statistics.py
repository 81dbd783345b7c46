"""The second stage of a reduction: an op and its keywords become folds and results.

Nothing here knows a shape, an axis or a device, so one description serves a reduction along axes,
by key, or in batches.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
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
from gpured._ir.compiler import Fold, Result
from gpured._ir.composites import common_dtype, imag, real, where
from gpured._ir.graph import Node, astype, cast, drops_imaginary
from gpured._ir.lowering import Argument, as_dtype, call, primitive

# A keyword that was left out. It is NumPy's own marker, which wrappers of NumPy pass on.
NO_VALUE: Any = np._NoValue


class Options(NamedTuple):
    """The keywords that change what is computed."""

    dtype: DType | None = None
    out: DType | None = None  # The dtype of out=.
    initial: Any = NO_VALUE
    mask: Node | None = None
    ddof: float = 0.0
    ord: Any = 2
    center: Argument | None = None  # A variance's mean=.
    weights: Argument | None = None


class Alarm(NamedTuple):
    """A warning or an error that is due if `test` holds for any element of `witness`.

    With no witness, `test` takes the number of elements reduced.
    """

    witness: Result | None
    test: Callable[[Any], Any]
    category: type[Exception]
    message: str

    @property
    def counts(self) -> bool:
        """Whether the alarm is for too few elements."""
        return self.witness is None or self.witness.first.reducer == "count"

    @property
    def is_error(self) -> bool:
        return not issubclass(self.category, Warning)

    def sound(self) -> None:
        problem = self.category(self.message)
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
    if not wraps and not (dtype == FLOAT32 and is_short_float(x.dtype) and reducer != "extreme"):
        x = astype(x, dtype)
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
    return Alarm(witness, lambda count: count <= most, category, message)


_UFUNC_FOLDS: dict[str, Callable[[Node, DType, Node | None, bool], Fold]] = {
    "add": _sum,
    "multiply": _product,
    **dict.fromkeys(("minimum", "fmin"), functools.partial(_extreme, True)),
    **dict.fromkeys(("maximum", "fmax"), functools.partial(_extreme, False)),
    **{
        f"{family}_{logic}": functools.partial(_fold, f"bit_{logic}")
        for family in ("logical", "bitwise")
        for logic in ("and", "or", "xor")
    },
    "logaddexp": functools.partial(_fold, "log_sum"),
}
BINARY_OPS = tuple(_UFUNC_FOLDS)


@functools.cache
def _reduce_dtype(name: str, given: DType, dtype: DType | None, out: DType | None) -> DType:
    loop = getattr(np, name).resolve_dtypes(
        (out, given, None), signature=(dtype, None, None), casting="unsafe", reduction=True
    )
    return supported(loop[0])


@np.errstate(all="ignore")
def as_element(value: Any, dtype: DType) -> np.ndarray[Any, Any]:
    """A scalar such as `initial`, converted as NumPy converts it."""
    element = np.empty(1, dtype)
    element[0] = value
    return element


def by_ufunc(name: str, x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    """`np.<name>.reduce`."""
    dtype = _reduce_dtype(name, x.dtype, o.dtype, o.out)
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
    finish = functools.partial(primitive, "make_complex")
    return plain._replace(dtype=dtype, results=results, finish=finish)


def nan_extreme(name: str, x: Node, o: Options) -> Statistic:
    statistic = by_ufunc(name, x, o)
    if is_integral(statistic.dtype):
        return statistic
    message = "All-NaN slice encountered"
    alarm = Alarm(statistic.results[0], lambda value: value != value, RuntimeWarning, message)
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


def weighted_mean(x: Node, o: Options) -> tuple[Statistic, Statistic]:
    """The average, and the sum of the weights."""
    assert isinstance(o.weights, Node)
    dtype = np.promote_types(inexact(x.dtype), o.weights.dtype)
    wide = widened(dtype)
    weights = cast(o.weights, wide)
    total = _sum(call("multiply", cast(x, wide), weights), wide, o.mask)
    scale = Result("VALUE", wide, _sum(weights, wide, o.mask))
    message = "Weights sum to zero, can't be normalized"
    alarm = Alarm(scale, lambda weight: weight == 0, ZeroDivisionError, message)
    if dtype.kind == "c":
        results = (Result("VALUE", dtype, total), scale)
        average = Statistic(dtype, results, functools.partial(call, "divide"), (alarm,))
    else:
        average = _direct(Result("MEAN", dtype, total, scale.first), alarm)
    return average, _direct(scale._replace(dtype=dtype))


def variance(root: bool, x: Node, o: Options, skips_nan: bool = False) -> Statistic:
    skips_nan = skips_nan and not is_integral(x.dtype)
    dtype = _mean_dtype(x, o, skips_nan)
    if root and o.out is not None and is_integral(o.out):
        raise TypeError(f"a standard deviation cannot be written to an out of dtype {o.out}")
    if o.center is not None:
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
    assert o.center is not None
    common = inexact(common_dtype(x, o.center))
    natural = x.dtype if skips_nan else FLOAT64 if is_integral(x.dtype) else common
    dtype = real_part(natural) if o.dtype is None else o.dtype
    wide = widened(common)
    squares = call("abs2", call("subtract", cast(x, wide), as_dtype(o.center, wide)))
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


def vector_norm(x: Node, o: Options) -> Statistic:
    if isinstance(o.ord, str):
        raise ValueError(f"Invalid norm order {o.ord!r} for vectors")
    order = 2.0 if o.ord is None else float(o.ord)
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
    dtype = inexact(x.dtype if o.weights is None else common_dtype(x, o.weights))
    if dtype.kind == "c":
        raise TypeError("a complex logsumexp needs two passes; call gr.logsumexp")
    if o.weights is None:
        return _direct(Result("VALUE", dtype, Fold("log_sum", cast(x, dtype), o.mask)))
    weights = as_dtype(o.weights, FLOAT64)
    logs = call("add", x, call("log", call("absolute", weights)))
    # A zero weight removes its term, even an infinite or NaN one. A NaN weight spoils the sum.
    positive = where(call("less_equal", weights, 0), -math.inf, logs)
    negative = where(call("less", weights, 0), logs, -math.inf)

    def finish(gains: Node, losses: Node) -> Node:
        share = call("negative", call("expm1", call("subtract", losses, gains)))
        difference = call("add", gains, call("log", share))
        return cast(where(call("equal", losses, -math.inf), gains, difference), dtype)

    sums = (Result("VALUE", FLOAT64, Fold("log_sum", v, o.mask)) for v in (positive, negative))
    return Statistic(dtype, tuple(sums), finish)

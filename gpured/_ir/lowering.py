"""The device functions: NumPy's type rules, and how each is built from the core's primitives.

csrc/python/lowerings.c repeats lowerings. So one may look at dtypes, at which nodes are the same,
and into constants and `_core.LOOKED_INTO`, but no further. It may single out only those numbers
that are negative, zero, not finite, a power of two or an integer of over 24 bits.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpured import _core
from gpured._base.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    UINT64,
    DType,
    is_integral,
    is_short_float,
    supported,
    widened,
)
from gpured._ir.graph import Node, astype, cast, constant, select, value_of

# A Python scalar is weak: it takes its dtype from the other arguments.
Argument: TypeAlias = Node | int | float | complex
Lowering: TypeAlias = Callable[..., Node]

NEGATIVE_POWER = "Integers to negative integer powers are not allowed."


@functools.cache
def _primitive_dtypes(name: str, dtype: DType) -> tuple[DType, DType, DType]:
    """The dtype that `name` is computed in, the one that it gives, and the one that it should."""
    for working in (dtype, widened(dtype)):
        given, is_defined = _core.function_dtype(name, working)
        if is_defined:
            return working, given, _core.function_dtype(name, dtype)[0]
    raise TypeError(f"{name} is not defined for dtype {dtype}")


def primitive(name: str, *args: Node) -> Node:
    """A core function of arguments of one dtype. A narrow one is widened, and rounded back."""
    working, given, wanted = _primitive_dtypes(name, args[0].dtype)
    if working == args[0].dtype:
        return Node(name, given, args)
    return cast(Node(name, given, tuple([cast(arg, working) for arg in args])), wanted)


def _identity(x: Node) -> Node:
    return x


def _plain(name: str) -> Lowering:
    return functools.partial(primitive, name)


def _unless(kinds: str, special: Lowering, general: Lowering) -> Lowering:
    """`general`, but `special` for dtypes of these kinds."""
    return lambda *args: (special if args[0].dtype.kind in kinds else general)(*args)


def _always(value: bool) -> Lowering:
    return lambda x: constant(value, BOOL)


def _rounded_once(formula: Lowering) -> Lowering:
    """A formula of several steps that is one function to the user, so float16 rounds once."""
    return lambda x: cast(formula(cast(x, widened(x.dtype))), x.dtype)


def _scaled(numerator: float, denominator: float) -> Lowering:
    return _rounded_once(
        lambda x: call("multiply", x, x.dtype.type(numerator).item() / denominator)
    )


def _multiply(x: Node, y: Node) -> Node:
    # Signs move exactly, and -x * x / 2 is then a square and one product.
    if x.op == "negative" and x.dtype.kind == "f":
        if y.op == "constant":
            return primitive("multiply", x.args[0], constant(-value_of(y), y.dtype))
        if y is x.args[0]:
            return primitive("negative", primitive("square", y))
    return primitive("square", x) if x is y and x.dtype.kind != "c" else primitive("multiply", x, y)


def _divide(x: Node, y: Node) -> Node:
    # Dividing by a power of two is a multiplication with the same bits, and far cheaper.
    if y.op == "constant" and y.dtype.kind == "f":
        mantissa, exponent = math.frexp(value_of(y))
        if abs(mantissa) == 0.5 and abs(exponent) < 14:
            return _multiply(x, constant(1 / float(value_of(y)), y.dtype))
    return primitive("divide", x, y)


_SIMPLE_POWERS: dict[Any, str] = {2: "square", 0.5: "sqrt", -1: "reciprocal"}


def _general_power(x: Node, y: Node) -> Node:
    """C's pow. For a constant 0.5, NumPy's loop takes a root, which differs at -inf and -0."""
    if y.op == "constant" and x.dtype.kind != "c" and value_of(y).item() == 0.5:
        root = primitive("absolute", primitive("sqrt", x))
        is_lowest = primitive("equal", x, constant(-math.inf, x.dtype))
        return select(is_lowest, constant(math.inf, x.dtype), root)
    return primitive("power", x, y)


def _power(x: Node, y: Node) -> Node:
    if y.op == "constant":
        exponent = value_of(y).item()
        if is_integral(x.dtype) and exponent < 0:
            raise ValueError(NEGATIVE_POWER)
        if exponent in _SIMPLE_POWERS and x.dtype.kind != "c" and not is_short_float(x.dtype):
            return primitive(_SIMPLE_POWERS[exponent], x)
    return _general_power(x, y)


def unary_power(dtype: DType, y: Any) -> str | None:
    """The ufunc of one argument that NumPy turns `** y` into, if there is one."""
    if (type(y) is int and y == 2) or (
        dtype.kind in "fc" and (type(y), y) in ((int, -1), (float, 0.5))
    ):
        return _SIMPLE_POWERS[y]
    return None


def power_operator(x: Argument, y: Argument) -> Node:
    if isinstance(x, Node) and (name := unary_power(x.dtype, y)):
        return call(name, x)
    return call("power", x, y)


def _comparison(name: str) -> Lowering:
    def compare(x: Node, y: Node) -> Node:
        if x.dtype == y.dtype:
            return primitive(name, x, y)
        # An int64 and a uint64, which no dtype holds both of.
        signed, order = (x, (-1, 0)) if y.dtype == UINT64 else (y, (0, -1))
        if_negative = constant(_COMPARISONS[name](*order), BOOL)
        unsigned = primitive(name, cast(x, UINT64), cast(y, UINT64))
        return select(call("less", signed, 0), if_negative, unsigned)

    return compare


def _swapped(lowering: Lowering) -> Lowering:
    return lambda x, y: lowering(y, x)


def _logical(name: str) -> Lowering:
    return lambda *args: primitive(name, *[cast(arg, BOOL) for arg in args])


def _ldexp(x: Node, exponent: Node) -> Node:
    wide = widened(x.dtype)
    return cast(primitive("ldexp", cast(x, wide), cast(exponent, wide)), x.dtype)


def _nextafter(x: Node, y: Node) -> Node:
    if not is_short_float(x.dtype):
        return primitive("nextafter", x, y)
    # float32's neighbour gives the direction, and lies in the binade that the step crosses.
    lost_bits, least, most = (
        (13, 2.0**-24, 65504.0) if x.dtype == FLOAT16 else (16, 2.0**-133, 255 * 2.0**120)
    )
    start, goal = cast(x, FLOAT32), cast(y, FLOAT32)
    nudged = call("nextafter", start, goal)
    step = call("multiply", call("spacing", call("absolute", nudged)), 2.0**lost_bits)
    step = call("copysign", call("maximum", step, least), call("subtract", nudged, start))
    from_infinity = call("logical_and", call("isinf", start), call("isfinite", nudged))
    moved = select(from_infinity, constant(most, FLOAT32), call("add", start, step))
    return select(call("equal", start, goal), y, cast(call("copysign", moved, nudged), x.dtype))


def _spacing(x: Node) -> Node:
    if not is_short_float(x.dtype):
        return primitive("spacing", x)
    infinity = constant(math.inf, x.dtype)
    # NumPy's float16 always measures upwards; the other floats measure away from zero.
    goal = infinity if x.dtype == FLOAT16 else primitive("copysign", infinity, x)
    gap = primitive("subtract", _nextafter(x, goal), x)
    return select(primitive("isinf", x), constant(math.nan, x.dtype), gap)


def _complex_abs2(z: Node) -> Node:
    return primitive("add", *[primitive("square", primitive(p, z)) for p in ("real", "imag")])


def _sigmoid(x: Node) -> Node:
    if x.dtype.kind == "c":
        raise TypeError(f"sigmoid is not defined for dtype {x.dtype}")
    return call("reciprocal", call("add", call("exp", call("negative", x)), 1))


def _relu(x: Node) -> Node:
    if x.dtype.kind == "c":
        raise TypeError(f"relu is not defined for dtype {x.dtype}")
    return x if x.dtype.kind in "bu" else call("maximum", x, 0)


_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

# The arguments of a lowering have the dtypes of NumPy's loop. A primitive not listed is itself.
_LOWERINGS: dict[str, Lowering] = {
    **{
        name: _plain(name)
        for name, _, _ in _core.FUNCTIONS
        if name not in ("real", "imag", "make_complex", "rough_divide")
    },
    **{name: _comparison(name) for name in ("equal", "not_equal", "less", "less_equal")},
    **{name: _unless("biu", _identity, _plain(name)) for name in ("floor", "ceil", "trunc")},
    "greater": _swapped(_comparison("less")),
    "greater_equal": _swapped(_comparison("less_equal")),
    "logical_and": _logical("bitwise_and"),
    "logical_or": _logical("bitwise_or"),
    "logical_xor": _logical("bitwise_xor"),
    "logical_not": _logical("invert"),
    "isnan": _unless("biu", _always(False), _plain("isnan")),
    "isinf": _unless("biu", _always(False), _plain("isinf")),
    "isfinite": _unless("biu", _always(True), _plain("isfinite")),
    "positive": _identity,
    "absolute": _unless("bu", _identity, _plain("absolute")),
    "fabs": _plain("absolute"),
    "conjugate": _unless("c", _plain("conjugate"), _identity),
    "add": _unless("b", _plain("bitwise_or"), _plain("add")),
    "multiply": _unless("b", _plain("bitwise_and"), _multiply),
    "divide": _divide,
    "power": _power,
    "float_power": _general_power,
    "fmin": _unless("biu", _plain("minimum"), _plain("fmin")),
    "fmax": _unless("biu", _plain("maximum"), _plain("fmax")),
    "deg2rad": _scaled(math.pi, 180),
    "radians": _scaled(math.pi, 180),
    "rad2deg": _scaled(180, math.pi),
    "degrees": _scaled(180, math.pi),
    "ldexp": _ldexp,
    "nextafter": _nextafter,
    "spacing": _spacing,
    "identity": _identity,
    "abs": _unless("bu", _identity, _plain("absolute")),
    "abs2": _unless("c", _complex_abs2, _unless("b", _identity, _plain("square"))),
    "rsqrt": _rounded_once(lambda x: primitive("reciprocal", primitive("sqrt", x))),
    "sigmoid": _rounded_once(_sigmoid),
    "relu": _relu,
}

# A function that NumPy lacks takes the dtypes that one of NumPy's does.
_TYPED_AS = {
    **dict.fromkeys(("identity", "abs2", "relu"), "absolute"),
    **dict.fromkeys(("rsqrt", "erf", "erfc", "lgamma", "sigmoid"), "exp"),
}


class Rule(NamedTuple):
    ufunc: np.ufunc  # It gives the number of arguments and their dtypes.
    lower: Lowering


RULES: dict[str, Rule] = {
    name: Rule(getattr(np, _TYPED_AS.get(name, name)), lowering)
    for name, lowering in sorted(_LOWERINGS.items())
}


@functools.cache
def _loop(
    name: str, dtype: DType | None, out: DType | None, casting: Any, *given: Any
) -> tuple[DType, ...]:
    ufunc = RULES[name].ufunc
    if len(given) != ufunc.nin:
        raise TypeError(f"{name} takes {ufunc.nin} array(s), not {len(given)}")
    signature = (None,) * ufunc.nin + (dtype,)
    loop = ufunc.resolve_dtypes((*given, out), signature=signature, casting=casting)
    return tuple(supported(d) for d in loop[:-1])


def _compare_out_of_range(name: str, x: Argument, y: Argument) -> Node | None:
    """`int8 < 300` is true, where `int8 + 300` is an error."""
    node, number = (x, y) if isinstance(x, Node) else (y, x)
    if type(number) is int and isinstance(node, Node) and node.dtype.kind in "iu":
        limits = np.iinfo(node.dtype)
        if not limits.min <= number <= limits.max:
            order = (0, number) if node is x else (number, 0)
            return constant(_COMPARISONS[name](*order), BOOL)
    return None


def loop_dtypes(name: str, args: Sequence[Argument]) -> tuple[DType, ...]:
    """The dtypes that NumPy casts these arguments to."""
    return _loop(name, None, None, "same_kind", *map(_kind, args))


def _kind(x: Argument) -> Any:
    return x.dtype if type(x) is Node else type(x)


def call(
    name: str,
    *args: Argument,
    dtype: DType | None = None,
    out: DType | None = None,
    casting: str = "same_kind",
) -> Node:
    """A device function, with NumPy's promotion. `out` is only checked against `casting`."""
    loop = _loop(name, dtype, out, casting, *map(_kind, args))
    if name in _COMPARISONS and (known := _compare_out_of_range(name, *args)):
        return known
    return RULES[name].lower(*map(as_dtype, args, loop))


def as_dtype(x: Argument, dtype: DType) -> Node:
    if not isinstance(x, Node):
        return constant(x, dtype)
    return x if x.dtype is dtype else astype(x, dtype)

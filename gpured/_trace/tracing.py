"""The first stage of a reduction: its arrays and its map become graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, NoReturn

from gpured._core import SCALAR, Frame
from gpured._eval.terms import WEAK_SCALARS, as_argument, as_term
from gpured._ir.composites import strong
from gpured._ir.graph import Node
from gpured._ir.lowering import RULES, call
from gpured._trace.expr import Deferred
from gpured._trace.functions import device_name

TRACEABLE = "operators, ufuncs, np.where, np.clip, np.round, np.isclose and .astype"


class _UntraceableAttributeError(TypeError, AttributeError):
    """A TypeError like every other failure to trace, which `hasattr` also understands."""


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a traced function gets placeholders, not data, so {message}")

    return refuse


class Placeholder(Deferred):
    """What a traced function is called with, in place of one element of an array."""

    __slots__ = ()
    _laziness = 2

    __bool__ = _refusal(
        "it cannot branch on a value; write np.where(condition, a, b) for `if`, & | ~ for "
        "`and`, `or` and `not`, and np.minimum or np.maximum for min or max"
    )
    __float__ = __int__ = __complex__ = __index__ = __trunc__ = __round__ = _refusal(
        "it cannot turn one into a Python number or an index; write np.cos(x) for math.cos(x), "
        "np.round(x) for round(x), and x.astype(float) for float(x)"
    )
    __getitem__ = __iter__ = __len__ = _refusal(
        "it cannot index one; index the array itself, and pass each part as another input"
    )
    __array__ = _as_input = _refusal(
        f"it cannot use one as a whole array; reduce outside the function, and keep to {TRACEABLE}"
    )
    __divmod__ = __rdivmod__ = _refusal("it has no divmod; write (a // b, a % b)")
    __matmul__ = __rmatmul__ = _refusal("it has no @; multiply with *, and sum along the axis")

    def __getattr__(self, name: str) -> NoReturn:
        raise _UntraceableAttributeError(
            f"a traced function's placeholder has no attribute {name!r}; keep to {TRACEABLE}"
        )

    def __copy__(self) -> Placeholder:
        return self

    def __repr__(self) -> str:
        return f"<placeholder for one {self.dtype}>"


class Mapped(NamedTuple):
    """A map and its arrays, as the user gave them. `f` may be None, for one array as it is."""

    f: Any
    arrays: Sequence[Any]


class Traced(NamedTuple):
    values: tuple[Node, ...]
    frame: Frame
    is_tuple: bool = False  # Whether the map returned a tuple, even of one value.


def trace_call(f: Callable[..., Any], args: Sequence[Any], frame: Frame, hint: str) -> Traced:
    """Calls `f` with `args`, which hold placeholders over `frame`, and reads what it returns.

    `hint` is for an `f` that does not take them.
    """
    try:
        returned = f(*args)
    except TypeError as error:
        if error.__traceback__ and not error.__traceback__.tb_next:  # It was never entered.
            raise TypeError(f"{error}: {hint}") from None
        raise
    return read_returned(returned, frame)


def read_returned(returned: Any, frame: Frame) -> Traced:
    is_tuple = isinstance(returned, tuple)
    values = []
    for item in returned if is_tuple else (returned,):
        if item is None or isinstance(item, (tuple, list, dict, str)):
            raise TypeError(
                "a traced function must return a value or a flat tuple of values, "
                f"not a {type(item).__name__}"
            )
        value, other = as_argument(item)
        values.append(value if isinstance(value, Node) else strong(value))
        frame = frame.enclose(other, "an array that the function captures, giving a result")
    return Traced(tuple(values), frame, is_tuple)


# What `_core.Shortcut` needs to sign a Traced, and to trace a map of plain arrays itself.
TRACER = (Traced, Placeholder, read_returned)


def trace(a: Any) -> Traced:
    """An array, or a Mapped, unless it has been traced already."""
    if type(a) is Traced:
        return a
    f: Any
    f, arrays = a if type(a) is Mapped else (None, (a,))
    if not arrays:
        raise TypeError("there is no array to reduce; pass at least one, after any map")
    if f is None and len(arrays) == 1:
        node, frame = as_term(arrays[0])
        return Traced((node,), frame)
    if f is None:
        raise TypeError(f"there are {len(arrays)} arrays, and no map f to combine them")
    name = device_name(f)
    if name is None and not callable(f):
        raise TypeError(
            f"f must be a name in gr.functions or a callable, not {type(f).__name__}; "
            "the order is gr.mapreduce(f, op, x)"
        )
    if (
        name is not None
        and len(arrays) == RULES[name].ufunc.nin + 1
        and isinstance(arrays[-1], Integral)
    ):
        raise TypeError(
            f"{name} got one array too many; after a map, name the rest, as in axis={arrays[-1]}"
        )
    # Python scalars beside an array stay weak, as they would in a call of the map itself.
    has_array = len(arrays) > 1 and any(type(x) not in WEAK_SCALARS for x in arrays)
    args, frame = [], SCALAR
    for x in arrays:
        arg, other = (x, SCALAR) if has_array and type(x) in WEAK_SCALARS else as_term(x)
        args.append(arg)
        frame = frame.join(other)
    if name is not None:
        return Traced((call(name, *args),), frame)
    placeholders = [Placeholder(x, frame) if type(x) is Node else x for x in args]
    return trace_call(
        f, placeholders, frame, "a map takes each array after it; write axis= by name"
    )

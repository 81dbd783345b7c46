"""The public reductions of one array, and `reduce` and `mapreduce`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate

import numpy as np

from gpured._api import families
from gpured._api.public import P, Reduction, public, publish
from gpured._base.dtypes import requested
from gpured._base.messages import warn
from gpured._core import Strided
from gpured._ir.statistics import NO_VALUE, Options
from gpured._reduce.axes import Call
from gpured._reduce.ops import as_ddof, op_names
from gpured._trace.expr import Expr
from gpured._trace.tracing import Mapped, trace


def map_in_front(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return (trace(Mapped(args[0], args[1:])),)


def around_op(args: tuple[Any, ...]) -> tuple[Any, ...]:
    # A bad op is refused before the map is traced, as the two may have changed places.
    if len(args) > 1 and not op_names(args[1]) and isinstance(args[0], (str, np.ufunc)):
        code = getattr(args[1], "__code__", None)
        if code and code.co_argcount == 1 and not code.co_flags & inspect.CO_VARARGS:
            raise TypeError(
                "an op takes two arguments; the map comes first: gr.mapreduce(f, op, x)"
            )
    return None, *args[1:2], trace(Mapped(args[0], args[2:]))


vars(map_in_front)["first_array"], vars(around_op)["first_array"] = 1, 2


@functools.partial(public, takes_map=around_op)
def mapreduce(
    call: Call,
    f: Any,
    op: Any,
    *xs: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """Reduces `f(*xs)` with `op`, in one pass and without storing it.

    `f` is a name in `gr.functions`, the host function that means the same, or a callable made of
    operators and ufuncs, which is called once with placeholders. The `xs` broadcast together.

    `op` is a binary function such as "add" or `np.maximum`, the name of a reduction such as
    "mean", a tuple of those, or an associative callable. The keywords are those of `ufunc.reduce`,
    with `ddof` for variances. `dims` is another name for `axis`.

    >>> x, y = np.array([[1, 2], [3, 4]]), np.array([1, 1])
    >>> gr.mapreduce(lambda p, q: (p - q) ** 2, "add", x, y, dims=1)
    array([ 1, 13])
    >>> gr.mapreduce(lambda v: (v, v % 2 == 0), ("max", "sum"), x)
    (np.int64(4), np.int64(2))
    """
    names = op_names(op)
    options = Options(requested(dtype), initial=initial, ddof=as_ddof(ddof, names))
    return call.reduce(
        op,
        trace(xs[0] if f is None and len(xs) == 1 else Mapped(f, xs)),
        axis,
        keepdims,
        out,
        where,
        options,
        names,
    )


@public
def reduce(
    call: Call,
    op: Any,
    x: Any,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    ddof: float = 0,
) -> Any:
    """`mapreduce` with no map. A tuple of ops gives a tuple of results, from one pass.

    >>> gr.reduce(("min", "max", "mean"), [3.0, 1.0, 8.0])
    (np.float64(1.0), np.float64(8.0), np.float64(4.0))
    """
    names = op_names(op)
    options = Options(requested(dtype), initial=initial, ddof=as_ddof(ddof, names))
    takes_parts = names is None or isinstance(op, tuple)
    if takes_parts and isinstance(x, tuple) and [v for v in x if isinstance(v, (Strided, Expr))]:
        message = (
            "gr.reduce stacks a tuple of arrays into one; to give each op or field its own, "
            "write gr.mapreduce(lambda a, b: (a, b), op, a, b)"
        )
        warn(UserWarning(message))
    return call.reduce(op, trace(x), axis, keepdims, out, where, options, names)


def of_one_array(
    name: str, family: Callable[Concatenate[Call, P], Any], summary: str, *examples: str
) -> Reduction[P]:
    doc = (
        f"{summary}\n\n`dims` is another name for `axis`, and `device` chooses where the work "
        "runs.\nA map and its arrays may stand in place of the array; all that follows them is "
        "then a keyword.\n\n" + "\n".join(examples) + "\n"
    )
    return publish(name, family, doc, takes_map=map_in_front)


sum = of_one_array(
    "sum",
    families.total,
    "The sum along axes, as `np.sum`, and accurate at any length.",
    ">>> gr.sum([[1, 2], [3, 4]], axis=0)\narray([4, 6])",
    ">>> gr.sum(np.square, [[1, 2], [3, 4]], dims=1)\narray([ 5, 25])",
)
prod = of_one_array(
    "prod",
    families.total,
    "The product along axes, as `np.prod`.",
    ">>> gr.prod([[1, 2], [3, 4]], axis=1)\narray([ 2, 12])",
)
fsum = of_one_array(
    "fsum",
    families.total,
    "The exact sum, rounded once: the same bits on any device and in any order.",
    ">>> gr.fsum([1e100, 0.1, 0.2, 0.3, -1e100])\nnp.float64(0.6)",
)
nansum = of_one_array(
    "nansum",
    families.total,
    "The sum of the values that are not NaN, as `np.nansum`.",
    ">>> gr.nansum([1.0, np.nan, 2.0])\nnp.float64(3.0)",
)
nanprod = of_one_array(
    "nanprod",
    families.total,
    "The product of the values that are not NaN, as `np.nanprod`.",
    ">>> gr.nanprod([3.0, np.nan, 2.0])\nnp.float64(6.0)",
)
min = of_one_array(
    "min",
    families.extreme,
    "The least value along axes, as `np.min`. A NaN wins.",
    ">>> gr.min([[4, 2], [3, 9]], axis=0)\narray([3, 2])",
)
max = of_one_array(
    "max",
    families.extreme,
    "The greatest value along axes, as `np.max`. A NaN wins.",
    ">>> gr.max('abs', [3, -7, 5])\nnp.int64(7)",
)
amin = of_one_array(
    "amin",
    families.extreme,
    "Another name for `min`.",
    ">>> gr.amin([4, 2, 3])\nnp.int64(2)",
)
amax = of_one_array(
    "amax",
    families.extreme,
    "Another name for `max`.",
    ">>> gr.amax([4, 2, 3])\nnp.int64(4)",
)
nanmin = of_one_array(
    "nanmin",
    families.extreme,
    "The least value that is not NaN, as `np.nanmin`.",
    ">>> gr.nanmin([3.0, np.nan, 2.0])\nnp.float64(2.0)",
)
nanmax = of_one_array(
    "nanmax",
    families.extreme,
    "The greatest value that is not NaN, as `np.nanmax`.",
    ">>> gr.nanmax([3.0, np.nan, 2.0])\nnp.float64(3.0)",
)
ptp = of_one_array(
    "ptp",
    families.ptp,
    "The greatest value less the least, as `np.ptp`, in one pass.",
    ">>> gr.ptp([[4, 2], [3, 9]], axis=1)\narray([2, 6])",
)
any = of_one_array(
    "any",
    families.truth,
    "Whether any value is true, as `np.any`.",
    ">>> gr.any(np.isnan, [1.0, np.nan])\nnp.True_",
)
all = of_one_array(
    "all",
    families.truth,
    "Whether every value is true, as `np.all`.",
    ">>> gr.all(lambda v: v > 0, [[1, 2], [3, -4]], dims=1)\narray([ True, False])",
)
count_nonzero = of_one_array(
    "count_nonzero",
    families.count_nonzero,
    "How many values are not zero, as `np.count_nonzero`.",
    ">>> gr.count_nonzero([[0, 2], [3, 4]], axis=0)\narray([1, 2])",
)
argmin = of_one_array(
    "argmin",
    families.position,
    "The position of the first NaN, or else of the first least value, as `np.argmin`.",
    ">>> gr.argmin([4, 2, 2])\nnp.int64(1)",
)
argmax = of_one_array(
    "argmax",
    families.position,
    "The position of the first NaN, or else of the first greatest value, as `np.argmax`.",
    ">>> gr.argmax([[4, 2], [3, 9]], axis=1)\narray([0, 1])",
)
nanargmin = of_one_array(
    "nanargmin",
    families.position,
    "`argmin` without the NaNs, as `np.nanargmin`. It waits for the GPU.",
    ">>> gr.nanargmin([np.nan, 3.0, 2.0])\nnp.int64(2)",
)
nanargmax = of_one_array(
    "nanargmax",
    families.position,
    "`argmax` without the NaNs, as `np.nanargmax`. It waits for the GPU.",
    ">>> gr.nanargmax([np.nan, 3.0, 2.0])\nnp.int64(1)",
)
mean = of_one_array(
    "mean",
    families.mean,
    "The mean along axes, as `np.mean`, and accurate at any length.",
    ">>> gr.mean([[1, 2], [3, 4]], axis=0)\narray([2., 3.])",
)
nanmean = of_one_array(
    "nanmean",
    families.mean,
    "The mean of the values that are not NaN, as `np.nanmean`.",
    ">>> gr.nanmean([1.0, np.nan, 2.0])\nnp.float64(1.5)",
)
var = of_one_array(
    "var",
    families.spread,
    "The variance along axes, as `np.var`, in one pass that does not cancel.",
    ">>> gr.var([1e9 + 1, 1e9 + 3, 1e9 + 5], ddof=1)\nnp.float64(4.0)",
)
std = of_one_array(
    "std",
    families.spread,
    "The standard deviation along axes, as `np.std`, in one pass that does not cancel.",
    ">>> gr.std([[1, 2], [5, 4]], axis=0)\narray([2., 1.])",
)
nanvar = of_one_array(
    "nanvar",
    families.spread,
    "The variance of the values that are not NaN, as `np.nanvar`.",
    ">>> gr.nanvar([1.0, np.nan, 5.0])\nnp.float64(4.0)",
)
nanstd = of_one_array(
    "nanstd",
    families.spread,
    "The standard deviation of the values that are not NaN, as `np.nanstd`.",
    ">>> gr.nanstd([1.0, np.nan, 5.0])\nnp.float64(2.0)",
)
average = of_one_array(
    "average",
    families.average,
    "The weighted mean, as `np.average`. With weights it waits for the GPU.",
    ">>> gr.average([1, 5], weights=[3, 1], returned=True)\n(np.float64(2.0), np.float64(4.0))",
)
vector_norm = of_one_array(
    "vector_norm",
    families.vector_norm,
    "A norm along axes, as `np.linalg.vector_norm`, with no overflow on the way.",
    ">>> gr.vector_norm(np.float32([3e30, 4e30]))\nnp.float32(5e+30)",
)
logsumexp = of_one_array(
    "logsumexp",
    families.logsumexp,
    "`log(sum(b * exp(a)))` with no overflow on the way, as in `scipy.special`.",
    ">>> gr.logsumexp([1000.0, 1000.0]).round(3)\nnp.float64(1000.693)",
)

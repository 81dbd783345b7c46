"""The public reductions of one array, and `reduce` and `mapreduce`."""

from __future__ import annotations

from typing import Any

from gpured._api import families as families
from gpured._api.public import publish
from gpured._ir.statistics import NO_VALUE
from gpured._reduce import shortcuts as _shortcuts
from gpured._reduce.along import Along
from gpured._reduce.dispatch import reduce_source
from gpured._reduce.ops import op_name
from gpured._trace.tracing import Source


def mapreduce(
    f: Any,
    op: Any,
    *xs: Any,
    axis: Any = None,
    dims: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """Reduces `f(*xs)` with `op`, in one pass and without storing it.

    `f` is a name in `gr.functions`, the host function that means the same, or a callable made of
    operators and ufuncs, which is called once with placeholders. The `xs` broadcast together.

    `op` is a binary function such as "add" or `np.maximum`, the name of a reduction such as
    "mean", a tuple of those, or an associative callable. The keywords are those of `ufunc.reduce`,
    and `dims` is another name for `axis`.

    >>> x, y = np.array([[1, 2], [3, 4]]), np.array([1, 1])
    >>> gr.mapreduce(lambda p, q: (p - q) ** 2, "add", x, y, dims=1)
    array([ 1, 13])
    >>> gr.mapreduce(lambda v: (v, v % 2 == 0), ("max", "sum"), x)
    (np.int64(4), np.int64(2))
    """
    along = Along(axis, dims, keepdims, device, out, progress)
    return _mapreduce(f, op, xs, along, dtype, initial, where)


def reduce(
    op: Any,
    x: Any,
    *,
    axis: Any = None,
    dims: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """`mapreduce` with no map. A tuple of ops gives a tuple of results, from one pass.

    >>> gr.reduce(("min", "max", "mean"), [3.0, 1.0, 8.0])
    (np.float64(1.0), np.float64(8.0), np.float64(4.0))
    """
    along = Along(axis, dims, keepdims, device, out, progress)
    return _mapreduce(None, op, (x,), along, dtype, initial, where)


def _mapreduce(
    f: Any, op: Any, xs: tuple[Any, ...], along: Along, dtype: Any, initial: Any, where: Any
) -> Any:
    is_plain = len(xs) == 1 and initial is NO_VALUE and where is True and along.device is None
    name = op_name(op) if is_plain and not isinstance(op, tuple) else None
    if name and (found := _shortcuts.find(name, f, xs[0], {"dtype": dtype})):
        keywords = {"axis": along.chosen_axis(), "keepdims": along.keepdims, "out": along.out}
        result = found.run(xs[0], xs if f is None else (f, *xs), keywords)
        if result is not None:
            return result
    return reduce_source(op, Source(f, xs), along, where, dtype, initial=initial)


def _doc(summary: str, *examples: str) -> str:
    return (
        f"{summary}\n\n`dims` is another name for `axis`, and `device` chooses where the work "
        "runs.\nA map and its arrays may stand in place of the array; all that follows them is "
        "then a keyword.\n\n" + "\n".join(examples) + "\n"
    )


sum = publish(
    "sum",
    families.total,
    _doc(
        "The sum along axes, as `np.sum`, and accurate at any length.",
        ">>> gr.sum([[1, 2], [3, 4]], axis=0)\narray([4, 6])",
        ">>> gr.sum(np.square, [[1, 2], [3, 4]], dims=1)\narray([ 5, 25])",
    ),
)
prod = publish(
    "prod",
    families.total,
    _doc(
        "The product along axes, as `np.prod`.",
        ">>> gr.prod([[1, 2], [3, 4]], axis=1)\narray([ 2, 12])",
    ),
)
fsum = publish(
    "fsum",
    families.total,
    _doc(
        "The exact sum, rounded once: the same bits on any device and in any order.",
        ">>> gr.fsum([1e100, 0.1, 0.2, 0.3, -1e100])\nnp.float64(0.6)",
    ),
)
nansum = publish(
    "nansum",
    families.total,
    _doc(
        "The sum of the values that are not NaN, as `np.nansum`.",
        ">>> gr.nansum([1.0, np.nan, 2.0])\nnp.float64(3.0)",
    ),
)
nanprod = publish(
    "nanprod",
    families.total,
    _doc(
        "The product of the values that are not NaN, as `np.nanprod`.",
        ">>> gr.nanprod([3.0, np.nan, 2.0])\nnp.float64(6.0)",
    ),
)
min = publish(
    "min",
    families.extreme,
    _doc(
        "The least value along axes, as `np.min`. A NaN wins.",
        ">>> gr.min([[4, 2], [3, 9]], axis=0)\narray([3, 2])",
    ),
)
max = publish(
    "max",
    families.extreme,
    _doc(
        "The greatest value along axes, as `np.max`. A NaN wins.",
        ">>> gr.max('abs', [3, -7, 5])\nnp.int64(7)",
    ),
)
amin = publish(
    "amin", families.extreme, _doc("Another name for `min`.", ">>> gr.amin([4, 2, 3])\nnp.int64(2)")
)
amax = publish(
    "amax", families.extreme, _doc("Another name for `max`.", ">>> gr.amax([4, 2, 3])\nnp.int64(4)")
)
nanmin = publish(
    "nanmin",
    families.extreme,
    _doc(
        "The least value that is not NaN, as `np.nanmin`.",
        ">>> gr.nanmin([3.0, np.nan, 2.0])\nnp.float64(2.0)",
    ),
)
nanmax = publish(
    "nanmax",
    families.extreme,
    _doc(
        "The greatest value that is not NaN, as `np.nanmax`.",
        ">>> gr.nanmax([3.0, np.nan, 2.0])\nnp.float64(3.0)",
    ),
)
ptp = publish(
    "ptp",
    families.ptp,
    _doc(
        "The greatest value less the least, as `np.ptp`, in one pass.",
        ">>> gr.ptp([[4, 2], [3, 9]], axis=1)\narray([2, 6])",
    ),
)
any = publish(
    "any",
    families.truth,
    _doc(
        "Whether any value is true, as `np.any`.", ">>> gr.any(np.isnan, [1.0, np.nan])\nnp.True_"
    ),
)
all = publish(
    "all",
    families.truth,
    _doc(
        "Whether every value is true, as `np.all`.",
        ">>> gr.all(lambda v: v > 0, [[1, 2], [3, -4]], dims=1)\narray([ True, False])",
    ),
)
count_nonzero = publish(
    "count_nonzero",
    families.count_nonzero,
    _doc(
        "How many values are not zero, as `np.count_nonzero`.",
        ">>> gr.count_nonzero([[0, 2], [3, 4]], axis=0)\narray([1, 2])",
    ),
)
argmin = publish(
    "argmin",
    families.position,
    _doc(
        "The position of the first NaN, or else of the first least value, as `np.argmin`.",
        ">>> gr.argmin([4, 2, 2])\nnp.int64(1)",
    ),
)
argmax = publish(
    "argmax",
    families.position,
    _doc(
        "The position of the first NaN, or else of the first greatest value, as `np.argmax`.",
        ">>> gr.argmax([[4, 2], [3, 9]], axis=1)\narray([0, 1])",
    ),
)
nanargmin = publish(
    "nanargmin",
    families.position,
    _doc(
        "`argmin` without the NaNs, as `np.nanargmin`. It waits for the GPU.",
        ">>> gr.nanargmin([np.nan, 3.0, 2.0])\nnp.int64(2)",
    ),
)
nanargmax = publish(
    "nanargmax",
    families.position,
    _doc(
        "`argmax` without the NaNs, as `np.nanargmax`. It waits for the GPU.",
        ">>> gr.nanargmax([np.nan, 3.0, 2.0])\nnp.int64(1)",
    ),
)
mean = publish(
    "mean",
    families.mean,
    _doc(
        "The mean along axes, as `np.mean`, and accurate at any length.",
        ">>> gr.mean([[1, 2], [3, 4]], axis=0)\narray([2., 3.])",
    ),
)
nanmean = publish(
    "nanmean",
    families.mean,
    _doc(
        "The mean of the values that are not NaN, as `np.nanmean`.",
        ">>> gr.nanmean([1.0, np.nan, 2.0])\nnp.float64(1.5)",
    ),
)
var = publish(
    "var",
    families.spread,
    _doc(
        "The variance along axes, as `np.var`, in one pass that does not cancel.",
        ">>> gr.var([1e9 + 1, 1e9 + 3, 1e9 + 5], ddof=1)\nnp.float64(4.0)",
    ),
)
std = publish(
    "std",
    families.spread,
    _doc(
        "The standard deviation along axes, as `np.std`, in one pass that does not cancel.",
        ">>> gr.std([[1, 2], [5, 4]], axis=0)\narray([2., 1.])",
    ),
)
nanvar = publish(
    "nanvar",
    families.spread,
    _doc(
        "The variance of the values that are not NaN, as `np.nanvar`.",
        ">>> gr.nanvar([1.0, np.nan, 5.0])\nnp.float64(4.0)",
    ),
)
nanstd = publish(
    "nanstd",
    families.spread,
    _doc(
        "The standard deviation of the values that are not NaN, as `np.nanstd`.",
        ">>> gr.nanstd([1.0, np.nan, 5.0])\nnp.float64(2.0)",
    ),
)
average = publish(
    "average",
    families.average,
    _doc(
        "The weighted mean, as `np.average`. With weights it waits for the GPU.",
        ">>> gr.average([1, 5], weights=[3, 1], returned=True)\n(np.float64(2.0), np.float64(4.0))",
    ),
)
vector_norm = publish(
    "vector_norm",
    families.vector_norm,
    _doc(
        "A norm along axes, as `np.linalg.vector_norm`, with no overflow on the way.",
        ">>> gr.vector_norm(np.float32([3e30, 4e30]))\nnp.float32(5e+30)",
    ),
)
logsumexp = publish(
    "logsumexp",
    families.logsumexp,
    _doc(
        "`log(sum(b * exp(a)))` with no overflow on the way, as in `scipy.special`.",
        ">>> gr.logsumexp([1000.0, 1000.0]).round(3)\nnp.float64(1000.693)",
    ),
)

"""What a reduction leaves to NumPy: input that redefines its functions, and ndarray subclasses."""

from typing import Any

import numpy as np

from gpured import _core
from gpured._eval.terms import Symbolic
from gpured._memory.interop import hides_elements, redefines_numpy
from gpured._reduce.axes import Call
from gpured._trace.tracing import Traced

# NumPy's own versions of these read the data under a mask as if it were not there.
_BLIND_TO_MASKS = frozenset(("ptp", "count_nonzero", "vector_norm", "vecdot", "array_equal"))
_BLIND_TO_MASKS |= {
    prefix + name for prefix in ("", "nan") for name in ("median", "quantile", "percentile")
}
_BLIND_TO_MASKS |= {"partition", "argpartition"}
# NumPy's versions of these never give back an ndarray's subclass, and of those not for a scalar.
_DROP_SUBCLASSES = frozenset(("vector_norm", "logsumexp", "allclose", "array_equal"))
_DROP_SUBCLASSES |= {"unique", "unique_values", "unique_counts", "unique_inverse", "unique_all"}
_COUNTS = frozenset(("histogram", "histogram2d", "histogramdd", "histogram_bin_edges", "bincount"))
_DROP_SUBCLASSES |= _COUNTS | {"digitize", "searchsorted", "isin"}
_DROP_FROM_SCALARS = frozenset(("argmin", "argmax", "nanargmin", "nanargmax", "count_nonzero"))


def numpy_namesake(name: str) -> Any:
    return getattr(np.linalg if name == "vector_norm" else np, name, None)


def by_numpy(call: Call, body: Any, args: Any, kwargs: dict[str, Any], error: Exception) -> Any:
    """Hands a call to NumPy's function, or raises `error` if that is not the same request."""
    name, function = call.name, numpy_namesake(call.name)
    given = dict(zip(body.__code__.co_varnames[1:], args, strict=False)) | kwargs
    is_ours = any(isinstance(x, (_core.Strided, Symbolic, Traced)) for x in given.values())
    if function is None or is_ours or call.device is not None:
        raise error
    # NumPy minds a mask on what it reduces, at best, and none on weights or `where`.
    is_weighted = name == "average" and given.get("weights") is not None
    minded = ("a", "b", "out", "mean") if np.ma.isMaskedArray(given.get("a")) else ("a", "b")
    for key, x in given.items():
        if hides_elements(x) and (
            key not in minded or is_weighted or name in _BLIND_TO_MASKS | _COUNTS
        ):
            raise error
    axis = call.chosen(kwargs.get("axis"))
    keywords = kwargs if axis is None else kwargs | {"axis": axis}
    return _core.without_downloads(function, *args, **keywords)


def is_numpys(name: str, x: Any) -> bool:
    """Whether NumPy's function would leave the work to `x`."""
    if not isinstance(x, np.ndarray):
        return redefines_numpy(x)
    methods = ("mean" if name == "median" else name, "__array_function__")  # A median ends in one.
    own = (getattr(type(x), method, None) for method in methods)
    inherited = (getattr(np.ndarray, method, None) for method in methods)
    return redefines_numpy(x) or any(a is not b for a, b in zip(own, inherited, strict=True) if b)


def as_subclass(name: str, x: np.ndarray[Any, Any], result: Any) -> Any:
    """`result` in the class that NumPy's function would give it for `x`."""
    if name in _DROP_SUBCLASSES:
        return result
    if isinstance(result, tuple):
        return tuple([as_subclass(name, x, each) for each in result])
    is_scalar = isinstance(result, np.generic)
    if is_scalar and name in _DROP_FROM_SCALARS:
        return result
    if not is_scalar and type(result) is not np.ndarray:
        return result
    kind = np.ndarray if "arg" in name else type(x)  # Only ufuncs ask the subclass.
    try:
        return kind.__array_wrap__(x, np.asarray(result), None, is_scalar)
    except TypeError:  # It was written for NumPy 1.
        return kind.__array_wrap__(x, np.asarray(result))

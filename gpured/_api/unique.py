"""The distinct values of an array."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpured._api.families import as_expr
from gpured._api.reductions import of_one_array
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.distinct import Wanted, distinct


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


def _unique(
    call: Call,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    term = as_expr(ar)._as_input()
    if call.chosen(axis) is not None:
        raise TypeError(
            f"{call.name} takes no axis; to group equal rows, give their columns to "
            "reduce_by_key with consecutive=False"
        )
    place = Place(term[1], call.device)
    wanted = Wanted(bool(return_index), bool(return_inverse), bool(return_counts))
    results = distinct(term, place, wanted, bool(equal_nan))
    return tuple(map(place.wrap_array, results)) if any(wanted) else place.wrap(results[0])


def _values(call: Call, x: Any, /) -> Any:
    return _unique(call, x, equal_nan=False)


def _counts(call: Call, x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*_unique(call, x, return_counts=True, equal_nan=False))


def _inverse(call: Call, x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*_unique(call, x, return_inverse=True, equal_nan=False))


def _all(call: Call, x: Any, /) -> UniqueAllResult:
    return UniqueAllResult(*_unique(call, x, True, True, True, equal_nan=False))


unique = of_one_array(
    "unique",
    _unique,
    "The distinct values in order, as `np.unique` with no axis. It waits for the GPU.",
    ">>> gr.unique([5, 2, 5, 7], return_counts=True)\n(array([2, 5, 7]), array([1, 2, 1]))",
)
unique_values = of_one_array(
    "unique_values",
    _values,
    "The distinct values in order, with each NaN by itself. It waits for the GPU.",
    ">>> gr.unique_values([5, np.nan, 5, np.nan])\narray([ 5., nan, nan])",
)
unique_counts = of_one_array(
    "unique_counts",
    _counts,
    "`unique_values`, and how often each occurs.",
    ">>> gr.unique_counts(lambda v: v % 3, [3, 4, 6]).counts\narray([2, 1])",
)
unique_inverse = of_one_array(
    "unique_inverse",
    _inverse,
    "`unique_values`, and which of them each element is.",
    ">>> gr.unique_inverse([50, 20, 50, 70]).inverse_indices\narray([1, 0, 1, 2])",
)
unique_all = of_one_array(
    "unique_all",
    _all,
    "`unique_values`, with the first position of each, the inverse and the counts.",
    ">>> gr.unique_all([50, 20, 50, 70]).indices\narray([1, 0, 3])",
)

"""Sorting and partitioning along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured import _core
from gpured._api.families import as_expr
from gpured._api.public import Reduction
from gpured._api.reductions import of_one_array
from gpured._eval.elementwise import assign, evaluate
from gpured._eval.sorting import dense, flattened, order_along, sorted_along
from gpured._eval.terms import Term
from gpured._memory.place import Place
from gpured._reduce.axes import Call, axis_index
from gpured._trace.expr import lazy


def _lines(call: Call, a: Any, axis: Any) -> tuple[Term, int, Place]:
    """What to sort, and along which axis. With no axis, that is the flattened array."""
    term = as_expr(a)._as_input()
    place = Place(term[1], call.device)
    if call.dims is not None:
        axis = call.chosen(None if axis == -1 else axis)
    if not term[1].shape and call.name.startswith("arg"):
        term = flattened(term, place)  # As NumPy does, for these alone.
    if axis is None:
        return flattened(term, place), 0, place
    return term, axis_index(axis, len(term[1].shape)), place


def _sorted(call: Call, term: Term, axis: int, place: Place) -> Any:
    along = order_along if call.name.startswith("arg") else sorted_along
    return place.wrap(along(term, axis, place))


def _sort(
    call: Call,
    a: Any,
    axis: Any = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
) -> Any:
    lines = _lines(call, a, axis)
    if not (kind is order is stable is None):  # They change nothing, but NumPy may refuse them.
        np.empty(0).sort(kind=kind, order=order, stable=stable)  # type: ignore[call-overload, arg-type, unused-ignore]
    return _sorted(call, *lines)


def _checked_ranks(kth: Any, length: int, is_empty: bool) -> np.ndarray[Any, Any]:
    ranks: np.ndarray[Any, Any] = np.asarray(lazy(kth))
    if ranks.dtype.kind == "b":
        raise ValueError("Booleans unacceptable as partition index")
    if ranks.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if ranks.ndim > 1:
        raise ValueError("kth array must have dimension <= 1")
    outside = ranks[(ranks < -length) | (ranks >= length)]
    if outside.size and not is_empty:
        raise ValueError(f"kth(={outside[0]}) out of bounds ({length})")
    return ranks


def _partition(
    call: Call, a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> Any:
    term, axis, place = _lines(call, a, axis)
    node, shape = term[0], term[1].shape
    np.empty(1).partition(0, kind=kind, order=order)  # type: ignore[call-overload, arg-type, unused-ignore]
    ranks = _checked_ranks(kth, shape[axis], 0 in shape)
    # NumPy's selection is vectorised for one rank of such dtypes, and otherwise loses to a sort.
    if place.device != "cpu" or node.dtype.itemsize < 4 or ranks.size != 1:
        return _sorted(call, term, axis, place)
    if call.name == "argpartition":
        order = _core.asnumpy(dense(node, shape, place)).argpartition(ranks, axis)
        return place.wrap(np.ascontiguousarray(order))
    copy = evaluate(node, shape, place)
    _core.asnumpy(copy).partition(ranks, axis)
    return place.wrap(copy)


sort: Reduction[...] = of_one_array(
    "sort",
    _sort,
    "A copy that is sorted along an axis, as `np.sort`. It is always stable, and NaNs come last.",
    ">>> gr.sort([[3, 1, 2], [9, 8, 7]])\narray([[1, 2, 3],\n       [7, 8, 9]])",
)
argsort: Reduction[...] = of_one_array(
    "argsort",
    _sort,
    "The positions that sort along an axis, as `np.argsort`. Equal values stay in order.",
    ">>> gr.argsort(np.abs, [-3, 1, 3, 2])\narray([1, 3, 0, 2])",
)
partition: Reduction[...] = of_one_array(
    "partition",
    _partition,
    "A copy with the elements of ranks `kth` in their sorted places, as `np.partition`.",
    ">>> gr.partition([7, 1, 9, 4, 3], 2)[2]\nnp.int64(4)",
)
argpartition: Reduction[...] = of_one_array(
    "argpartition",
    _partition,
    "The positions that partition along an axis, as `np.argpartition`.",
    ">>> gr.argpartition([7, 1, 9, 4, 3], 2)[2]\nnp.int64(3)",
)


def sort_in_place(
    self: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    """Sorts this array along an axis, as `ndarray.sort`."""
    _core.check_writable(self)
    assign(self, sort(self, axis_index(axis, self.ndim), kind, order, stable=stable))


def partition_in_place(
    self: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> None:
    """Partitions this array along an axis, as `ndarray.partition`."""
    _core.check_writable(self)
    assign(self, partition(self, kth, axis_index(axis, self.ndim), kind, order))


FUNCTIONS = (sort, argsort, partition, argpartition)

"""`searchsorted` and `digitize`."""

from __future__ import annotations

import functools
from typing import Any

from gpured._api.families import as_expr
from gpured._api.public import public
from gpured._api.reductions import map_in_front
from gpured._eval.bounds import first_where
from gpured._eval.elementwise import on_host, store
from gpured._eval.searching import places_in
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._trace.expr import Expr, lazy


def _place_of(call: Call, *exprs: Expr) -> Place:
    call.refuse_dims()
    frame = functools.reduce(lambda a, b: a.join(b), [x._frame.reshaped(()) for x in exprs])
    return Place(frame, call.device)


def _in_order(a: Expr, sorter: Expr, place: Place) -> Expr:
    if sorter.dtype.kind not in "iu" or sorter.ndim != 1:
        raise TypeError("sorter must be a vector of integers")
    if sorter.shape != a.shape:
        raise ValueError("sorter.size must equal a.size")
    is_outside = (sorter < 0) | (sorter >= a.size)
    if (bad := first_where(is_outside._node, sorter._node, sorter.shape, place)) is not None:
        raise ValueError(f"Sorter index out of range: {bad}")
    return a[sorter]


@public
def searchsorted(call: Call, a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    """For each of `v`, where it would go in the sorted vector `a`, as by `np.searchsorted`.

    >>> gr.searchsorted([1, 2, 2, 5], [2, 6], side="right")
    array([3, 4])
    """
    ordered, values = lazy(a), lazy(v)
    if ordered.ndim != 1:
        raise ValueError(f"a must be one-dimensional, not of shape {ordered.shape}")
    if side not in ("left", "right"):
        error = ValueError if isinstance(side, str) else TypeError
        raise error(f"side must be 'left' or 'right', not {side!r}")
    order = [] if sorter is None else [lazy(sorter)]
    place = _place_of(call, ordered, values, *order)
    ordered = _in_order(ordered, order[0], place) if order else ordered
    return place.wrap(places_in(ordered._as_input(), values._as_input(), side == "right", place))


@functools.partial(public, takes_map=map_in_front)
def digitize(call: Call, x: Any, bins: Any, right: Any = False) -> Any:
    """The bin of each value, among edges that rise or fall, as by `np.digitize`.

    A map and its arrays may stand in place of `x`.

    >>> gr.digitize([0.5, 2.0, 9.0], [1, 2, 3])
    array([0, 2, 3])
    """
    values, edges = as_expr(x), lazy(bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("x and bins may not be complex")
    place, known = _place_of(call, values, edges), on_host(bins)
    if known.ndim != 1:
        raise ValueError(f"bins must be one-dimensional, not of shape {known.shape}")
    falls = (known[1:] < known[:-1]).any()
    if falls and (known[1:] > known[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    rising = edges[::-1] if falls else edges
    places = places_in(rising._as_input(), values._as_input(), not right, place)
    if falls:
        store(places, *(known.size - lazy(places))._as_input())
    return place.wrap(places)


FUNCTIONS = (searchsorted, digitize)

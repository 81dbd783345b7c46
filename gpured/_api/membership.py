"""`isin`: by comparing with a few values, by a table of small integers, or by a binary search."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.public import public
from gpured._base.dtypes import BOOL, INT64, UINT64, is_integral
from gpured._eval.elementwise import evaluate
from gpured._eval.searching import places_in
from gpured._eval.sorting import dense, sorted_along
from gpured._eval.terms import Term, as_term
from gpured._ir.composites import common_dtype
from gpured._ir.graph import Node, cast, constant, load, look_up
from gpured._ir.lowering import call as applied
from gpured._memory.place import Place
from gpured._memory.tables import Table
from gpured._reduce.axes import Call
from gpured._trace.tracing import Traced

_MOST_COMPARED = 8
# A table has up to this many bytes for each element of the arguments, as NumPy's has.
_TABLE_BYTES = 6


def _by_comparing(x: Node, tests: Term) -> Node:
    values = _core.asnumpy(tests[0].payload)
    matches = (applied("equal", x, constant(value, x.dtype)) for value in values)
    return functools.reduce(functools.partial(applied, "logical_or"), matches, constant(0, BOOL))


def _by_table(x: Node, tests: Term, most_bytes: int, place: Place) -> Node | None:
    """None, if the tests are too far apart."""
    extremes = Call("isin").reduce(("min", "max"), Traced(tests[:1], tests[1]), None)
    least, greatest = (int(extreme.item()) for extreme in extremes)
    span = greatest - least + 1
    if span > most_bytes:
        return None

    def entry(value: Node) -> Node:
        """Values out of range wrap around, and come to the last entry."""
        offset = applied("subtract", cast(value, UINT64), least % 2**64)
        return cast(applied("minimum", offset, span), INT64)

    table = evaluate(constant(False, BOOL), (span + 1,), place)
    entries = evaluate(entry(tests[0]), tests[1].shape, place)
    trues = place.fetch(np.broadcast_to(True, entries.shape))
    _core.move_rows(table, 1, entries, trues, True)
    return look_up(Table(table, None, None), entry(x))


def _by_searching(x: Term, tests: Term, place: Place) -> Node:
    ordered = sorted_along(tests, 0, place)
    places = load(places_in((load(ordered), tests[1]), x, False, place))
    nearest = look_up(Table(ordered, None, None), applied("minimum", places, ordered.size - 1))
    return applied("equal", x[0], nearest)


@public
def isin(
    call: Call,
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    """For each element, whether it equals any of `test_elements`, as by `np.isin`.

    >>> gr.isin([[1, 2], [3, 4]], [4, 1, 9])
    array([[ True, False],
           [False,  True]])
    """
    call.refuse_dims()
    (x, frame), (test, test_frame) = as_term(element), as_term(test_elements)
    place = Place(frame.join(test_frame.reshaped(())), call.device)
    np.isin(np.empty(0, x.dtype), np.empty(0, test.dtype), kind=kind)  # type: ignore[arg-type]
    dtype, are_integers = common_dtype(x, test), is_integral(x.dtype) and is_integral(test.dtype)
    # No dtype holds both uint64 and signed integers, but only those below 2**63 can be equal.
    has_mixed_signs = are_integers and not is_integral(dtype)
    dtype = UINT64 if has_mixed_signs else dtype
    x, tests = (
        cast(x, dtype),
        as_term(dense(cast(test, dtype), test_frame.shape, place).reshape(-1)),
    )
    (n_tests,), size = tests[1].shape, np.prod(frame.shape, dtype=object)
    found = _by_comparing(x, tests) if n_tests <= _MOST_COMPARED else None
    if found is None and are_integers:
        found = _by_table(x, tests, _TABLE_BYTES * (size + n_tests), place)
    if found is None:
        found = _by_searching((x, frame), tests, place)
    if has_mixed_signs:
        found = applied("logical_and", found, applied("less", x, 2**63))
    result = evaluate(applied("logical_not", found) if invert else found, frame.shape, place)
    return place.wrap_array(result)

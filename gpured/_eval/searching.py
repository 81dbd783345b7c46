"""Where values would go in a sorted vector."""

from __future__ import annotations

from gpured import _core
from gpured._base.dtypes import INT32, INT64, widened
from gpured._eval.elementwise import as_program, evaluate
from gpured._eval.sorting import dense
from gpured._eval.terms import Shape, Term
from gpured._ir.composites import common_dtype, imag, real
from gpured._ir.graph import Node, cast, constant, load, look_up, select
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._memory.tables import Table


def _sorts_before(a: Node, b: Node) -> Node:
    """For complex numbers: by which parts are NaN, then by real part, then by imaginary part."""

    def nans(z: Node) -> Node:
        re, im = (cast(call("isnan", part(z)), INT32) for part in (real, imag))
        return call("add", call("multiply", re, 2), im)

    before = call("less", imag(a), imag(b))
    for part in (real, nans):
        is_tied = call("logical_and", call("logical_not", call("less", part(b), part(a))), before)
        before = call("logical_or", call("less", part(a), part(b)), is_tied)
    return before


def _bisected(vector: Data, values: Node, shape: Shape, is_right: bool, place: Place) -> Data:
    """Takes a pass for each step, since no kernel orders complex numbers."""
    places, left = evaluate(constant(0, INT64), shape, place), vector.size
    while left:
        step, left = left - left // 2, left // 2
        further = call("add", load(places), step)
        probe = look_up(Table(vector, None, None), call("subtract", further, 1))
        if is_right:
            node = select(_sorts_before(values, probe), load(places), further)
        else:
            node = select(_sorts_before(probe, values), further, load(places))
        places = evaluate(node, shape, place)
    return places


def places_in(ordered: Term, values: Term, is_right: bool, place: Place) -> Data:
    """For each value, how many elements of a rising vector are less, or else are not greater."""
    dtype, shape = widened(common_dtype(ordered[0], values[0])), values[1].shape
    vector, node = dense(cast(ordered[0], dtype), ordered[1].shape, place), cast(values[0], dtype)
    if node.op != "load" and (place.device != "cpu" or dtype.kind == "c"):
        node = load(evaluate(node, shape, place))
    if dtype.kind == "c":
        return _bisected(vector, load(place.fetch(node.payload)), shape, is_right, place)
    places = place.empty(shape, INT64)
    _core.run(
        *as_program(node, shape, place),
        [places],
        shape,
        (),
        place.device,
        "bisect",
        vector,
        is_right,
    )
    return places

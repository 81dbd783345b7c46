"""Masks: which elements are true, in C order. Finding out waits for the device."""

from __future__ import annotations

import math
from typing import Any

from gpured import _core
from gpured._base.dtypes import BOOL
from gpured._eval.elementwise import as_program, evaluate
from gpured._eval.terms import Shape, Term
from gpured._ir.graph import Node, cast, load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place


def flat_view(x: Data) -> Any:
    """The elements of `x` as a vector, or None if that would take a copy."""
    try:
        _core.Counter(0, x.shape, x.strides).reshape(x.size)
    except ValueError:
        return None
    return x.reshape(x.size)


def unraveled(position: Node, shape: Shape) -> list[Node]:
    """The index along each axis of a position in C order, which must lie within the shape."""
    indices = []
    for extent in shape[:0:-1]:
        indices.append(call("remainder", position, extent))
        position = call("floor_divide", position, extent)
    return [position, *reversed(indices)]


class Selected:
    """The elements of a term that are not zero. It keeps one bit for each element."""

    def __init__(self, mask: Term, place: Place) -> None:
        node, shape = cast(mask[0], BOOL), mask[1].shape
        self._shape, self._place = (math.prod(shape),), place
        if len(shape) != 1:
            is_stored = node.op == "load" and node.payload.shape == shape
            vector = flat_view(place.fetch(node.payload)) if is_stored else None
            node = load(evaluate(node, shape, place).reshape(-1) if vector is None else vector)
        program, inputs = as_program(node, self._shape, place)
        self._marks, self.count = _core.run(
            program, inputs, (), self._shape, (), place.device, "find_runs", *self._shape, False
        )

    def among(self, vector: Any) -> Data:
        """Those of an array or a Counter that has one element for each of the mask's."""
        place, leaf = self._place, load(vector)
        taken = place.empty((self.count,), leaf.dtype)
        if self.count:
            program, inputs = as_program(leaf, self._shape, place)
            _core.run(program, inputs, [taken], self._shape, (), place.device, "heads", self._marks)
        return taken

    def positions(self) -> Data:
        return self.among(_core.Counter(0, self._shape, (1,)))

"""Runs of equal consecutive keys."""

from __future__ import annotations

import functools

import numpy as np

from gpured import _core
from gpured._base.dtypes import is_integral
from gpured._eval.elementwise import as_program, evaluate
from gpured._ir.graph import Node, load, substituted
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place


def _rows(key: Node, rows: slice) -> Node:
    return substituted([key], lambda x: x if x.shape in ((), (1,)) else x[rows])[0]


def changes_in(key: Node, joins_nans: bool) -> Node:
    """For each key but the first, whether it starts a run."""
    later, earlier = _rows(key, np.s_[1:]), _rows(key, np.s_[:-1])
    differ = call("not_equal", later, earlier)
    if not joins_nans or is_integral(key.dtype):
        return differ
    are_nans = call("logical_and", call("isnan", later), call("isnan", earlier))
    return call("logical_and", differ, call("logical_not", are_nans))


class Runs:
    """Where the runs of some keys begin. Finding them waits for the device."""

    def __init__(
        self,
        keys: list[Node],
        n_rows: int,
        wants_keys: bool,
        place: Place,
        joins_nans: bool = False,
    ) -> None:
        self._n_rows, self._place = n_rows, place
        shape = (max(n_rows - 1, 0),)
        changes = (changes_in(key, joins_nans) for key in keys)
        change = functools.reduce(functools.partial(call, "logical_or"), changes)
        program, inputs = as_program(change, shape, place)
        self.marks, self.count = _core.run(
            program, inputs, (), shape, (), place.device, "find_runs", n_rows, wants_keys
        )

    def _take(self, leaf: Node, extra: int = 0) -> Data:
        place, shape = self._place, (self._n_rows + extra,)
        heads = place.empty((self.count + extra,), leaf.dtype)
        program, inputs = as_program(leaf, shape, place)
        _core.run(program, inputs, [heads], shape, (), place.device, "heads", self.marks)
        return heads

    def heads(self, key: Node) -> Data:
        """The first key of each run. A lazy key is computed from its operands' elements there."""
        if key.op == "load":
            return self._take(key)
        (at_heads,) = substituted([key], lambda x: load(self._take(load(x))))
        return evaluate(at_heads, (self.count,), self._place)

    def offsets(self) -> Data:
        return self._take(load(_core.Counter(0, self._n_rows + 1, (1,))), extra=1)

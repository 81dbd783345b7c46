"""The recipe and the job of a histogram, for its whole input or for a piece of that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import DType
from gpured._eval.elementwise import evaluate, store
from gpured._eval.recipe import Job, Pass, Recipe
from gpured._eval.terms import Shape
from gpured._ir.folds import Fold
from gpured._ir.graph import Node, constant, load, select
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.rulers import Ruler


def write_histogram(recipe: Recipe, settings: None, fields: list[Node]) -> list[Node]:
    recipe.check_exponents(fields)
    return recipe.add_main(_core.compile_folds([Fold("field", x) for x in fields], []), [])


class Cells(NamedTuple):
    """What each output has."""

    rulers: Sequence[Ruler]
    dtype: DType  # int64 or float64.
    is_long: bool  # Whether the sums are followed by what their additions rounded away.

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod([ruler.n_bins for ruler in self.rulers])


class HistogramJob(Job):
    """Running it adds to `table`, which has the input's axes, with 1 for those that are reduced."""

    __slots__ = ("_cells", "_kind", "table")

    def __init__(self, shape: Shape, axes: Shape, place: Place, cells: Cells) -> None:
        outputs = tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
        super().__init__(shape, axes, outputs, place, None)
        self._cells = cells
        self.table: Any = place.empty((*outputs, cells.count * (1 + cells.is_long)), cells.dtype)
        store(self.table, constant(0, cells.dtype), _core.SCALAR)
        self._kind = "histogram", tuple([ruler.at(place) for ruler in cells.rulers]), cells.is_long

    def of_piece(self, piece: Sequence[slice]) -> HistogramJob:
        """A job that adds to the same table."""
        job, shape = object.__new__(HistogramJob), tuple([s.stop - s.start for s in piece])
        job.table = self.table[*(slice(1) if a in self.axes else s for a, s in enumerate(piece))]
        Job.__init__(job, shape, self.axes, job.table.shape[:-1], self.place, None)
        job._kind = self._kind
        return job

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> None:
        device = self.place.device
        _core.run(main.program, values, [self.table], self.shape, self.axes, device, *self._kind)

    def totals(self) -> Any:
        if not self._cells.is_long:
            return self.table
        count = self._cells.count
        sums, errors = load(self.table[..., :count]), load(self.table[..., count:])
        # An infinite sum makes its error NaN.
        node = select(call("isfinite", errors), call("add", sums, errors), sums)
        return evaluate(node, (*self.result_shape, count), self.place)

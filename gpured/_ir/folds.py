"""What a program does with its values: `_core.compile_folds` takes these."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpured import _core
from gpured._base.dtypes import DType
from gpured._ir.graph import Node

_REDUCERS = {reducer.name: reducer for reducer in _core.REDUCERS}


class Fold(NamedTuple):
    """One use of a reducer, on the elements of `value` where `mask` is set."""

    reducer: str
    value: Node
    mask: Node | None = None
    least: bool = False
    skips_nan: bool = False
    owner: int = 0  # Folds that differ only in this are kept apart all the same.

    @property
    def traits(self) -> _core.Reducer:
        return _REDUCERS[self.reducer]

    @property
    def state(self) -> DType:
        """The fields of its stored state, which are all words."""
        return _core.state_dtype(self.reducer, self.value.dtype)


class Result(NamedTuple):
    """One output, made from the states of one or two folds: see csrc/core/state.h."""

    kind: str
    dtype: DType
    first: Fold
    second: Fold | None = None
    parameter: float = 0.0
    initial: tuple[int, bytes] | None = None


def folds_of(results: Iterable[Result]) -> list[Fold]:
    """The distinct folds of `results`, in the order that their program numbers them."""
    return list({fold: None for r in results for fold in (r.first, r.second) if fold})


def graphs_of(folds: Iterable[Fold]) -> list[Node]:
    return [node for fold in folds for node in (fold.mask, fold.value) if node]


def merged(results: Sequence[Result]) -> list[Result]:
    """The same results, with equal graphs made one, so that equal folds and results compare so."""
    roots = graphs_of(folds_of(results))
    first_equal = dict(zip(roots, _core.graphs(*_core.number(roots))[1], strict=True))

    def merge(fold: Fold) -> Fold:
        mask = fold.mask and first_equal[fold.mask]
        return fold._replace(value=first_equal[fold.value], mask=mask)

    return [r._replace(first=merge(r.first), second=r.second and merge(r.second)) for r in results]

"""What a program does with its values, and the rows that tell `_core.assemble` so.

The graphs here read no arrays: each leaf holds the position of its input in a run.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import DType
from gpured._ir.graph import Node, with_inputs

_MASK, _FOLD, _STORE = map(_core.OPCODES.index, ("MASK", "FOLD", "STORE"))
_REDUCER_IDS = {reducer.name: i for i, reducer in enumerate(_core.REDUCERS)}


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
        return _core.REDUCERS[_REDUCER_IDS[self.reducer]]

    @property
    def stored_words(self) -> int:
        return _core.stored_words(_REDUCER_IDS[self.reducer], _core.dtype_id(self.value.dtype))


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
    first_equal = dict(zip(roots, with_inputs(*_core.number(roots))[1], strict=True))

    def merge(fold: Fold) -> Fold:
        mask = fold.mask and first_equal[fold.mask]
        return fold._replace(value=first_equal[fold.value], mask=mask)

    return [r._replace(first=merge(r.first), second=r.second and merge(r.second)) for r in results]


def compile_stores(values: Sequence[Node], first: Sequence[Node] = ()) -> _core.Program:
    """The nodes of `first` are computed before anything is stored."""
    sinks = tuple([(_STORE, i) for i in range(len(values))])
    return _core.assemble((*first, *values), sinks, (), ())


def compile_folds(folds: Sequence[Fold], results: Iterable[Result] = ()) -> _core.Program:
    by_mask: dict[Node | None, list[int]] = {None: []}  # A mask cannot be lifted, only replaced.
    for index, fold in enumerate(folds):
        by_mask.setdefault(fold.mask, []).append(index)
    sinks: list[tuple[Node, tuple[int, int]]] = []
    for mask, indices in by_mask.items():
        if mask:
            sinks.append((mask, (_MASK, 0)))
        sinks += [(folds[i].value, (_FOLD, i)) for i in indices]

    def fold_row(f: Fold) -> Any:
        return _REDUCER_IDS[f.reducer], _core.dtype_id(f.value.dtype), f.least, f.skips_nan

    def result_row(r: Result) -> Any:
        kind, second = _core.RESULT_KINDS.index(r.kind), r.second and folds.index(r.second)
        return kind, _core.dtype_id(r.dtype), folds.index(r.first), second, r.parameter, r.initial

    roots, pairs = zip(*sinks, strict=True)
    rows = tuple(map(fold_row, folds)), tuple(map(result_row, results))
    return _core.assemble(roots, pairs, *rows)

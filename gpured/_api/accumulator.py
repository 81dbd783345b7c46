"""A reduction whose input comes in batches."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpured._base.dtypes import DType
from gpured._eval.terms import SCALAR, Shape
from gpured._ir.graph import Graft, Node, cast
from gpured._ir.statistics import Options
from gpured._memory.place import Place
from gpured._reduce import saved_states as _saved_states
from gpured._reduce.along import (
    Along,
    axis_index,
    check_arg_ops,
    check_identity,
    concluded,
    needed_results,
    pending_alarms,
)
from gpured._reduce.custom import CustomReduction
from gpured._reduce.ops import describe_one, op_names, values_for
from gpured._reduce.partials import Blank, Folds, Ordered, Partial, Span, kept
from gpured._trace.functions import device_name
from gpured._trace.tracing import Source, Traced, trace

if TYPE_CHECKING:
    from gpured._memory.interop import Data

VERSION = 1


class _Recipe:
    """How an op reduces values of some dtypes, with the values themselves left blank."""

    def __init__(self, op: Any, dtypes: tuple[DType, ...], is_tuple: bool) -> None:
        self.dtypes, self.is_tuple = dtypes, is_tuple
        self.gives_tuple = is_tuple if callable(op) else isinstance(op, tuple)
        self.reducer: Folds | Ordered
        blanks = tuple([Node("load", dtype, (), Blank(i)) for i, dtype in enumerate(dtypes)])
        if callable(op):
            self.reducer = Ordered(
                CustomReduction(op, Traced(blanks, SCALAR, is_tuple), None, None)
            )
            return
        names = op if isinstance(op, tuple) else (op,)
        # A node for each op keeps their states apart, so that what is saved does not depend on
        # which of them could be shared.
        values = map(copy.copy, values_for(len(names), blanks, is_tuple))
        self._statistics = list(map(describe_one, names, values, [Options()] * len(names)))
        alarms = [alarm for statistic in self._statistics for alarm in statistic.alarms]
        self.reducer = Folds(needed_results(self._statistics, alarms))

    def values(self, partial: Partial, shape: Shape, place: Place) -> list[Data]:
        outputs = self.reducer.finish(partial, shape, place)
        if isinstance(self.reducer, Ordered):
            return outputs
        for statistic in self._statistics:
            check_identity(statistic, partial.length)
        alarms = pending_alarms(self._statistics, partial.length, math.prod(shape), place.device)
        return concluded(self._statistics, alarms, self.reducer.results, outputs, place)


class _Progress(NamedTuple):
    """All that the batches so far have left. An update replaces it whole, or not at all."""

    recipe: _Recipe
    shape: Shape  # Of the batches joined; flattened, if all axes are reduced.
    partial: Partial
    model: Data  # An empty array like the first batch.


def _checked_axis(axis: Any) -> Any:
    if axis is None:
        return None
    if isinstance(axis, tuple) and not axis:
        raise ValueError("an Accumulator needs at least one axis to join its batches along")
    axes = axis if isinstance(axis, tuple) else (axis,)
    for one in axes:
        axis_index(one, 64)  # Refuses what no batch could have.
    return tuple(map(int, axes)) if isinstance(axis, tuple) else int(axis)


def _differ(a: Any, b: Any) -> bool:
    """Whether two maps or ops are known to differ. Two Python callables may mean the same."""
    return a != b and not all(callable(x) and not isinstance(x, np.ufunc) for x in (a, b))


class Accumulator:
    """A reduction whose input comes in batches, which it never holds.

    `result()` gives, within rounding, what `gr.mapreduce(f, op, ..., axis=axis)` would for all the
    batches joined along the first reduced axis. It pickles wherever `f` and `op` do.

    >>> stats = gr.Accumulator(("mean", "argmax"), axis=0)
    >>> stats.update(np.array([[1.0, 8.0], [2.0, 4.0]]))
    >>> stats.update(np.array([[6.0, 3.0]]))
    >>> stats.result()
    (array([3., 5.]), array([2, 0]))
    """

    __module__ = "gpured"

    def __init__(self, op: Any, axis: Any = None, *, f: Any = None) -> None:
        names = op_names(op)
        self._op = op if names is None else names if isinstance(op, tuple) else names[0]
        self._axis = _checked_axis(axis)
        check_arg_ops(names or (), axis)
        self._f = f if f is None else device_name(f) or f
        if not (f is None or isinstance(self._f, str) or callable(f)):
            raise TypeError(f"f must be a name in gr.functions or a callable, not {f!r}")
        self._progress: _Progress | None = None

    def update(self, *xs: Any) -> None:
        """Adds a batch: one array, or one for each argument of `f`."""
        traced = trace(Source(self._f, xs))
        shape, work = traced.frame.shape, traced.frame.place()
        axes = self._axes(shape)
        recipe = self._recipe_for(traced)
        values = list(map(cast, traced.values, recipe.dtypes))
        joined = (math.prod(shape),) if self._axis is None else shape
        self._check_fit(joined)
        reducer = recipe.reducer.grafted(Graft(lambda blank: values[blank.payload.number]))
        self._append(_Progress(recipe, joined, reducer.fold(shape, axes, work), work.model()))

    def merge(self, other: Accumulator) -> None:
        """Adds all of `other`'s batches after this one's, and leaves `other` as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not a {type(other).__name__}")
        if _differ(self._op, other._op) or _differ(self._f, other._f) or self._axis != other._axis:
            raise ValueError(f"{other!r} cannot be merged into {self!r}")
        if more := other._progress:
            self._check_dtypes(more.recipe.dtypes, more.recipe.is_tuple)
            self._check_fit(more.shape)
            self._append(more)

    def result(self) -> Any:
        """The reduction of the batches so far, as the kind of array that the first one was."""
        if not self._progress:
            raise ValueError(
                "the Accumulator has had no batch, so its result has no dtype or shape"
            )
        recipe, shape, partial, model = self._progress
        place = Place([model])
        values = map(place.wrap, recipe.values(partial, kept(shape, self._axes(shape)), place))
        return tuple(values) if recipe.gives_tuple else next(values)

    def _axes(self, shape: Shape) -> Shape:
        return tuple(sorted(Along(self._axis).axes(len(shape))))

    def _recipe_for(self, traced: Traced) -> _Recipe:
        dtypes = tuple([value.dtype for value in traced.values])
        if not self._progress:
            return _Recipe(self._op, dtypes, traced.is_tuple)
        recipe = self._progress.recipe
        # Joining the batches would widen this one. After a map, it would be too late to.
        if self._f is not None or not np.can_cast(dtypes[0], recipe.dtypes[0]):
            self._check_dtypes(dtypes, traced.is_tuple)
        return recipe

    def _check_dtypes(self, dtypes: tuple[DType, ...], is_tuple: bool) -> None:
        recipe = self._progress and self._progress.recipe
        if recipe and (dtypes, is_tuple) != (recipe.dtypes, recipe.is_tuple):
            new, old = (", ".join(map(str, each)) for each in (dtypes, recipe.dtypes))
            raise TypeError(f"values of {new} cannot follow those of {old}; cast with astype")

    def _check_fit(self, shape: Shape) -> None:
        if self._progress:
            old = self._progress.shape
            axis = self._axes(old)[:1]
            if len(shape) != len(old) or kept(shape, axis) != kept(old, axis):
                raise ValueError(f"shape {shape} cannot be joined to {old} along axis {axis[0]}")

    def _append(self, more: _Progress) -> None:
        if not self._progress:
            self._progress = more
            return
        recipe, shape, partial, model = self._progress
        place, length = Place([model]), more.partial.length
        later = more.partial.fetched(place)
        span = Span(partial.length, length, partial.length + length)
        merged = recipe.reducer.merge(partial, recipe.reducer.located(later, [span], place), place)
        axis = self._axes(shape)[0]
        joined = (*shape[:axis], shape[axis] + more.shape[axis], *shape[axis + 1 :])
        self._progress = _Progress(recipe, joined, merged, model)

    def __repr__(self) -> str:
        mapped = "" if self._f is None else f", f={self._f!r}"
        return f"Accumulator({self._op!r}, axis={self._axis}{mapped})"

    def __copy__(self) -> Accumulator:
        """States are never changed in place, so a copy can share them where they are."""
        twin = Accumulator(self._op, self._axis, f=self._f)
        twin._progress = self._progress
        return twin

    def __deepcopy__(self, memo: object) -> Accumulator:
        return copy.copy(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {"version": VERSION, "op": self._op, "axis": self._axis, "f": self._f}
        if self._progress:
            recipe, shape, partial, _ = self._progress
            state["dtypes"] = tuple([dtype.name for dtype in recipe.dtypes])
            state["is_tuple"] = recipe.is_tuple
            state["shape"] = shape
            state["arrays"] = _saved_states.save(recipe.reducer, partial)
        return state

    def __setstate__(self, state: Any) -> None:
        version = state.get("version") if isinstance(state, dict) else None
        if type(version) is int and version > VERSION:
            raise ValueError(
                f"this Accumulator was saved in format {version}, and this gpured reads up to "
                f"format {VERSION}; upgrade gpured"
            )
        try:
            restored = _restored(state)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the saved Accumulator is damaged: {error}") from error
        vars(self).update(vars(restored))


def _restored(state: Any) -> Accumulator:
    settings = {"version", "op", "axis", "f"}
    expect = _saved_states.expect
    expect(type(state) is dict, "it is not a dict")
    expect(
        state.keys() in (settings, settings | {"dtypes", "is_tuple", "shape", "arrays"}), "its keys"
    )
    expect(type(state["version"]) is int and state["version"] == VERSION, "its version")
    restored = Accumulator(state["op"], state["axis"], f=state["f"])
    if state.keys() == settings:
        return restored
    shape, is_tuple = _saved_states.read_shape(state["shape"]), state["is_tuple"]
    dtypes = _saved_states.read_dtypes(state["dtypes"])
    expect(type(is_tuple) is bool and (is_tuple or len(dtypes) == 1), "is_tuple")
    expect(restored._f is not None or not is_tuple, "is_tuple")
    expect(restored._axis is not None or len(shape) == 1, "its shape")
    recipe, axes = _Recipe(restored._op, dtypes, is_tuple), restored._axes(shape)
    length = math.prod([shape[axis] for axis in axes])
    partial = _saved_states.read(recipe.reducer, state["arrays"], kept(shape, axes), length)
    restored._progress = _Progress(recipe, shape, partial, np.empty(0))
    return restored

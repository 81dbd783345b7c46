"""A reduction whose input comes in batches."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured._api.public import takes_dim
from gpured._base.dtypes import DType
from gpured._core import SCALAR
from gpured._eval.terms import Shape
from gpured._ir.graph import Node, cast
from gpured._ir.statistics import Options
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce import saved_states
from gpured._reduce.axes import axes_of, axis_index, check_arg_ops
from gpured._reduce.custom import CustomOp
from gpured._reduce.ops import as_ddof, op_names, prepare_ops
from gpured._reduce.pieces import Partial, Span, in_pieces, kept
from gpured._trace.functions import device_name
from gpured._trace.tracing import Mapped, Traced, trace

VERSION = 1


class _TypedOp:
    """An op, for values of some dtypes."""

    def __init__(self, op: Any, dtypes: tuple[DType, ...], is_tuple: bool, ddof: float) -> None:
        self._op, self.dtypes, self.is_tuple = op, dtypes, is_tuple
        self._options = Options(ddof=ddof)
        self.gives_tuple = is_tuple if callable(op) else isinstance(op, tuple)
        blanks = tuple([Node("load", dtype, (), i) for i, dtype in enumerate(dtypes)])
        if callable(op):
            self._custom = CustomOp(op, Traced(blanks, SCALAR, is_tuple), Options())
        self.pieces = in_pieces(*self.prepare(blanks))

    def prepare(self, values: Sequence[Node]) -> Any:
        if callable(self._op):
            return self._custom.prepare(values, None)
        names = self._op if self.gives_tuple else (self._op,)
        # What is saved must not depend on which states the ops could share.
        traced = Traced(tuple(values), SCALAR, self.is_tuple)
        return prepare_ops(names, self.gives_tuple, traced, None, self._options, shares=False)


class _Progress(NamedTuple):
    """All that the batches so far have left. An update replaces it whole, or not at all."""

    op: _TypedOp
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
    batches joined along the first reduced axis. `ddof` is for the variances among the ops. It
    pickles wherever `f` and `op` do.

    >>> stats = gr.Accumulator(("mean", "argmax"), axis=0)
    >>> stats.update(np.array([[1.0, 8.0], [2.0, 4.0]]))
    >>> stats.update(np.array([[6.0, 3.0]]))
    >>> stats.result()
    (array([3., 5.]), array([2, 0]))
    """

    __module__ = "gpured"

    @takes_dim
    def __init__(self, op: Any, axis: Any = None, *, f: Any = None, ddof: float = 0) -> None:
        names = op_names(op)
        self._ddof = as_ddof(ddof, names)
        self._op = op if names is None else names if isinstance(op, tuple) else names[0]
        self._axis = _checked_axis(axis)
        check_arg_ops(names or (), axis)
        self._f = f if f is None else device_name(f) or f
        if not (f is None or isinstance(self._f, str) or callable(f)):
            raise TypeError(f"f must be a name in gr.functions or a callable, not {f!r}")
        self._progress: _Progress | None = None

    def update(self, *xs: Any) -> None:
        """Adds a batch: one array, or one for each argument of `f`."""
        traced = trace(Mapped(self._f, xs))
        shape, work = traced.frame.shape, Place(traced.frame)
        axes = self._axes(shape)
        op = self._typed_for(traced)
        joined = (math.prod(shape),) if self._axis is None else shape
        self._check_fit(joined)
        recipe, inputs = op.prepare(list(map(cast, traced.values, op.dtypes)))
        partial = in_pieces(recipe, inputs).fold(inputs, shape, axes, work)
        self._append(_Progress(op, joined, partial, work.empty_model()))

    def merge(self, other: Accumulator) -> None:
        """Adds all of `other`'s batches after this one's, and leaves `other` as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not a {type(other).__name__}")
        differ = _differ(self._op, other._op) or _differ(self._f, other._f)
        if differ or (self._axis, self._ddof) != (other._axis, other._ddof):
            raise ValueError(f"{other!r} cannot be merged into {self!r}")
        if more := other._progress:
            self._check_dtypes(more.op.dtypes, more.op.is_tuple)
            self._check_fit(more.shape)
            self._append(more)

    def result(self) -> Any:
        """The reduction of the batches so far, as the kind of array that the first one was."""
        if not self._progress:
            raise ValueError(
                "the Accumulator has had no batch, so its result has no dtype or shape"
            )
        op, shape, partial, model = self._progress
        place = Place.of(model)
        results = op.pieces.finish(partial, kept(shape, self._axes(shape)), place, sounds=True)
        return tuple(map(place.wrap, results)) if op.gives_tuple else place.wrap(results[0])

    def _axes(self, shape: Shape) -> Shape:
        return tuple(sorted(axes_of(self._axis, len(shape))))

    def _typed_for(self, traced: Traced) -> _TypedOp:
        dtypes = tuple([value.dtype for value in traced.values])
        if not self._progress:
            return _TypedOp(self._op, dtypes, traced.is_tuple, self._ddof)
        op = self._progress.op
        # Joining the batches would widen this one. After a map, it would be too late to.
        if self._f is not None or not np.can_cast(dtypes[0], op.dtypes[0]):
            self._check_dtypes(dtypes, traced.is_tuple)
        return op

    def _check_dtypes(self, dtypes: tuple[DType, ...], is_tuple: bool) -> None:
        op = self._progress and self._progress.op
        if op and (dtypes, is_tuple) != (op.dtypes, op.is_tuple):
            new, old = (", ".join(map(str, each)) for each in (dtypes, op.dtypes))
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
        op, shape, partial, model = self._progress
        place, length = Place.of(model), more.partial.length
        later = more.partial.fetched(place)
        span = Span(partial.length, length, partial.length + length)
        merged = op.pieces.merge(partial, op.pieces.located(later, [span], place), place)
        axis = self._axes(shape)[0]
        joined = (*shape[:axis], shape[axis] + more.shape[axis], *shape[axis + 1 :])
        self._progress = _Progress(op, joined, merged, model)

    def __repr__(self) -> str:
        mapped = "" if self._f is None else f", f={self._f!r}"
        ddof = f", ddof={self._ddof:g}" if self._ddof else ""
        return f"Accumulator({self._op!r}, axis={self._axis}{mapped}{ddof})"

    def __copy__(self) -> Accumulator:
        """States are never changed in place, so a copy can share them where they are."""
        twin = Accumulator(self._op, self._axis, f=self._f, ddof=self._ddof)
        twin._progress = self._progress
        return twin

    def __deepcopy__(self, memo: object) -> Accumulator:
        return copy.copy(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {"version": VERSION, "op": self._op, "axis": self._axis, "f": self._f}
        if self._ddof:
            state["ddof"] = self._ddof
        if self._progress:
            op, shape, partial, _ = self._progress
            state["dtypes"] = tuple([dtype.name for dtype in op.dtypes])
            state["is_tuple"] = op.is_tuple
            state["shape"] = shape
            state["arrays"] = saved_states.save(op.pieces, partial)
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
    expect = saved_states.expect
    expect(type(state) is dict, "it is not a dict")
    settings, ddof = (
        {"version", "op", "axis", "f"} | state.keys() & {"ddof"},
        state.get("ddof", 0.0),
    )
    expect(type(ddof) is float, "its ddof")
    expect(
        state.keys() in (settings, settings | {"dtypes", "is_tuple", "shape", "arrays"}), "its keys"
    )
    expect(type(state["version"]) is int and state["version"] == VERSION, "its version")
    restored = Accumulator(state["op"], state["axis"], f=state["f"], ddof=ddof)
    if state.keys() == settings:
        return restored
    shape, is_tuple = saved_states.read_shape(state["shape"]), state["is_tuple"]
    dtypes = saved_states.read_dtypes(state["dtypes"])
    expect(type(is_tuple) is bool and (is_tuple or len(dtypes) == 1), "is_tuple")
    expect(restored._f is not None or not is_tuple, "is_tuple")
    expect(restored._axis is not None or len(shape) == 1, "its shape")
    op, axes = _TypedOp(restored._op, dtypes, is_tuple, ddof), restored._axes(shape)
    length = math.prod([shape[axis] for axis in axes])
    partial = saved_states.read(op.pieces, state["arrays"], kept(shape, axes), length)
    restored._progress = _Progress(op, shape, partial, np.empty(0))
    return restored

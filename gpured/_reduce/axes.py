"""A reduction along axes, from its arguments to its results."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from gpured._base.dtypes import DType, is_integral, supported
from gpured._core import Frame
from gpured._eval.elementwise import as_destination, check_out_shape, deliver, writes_directly
from gpured._eval.recipe import Job, Recipe, run
from gpured._eval.shortcuts import lessons_of
from gpured._eval.terms import Shape, with_mask
from gpured._ir.statistics import NO_VALUE, Options
from gpured._memory.chunked import is_chunked
from gpured._memory.place import Place
from gpured._reduce.ops import for_each_op, op_names, prepare_ops
from gpured._trace.tracing import Traced

_DEFAULTS = Options()
_ARG_OPS = frozenset(("argmin", "argmax", "nanargmin", "nanargmax"))
# Without where=, these refuse the axis 0 or -1 of a scalar, which the others let pass.
_STRICT_OPS = frozenset(("mean", "average", "var", "std", "vector_norm"))
_STRICT_FOR_INTEGERS = _STRICT_OPS | {"nanvar", "nanstd", "nanmean"}


def axis_index(axis: Any, ndim: int) -> int:
    if type(axis) is not int:
        is_array = getattr(axis, "shape", ()) != ()
        if isinstance(axis, (bool, np.bool)) or is_array or not hasattr(axis, "__index__"):
            hint = ""
            if is_array:
                hint = "; to reduce several arrays, put a map first: gr.sum(np.multiply, x, y)"
            elif isinstance(axis, str) or callable(axis):
                hint = "; a map comes before its arrays, as in gr.sum('cos', x)"
            raise TypeError(f"an axis must be an integer, not {type(axis).__name__}{hint}")
        axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return int(axis % ndim)


def axes_of(axis: Any, ndim: int, lenient: bool = False) -> Shape:
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, tuple):
        if ndim == 0 and lenient and axis_index(axis, 1) == 0:
            return ()
        return (axis_index(axis, ndim),)
    axes = tuple([axis_index(a, ndim) for a in axis])
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return axes


def check_arg_ops(names: Sequence[str], axis: Any, has_mask: bool = False) -> None:
    if not _ARG_OPS.isdisjoint(names):
        if isinstance(axis, tuple):
            raise TypeError("argmin and argmax take one axis or None, not a tuple")
        if has_mask:
            raise TypeError("argmin and argmax take no where; mask in the map, with np.where")


class Call:
    """One call of a public reduction, with the keywords that all of them take."""

    __slots__ = ("device", "dims", "name", "progress", "taught")

    def __init__(
        self,
        name: str,
        dims: Any = None,
        device: Any = None,
        progress: Any = False,
        taught: list[Any] | None = None,
    ) -> None:
        self.name, self.dims, self.device, self.progress = name, dims, device, progress
        self.taught = taught  # Where to leave a lesson for the shortcut, if it wants one.

    def refuse_dims(self) -> None:
        if self.dims is not None:
            raise TypeError(f"{self.name}() takes no dims")

    def chosen(self, axis: Any) -> Any:
        if axis is not None and self.dims is not None:
            raise TypeError("dims is another name for axis; give only one of them")
        return self.dims if axis is None else axis

    def in_steps(self) -> Call:
        """For a function that makes several reductions, each with an axis of its own."""
        return Call(self.name, None, self.device, self.progress)

    def reduce(
        self,
        op: Any,
        traced: Traced,
        axis: Any,
        keepdims: Any = False,
        out: Any = None,
        where: Any = True,
        options: Options = _DEFAULTS,
        names: tuple[str, ...] | None = None,
    ) -> Any:
        """`names` are those of `op`, if they are known already or private."""
        names, axis = names or op_names(op), axis if self.dims is None else self.chosen(axis)
        frame, mask = with_mask(traced.frame, where)
        if names:
            check_arg_ops(names, axis, mask is not None)
        is_lenient = not frame.shape and (mask or _is_lenient(names, traced.values[0].dtype))
        axes = axes_of(axis, len(frame.shape), bool(is_lenient))
        keeps_dims = keepdims is not NO_VALUE and bool(keepdims)
        shape, length = _result_shape(frame.shape, axes, keeps_dims)
        is_tuple = isinstance(op, tuple) if names else traced.is_tuple
        place = None if is_chunked(frame) else Place(frame, self.device, self.progress)

        outs: Sequence[Any] = ()
        destinations: Sequence[Any] = ()
        if out is not None:
            if place is None:
                raise TypeError(
                    "the reduction of a Dask array is lazy and takes no out; use da.store"
                )
            outs = for_each_op(len(names or traced.values), out, "out") if is_tuple else [out]
            destinations = [
                x if x is None else check_out_shape(as_destination(x), shape) for x in outs
            ]
            dtypes = [x if x is None else supported(x.dtype) for x in destinations]
            options = options._replace(out=tuple(dtypes))
        if names:
            warns = place is None or place.device == "cpu"
            recipe, inputs = prepare_ops(names, is_tuple, traced, mask, options, warns=warns)
        else:
            from gpured._reduce.custom import CustomOp  # It would slow `import gpured`.

            recipe, inputs = CustomOp(op, traced, options).prepare(
                traced.values, mask, is_empty=length == 0
            )
        # A cast from complex has to warn on every call.
        is_cast = options.dtype is not None and any(x.dtype.kind == "c" for x in traced.values)
        if is_cast or (is_tuple and outs):
            self.taught = None

        if place is None:
            from gpured._reduce.dask import reduce_chunks  # Dask is slow to import.

            results = reduce_chunks(recipe, inputs, frame, axes, keeps_dims, self.device)
        else:
            job = Job(frame.shape, axes, shape, place, length)
            results = self._run(recipe, inputs, job, frame, destinations, is_tuple)
            results = [place.wrap(r) if x is None else x for r, x in zip_longest(results, outs)]
        return tuple(results) if is_tuple else results[0]

    def _run(
        self,
        recipe: Recipe,
        inputs: list[Any],
        job: Job,
        frame: Frame,
        outs: Sequence[Any],
        is_tuple: bool,
    ) -> list[Any]:
        """The results, which have been delivered to any `outs`."""
        place = job.place
        if place.is_mixed:  # These would slow `import gpured`.
            from gpured._reduce.streaming import stream, streams
        if place.is_mixed and streams(inputs, job, self.progress):
            home = Place(frame)  # The results may not fit the GPU either.
            # A later piece's checks would come after an earlier one's results.
            is_direct = len(recipe.passes) == 1 and writes_directly(recipe, inputs, outs, home)
            results = stream(recipe, inputs, job, outs if is_direct else (), home, self.progress)
        else:
            is_direct = not outs or writes_directly(recipe, inputs, outs, place)
            results = run(recipe, inputs, job, outs if is_direct else ())
        if outs:
            deliver(results, outs)
        if self.taught is not None and is_direct and not place.is_mixed:
            self.taught += lessons_of(recipe, inputs, job, outs[0] if outs else None, is_tuple)
        return results


def _is_lenient(names: Sequence[str] | None, dtype: DType) -> bool:
    strict = _STRICT_FOR_INTEGERS if is_integral(dtype) else _STRICT_OPS
    return strict.isdisjoint(names or ())


def _result_shape(shape: Shape, axes: Shape, keeps_dims: bool) -> tuple[Shape, int]:
    """The shape of the results, and the number of elements that each is made from."""
    extents, length = [], 1
    for axis, extent in enumerate(shape):
        if axis not in axes:
            extents.append(extent)
        else:
            length *= extent
            extents += [1] * keeps_dims
    return tuple(extents), length

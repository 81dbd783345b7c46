"""A reduction along axes, from its arguments to its results."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured._base.dtypes import is_integral, supported
from gpured._eval.elementwise import as_destination, deliver, writes_directly
from gpured._eval.recipe import Job, run
from gpured._eval.shortcuts import lesson_of
from gpured._eval.terms import Shape, with_mask
from gpured._ir.statistics import NO_VALUE, Options
from gpured._reduce.custom import CustomOp
from gpured._reduce.ops import for_each_op, op_names, prepare_ops
from gpured._reduce.streaming import stream, streams
from gpured._trace.tracing import Traced

_DEFAULTS = Options()
_ARG_OPS = frozenset(("argmin", "argmax", "nanargmin", "nanargmax"))
# Without where=, these refuse the axis 0 or -1 of a scalar, which the others let pass.
_STRICT_OPS = frozenset(("mean", "average", "var", "std", "vector_norm"))
_STRICT_FOR_INTEGERS = _STRICT_OPS | {"nanvar", "nanstd", "nanmean"}


def axis_index(axis: Any, ndim: int) -> int:
    if type(axis) is not int:
        if isinstance(axis, str) or callable(axis):
            raise TypeError(
                f"an axis must be an integer, not {axis!r}; a map comes before its arrays, "
                "as in gr.sum('cos', x)"
            )
        if isinstance(axis, (bool, np.bool, list)) or getattr(axis, "shape", ()) != ():
            raise TypeError(
                f"axis must be an integer or a tuple of them, not {type(axis).__name__}; "
                "to reduce several arrays, put a map first, as in gr.sum(np.multiply, x, y)"
            )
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
        """`names` are those of `op`, where it is private."""
        names, axis = names or op_names(op), self.chosen(axis)
        frame, mask = with_mask(traced.frame, where)
        shape, lenient = frame.shape, True
        if names:
            check_arg_ops(names, axis, mask is not None)
            if not shape and mask is None:
                strict = (
                    _STRICT_FOR_INTEGERS if is_integral(traced.values[0].dtype) else _STRICT_OPS
                )
                lenient = strict.isdisjoint(names)
        axes = axes_of(axis, len(shape), lenient)
        keeps_dims = keepdims is not NO_VALUE and bool(keepdims)
        result_shape = tuple(
            [1 if i in axes else n for i, n in enumerate(shape) if keeps_dims or i not in axes]
        )
        length = math.prod([shape[axis] for axis in axes])
        is_tuple = isinstance(op, tuple) if names else traced.is_tuple
        count = len(names or traced.values)
        if frame.is_chunked:
            if out is not None:
                raise TypeError(
                    "the reduction of a Dask array is lazy and takes no out; use da.store"
                )
            work = None
        else:
            work = frame.place(self.device)

        outs: Sequence[Any] = ()
        destinations: list[Any] = []
        if out is not None:
            outs = for_each_op(count, out, "out") if is_tuple else [out]
            destinations = [x if x is None else _destination(x, result_shape) for x in outs]
            dtypes = tuple([x if x is None else supported(x.dtype) for x in destinations])
            options = options._replace(out=dtypes)
        if names:
            options = options._replace(mask=mask) if mask else options
            warns = work is None or work.device == "cpu"
            recipe, inputs = prepare_ops(names, is_tuple, traced, options, None, warns)
        else:
            recipe, inputs = CustomOp(op, traced, options).prepare(traced.values, mask, length == 0)

        if work is None:
            from gpured._reduce.dask import reduce_chunks  # Dask is slow to import.

            lazy = reduce_chunks(recipe, inputs, frame, axes, keeps_dims, self.device)
            return tuple(lazy) if is_tuple else lazy[0]
        job = Job(shape, axes, result_shape, work, length)
        is_streamed = work.is_mixed and streams(inputs, job, self.progress)
        home = frame.place() if is_streamed else work  # Results may not fit the GPU either.
        # A later piece's checks would come after an earlier one's results.
        is_direct = bool(outs) and not (is_streamed and len(recipe.passes) > 1)
        is_direct = is_direct and writes_directly(recipe, inputs, destinations, home)
        given = destinations if is_direct else ()
        if is_streamed:
            results = stream(recipe, inputs, job, given, home, self.progress)
        else:
            results = run(recipe, inputs, job, given)

        # A cast from complex has to warn each time.
        may_warn = options.dtype is not None and traced.values[0].dtype.kind == "c"
        if self.taught is not None and not (work.is_mixed or may_warn) and is_direct == bool(outs):
            lesson = None if is_tuple else lesson_of(recipe, inputs, work.model, out)
            if lesson:
                bits = sum(1 << axis for axis in axes)
                self.taught.append(lesson._replace(axes=bits, keeps_dims=keeps_dims))
        if not outs:
            return tuple(map(work.wrap, results)) if is_tuple else work.wrap(results[0])
        deliver(results, destinations)
        returned = [work.wrap(r) if x is None else x for r, x in zip(results, outs, strict=True)]
        return tuple(returned) if is_tuple else returned[0]


def _destination(out: Any, shape: Shape) -> Any:
    destination = as_destination(out)
    if destination.shape != shape:
        raise ValueError(f"out has shape {destination.shape}, but the result has {shape}")
    return destination

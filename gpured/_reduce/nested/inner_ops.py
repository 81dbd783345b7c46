"""Recording an inner reduction, and the recipe that gives its results."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured._base.dtypes import DType
from gpured._core import SCALAR, Frame
from gpured._eval.recipe import Recipe
from gpured._eval.terms import Shape, Term, indexed, known_shape, transposed
from gpured._ir.graph import Node, load, substituted
from gpured._ir.lowering import call
from gpured._ir.statistics import OPS, Options
from gpured._memory.inner import Inner, InnerOp, Reduction
from gpured._memory.place import Place
from gpured._reduce.custom import CustomOp
from gpured._reduce.nested.pairwise import is_named
from gpured._reduce.ops import VARIANCES, prepare_ops
from gpured._reduce.pieces import kept
from gpured._trace.functions import device_name
from gpured._trace.tracing import Placeholder, Traced

_MOST_TOGETHER = 8  # Ops, whose folds then fit in one program.


def custom_op(op: Any, node: Node) -> InnerOp:
    """A callable is traced now, as a map would be."""
    if name := device_name(op):
        return InnerOp(name)
    joined = CustomOp(op, Traced((node,), SCALAR), Options()).graphs[2]
    return InnerOp(substituted([joined], lambda argument: argument.side)[0])


def _replayed(joined: Node, *sides: Placeholder) -> Placeholder:
    return Placeholder(substituted([joined], lambda side: sides[side]._node)[0], SCALAR)


def prepare_inner(
    op: InnerOp, node: Node, length: int, warns: bool = False
) -> tuple[Recipe, list[Any]]:
    """The recipe that reduces `length` elements of a graph for each result, and its inputs."""
    how, traced, options = op.how, Traced((node,), SCALAR), Options(op.dtype, ddof=op.ddof)
    if isinstance(how, str) and how in OPS:
        return prepare_ops((how,), False, traced, None, options, warns=warns)
    join = getattr(np, how) if isinstance(how, str) else functools.partial(_replayed, how)
    return CustomOp(join, traced, options).prepare([node], None, is_empty=length == 0)


def prepare_together(
    ops: Sequence[InnerOp], node: Node, place: Place
) -> tuple[Recipe, list[Any]] | None:
    """The recipe of a tuple of ops, if those can share their keywords."""
    names = tuple([op.how for op in ops if isinstance(op.how, str) and op.how in OPS])
    ddofs = {op.ddof for op in ops if op.how in VARIANCES}
    has_dtype = any(op.dtype is not None for op in ops)
    if not len(ops) == len(names) <= _MOST_TOGETHER or len(ddofs) > 1 or has_dtype:
        return None
    traced, options = Traced((node,), SCALAR), Options(ddof=max(ddofs, default=0.0))
    return prepare_ops(names, True, traced, None, options, warns=place.device == "cpu")


def _checked_dtype(recipe: Recipe, length: int, shape: Shape) -> DType:
    """Raises what the shapes alone decide. Warnings wait until there is something to compute."""
    for alarm in recipe.by_length:
        if alarm.is_error and length <= alarm.most and (alarm.witness is None or 0 not in shape):
            alarm.sound()
    return recipe.dtypes[recipe.results[0]]


def reduced(op: InnerOp, term: Term, axes: Shape, keeps_dims: bool) -> Term:
    """A term that stands for the results of `op` along some axes, which are in order."""
    whole = known_shape(term[1])
    shape, extents = kept(whole, axes), tuple([whole[axis] for axis in axes])
    order = (*kept(range(len(whole)), axes), *axes)
    node = term[0] if order == tuple(range(len(whole))) else transposed(term, [order])[0]
    recipe, _ = prepare_inner(op, node, math.prod(extents))
    dtype = _checked_dtype(recipe, math.prod(extents), shape)
    may_fail = any(step.alarm for step in recipe.passes)
    result = load(Inner.of(Reduction(op, node, shape, extents, dtype, may_fail)))
    if op.how == "mean":  # As a sum, it may have a named loop.
        total = Inner.of(Reduction(op._replace(how="sum"), node, shape, extents, dtype, may_fail))
        result = call("divide", load(total), math.prod(extents)) if is_named(total) else result
    frame: Frame = term[1].reshaped(shape)
    if not keeps_dims:
        return result, frame
    return indexed(
        (result, frame), tuple([None if a in axes else slice(None) for a in sorted(order)])
    )

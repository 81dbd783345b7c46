"""Storing a graph's elements, and delivering any recipe's results to the user's own arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._base.dtypes import supported
from gpured._core import SCALAR, Frame
from gpured._eval.bounds import check_gathers
from gpured._eval.recipe import Job, Recipe, prepare, recipe_for, run
from gpured._eval.terms import WEAK_SCALARS, Shape, Symbolic, Term, as_term, has_dtype, indexed
from gpured._ir.graph import Node, astype, constant, has_inner, load, substituted
from gpured._memory.inner import Inner, reductions_under
from gpured._memory.interop import Data, adopt, as_data, is_array
from gpured._memory.place import Place


def _write_store(recipe: Recipe, settings: None, roots: list[Node]) -> list[Node]:
    recipe.check_exponents(roots)
    if recipe.unfinished:
        return []
    return recipe.add_main(_core.compile_stores(roots), [(roots[0].dtype, ())])


def storing(node: Node) -> tuple[Recipe, list[Any]]:
    return prepare(_write_store, None, (node,))


def evaluate(node: Node, shape: Shape, place: Place) -> Data:
    return run(*storing(node), Job(shape, (), shape, place, None))[0]


def compute(node: Node, frame: Frame) -> Any:
    """A term's elements, as the kind of array that its operands are."""
    place = Place(frame)
    return place.wrap(evaluate(node, frame.shape, place))


def on_host(x: Any) -> np.ndarray[Any, Any]:
    """Something small, wherever it lies."""
    if type(x) is np.ndarray:
        return x
    if type(x) in (list, tuple) and {int, float}.issuperset(map(type, x)):
        return np.array(x)
    data = adopt(compute(*x._as_input()) if isinstance(x, Symbolic) else x, may_download=True)
    return data if isinstance(data, np.ndarray) else _core.asnumpy(data)


def with_small_inners_stored(node: Node, place: Place) -> Node:
    """For a graph that several passes will read, each of which would work those out again."""

    def replace(x: Any) -> Any:
        return load(place.fetch(x)) if type(x) is Inner and x.is_small else x

    return substituted([node], replace)[0] if has_inner(node) else node


def as_program(node: Node, shape: Shape, place: Place) -> tuple[_core.Program, list[Any]]:
    """A program that stores `node`, and its inputs, for a job that runs it as it goes."""
    recipe, inputs = storing(node)
    if recipe.is_nested:  # Such a job takes its elements all at once.
        recipe, inputs = storing(node := load(evaluate(node, shape, place)))
    if recipe.gathers:
        check_gathers([node], shape, place)
    if len(recipe.passes) > 1:
        run(recipe_for(*recipe.key, True), inputs, Job(shape, (), shape, place, None))
    return recipe.passes[-1].program, list(map(place.fetch, inputs))


def as_destination(out: Any) -> Data:
    """Checks an `out=`, before any work is done."""
    if not is_array(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    data = as_data(out)
    supported(data.dtype)
    _core.check_writable(data)
    return data


def check_out_shape(destination: Data, shape: Shape) -> Data:
    if destination.shape != shape:
        raise ValueError(f"out has shape {destination.shape}, but the result has {shape}")
    return destination


def writes_directly(recipe: Recipe, inputs: Sequence[Any], outs: Sequence[Any], at: Place) -> bool:
    """Whether running straight into `outs` is as good as copying the results there afterwards."""
    if recipe.may_fail_late:
        return False
    arrays = [x for x in inputs if hasattr(x, "device")]
    for base in reductions_under(inputs) if recipe.is_nested else ():
        read = [x for x in base.operands if hasattr(x, "device")]
        if base.may_fail or any(
            _core.may_overlap(out, x) for out in outs if out is not None for x in read
        ):
            return False
    for position, out in zip(recipe.results, outs, strict=False):
        if out is None:
            continue
        if out.dtype != recipe.dtypes[position] or not _core.is_addressable(out, at.device):
            return False
        # A store may write the very elements that it reads.
        if any(_core.may_overlap(out, x, not recipe.folds) for x in arrays):
            return False
        arrays.append(out)
    return True


def deliver(results: Sequence[Data], outs: Sequence[Data | None]) -> None:
    """Casts each result into its out, if it has one."""
    pairs = [(out, x) for out, x in zip(outs, results, strict=True) if out is not None]
    # A cast can warn, and a warning can be an error, so all of them come before any write.
    nodes = [astype(load(x), supported(out.dtype)) for out, x in pairs]
    for (out, x), node in zip(pairs, nodes, strict=True):
        if node.op != "load":
            store(out, node, Frame(x.shape, (x,)))
        elif x is not out:
            _core.transfer(out, x)


def store(destination: Data, node: Node, frame: Frame) -> None:
    """Casts and broadcasts a term into `destination`, as if it had been computed first."""
    shape = destination.shape
    place = Place(Frame(shape, (destination,)).enclose(frame, "an input"))
    recipe, inputs = storing(astype(node, supported(destination.dtype)))
    job = Job(shape, (), shape, place, None)
    if writes_directly(recipe, inputs, [destination], place):
        run(recipe, inputs, job, [destination])
    else:
        _core.transfer(destination, run(recipe, inputs, job)[0])


def assigned_term(source: Any, destination: Data) -> Term:
    if type(source) in WEAK_SCALARS:
        return constant(source, supported(destination.dtype)), SCALAR
    if type(source) is np.ndarray and _core.dtype_id(source.dtype) < 0:
        source = source.astype(destination.dtype)  # Objects, say, as pandas gives them.
    if has_dtype(source):
        return as_term(source)
    # Python values convert straight to the dtype, so that 300 is an error for an int8.
    with np.errstate(all="ignore"):
        values = as_data(source, supported(destination.dtype))
    return as_term(values) if values.ndim else (constant(values, values.dtype), SCALAR)


def fitted(term: Term, ndim: int) -> Term:
    """An assignment drops the leading axes of length 1 that its destination lacks."""
    shape = term[1].shape
    surplus = len(shape) - ndim
    if surplus > 0 and shape[:surplus] == (1,) * surplus:
        return indexed(term, (0,) * surplus)
    return term


def assign(destination: Data, source: Any) -> None:
    """`destination[...] = source`, for a scalar, a sequence, an Expr or an array on any device."""
    as_destination(destination)
    node, frame = fitted(assigned_term(source, destination), destination.ndim)
    data = node.payload
    if (
        node.op == "load"
        and data.device not in (destination.device, "dask")
        and data.shape == frame.shape == destination.shape
        and data.dtype == destination.dtype
    ):
        _core.transfer(destination, data)  # A program would need a second copy on the GPU.
    else:
        store(destination, node, frame)

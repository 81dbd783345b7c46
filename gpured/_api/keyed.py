"""Reductions by runs of keys, by segments and by groups: each call's own kind of key."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import INT32, INT64, DType
from gpured._base.layout import Layout
from gpured._eval.elementwise import evaluate, is_direct
from gpured._eval.execution import bind_operands, check_exponents
from gpured._eval.terms import Term, as_term
from gpured._ir.compiler import Fold, Result, compile_store
from gpured._ir.graph import Node, cast, load, with_payloads
from gpured._ir.lowering import call
from gpured._ir.statistics import NO_VALUE
from gpured._memory.transfer import asnumpy
from gpured._reduce.keyed_recipe import reduced
from gpured._reduce.keyed_values import KeyedValues, as_terms, stored

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place

_LARGEST_INT32, _LARGEST_INT64 = 2**31 - 1, 2**63 - 1


def _check_vector(term: Term, name: str, n_rows: int | None = None) -> None:
    shape = term.frame.shape
    if len(shape) != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {shape}")
    if n_rows not in (None, shape[0]):
        raise ValueError(f"there are {shape[0]} {name} for {n_rows} values along the axis")


def _as_positions(term: Term, name: str, is_small: bool = True) -> Node:
    """Offsets or labels as int32 or int64. One that is too large for that stays out of range."""
    node, dtype = term.node, term.node.dtype
    if dtype.kind not in "iu" and term.frame.shape[0] > 0:  # An empty list is float64.
        raise TypeError(f"{name} must be integers, not {dtype}; convert them with astype")
    if dtype.kind == "u" and dtype.itemsize == 8:
        node = call("minimum", node, _LARGEST_INT64)
    return cast(node, INT32 if is_small and (dtype == INT32 or dtype.itemsize < 4) else INT64)


def _indexed(term: Term, key: Any) -> Term:
    return term.viewed(lambda layout: _layout.index(layout, key))


def _element(term: Term, position: int, place: Place) -> int:
    return int(asnumpy(evaluate(_indexed(term, position).node, (), place)))


@functools.cache
def _copying_program(dtype: DType) -> _core.Program:
    return compile_store(Node("load", dtype, ())).program


def _row_program(node: Node, n_rows: int, place: Place) -> tuple[_core.Program, list[Any]]:
    if node.op == "load" and not isinstance(node.payload, Layout):
        return _copying_program(node.dtype), [node.payload]
    compiled = compile_store(node)
    check_exponents(compiled, (n_rows,), place)
    return compiled.program, bind_operands(compiled, (n_rows,), place)


def _fetched(term: Term, place: Place) -> Term:
    """The term with its arrays at `place`, so that its views are not each uploaded."""
    if all(anchor.device == place.device for anchor in term.frame.anchors):
        return term
    node = with_payloads(term.node, lambda x: x if isinstance(x, Layout) else place.fetch(x))
    return term._replace(node=node)


@functools.cache
def _comparing_program(dtype: DType) -> _core.Program:
    return compile_store(call("not_equal", *(load(np.empty(n, dtype)) for n in (1, 2)))).program


def _changes_program(keys: list[Term], place: Place) -> tuple[_core.Program, list[Any]]:
    """Stores, for each row but the first, whether it starts a run."""
    n_rows = keys[0].frame.shape[0]
    array = stored(keys[0])
    if len(keys) == 1 and array is not None:
        return _comparing_program(keys[0].node.dtype), [array[1:], array[:-1]]
    changes = [
        call("not_equal", _indexed(key, np.s_[1:]).node, _indexed(key, np.s_[:-1]).node)
        for key in keys
    ]
    change = functools.reduce(functools.partial(call, "logical_or"), changes)
    return _row_program(change, max(n_rows - 1, 0), place)


class _Runs:
    """Where the runs of some keys begin. Finding them waits for the device."""

    def __init__(self, keys: list[Term], wants_keys: bool, place: Place) -> None:
        self._n_rows, self._place = keys[0].frame.shape[0], place
        program, operands = _changes_program(keys, place)
        self.marks, self.count = _core.find_runs(
            program, operands, self._n_rows, wants_keys, place.device
        )

    def _take(self, operand: Any, extra: int = 0) -> Data:
        if isinstance(operand, Layout):
            dtype = INT64
            operand = (operand.offset, _layout.broadcast(operand, (self._n_rows,)).strides)
        else:
            dtype = operand.dtype if operand.dtype.isnative else operand.dtype.newbyteorder("=")
        heads = self._place.empty((self.count + extra,), dtype)
        _core.take_heads(self.marks, operand, heads, self._place.device)
        return heads

    def heads(self, key: Node) -> Data:
        """The first key of each run. A lazy key is computed from its operands' elements there."""
        if key.op == "load":
            return self._take(key.payload)
        return evaluate(with_payloads(key, self._take), (self.count,), self._place)

    def offsets(self) -> Data:
        return self._take(Layout(0, (self._n_rows,), (1,)), extra=1)


def reduce_by_key(
    keys: Any,
    values: Any,
    op: Any = "add",
    *,
    return_keys: bool = True,
    axis: SupportsIndex = 0,
    where: Any = True,
    initial: Any = NO_VALUE,
    fill_value: Any = NO_VALUE,
    dtype: Any = None,
    device: str | None = None,
) -> Any:
    """Reduces each run of equal consecutive keys, and returns `(run_keys, results)`.

    `keys` is a 1-d array or a tuple of them, and each NaN key is its own run. With
    `return_keys=False` only the results are returned. `where` drops values and never splits a run.
    A run that it empties gives `fill_value`, else `initial`, else what `op` gives for no elements.

    >>> gr.reduce_by_key([7, 7, 2, 7], [1.0, 2.0, 3.0, 4.0])
    (array([7, 2, 7]), array([3., 3., 4.]))
    """
    terms, is_tuple = as_terms(keys)
    job = KeyedValues("run", terms, values, op, axis, where, initial, fill_value, dtype, device)
    for term in terms:
        _check_vector(term, "keys", job.n_rows)
    place = job.place
    terms = [_fetched(term, place) for term in terms]
    runs = _Runs(terms, return_keys, place)
    heads = [runs.heads(term.node) for term in terms] if return_keys else []
    if job.is_custom:
        results = job.reduce_in_order(runs.offsets())
    else:
        outputs = job.allocate(runs.count)
        _core.reduce_runs(job.arguments(outputs), runs.marks, place.device)
        results = job.deliver(outputs)
    if not return_keys:
        return results
    run_keys = tuple(map(place.wrap, heads))
    return run_keys if is_tuple else run_keys[0], results


def _refuse_offset(offsets: Term, bad: int | None, job: KeyedValues) -> None:
    if bad is None:
        return
    offset = _element(offsets, bad, job.place)
    if not 0 <= offset <= job.n_rows:
        raise ValueError(f"offsets[{bad}] is {offset}, outside the values: 0 to {job.n_rows}")
    previous = _element(offsets, bad - 1, job.place)
    raise ValueError(f"offsets[{bad}] is {offset}, after {previous}; offsets must not fall")


def reduce_by_segment(
    offsets: Any,
    values: Any,
    op: Any = "add",
    *,
    axis: SupportsIndex = 0,
    where: Any = True,
    initial: Any = NO_VALUE,
    fill_value: Any = NO_VALUE,
    dtype: Any = None,
    device: str | None = None,
) -> Any:
    """Reduces `values[offsets[i]:offsets[i + 1]]` along `axis`, for each `i`.

    An empty segment gives `fill_value`, else `initial`, else what `op` gives for no elements.

    >>> gr.reduce_by_segment([0, 2, 2, 5], [1, 2, 3, 4, 5], "max", fill_value=-1)
    array([ 2, -1,  5])
    """
    term = as_term(offsets)
    job = KeyedValues(
        "segment", [term], values, op, axis, where, initial, fill_value, dtype, device
    )
    _check_vector(term, "offsets")
    (count,), place = term.frame.shape, job.place
    if count == 0:
        raise ValueError("offsets cannot be empty: there is one more than there are segments")
    node = _as_positions(term, "offsets")
    array = stored(Term(node, term.frame))
    if job.is_custom or array is None or not is_direct(array, place):
        array = evaluate(cast(node, INT64), (count,), place)
    if job.is_custom:
        _refuse_offset(term, _core.check_offsets(array, job.n_rows, place.device)[0], job)
        return job.reduce_in_order(array)
    outputs = job.allocate(count - 1)
    bad, empty = _core.reduce_segments(job.arguments(outputs), array, place.device)
    _refuse_offset(term, bad, job)
    return job.deliver(outputs, None if empty is None else array)


def _size_for(labels: Term, size: SupportsIndex | None, place: Place) -> int:
    if size is None:
        if labels.frame.shape == (0,):
            return 0
        node = _as_positions(labels, "labels")
        largest = Result("VALUE", INT64, Fold("extreme", node))
        size = max(int(reduced(largest, labels.frame.shape, place)), -1) + 1
    if not 0 <= (count := operator.index(size)) <= _LARGEST_INT64:
        raise ValueError(f"size must be from 0 to 2**63 - 1, not {count}")
    return count


def reduce_by_group(
    labels: Any,
    values: Any,
    op: Any = "add",
    *,
    size: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
    where: Any = True,
    initial: Any = NO_VALUE,
    fill_value: Any = NO_VALUE,
    dtype: Any = None,
    device: str | None = None,
) -> Any:
    """Reduces the values that share each label from 0 to `size - 1`, wherever they lie.

    Label -1 drops its value, and `size` defaults to the largest label plus one. An empty group
    gives `fill_value`, else `initial`, else what `op` gives for no elements. On a GPU, floats are
    accumulated in float64 in any order, so the last bits may vary.

    >>> gr.reduce_by_group([1, 0, 1, -1], [1.0, 2.0, 4.0, 8.0], "mean")
    array([2. , 2.5])
    """
    term = as_term(labels)
    job = KeyedValues("group", [term], values, op, axis, where, initial, fill_value, dtype, device)
    if job.is_custom:
        raise TypeError(
            "reduce_by_group takes no custom op, as it combines values in no fixed order; "
            "sort by label and use reduce_by_key"
        )
    _check_vector(term, "labels", job.n_rows)
    place = job.place
    term = _fetched(term, place)
    count = _size_for(term, size, place)
    node = _as_positions(term, "labels", is_small=count <= _LARGEST_INT32)
    program, operands = _row_program(node, job.n_rows, place)
    outputs = job.allocate(count)
    bad, _ = _core.reduce_groups(job.arguments(outputs), program, operands, count, place.device)
    if bad is not None:
        raise ValueError(
            f"labels[{bad}] is {_element(term, bad, place)}; with size={count} a label must be "
            "at least 0 and less than size, or -1 to drop its value"
        )
    return job.deliver(outputs)

"""Reductions by runs of keys, by segments and by groups: each call's own kind of key."""

from __future__ import annotations

import functools
import operator
from typing import Any, SupportsIndex

import numpy as np

from gpured import _core
from gpured._api.public import takes_dim
from gpured._base.dtypes import BOOL, INT32, INT64, UnsupportedInputError, requested
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._eval.recipe import Job, run
from gpured._eval.runs import Runs
from gpured._eval.terms import Term, as_term, indexed
from gpured._ir.graph import Node, cast
from gpured._ir.lowering import call
from gpured._ir.statistics import NO_VALUE, Options
from gpured._memory.interop import as_data
from gpured._memory.place import Place
from gpured._reduce.by_rows import Values, stored
from gpured._reduce.keyed import KeyedCall, is_several
from gpured._reduce.ops import prepare_ops
from gpured._reduce.parts import Consecutive, Groups, Parts, Segments, fetched, numbered
from gpured._trace.tracing import Traced

_LARGEST_INT32, _LARGEST_INT64 = 2**31 - 1, 2**63 - 1


def _check_vector(frame: Frame, name: str, n_rows: int | None = None) -> None:
    if len(frame.shape) != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {frame.shape}")
    if n_rows not in (None, frame.shape[0]):
        raise ValueError(f"there are {frame.shape[0]} {name} for {n_rows} values along the axis")


def _as_positions(node: Node, frame: Frame, name: str, is_small: bool = True) -> Node:
    """Offsets or labels as int32 or int64. One that is too large for that stays out of range."""
    dtype = node.dtype
    if dtype.kind not in "iu" and frame.shape[0] > 0:  # An empty list is float64.
        raise TypeError(f"{name} must be integers, not {dtype}; convert them with astype")
    if dtype.kind == "u" and dtype.itemsize == 8:
        node = call("minimum", node, _LARGEST_INT64)
    return cast(node, INT32 if is_small and (dtype == INT32 or dtype.itemsize < 4) else INT64)


def _element(term: Term, position: int, place: Place) -> int:
    return int(evaluate(indexed(term, position)[0], (), place).item())


def _as_key(given: Any, is_consecutive: bool = True) -> tuple[Term, Any]:
    """A key's term. For dates, strings and other dtypes that only NumPy has, the keys come with a
    stand-in: a bool which flips where the key changes, or each one's place among the distinct."""
    try:
        return as_term(given), None
    except UnsupportedInputError:
        keys: Any = as_data(given)
    _check_vector(Frame(keys.shape), "keys")
    if not is_consecutive:
        return as_term(np.unique(keys, return_inverse=True)[1]), keys
    changes = np.zeros(keys.shape, bool)
    changes[1:] = keys[1:] != keys[:-1]
    return as_term(np.logical_xor.accumulate(changes)), keys


def _length_of(frame: Frame, name: str) -> int:
    _check_vector(frame, name)
    return frame.shape[0]


def _in_runs(
    keyed: KeyedCall, keys: list[Node], originals: Any, wants_keys: bool
) -> tuple[Parts, list[Any]]:
    """The parts, and if wanted, the keys of each."""
    runs = Runs(keys, keyed.n_rows, wants_keys, keyed.place)
    return Consecutive(runs, keyed.n_rows, keyed.place), [
        runs.heads(key) if original is None else original[_core.asnumpy(runs.offsets())[:-1]]
        for key, original in zip(keys, originals, strict=True)
        if wants_keys
    ]


def _in_groups(
    keyed: KeyedCall, keys: list[Node], originals: Any, wants_keys: bool
) -> tuple[Parts, list[Any]]:
    """The same, for keys in any order."""
    place, n_rows = keyed.place, keyed.n_rows
    labels, firsts = numbered(keys, n_rows, place)
    at_firsts = functools.partial(Values((n_rows,), 0, place).at, rows=stored(firsts))
    heads = [
        evaluate(at_firsts(key), firsts.shape, place)
        if original is None
        else original[_core.asnumpy(firsts)]
        for key, original in zip(keys, originals, strict=True)
        if wants_keys
    ]
    labels = _as_positions(labels, Frame((n_rows,)), "labels", firsts.size <= _LARGEST_INT32)
    groups = Groups(labels, firsts.size, n_rows, place)
    if not keyed.is_custom:
        return groups, heads
    labels, order = groups.in_order()
    keyed.reorder(order)
    return Consecutive(Runs([labels], n_rows, False, place), n_rows, place), heads


@takes_dim
def reduce_by_key(
    keys: Any,
    values: Any,
    op: Any = "add",
    *,
    return_keys: bool = True,
    consecutive: bool = True,
    axis: SupportsIndex = 0,
    where: Any = True,
    initial: Any = NO_VALUE,
    fill_value: Any = NO_VALUE,
    dtype: Any = None,
    ddof: float = 0,
    device: str | None = None,
) -> Any:
    """Reduces each run of equal consecutive keys, and returns `(run_keys, results)`.

    `keys` is a 1-d array or a tuple of them, and each NaN key is its own run. With
    `return_keys=False` only the results are returned. `where` drops values and never splits a run.
    A run that it empties gives `fill_value`, else `initial`, else what `op` gives for no elements.

    With `consecutive=False`, equal keys are grouped wherever they lie. They come back sorted, and
    NaN keys form one last group.

    >>> gr.reduce_by_key([7, 7, 2, 7], [1.0, 2.0, 3.0, 4.0])
    (array([7, 2, 7]), array([3., 3., 4.]))
    >>> gr.reduce_by_key([7, 7, 2, 7], [1.0, 2.0, 3.0, 4.0], "median", consecutive=False)
    (array([2, 7]), array([3., 2.]))
    """
    given = keys if is_several(keys) else [keys]
    terms, originals = zip(*(_as_key(key, consecutive) for key in given), strict=True)
    options = Options(requested(dtype), None, initial, fill_value, ddof)
    part, frames = Consecutive.name if consecutive else Groups.name, [frame for _, frame in terms]
    count_rows = functools.partial(_length_of, frames[0], "keys")
    keyed = KeyedCall(part, frames, count_rows, values, op, axis, where, options, device)
    for frame in frames:
        _check_vector(frame, "keys", keyed.n_rows)
    place = keyed.place
    nodes = [fetched(node, place) for node, _ in terms]
    parts, heads = (_in_runs if consecutive else _in_groups)(keyed, nodes, originals, return_keys)
    results = keyed.reduce(parts)
    if not return_keys:
        return results
    run_keys = [place.wrap(x) if o is None else x for x, o in zip(heads, originals, strict=True)]
    return tuple(run_keys) if is_several(keys) else run_keys[0], results


@takes_dim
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
    ddof: float = 0,
    device: str | None = None,
) -> Any:
    """Reduces `values[offsets[i]:offsets[i + 1]]` along `axis`, for each `i`.

    An empty segment gives `fill_value`, else `initial`, else what `op` gives for no elements.

    >>> gr.reduce_by_segment([0, 2, 2, 5], [1, 2, 3, 4, 5], "max", fill_value=-1)
    array([ 2, -1,  5])
    """
    term = node, frame = as_term(offsets)
    options = Options(requested(dtype), None, initial, fill_value, ddof)
    if (count := _length_of(frame, "offsets")) == 0:
        raise ValueError("offsets cannot be empty: there is one more than there are segments")
    node = _as_positions(node, frame, "offsets")

    def count_rows() -> int:
        mask = () if where is NO_VALUE else as_term(where)[1].shape
        return mask[0] if mask else max(_element((node, frame), -1, Place(frame, device)), 0)

    keyed = KeyedCall(Segments.name, [frame], count_rows, values, op, axis, where, options, device)
    place, n_rows, array = keyed.place, keyed.n_rows, node.payload
    if (
        keyed.is_custom
        or node.op != "load"
        or array.shape != (count,)
        or not _core.is_addressable(array, place.device)
    ):
        array = evaluate(cast(node, INT64), (count,), place)

    def refuse(bad: int) -> None:
        offset = _element(term, bad, place)
        if not 0 <= offset <= n_rows:
            raise ValueError(f"offsets[{bad}] is {offset}, outside the values: 0 to {n_rows}")
        previous = _element(term, bad - 1, place)
        raise ValueError(f"offsets[{bad}] is {offset}, after {previous}; offsets must not fall")

    return keyed.reduce(Segments(array, n_rows, place, refuse))


def _size_for(labels: Node, frame: Frame, size: SupportsIndex | None, place: Place) -> int:
    if size is None:
        traced = Traced((_as_positions(labels, frame, "labels"),), frame)
        recipe, inputs = prepare_ops(("max",), False, traced, None, Options(initial=-1))
        size = run(recipe, inputs, Job(frame.shape, (0,), (), place, None))[0].item() + 1
    if not 0 <= (count := operator.index(size)) <= _LARGEST_INT64:
        raise ValueError(f"size must be from 0 to 2**63 - 1, not {count}")
    return count


@takes_dim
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
    ddof: float = 0,
    device: str | None = None,
) -> Any:
    """Reduces the values that share each label from 0 to `size - 1`, wherever they lie.

    Labels are integers or bools. Label -1 drops its value, and `size` defaults to the largest
    label plus one. An empty group gives `fill_value`, else `initial`, else what `op` gives for no
    elements. On a GPU, over 128 groups are accumulated in float64 in any order, so the last bits
    may vary.

    >>> gr.reduce_by_group([1, 0, 1, -1], [1.0, 2.0, 4.0, 8.0], "mean")
    array([2. , 2.5])
    """
    (node, frame), original = _as_key(labels)
    if original is not None:
        raise TypeError(
            f"labels must be integers, not {original.dtype}; "
            "np.unique(labels, return_inverse=True) numbers them, "
            "and reduce_by_key takes any keys, with consecutive=False"
        )
    node = cast(node, INT32) if node.dtype == BOOL else node
    options = Options(requested(dtype), None, initial, fill_value, ddof)
    count_rows = functools.partial(_length_of, frame, "labels")
    keyed = KeyedCall(Groups.name, [frame], count_rows, values, op, axis, where, options, device)
    if keyed.is_custom:
        raise TypeError(
            "reduce_by_group takes no custom op, as it combines values in no fixed order; "
            "use reduce_by_key, with consecutive=False"
        )
    _check_vector(frame, "labels", keyed.n_rows)
    place = keyed.place
    node = fetched(node, place)
    count = _size_for(node, frame, size, place)
    positions = _as_positions(node, frame, "labels", is_small=count <= _LARGEST_INT32)

    def refuse(bad: int) -> None:
        raise ValueError(
            f"labels[{bad}] is {_element((node, frame), bad, place)}; with size={count} a label "
            "must be at least 0 and less than size, or -1 to drop its value"
        )

    return keyed.reduce(Groups(positions, count, keyed.n_rows, place, refuse))

"""The lazy gather: a term indexed by arrays is a term, whose operands are read as tables."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from gpured import _core
from gpured._base.dtypes import UINT32
from gpured._core import Frame
from gpured._eval.bounds import check_index
from gpured._eval.selection import Index, Selection
from gpured._eval.terms import Shape, Term, indexed, opened, transposed, unbroadcast
from gpured._ir.graph import Node, cast, constant, load, look_up, select, substituted
from gpured._ir.lowering import call
from gpured._memory.chunked import Chunked
from gpured._memory.inner import Inner
from gpured._memory.place import Place
from gpured._memory.tables import Table

# Gathering its operands makes an inner reduction about this many times as slow.
_FEW_PICKED = 4


def total_of(nodes: Iterable[Node]) -> Node:
    return functools.reduce(functools.partial(call, "add"), nodes)


def steps_to(index: Node, axis: int, length: int, step: int = 1) -> Node:
    """`index * step`, once the index has been checked and any negative one counted from the end."""
    return look_up(Table(_core.Counter(0, length, (step,)), None, axis), index)


def reads_nothing(selection: Selection, indices: Sequence[Index], whole: Frame) -> bool:
    """Whether there is no element to read. As no gather will check the indices, it does so now.

    `whole` has the shape that they broadcast to. If that is empty, NumPy lets any index pass.
    """
    if 0 in whole.shape:
        return True
    if 0 not in selection.picked_shape + selection.row_shape:
        return False
    for ((node, frame), axis), length in zip(indices, selection.picked_shape, strict=True):
        check_index(node, axis, length, frame.shape, Place(whole))
    return True


def _dense_steps(x: Any) -> list[int] | None:
    """The strides in elements, if `x` has no gaps and is in C order."""
    steps = [math.prod(x.shape[axis + 1 :]) * (n > 1) for axis, n in enumerate(x.shape)]
    pairs = zip(steps, x.strides, strict=True)
    return steps if all(step * x.itemsize in (0, stride) for step, stride in pairs) else None


class _Gather:
    """Takes each operand of a view to its elements at the indices, which pick its first axes."""

    def __init__(self, indices: Sequence[Index], shape: Shape) -> None:
        self._indices, self._shape, self._n_picked = indices, shape, len(indices)
        spread = (..., *[None] * (len(shape) - len(indices)))
        self._nodes = [indexed(t, spread)[0] if len(spread) > 1 else t[0] for t, _ in indices]
        self._blamed = [index.axis for index in indices]
        self._unchecked = set(range(len(indices)))

    def __call__(self, x: Any) -> Any:
        x = x[(None,) * (len(self._shape) - x.ndim)]
        x = x if isinstance(x, Chunked) else unbroadcast(x)
        moving = [axis for axis, extent in enumerate(x.shape) if extent > 1]
        picked = [axis for axis in moving if axis < self._n_picked]
        first = x[*[0] * self._n_picked, ...]
        if not picked:
            return first
        if isinstance(x, Chunked) or (type(x) is Inner and x.base.is_chunked):
            raise TypeError("a Dask array cannot be indexed by arrays here; index it, then gr.lazy")
        self._unchecked.difference_update(picked)
        if type(x) is Inner and (inner := self._within(x)):
            return load(inner)
        if type(x) is _core.Counter:
            return total_of([load(first), *(self._steps(a, x.strides[a]) for a in picked)])
        data = x[tuple([slice(None) if extent > 1 else 0 for extent in x.shape])]
        if len(moving) == 1:
            return look_up(Table(data, None, self._blamed[picked[0]]), self._nodes[picked[0]])
        if len(picked) < len(moving) and type(x) is not Inner and (steps := _dense_steps(x)):
            # Wherever it is moved to, it stays dense, so one counter finds the place in a row.
            position = self(_core.Counter(0, x.shape, steps))
            narrow = cast(position, UINT32) if data.size <= 2**32 else position  # It is quicker.
            return look_up(Table(data.reshape(-1), None, None), narrow)
        offsets = (self._offset(data, along, axis) for along, axis in enumerate(moving))
        return look_up(Table(data, None, None), total_of(offsets))

    def _within(self, x: Inner) -> Inner | None:
        """The reduction of just the picked elements, unless it is better stored as a table."""
        frames = [Frame(frame.shape) for (_, frame), _ in self._indices]
        shape = functools.reduce(Frame.join, frames).shape + x.shape[self._n_picked :]
        if x.is_small and _FEW_PICKED * math.prod(shape) > x.size:
            return None
        gather = _Gather(self._indices, self._shape + x.base.extents)
        return x.base.of_graph(gather.checking(substituted([opened(x)], gather)[0]), shape)

    def _steps(self, axis: int, step: int) -> Node:
        return steps_to(self._nodes[axis], self._blamed[axis], self._shape[axis], step)

    def _offset(self, data: Any, along: int, axis: int) -> Node:
        if axis < self._n_picked:
            return look_up(Table(data, along, self._blamed[axis]), self._nodes[axis])
        later = len(self._shape) - axis - 1
        counter = _core.Counter(0, (self._shape[axis], *[1] * later), (1, *[0] * later))
        return look_up(Table(data, along, None), load(counter))

    def checking(self, node: Node) -> Node:
        """The same values, made to depend on any index that no operand has a use for."""
        for axis in sorted(self._unchecked):
            node = select(call("equal", self._steps(axis, 0), 0), node, node)
        return node


def gathered_from_vector(term: Term, key: Any) -> Term | None:
    """The commonest gather, of a stored vector by stored integers, in a sixth of the time."""
    node, frame = term
    if node.op != "load" or not isinstance(key, _core.Strided) or key.dtype.kind not in "iu":
        return None
    vector = node.payload
    is_whole = len(frame.shape) == 1 and vector.shape == frame.shape
    if not is_whole or isinstance(vector, Chunked) or 0 in (vector.size, key.size):
        return None
    whole = frame.reshaped(()).join(Frame(key.shape, (key,)))
    return look_up(Table(vector, None, 0), load(key)), whole


def gathered(term: Term, selection: Selection) -> Term:
    indices, index_frame = selection.integers(term[1])
    whole = selection.placing(term[1]).join(index_frame)
    frame = whole.reshaped(selection.result_shape(whole.shape))
    if reads_nothing(selection, indices, whole):
        return constant(0, term[0].dtype), frame
    node, viewed = selection.view_of_term(term)
    gather = _Gather(indices, viewed.shape)
    node = gather.checking(substituted([node], gather)[0])
    if selection.position == 0:
        return node, frame
    n_index, n_before = len(whole.shape), selection.position
    axes = range(len(frame.shape))
    order = [*axes[n_index : n_index + n_before], *axes[:n_index], *axes[n_index + n_before :]]
    return transposed((node, frame.reshaped(whole.shape + selection.row_shape)), order)

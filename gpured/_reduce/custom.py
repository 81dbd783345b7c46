"""Custom ops: associative callables, applied in order along axes or over segments."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpured import _core
from gpured._base import layout as _layout
from gpured._base.dtypes import BOOL, DType
from gpured._eval.execution import bind_operands, check_exponents, execute, is_ever_true
from gpured._eval.terms import SCALAR, Shape, Term
from gpured._ir.compiler import Compiled, Fold, Numbering, compile_folds
from gpured._ir.graph import Node, astype, constant, load, postorder, select
from gpured._ir.lowering import NEGATIVE_POWER, call
from gpured._ir.statistics import NO_VALUE, as_element
from gpured._memory.transfer import asnumpy
from gpured._trace.tracing import Placeholder, Traced, trace_call

if TYPE_CHECKING:
    from gpured._memory.interop import Data
    from gpured._memory.place import Place

MAX_FIELDS = 16


class _Input(NamedTuple):
    """The payload of an op's load: a field of `a` (side 0) or of `b`."""

    side: int
    field: int


def _substituted(roots: Sequence[Node], replace: Callable[[Node], Node]) -> list[Node]:
    """The same graphs, with `replace(node)` for each node that loads."""
    copies: dict[Node, Node] = {}
    for root in roots:
        for node in postorder(root, copies):
            args = tuple(copies[arg] for arg in node.args)
            if node.op == "load":
                copies[node] = replace(node)
            elif node.op == "select":
                copies[node] = select(*args)
            else:
                copies[node] = Node(node.op, node.dtype, args, node.payload)
    return [copies[root] for root in roots]


def _captured_as_constant(node: Node) -> Node:
    if isinstance(node.payload, _Input):
        return node
    is_counter = isinstance(node.payload, _layout.Layout)
    return constant(node.payload.offset if is_counter else asnumpy(node.payload), node.dtype)


def _stores(values: Sequence[Node], numbering: Numbering) -> Compiled:
    return numbering.compile([("STORE", numbering.number(v), i) for i, v in enumerate(values)])


def _is_filled(filled: Data | None) -> Node:
    return constant(True, BOOL) if filled is None else load(filled)


class CustomReduction:
    """An op traced for the values that it will fold, with the keywords that change the result."""

    def __init__(
        self,
        op: Callable[..., Any],
        traced: Traced,
        mask: Node | None,
        dtype: DType | None,
        initial: Any = NO_VALUE,
        fill_value: Any = NO_VALUE,
    ) -> None:
        if not 0 < len(traced.values) <= MAX_FIELDS:
            raise ValueError(
                f"a custom op takes 1 to {MAX_FIELDS} fields, not {len(traced.values)}"
            )
        self._values = [v if dtype is None else astype(v, dtype) for v in traced.values]
        self._shape, self._is_tuple, self._mask = traced.frame.shape, traced.is_tuple, mask
        self._joined = self._trace(op)
        self._initial = self._state(initial, "initial")
        self._fill = self._state(fill_value, "fill_value") or self._initial

    def _input(self, side: int, field: int, dtype: DType) -> Node:
        return Node("load", dtype, (), _Input(side, field))

    def _trace(self, op: Callable[..., Any]) -> list[Node]:
        def argument(side: int) -> Any:
            nodes = [self._input(side, i, v.dtype) for i, v in enumerate(self._values)]
            fields = tuple(Placeholder(Term(node, SCALAR)) for node in nodes)
            return fields if self._is_tuple else fields[0]

        joined = trace_call(op, [argument(0), argument(1)], SCALAR)
        count = len(self._values)
        if joined.is_tuple != self._is_tuple or len(joined.values) != count:
            wanted = f"a tuple of {count}" if self._is_tuple else "one value"
            raise TypeError(f"op must return what each of its arguments is: {wanted}")
        for i, (given, taken) in enumerate(zip(joined.values, self._values, strict=True)):
            if given.dtype != taken.dtype:
                raise TypeError(
                    f"op takes {taken.dtype}{f' in field {i}' * self._is_tuple} but returns "
                    f"{given.dtype}; cast with .astype, in the map or in op"
                )
        return _substituted(joined.values, _captured_as_constant)

    def _state(self, given: Any, keyword: str) -> list[Node] | None:
        if given is NO_VALUE or given is None:
            return None
        count = len(self._values)
        if self._is_tuple and not (isinstance(given, tuple) and len(given) == count):
            raise TypeError(f"{keyword} must be a tuple of {count}, as op's arguments are")
        fields = zip(given if self._is_tuple else (given,), self._values, strict=True)
        return [constant(as_element(value, v.dtype), v.dtype) for value, v in fields]

    @property
    def inputs(self) -> tuple[list[Node], Node | None]:
        """The fields, and the mask."""
        return self._values, self._mask

    def over(self, values: list[Node], mask: Node | None, shape: Shape) -> CustomReduction:
        """The same op and keywords, for other values of the same dtypes."""
        other = copy.copy(self)
        other._values, other._mask, other._shape = values, mask, shape
        return other

    def unfinished(self, axes: Shape, shape: Shape, place: Place) -> list[Data]:
        """`along`, with no `initial`. Under a mask, one more array says which results are set."""
        filled = place.empty(shape, BOOL) if self._mask else None
        results = self._fold(axes, shape, filled, None, place)
        return results if filled is None else [*results, filled]

    def along(self, axes: Shape, shape: Shape, place: Place) -> list[Data]:
        """An array of `shape` for each field: the values' shape less `axes`, or with those as 1."""
        may_be_empty = self._mask is not None or any(self._shape[axis] == 0 for axis in axes)
        filled = place.empty(shape, BOOL) if may_be_empty else None
        return self._run(axes, shape, filled, None, place)

    def over_segments(self, axis: int, offsets: Data, place: Place) -> list[Data]:
        """An array for each field, with one result for each segment along `axis`.

        `offsets` are contiguous int64, at `place`, and have been checked.
        """
        shape = (*self._shape[:axis], offsets.shape[0] - 1, *self._shape[axis + 1 :])
        filled = place.empty(shape, BOOL)
        execute(_stores([constant(False, BOOL)], Numbering()), [filled], shape, (), place)
        return self._run((axis,), shape, filled, offsets, place)

    def _programs(self) -> tuple[list[Node], Compiled]:
        """The fields to fold, and the op. A kernel cannot raise, so where the op has an integer
        power, one more field says whether any exponent was negative."""
        op = _stores(self._joined, Numbering())
        if not op.exponents:
            return self._values, op
        failures = [self._input(side, len(self._values), BOOL) for side in (0, 1)]
        failures += [call("less", exponent, 0) for exponent in op.exponents]
        failed = functools.reduce(functools.partial(call, "logical_or"), failures)
        return [*self._values, constant(False, BOOL)], _stores([*self._joined, failed], Numbering())

    def _run(
        self, axes: Shape, shape: Shape, filled: Data | None, offsets: Data | None, place: Place
    ) -> list[Data]:
        results = self._fold(axes, shape, filled, offsets, place)
        self._complete(results, _is_filled(filled), place)
        return results

    def _fold(
        self, axes: Shape, shape: Shape, filled: Data | None, offsets: Data | None, place: Place
    ) -> list[Data]:
        values, op = self._programs()
        fold = compile_folds([Fold("field", value, self._mask) for value in values])
        results = [place.empty(shape, value.dtype) for value in values]
        check_exponents(fold, self._shape, place)
        _core.run_ordered(
            fold.program,
            bind_operands(fold, self._shape, place),
            op.program,
            bytes(side * len(values) + field for side, field in op.operands),
            tuple(results),
            filled,
            offsets,
            self._shape,
            axes,
            place.device,
        )
        is_filled = _is_filled(filled)
        if op.exponents and is_ever_true(
            call("logical_and", load(results.pop()), is_filled), shape, place
        ):
            raise ValueError(NEGATIVE_POWER)
        return results

    def _complete(self, results: list[Data], is_filled: Node, place: Place) -> None:
        """Puts `initial` on the left of each result, and fills those that had no elements."""
        shape = results[0].shape
        may_be_empty = is_filled.op == "load"
        if self._fill is None:
            if may_be_empty and is_ever_true(call("logical_not", is_filled), shape, place):
                raise ValueError("a custom op has no identity, so an empty result needs initial=")
            return
        # Every field is loaded before any is stored over.
        numbering, values = Numbering(), [load(result) for result in results]
        for value in values:
            numbering.number(value)
        if initial := self._initial:
            pairs = zip(values, initial, strict=True)
            sides = initial, [select(is_filled, value, spare) for value, spare in pairs]
            values = _substituted(self._joined, lambda n: sides[n.payload.side][n.payload.field])
        values = [select(is_filled, *pair) for pair in zip(values, self._fill, strict=True)]
        execute(_stores(values, numbering), results, shape, (), place)

"""The recipe of a scan, and the job that runs it over whole lines or a piece of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, INT64, UINT64, widened
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._eval.recipe import Job, Pass, Recipe, negative_exponents, prepare, run
from gpured._eval.terms import Shape, Term, as_term, indexed
from gpured._ir.graph import Node, astype, cast, constant, load
from gpured._ir.lowering import NEGATIVE_POWER, call, primitive
from gpured._ir.statistics import Alarm, Options
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.custom import CustomOp, program_of_op
from gpured._reduce.ops import prepare_ops
from gpured._reduce.pieces import kept
from gpured._trace.tracing import Traced

_BINARY = {name: i for i, (name, arity, _) in enumerate(_core.FUNCTIONS) if arity == 2}
_NO_FUNCTION = len(_core.FUNCTIONS)


class _Settings(NamedTuple):
    """The graphs are the fields, the op's arguments and results, and any initial with a False.
    Those of `power.accumulate` end instead with each element's position."""

    n_fields: int
    ufunc: np.ufunc | None
    is_sequential: bool


def prepare_scan(
    op: CustomOp,
    values: Sequence[Node],
    ufunc: np.ufunc | None,
    is_sequential: bool,
    shape: Shape,
    axis: int,
) -> tuple[Recipe, list[Any]]:
    graphs = [*map(astype, values, op.dtypes), *op.graphs[: (3 + op.has_initial) * len(values)]]
    graphs += [constant(False, BOOL)] * op.has_initial
    if ufunc is np.power and op.dtypes[0].kind == "i":
        graphs.append(
            load(_core.Counter(0, shape[axis], (1,))[:, *[None] * len(shape[axis + 1 :])])
        )
    return prepare(_write_scan, _Settings(len(values), ufunc, is_sequential), graphs)


def _function_of(arguments: Sequence[Node], joined: Node) -> int:
    """The number of the one function that an op is."""
    name = (joined.args[0] if joined.op == "cast" else joined).op
    if name not in _BINARY or len(arguments) != 2 or not _is_defined(name, joined):
        return _NO_FUNCTION
    forms = [_core.number([*arguments, x])[0] for x in (joined, primitive(name, *arguments))]
    return _BINARY[name] if forms[0] == forms[1] else _NO_FUNCTION


def _is_defined(name: str, x: Node) -> bool:
    return any(_core.function_dtype(name, dtype)[1] for dtype in (x.dtype, widened(x.dtype)))


def _write_scan(recipe: Recipe, settings: _Settings, roots: list[Node]) -> Sequence[Node]:
    n = settings.n_fields
    fields, arguments, joined, initial = (
        roots[:n],
        roots[n : 3 * n],
        roots[3 * n : 4 * n],
        roots[4 * n :],
    )
    recipe.check_exponents(fields)
    is_checked = settings.ufunc is np.power and fields[0].dtype.kind == "i"
    if is_checked:  # The exponents are the elements themselves, but for the first.
        is_negative, is_exponent = call("less", fields[0], 0), call("greater", initial.pop(), 0)
        recipe.check(is_negative, Alarm(ValueError, NEGATIVE_POWER), only_at=is_exponent)
    may_fail = not is_checked and bool(negative_exponents(joined))
    function = _NO_FUNCTION if may_fail else _function_of(arguments, joined[0])
    fields += [constant(False, BOOL)] * may_fail
    starts = [x.payload for x in initial[: len(fields)]]
    # NumPy's loops for these would stall a total in float16.
    stalls = fields[0].dtype == np.float16 and settings.ufunc in (np.hypot, np.logaddexp2)
    ufunc = None if stalls else settings.ufunc
    how = (
        program_of_op(arguments, joined, is_checked),
        function,
        ufunc,
        settings.is_sequential,
        starts,
    )
    recipe.kind = ("scan", how)
    outputs = recipe.add_main(_core.compile_stores(fields), [(x.dtype, ()) for x in fields])
    if may_fail:
        recipe.check(outputs[n], Alarm(ValueError, NEGATIVE_POWER))
    return outputs[:n]


def carry_bytes(n_fields: int) -> int:
    return _core.CARRY_BYTES[n_fields]


class ScanJob(Job):
    """`heads` are the positions at which the scan restarts, or None.

    If it scans a piece, it goes on from the `carries` of the piece before, and leaves its own.
    """

    __slots__ = ("carries", "heads", "is_piece")

    def __init__(self, shape: Shape, axes: Shape, place: Place, heads: Data | None) -> None:
        super().__init__(shape, axes, shape, place, None)
        self.heads, self.is_piece = heads, False
        self.carries: Data | None = None

    @classmethod
    def of_piece(
        cls, shape: Shape, axes: Shape, place: Place, heads: Any, start: int, carries: Data | None
    ) -> ScanJob:
        """`heads` are sorted on the host, and count from `start` positions before the piece."""
        if heads is not None:
            end = start + math.prod([shape[axis] for axis in axes])
            heads = heads[slice(*np.searchsorted(heads, [start, end]))] - start
        job = cls(shape, axes, place, heads)
        job.is_piece, job.carries = True, place.fetch(carries)
        return job

    def run_main(self, recipe: Recipe, main: Pass, values: list[Any], outputs: list[Data]) -> Any:
        place, before, after = self.place, self.carries, None
        if self.is_piece and 0 not in self.shape:
            words = carry_bytes(len(outputs)) // UINT64.itemsize
            self.carries = after = place.empty(
                (math.prod(kept(self.shape, self.axes)) * words,), UINT64
            )
        parts: tuple[Any, ...] = (*recipe.kind, place.fetch(self.heads), before, after)
        return _core.run(main.program, values, outputs, self.shape, self.axes, place.device, *parts)


def _first_true(condition: Node, size: int, place: Place) -> int | None:
    traced = Traced((condition,), Frame((size,)))
    recipe, inputs = prepare_ops(("any", "argmax"), True, traced, None, Options())
    found, position = run(recipe, inputs, Job((size,), (0,), (), place, None))
    return int(position.item()) if found.item() else None


def heads_of(offsets: Any, length: int, reverse: bool) -> Data:
    """Checks the offsets of segments, and gives the rising positions at which those start."""
    term: Term = as_term(offsets)
    node, frame = term
    if len(frame.shape) != 1 or frame.shape == (0,):
        raise ValueError(
            f"offsets must be one-dimensional and not empty, not of shape {frame.shape}"
        )
    if node.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, not {node.dtype}; convert them with astype")
    (count,), place = frame.shape, Place(frame)

    def part(key: Any) -> Node:
        return indexed(term, key)[0]

    def element(i: int) -> int:
        return int(evaluate(part(i), (), place).item())

    if (ends := (element(0), element(-1))) != (0, length):
        raise ValueError(
            f"offsets must cover the axis, from 0 to {length}, not {ends[0]} to {ends[1]}"
        )
    falls = call("less", part(slice(1, None)), part(slice(-1)))
    if count > 1 and (i := _first_true(falls, count - 1, place)) is not None:
        raise ValueError(
            f"offsets[{i + 1}] is {element(i + 1)}, after {element(i)}; offsets must not fall"
        )
    if reverse:
        node = call("subtract", length, cast(part(slice(None, None, -1)), INT64))
    return evaluate(cast(node, INT64), (count,), place)

"""From graphs to programs for the core's machine, which has one running value and some slots.

Graphs are first numbered, which merges equal subexpressions and leaves a description that holds
no data. Programs are cached by that description.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpured import _core
from gpured._base.dtypes import DType
from gpured._base.layout import Layout
from gpured._ir.graph import Node, postorder

_OPCODES = {name: i for i, name in enumerate(_core.OPCODES)}
_FUNCTIONS = {row[0]: i for i, row in enumerate(_core.FUNCTIONS)}
_REDUCERS = {row[0]: i for i, row in enumerate(_core.REDUCERS)}
_RESULT_KINDS = {name: i for i, name in enumerate(_core.RESULT_KINDS)}
_B_IS_CONSTANT, _B_FIRST = 1, 2


class Fold(NamedTuple):
    """One use of a reducer, on the elements of `value` where `mask` is set."""

    reducer: str
    value: Node
    mask: Node | None = None
    least: bool = False
    skips_nan: bool = False


class Result(NamedTuple):
    """One output, made from the states of one or two folds: see csrc/core/state.h."""

    kind: str
    dtype: DType
    first: Fold
    second: Fold | None = None
    parameter: float = 0.0
    initial: tuple[int, bytes] | None = None


class Compiled(NamedTuple):
    program: _core.Program
    operands: list[Any]  # Arrays, and the Layouts of counters.
    exponents: list[Node]  # Those of integer powers, innermost first. None may be negative.


# A value is (op, dtype id, the numbers of its arguments, detail). A load's detail is its operand's
# index and whether that is a counter; a constant's is its bytes.
Value = tuple[str, int, tuple[int, ...], Any]
# A sink is (opcode, the number of the value that it takes, its fold or output).
Sink = tuple[str, int, int]

_LIMIT_NAMES = {
    "instructions": "instructions (an operation takes one to five)",
    "constants": "different constants",
    "slots": "values that are needed at once",
    "operands": "array operands",
    "folds": "running states",
    "outputs": "results",
}


def _check_limit(limit: str, count: int) -> None:
    if count > _core.LIMITS[limit]:
        raise ValueError(
            f"too large for one pass: the limit is {_core.LIMITS[limit]} {_LIMIT_NAMES[limit]}; "
            "split the work, storing part of it with gr.lazy(...).compute()"
        )


class Numbering:
    """Numbers the values of graphs in the order that they are computed, equal values alike."""

    def __init__(self) -> None:
        self.values: dict[Value, int] = {}
        self.operands: list[Any] = []
        self.exponents: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._operand_indices: dict[int, int] = {}

    def number(self, root: Node) -> int:
        numbers, values = self._numbers, self.values
        if root not in numbers:
            _check_limit("instructions", root.depth)
            for node in postorder(root, numbers):
                args = tuple([numbers[arg] for arg in node.args])
                value = (node.op, _core.dtype_id(node.dtype), args, self._detail(node))
                numbers[node] = values.setdefault(value, len(values))
        return numbers[root]

    def _detail(self, node: Node) -> Any:
        if node.op == "load":
            index = self._operand_indices.setdefault(id(node.payload), len(self.operands))
            if index == len(self.operands):
                self.operands.append(node.payload)
            return index, isinstance(node.payload, Layout)
        if node.op == "constant":
            return node.payload.tobytes()
        if node.op == "power" and node.dtype.kind == "i" and node.args[1].op != "constant":
            self.exponents.append(node.args[1])
        return None

    def compile(
        self, sinks: Iterable[Sink], folds: Iterable[Any] = (), results: Iterable[Any] = ()
    ) -> Compiled:
        """`folds` and `results` are rows for `_core.Program`."""
        _check_limit("operands", len(self.operands))
        program = _assemble(tuple(self.values), tuple(sinks), tuple(folds), tuple(results))
        return Compiled(program, self.operands, self.exponents)


def compile_store(node: Node) -> Compiled:
    numbering = Numbering()
    return numbering.compile([("STORE", numbering.number(node), 0)])


def folds_of(results: Iterable[Result]) -> list[Fold]:
    """The distinct folds of `results`, in the order that their program numbers them."""
    return list({fold: None for r in results for fold in (r.first, r.second) if fold})


def compile_results(results: Sequence[Result]) -> Compiled:
    _check_limit("outputs", len(results))
    folds = folds_of(results)
    rows = [
        (
            _RESULT_KINDS[r.kind],
            _core.dtype_id(r.dtype),
            folds.index(r.first),
            r.second and folds.index(r.second),
            r.parameter,
            r.initial,
        )
        for r in results
    ]
    return compile_folds(folds, rows)


def compile_folds(folds: Sequence[Fold], result_rows: Iterable[Any] = ()) -> Compiled:
    _check_limit("folds", len(folds))
    by_mask: dict[Node | None, list[int]] = {None: []}  # A mask cannot be lifted, only replaced.
    for index, fold in enumerate(folds):
        by_mask.setdefault(fold.mask, []).append(index)
    numbering = Numbering()
    sinks: list[Sink] = []
    for mask, indices in by_mask.items():
        if mask:
            sinks.append(("MASK", numbering.number(mask), 0))
        sinks += [("FOLD", numbering.number(folds[i].value), i) for i in indices]
    rows = [
        (_REDUCERS[f.reducer], _core.dtype_id(f.value.dtype), f.least, f.skips_nan) for f in folds
    ]
    return numbering.compile(sinks, rows, result_rows)


class _Step(NamedTuple):
    """One instruction, before slots are assigned. Its fields hold the numbers of values."""

    opcode: str
    running: int  # What must be the running value before it, or for a LOAD, after.
    a: int = 0
    gives: int | None = None
    condition: int | None = None
    b: int | None = None
    flags: int = 0


def _step_for(number: int, values: Sequence[Value], running: int | None) -> _Step:
    op, dtype, args, detail = values[number]
    if op == "load":
        return _Step("LOAD", number, detail[0], number)
    if op == "cast":
        return _Step("CAST", args[0], dtype, number)
    if len(args) == 1:
        return _Step("APPLY", args[0], _FUNCTIONS[op], number)
    left, right = args[-2:]
    flags = 0
    if left != running and (right == running or values[left][0] == "constant"):
        left, right, flags = right, left, _B_FIRST
    if op == "select":
        return _Step("SELECT", left, 0, number, args[0], right, flags)
    return _Step("APPLY", left, _FUNCTIONS[op], number, None, right, flags)


def _schedule(values: Sequence[Value], sinks: Sequence[Sink]) -> list[_Step]:
    """Every value in turn, with each sink as early as it may come: best, as its value is made."""
    sinks_after: dict[int, list[_Step]] = {}
    earliest = latest = 0
    for opcode, number, index in sinks:
        latest = max(latest, number)
        if opcode != "FOLD":  # Only folds under one mask may change places.
            earliest = latest
        sinks_after.setdefault(max(number, earliest), []).append(_Step(opcode, number, index))
    steps: list[_Step] = []
    running = None
    for number, value in enumerate(values):
        if value[0] != "constant":
            steps.append(_step_for(number, values, running))
            running = number
        for sink in sinks_after.get(number, ()):
            steps.append(sink)
            running = sink.running
    return steps


class _Emitter:
    """Writes out steps, keeping a value in a slot from when it is made until its last use there."""

    def __init__(self, values: Sequence[Value], steps: Sequence[_Step]) -> None:
        self.values = values
        self.code = bytearray()
        self.constants: dict[bytes, int] = {}
        self._slots: dict[int, int] = {}
        self._last_read: dict[int | None, int] = {}
        fetches = []
        running = None
        for position, step in enumerate(steps):
            fetches.append(step.opcode != "LOAD" and step.running != running)
            for number in (step.running if fetches[-1] else None, step.condition, step.b):
                self._last_read[number] = position
            running = step.running if step.gives is None else step.gives
        for position, step in enumerate(steps):
            self._write(step, fetches[position])
            self._slots = {n: s for n, s in self._slots.items() if self._last_read[n] > position}
            if step.gives is not None and step.gives in self._last_read:
                self._put(step.gives)

    def _emit(self, opcode: str, number: int, a: int, b: int = 0, flags: int = 0) -> None:
        self.code += bytes((_OPCODES[opcode], self.values[number][1], a, b, flags))
        _check_limit("instructions", len(self.code) // 5)

    def _locate(self, number: int) -> tuple[int, bool]:
        """The slot or constant that holds a value, and whether it is a constant."""
        op, _, _, detail = self.values[number]
        if op != "constant":
            return self._slots[number], False
        index = self.constants.setdefault(detail.ljust(16, b"\0"), len(self.constants))
        _check_limit("constants", len(self.constants))
        return index, True

    def _write(self, step: _Step, fetch: bool) -> None:
        if fetch:
            index, is_constant = self._locate(step.running)
            self._emit("CONST" if is_constant else "GET", step.running, index)
        a = step.a if step.condition is None else self._slots[step.condition]
        b, is_constant = (0, False) if step.b is None else self._locate(step.b)
        self._emit(step.opcode, step.running, a, b, step.flags | _B_IS_CONSTANT * is_constant)

    def _put(self, number: int) -> None:
        _check_limit("slots", len(self._slots) + 1)
        slot = min(set(range(len(self._slots) + 1)).difference(self._slots.values()))
        self._slots[number] = slot
        self._emit("PUT", number, slot)


@functools.lru_cache(maxsize=512)
def _assemble(
    values: tuple[Value, ...],
    sinks: tuple[Sink, ...],
    folds: tuple[Any, ...],
    results: tuple[Any, ...],
) -> _core.Program:
    emitter = _Emitter(values, _schedule(values, sinks))
    operands = [(dtype, detail[1]) for op, dtype, _, detail in values if op == "load"]
    return _core.Program(bytes(emitter.code), b"".join(emitter.constants), operands, folds, results)

"""What a benchmark case is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Operand:
    """An input, by its recipe. Every library is given the same one."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    fill: str = "random"  # A method of data.Source.
    parameter: int = 0  # That method's own: a seed, a run length, a number of groups.
    view: Function | None = field(default=None, compare=False)  # Of the filled array.


@dataclass(frozen=True)
class Case:
    name: str
    operands: tuple[Operand, ...]
    ours: Function  # Of the operands.
    # Of a NumPy-like namespace and the operands. It is what the array libraries run, and, on
    # operands widened to double precision, the reference.
    formula: Function | None = None
    # By a peer's name, of its module and the operands: its own way, in place of the formula.
    peers: Mapping[str, Function] = field(default_factory=dict)
    reference: Function | None = None  # In place of the formula, on the operands as they are.
    takes_arrays: bool = False  # Whether `ours` is given gr.Arrays on the CPU too.
    checked_stride: int = 1  # The reference gives only every so many rows, as all would take long.


def shrunk(shape: tuple[int, ...], divisor: int) -> tuple[int, ...]:
    """Divides the longest axis, for a quick run."""
    longest = shape.index(max(shape))
    return (*shape[:longest], max(shape[longest] // divisor, 3), *shape[longest + 1 :])

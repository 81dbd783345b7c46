"""Reductions of host arrays whose shapes come from a seed, so that none can be tuned for."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import cases
from benchmarks.case import Case, Function, Operand

OPS = ("sum", "mean", "min", "max", "var", "argmax", "nanmean")
DTYPES = ("float32",) * 3 + ("float64",) * 3 + ("int32", "int64", "int16", "uint8")
# By the text that follows `x` in a case's name.
LAYOUTS: list[tuple[str, Function | None]] = [
    *[("", None)] * 5,
    (".T", lambda x: x.T),
    (".swapaxes(0, 1)", lambda x: x.swapaxes(0, min(x.ndim - 1, 1))),
    ("[::-1]", lambda x: x[::-1]),
    ("[..., ::2]", lambda x: x[..., ::2]),
    ("[..., 1:]", lambda x: x[..., 1:]),
]
CASES_PER_OP = 12


def _log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _shape(rng: random.Random, size: int, ndim: int) -> tuple[int, ...]:
    """Of about `size` elements, with every ratio of extents as likely as another."""
    cuts = [0, *sorted(rng.random() for _ in range(ndim - 1)), 1]
    spare = max(size / 3**ndim, 1)
    return tuple(round(3 * spare ** (cuts[d + 1] - cuts[d])) for d in range(ndim))


def _reduction(rng: random.Random, op: str, divisor: int) -> Case:
    dtype = rng.choice([dtype for dtype in DTYPES if op != "nanmean" or "float" in dtype])
    ndim = rng.choice((1, 2, 2, 2, 3, 3, 4))
    shape = _shape(rng, _log_uniform(rng, 2**20, 2**24) // divisor, ndim)
    layout, view = rng.choice(LAYOUTS)
    count = rng.choice((1, 1, 1, ndim if op == "argmax" else rng.randint(1, ndim)))
    axes = tuple(sorted(rng.sample(range(ndim), count)))
    axis = None if count == ndim else axes[0] if count == 1 else axes
    name = f"{op} of {dtype} {'x'.join(map(str, shape))}{layout}, axis={axis}"
    return cases.plain(name, op, Operand(shape, dtype, view=view), axis)


def shapes(divisor: int, seed: int) -> Iterator[Case]:
    """One to four axes, of 2^20 to 2^24 elements in all."""
    rng = random.Random(seed)
    return (_reduction(rng, op, divisor) for op in OPS for _ in range(CASES_PER_OP))


def host_reshaped(divisor: int, seed: int) -> Iterator[Case]:
    """The cases of the table `host`, each with 2^22 to 2^25 elements in a shape of its own."""
    rng = random.Random(seed)

    def reshaped(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
        if len(shape) == 2 and shape[1] <= 4:  # Short rows stay short.
            width = rng.randint(2, 8)
            return max(size // width, 3), width
        return _shape(rng, size, len(shape))

    for case in cases.host(1):
        shape = reshaped(case.operands[0].shape, _log_uniform(rng, 2**22, 2**25) // divisor)
        operands = tuple(replace(operand, shape=shape) for operand in case.operands)
        name = " ".join(word for word in case.name.split() if not word.startswith("Nx"))
        yield replace(case, name=f"{name}, {'x'.join(map(str, shape))}", operands=operands)

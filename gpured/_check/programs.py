"""Seeded random programs, which must give the same bits in both tiers."""

from __future__ import annotations

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import gpured as gr
from gpured._check.case import NDArray, dtypes_in, upload
from gpured._check.gpu_paths import PATHS
from gpured._check.shapes import ALL, AWKWARD, EDGES, PATTERNS, REST, Shape
from gpured._check.tiers import Call, TierCase

_COMMON = """add subtract multiply add subtract multiply divide maximum minimum square absolute
negative less greater_equal not_equal bitwise_and exp log sqrt tanh""".split()
_RARE = """log1p expm1 sin cos arctan arctan2 hypot power logaddexp floor rint sign floor_divide
remainder reciprocal conjugate isnan logical_or right_shift fmax cbrt sinh arcsinh""".split()
_OPS = """sum sum sum mean var min max argmax prod any nansum nanmean nanstd nanmax logsumexp
vector_norm""".split()
_SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-41, 3e38]
_SHAPES = [
    *PATTERNS,
    *AWKWARD,
    Shape((3, 37, 200), (1, 2)),
    Shape((2, 9, 131), (1, 2)),
    Shape((40, 3, 600), (0, 2), (ALL, ALL, REST)),
    Shape((1100, 12), (1,)),
    Shape((70, 300), (1,)),
]
_COLUMNS = [Shape((130, 64), (0,)), Shape((2, 333, 516), (1,)), Shape((9001, 6), (0,))]
_SETTINGS = [
    *[{}] * 3,
    *(settings for name, settings in PATHS.items() if name.startswith("interpreted")),
    {"unrolled_length": 100},
]


def _values(rng: random.Random, extents: Sequence[int], dtype: np.dtype[Any]) -> NDArray:
    numbers = np.random.default_rng(rng.getrandbits(32))
    if dtype.kind in "biu":
        return numbers.integers(0 if dtype.kind == "b" else -100, 2, extents).astype(dtype)
    real, imaginary = numbers.uniform(rng.choice([0.1, -3]), 3, (2, *extents))
    if rng.random() < 0.25:
        real.flat[numbers.integers(real.size, size=len(_SPECIAL))] = _SPECIAL
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def _operand(rng: random.Random, shape: Shape, dtype: Any, device: str, is_first: bool) -> Any:
    """After the first, it may be broadcast, transposed or off the first one's alignment."""
    layout = "same" if is_first else rng.choice(["same", "same", "broadcast", "shifted", "F"])
    if layout == "same":
        return upload(_values(rng, shape.extents, dtype), device)[shape.view]
    extents = list(np.broadcast_to(0, shape.extents)[shape.view].shape)
    if layout == "broadcast":
        return upload(_values(rng, [rng.choice([1, n]) for n in extents], dtype), device)
    if layout == "F":
        return upload(_values(rng, extents[::-1], dtype), device).T
    return upload(_values(rng, [*extents[:-1], extents[-1] + 1], dtype), device)[..., 1:]


def _step(rng: random.Random, last: Any, earlier: Sequence[Any]) -> Any:
    other = rng.choice([*earlier, *earlier, 3, 0.7])
    kind = rng.random()
    if kind < 0.05:
        return np.where(abs(rng.choice(earlier)) > 1, last, other)
    if kind < 0.1:
        return (abs(last) if last.dtype.kind == "c" else last).astype(rng.choice(earlier).dtype)
    ufunc = getattr(np, rng.choice(_COMMON if kind < 0.85 else _RARE))
    return ufunc(last) if ufunc.nin == 1 else ufunc(*rng.sample([last, other], 2))


def _expression(rng: random.Random, operands: Sequence[Any]) -> Any:
    values = [gr.lazy(operand) for operand in operands]
    for _ in range(rng.choice([2, 5, 12])):
        with suppress(TypeError):  # NumPy has no such function of these dtypes.
            values.append(_step(rng, values[-1], values))
    return values[-1] * values[0] + values[len(operands) - 1]


def program(seed: int, device: str) -> Call:
    """A store, or one op or several, of an expression."""
    rng = random.Random(seed)
    shape = rng.choice(rng.choice([_SHAPES, _SHAPES, EDGES]))
    floats = [np.dtype(name) for name in ("float32", "float32", "float64")]
    dtypes = rng.choice([[rng.choice(floats)], [rng.choice(dtypes_in())], dtypes_in()])
    count = rng.choice([1, 2, 2, 3, 6])
    if seed % 6 == 5:  # A thread takes several narrow columns.
        shape, count = rng.choice(_COLUMNS), rng.choice([1, 2])
        dtypes = [rng.choice([dtype for dtype in dtypes_in() if dtype.itemsize < 4])]
    operands = [_operand(rng, shape, rng.choice(dtypes), device, k == 0) for k in range(count)]
    try:
        value = _expression(rng, operands)
    except TypeError:  # The dtypes have none in common.
        value = _expression(rng, operands[:1])
    if rng.random() < 0.2:
        return value.compute  # type: ignore[no-any-return]
    ops = tuple(rng.sample(_OPS, rng.choice([1, 1, 1, 3])))
    keywords: dict[str, Any] = {"axis": shape.axes[0] if "argmax" in ops else shape.axes}
    if value.dtype.kind == "c":
        ops = tuple(op for op in ops if op in ("mean", "var", "prod", "nansum")) or ("sum",)
    if rng.random() < 0.15:
        ops, keywords["where"] = ("sum", "mean"), abs(gr.lazy(operands[0])) > 1

    def call() -> Any:
        with warnings.catch_warnings(action="ignore"):  # Of slices with no values.
            return gr.reduce(ops, value, **keywords)

    return call


def seeded(seeds: range) -> Iterator[TierCase]:
    for seed in seeds:
        settings = _SETTINGS[seed % len(_SETTINGS)]
        yield TierCase(f"random program {seed}", partial(program, seed), settings)


def tier_cases(quick: bool) -> Iterator[TierCase]:
    return seeded(range(12 if quick else 48))

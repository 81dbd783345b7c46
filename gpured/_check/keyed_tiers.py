"""Seeded random keyed calls, whose bits must be the same in both tiers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import gpured as gr
from gpured._check.case import NDArray, upload
from gpured._check.tiers import Call, TierCase

# Many groups are folded by atomics in any order, so their cases take only ops that do not round.
KINDS = ("segment", "few groups", "key", "many groups")
REALS = ("float32", "float32", "float32", "float64", "float16", "int8", "uint16", "int32", "int64")
ROUNDING = ("sum", "mean", "nanmean", "var", "std", "nanstd", "vector_norm", "prod")
REAL_ROUNDING = (*ROUNDING, "logsumexp", "skew")
EXACT = ("max", "nanmin", "argmax", "count_nonzero", "any")
# Those of many steps or operands take a tile in parts.
MAPS: dict[str, Callable[..., Any]] = {
    "x * y": lambda x, y, z: x * y,
    "x * 3 - y": lambda x, y, z: x * 3 - y,
    "where": lambda x, y, z: np.where(z > 0, x, y),
    "tanh": lambda x, y, z: np.tanh(x * 0.125) * y + np.exp(z * 0.0625),
    "position": lambda x, y, z: x + gr.counting(len(x)).reshape(-1, *[1] * (x.ndim - 1)) % 7,
}


class Drawn(NamedTuple):
    kind: str
    ops: tuple[str, ...]
    map_name: str
    dtypes: tuple[str, str]
    shape: tuple[int, ...]
    length: int  # The mean of a segment or a run, or the number of groups.
    is_masked: bool = False
    order: Any = "C"


def draw(seed: int, n_elements: int) -> Drawn:
    rng = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    kind, first = KINDS[seed % len(KINDS)], pick(*REALS, "complex64")
    rounding = ROUNDING if first == "complex64" else REAL_ROUNDING
    offered = EXACT if kind == "many groups" else rounding + EXACT[:3]
    ops = tuple(dict.fromkeys(pick(*offered) for _ in range(pick(1, 1, 2, 3))))
    row = pick((), (), (), (3,), (2, 20))
    lengths = {"few groups": (1, 5, 24, 33, 128), "many groups": (129, 1000, 20_000)}
    return Drawn(
        kind,
        ops,
        pick(*MAPS),
        (first, pick(first, "float32", "int8")),
        (n_elements // int(np.prod(row)) + int(rng.integers(100)), *row),
        pick(*lengths.get(kind, (1, 3, 20, 50, 700, n_elements // 5))),
        pick(False, False, True),
        pick("C", "C", "F"),
    )


def _values(rng: np.random.Generator, drawn: Drawn, dtype: str) -> NDArray:
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0, 11, drawn.shape).astype(dtype, order=drawn.order)
    values: NDArray = rng.normal(1, 1, drawn.shape) * np.exp(rng.normal(0, 1, drawn.shape))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * values[::-1]
    if all(op.startswith("nan") for op in drawn.ops):
        values[rng.random(drawn.shape) < 0.1] = np.nan
    return values.astype(dtype, order=drawn.order)


def reducer_of(drawn: Drawn, device: str) -> Callable[[Any], Any]:
    """Makes the data, and returns the call as a function of its op or ops."""
    rng, n_rows = np.random.default_rng(0), drawn.shape[0]
    x, y, z = (
        gr.lazy(upload(_values(rng, drawn, dtype), device)) for dtype in (*drawn.dtypes, "int8")
    )
    values = MAPS[drawn.map_name](x, y, z - 5)
    options: dict[str, Any] = {"where": z < 9, "fill_value": 0} if drawn.is_masked else {}
    if drawn.kind.endswith("groups"):
        labels = upload(rng.integers(-1, drawn.length, n_rows), device)
        options |= {"size": drawn.length, "fill_value": 0}
        return lambda op: gr.reduce_by_group(labels, values, op, **options)
    starts = rng.random(n_rows) < 1 / drawn.length
    if drawn.kind == "key":
        keys = upload(np.cumsum(starts), device)
        return lambda op: gr.reduce_by_key(keys, values, op, return_keys=False, **options)
    offsets = upload(np.sort(rng.integers(0, n_rows + 1, starts.sum() + 2)), device)
    options["fill_value"] = 0
    return lambda op: gr.reduce_by_segment(offsets, values, op, **options)


def tier_case(drawn: Drawn) -> TierCase:
    def prepare(device: str) -> Call:
        return functools.partial(reducer_of(drawn, device), drawn.ops)

    name = (
        f"by {drawn.kind} {'+'.join(drawn.ops)} of {drawn.map_name} {'+'.join(drawn.dtypes)} "
        f"{drawn.shape}{drawn.order} lengths={drawn.length}{' masked' * drawn.is_masked}"
    )
    return TierCase(name, prepare)


def tier_cases(quick: bool) -> Iterator[TierCase]:
    floats = ("float32", "float32")
    yield tier_case(Drawn("segment", ("nanstd",), "x * y", floats, (9001,), 50, is_masked=True))
    yield tier_case(Drawn("few groups", ("std",), "x * y", floats, (9001,), 40))
    yield tier_case(Drawn("many groups", ("max",), "x * y", floats, (9001,), 200))
    yield from (tier_case(draw(seed, 50_000)) for seed in range(0 if quick else 12))

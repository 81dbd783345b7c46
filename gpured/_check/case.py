"""What a case of the self-check is, and what the cases share."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import gpured as gr
from gpured import _core
from gpured._base.dtypes import DType
from gpured._ir.graph import Node

NDArray: TypeAlias = "np.ndarray[Any, Any]"

# As bytes of any dtype it is huge or NaN, so an output that was never written stands out.
POISON = 0x7F


class Trial(NamedTuple):
    run: Callable[[], NDArray]
    want: NDArray
    agrees: Callable[[NDArray], NDArray]  # Element by element, for a result of `want`'s shape.
    arguments: Sequence[NDArray] = ()  # Of each element, where it has its own.


class Case(NamedTuple):
    name: str
    prepare: Callable[[str], Trial]  # For a device.


def dtypes_in(bits: int = -1) -> list[DType]:
    """Those in a bit set of the core's, less bfloat16 where ml_dtypes is not installed."""
    with contextlib.suppress(ImportError):
        importlib.import_module("ml_dtypes")
    names = (name for bit, name in enumerate(_core.DTYPES) if bits >> bit & 1)
    return [np.dtype(name) for name in names if name in np.sctypeDict]


def small_numbers(extents: tuple[int, ...], dtype: str, seed: int = 0) -> NDArray:
    """Nonzero whole numbers, whose sums are exact."""
    rng = np.random.default_rng(seed)
    return np.asarray(rng.integers(-4, 4, extents, np.int8) | 1, dtype)


def upload(a: NDArray, device: str) -> gr.Array:
    return gr.asarray(a, device=device, copy=True)


def runner(
    compile_graphs: Callable[..., _core.Program],
    roots: Sequence[Node],
    shape: Sequence[int],
    axes: Iterable[int],
    like: NDArray,
    device: str,
) -> Callable[[], NDArray]:
    """Runs the program of some graphs into a poisoned output of `like`'s shape and dtype."""
    form, inputs = _core.number(roots)
    program = compile_graphs(*_core.graphs(form, range(len(inputs)))[1])
    poison = np.full(like.nbytes, POISON, np.uint8).view(like.dtype).reshape(like.shape)

    def run() -> NDArray:
        out = upload(poison, device)
        _core.run(program, inputs, [out], shape, tuple(axes), device)
        return gr.asnumpy(out)

    return run


def within(want: NDArray, tolerance: NDArray | float = 0.0) -> Callable[[NDArray], NDArray]:
    """A NaN agrees only with a NaN."""
    if want.dtype == np.bool:  # As bytes, or poison would pass for true.
        return lambda got: np.asarray(got.view(np.uint8) == want)
    if want.dtype.kind in "iu":
        return lambda got: np.asarray(got == want)
    is_nan = np.isnan(want)
    return lambda got: (got == want) | (abs(got - want) <= tolerance) | (np.isnan(got) & is_nan)

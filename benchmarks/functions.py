"""NumPy's functions that a script calls between its reductions, beside CuPy's and torch's own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.case import Case, Function, Operand


def _case(name: str, x: Operand, by_numpy: Function, by_torch: Function) -> Case:
    """NumPy's spelling is ours, and CuPy's."""

    def reference(xp: Any, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return by_numpy(np, x)
        import torch

        return by_torch(torch, x)

    peers = {"numpy": by_numpy, "cupy": by_numpy, "torch": by_torch}
    return Case(name, (x,), lambda x: by_numpy(np, x), None, peers, reference, takes_arrays=True)


def _padded(mode: str, torchs: str, x: Operand) -> Case:
    return _case(
        f"pad, {mode}",
        x,
        lambda np, x: np.pad(x, 2, mode),
        lambda torch, x: torch.nn.functional.pad(x[None], (2, 2, 2, 2), torchs)[0],
    )


def _rolling_mean(np: Any, x: Any) -> Any:
    return np.lib.stride_tricks.sliding_window_view(x, 8, axis=0).mean(-1)


def _smoothed(np: Any, x: Any) -> Any:
    return np.convolve(x, x[:9], "valid")


def functions(divisor: int, is_cpu: bool = False) -> Iterator[Case]:
    rows = max(2**13 // divisor // (16 if is_cpu else 1), 16)
    matrix, vector = Operand((rows, 2**13)), Operand((rows * 2**13,))
    for name, x, call in (
        ("concatenate, axis=1", matrix, lambda xp, x: xp.concatenate((x, x), 1)),
        ("stack, axis=-1", vector, lambda xp, x: xp.stack((x, x), -1)),
        ("stack, 64 small", Operand((64, 100)), lambda xp, x: xp.stack(list(x))),
        ("tile", matrix, lambda xp, x: xp.tile(x, (2, 1))),
        ("roll, both axes", matrix, lambda xp, x: xp.roll(x, (1, 1), (0, 1))),
        ("diff", matrix, lambda xp, x: xp.diff(x)),
        ("tril", matrix, lambda xp, x: xp.tril(x)),
        ("nan_to_num", vector, lambda xp, x: xp.nan_to_num(x)),
    ):
        yield _case(name, x, call, call)
    yield _case(
        "repeat", vector, lambda np, x: np.repeat(x, 2), lambda _, x: x.repeat_interleave(2)
    )
    yield _case("gradient", vector, lambda np, x: np.gradient(x), lambda t, x: t.gradient(x)[0])
    yield _case(
        "convolve, 9 taps",
        vector,
        _smoothed,
        lambda _, x: (x.unfold(0, 9, 1) * x[:9].flip(0)).sum(-1),
    )
    yield _padded("constant", "constant", matrix)
    yield _padded("reflect", "reflect", matrix)
    yield _case("rolling mean of 8", matrix, _rolling_mean, lambda _, x: x.unfold(0, 8, 1).mean(-1))

"""Data that is hard to put in order, and how to check that it was."""

import numpy as np
from support import BFLOAT16, COMPLEXES, FLOATS, quietly, sample, thread_counts

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import SORT_PATHS, tuned

KINDS = ["random", "special", "rising", "falling", "constant", "tied", "near zero", "clustered"]


def hard(kind, dtype, shape):
    dtype, rng = np.dtype(dtype), np.random.default_rng(1)
    if dtype in COMPLEXES:
        parts = hard(kind, dtype.char.lower(), (*np.atleast_1d(shape), 2))
        return parts.view(dtype)[..., 0]
    if dtype.kind == "b":
        return sample(dtype, shape)
    bits = sample(f"u{dtype.itemsize}", shape)
    noise = bits.view(dtype)  # Floats among it are of every size, and NaNs of every payload.
    if kind in ("rising", "falling"):
        ranked = np.take_along_axis(noise, stable_order(noise), -1)
        return ranked if kind == "rising" else ranked[..., ::-1].copy()
    if kind in ("constant", "tied"):
        return rng.choice(noise.ravel()[: 1 if kind == "constant" else 5], shape)
    if kind == "near zero":
        return rng.integers(-300, 300, shape).astype(dtype)
    if kind == "clustered":  # Few leading bits, and after each of them many last ones.
        return (rng.choice(bits.ravel()[:9], shape) ^ bits % 251).view(dtype)
    if kind == "special":
        is_float = dtype in FLOATS
        ends = [np.nan, -np.nan, np.inf, -np.inf, -0.0] if is_float else []
        ends += [0] if is_float else [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
        return np.where(rng.random(shape) < 0.5, noise, rng.choice(np.array(ends, dtype), shape))
    return noise


def stable_order(a, axis=-1):
    with quietly():  # NumPy does not know where a bfloat16 NaN belongs.
        return np.argsort(a.astype("f4") if a.dtype == BFLOAT16 else a, axis, stable=True)


def assert_same_bits(result, expected):
    got, expected = gr.asnumpy(result), gr.asnumpy(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(got.ravel().view("u1"), expected.ravel().view("u1"))


def sort_paths(device):
    """Forces, in turn, each way that the device has to sort."""
    if device != "cpu":
        for name, settings in SORT_PATHS.items():
            with tuned(**settings):
                yield name
        return
    yield "default"
    try:
        _core.force_cpu_pattern(None, True)
        yield from (f"small tasks, {count} threads" for count in thread_counts())
    finally:
        _core.force_cpu_pattern(None)

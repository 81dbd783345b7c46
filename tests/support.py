"""What the test files share: dtypes, data, placing it on a device, and comparing results."""

import contextlib
import gc
import itertools
import os
import warnings

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import HISTOGRAM_PATHS, KEYED_PATHS, PATHS, tuned

EMULATED = os.environ.get("GPURED_EMULATED") == "1"
BUDGET = 2**15  # The bytes that the fixture `budget` allows for streaming.

BOOL = np.dtype(bool)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
INEXACT = FLOATS + COMPLEXES
DTYPES = [BOOL, *INTEGERS, *INEXACT]


@contextlib.contextmanager
def case(*labels):
    """Names the turn of a loop in any failure raised inside it."""
    try:
        yield
    except BaseException as error:
        error.add_note("case: " + ", ".join(map(str, labels)))
        raise


@contextlib.contextmanager
def quietly():
    """For a reference, or a call whose warnings are not the test's subject."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def axis_subsets(ndim):
    """None, each single axis, and every other tuple of axes."""
    tuples = (itertools.combinations(range(ndim), n) for n in range(2, ndim + 1))
    return [None, *range(ndim), *itertools.chain(*tuples)]


def sample(dtype, shape, seed=0):
    """Integers over the dtype's whole range, or floats that are eighths in [-4, 4].

    Every float dtype holds those exactly and float64 sums them exactly, so a reference is cheap.
    """
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype == BOOL:
        return np.asarray(rng.integers(0, 2, shape, dtype))
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = rng.integers(-32, 33, shape, np.int8) / 8
    if dtype in COMPLEXES:
        values = values + 1j * rng.integers(-32, 33, shape, np.int8) / 8
    return np.asarray(values).astype(dtype)


def widen(a):
    """Floats as float64 and complex numbers as complex128; other dtypes as they are."""
    a = np.asarray(a)
    native = a.dtype.newbyteorder("=") if not a.dtype.isnative else a.dtype
    return a.astype("f8" if native in FLOATS else "c16" if native in COMPLEXES else native)


def put(a, device):
    """A copy of a NumPy array on the device, with its strides and its offset from alignment."""
    a = np.asarray(a)
    if a.size == 0 or a.ndim == 0 or (a.base is None and a.flags.c_contiguous):
        return gr.asarray(a, device=device, copy=True)
    low, high = byte_bounds(a)
    start = low - low % 16
    offset = a.ctypes.data - start
    memory = np.zeros(high - start, np.uint8)
    np.ndarray(a.shape, a.dtype, memory, offset, a.strides)[...] = a
    return gr.asarray(memory, device=device)._view(offset, a.shape, a.strides, a.dtype)


def layouts(a):
    """Arrays equal to `a` that lie in memory in different ways, by name.

    The gaps hold other values, so that reading one changes the answer.
    """

    def within(shape, index):
        view = sample(a.dtype, shape, seed=99)[index]
        view[...] = a
        return view

    backwards = (slice(None, None, -1),) * a.ndim
    return {
        "C order": a.copy(),
        "Fortran order": a.copy("F"),
        "reversed": a[backwards].copy()[backwards],
        "rolled axes": np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
        "interior": within([n + 2 for n in a.shape], (slice(1, -1),) * a.ndim),
        "every other": within([*a.shape[:-1], 2 * a.shape[-1]], np.s_[..., ::-2]),
        "off alignment": np.append(a.ravel()[:1], a)[min(a.size, 1) :].reshape(a.shape),
    }


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def check(result, expected, dtype=None, *, eps=0, scale=0.0):
    """Asserts a result's dtype (by default `expected`'s), shape and values.

    `expected` may be wider, and is rounded to the dtype. Floats may differ from it by `eps`
    machine epsilons of `|expected| + scale`. A NaN or an infinity matches only its like.
    """
    got, expected = gr.asnumpy(result), np.asarray(expected)
    dtype = expected.dtype if dtype is None else np.dtype(dtype)
    assert got.dtype == dtype, f"dtype {got.dtype}, expected {dtype}"
    assert got.shape == expected.shape, f"shape {got.shape}, expected {expected.shape}"
    with np.errstate(all="ignore"):
        if dtype in INEXACT:
            got, expected = widen(got), widen(expected.astype(dtype))
            good = _within(got, expected, dtype, eps, scale)
        else:
            good = np.asarray(got == expected)
    if not good.all():
        at = tuple(map(int, np.argwhere(~good)[0]))
        raise AssertionError(
            f"{np.count_nonzero(~good)} of {good.size} {dtype} values differ; "
            f"at {at} got {got[at].item()!r}, expected {expected[at].item()!r}"
        )


def _within(got, expected, dtype, eps, scale):
    floor = float(ml_dtypes.finfo(dtype).smallest_normal)
    size = np.nan_to_num(np.abs(expected) + scale + floor, nan=0, posinf=0)
    allowed = eps * epsilon(dtype) * size

    def close(p, q):
        return (p == q) | (np.isnan(p) & np.isnan(q)) | (np.abs(p - q) <= allowed)

    good = close(got.real, expected.real)
    return np.asarray(good & close(got.imag, expected.imag) if dtype in COMPLEXES else good)


def bits(result):
    """A result's bytes, to compare runs by."""
    return gr.asnumpy(result).tobytes()


def peak_on_gpu(gpu, call):
    """The result, and the most memory that the call took."""
    gc.collect()
    gr.free_cached_memory(gpu)
    before = gr.memory_info(gpu).in_use
    result = call()
    return result, gr.memory_info(gpu).peak - before


def thread_counts():
    """Sets several numbers of CPU threads in turn."""
    before = gr.get_num_threads()
    try:
        for count in (1, 2, 3, 7):
            gr.set_num_threads(count)
            yield count
    finally:
        gr.set_num_threads(before)


def paths(device):
    """Forces, in turn, each way that the device has to run a call, and names it.

    They include tiny blocks and tasks, so that small inputs are split as large ones are.
    """
    if device != "cpu":
        for name, settings in PATHS.items():
            with tuned(**settings):
                yield name
        return
    try:
        for isa in _core.cpu_isas():
            _core.force_cpu_isa(isa)
            for pattern in _core.cpu_patterns():
                for small in (False, True):
                    _core.force_cpu_pattern(pattern, small)
                    yield f"{isa}, {pattern}{', small blocks' * small}"
    finally:
        _core.force_cpu_isa(None)
        _core.force_cpu_pattern(None)


def histogram_paths(device):
    return keyed_paths(device, HISTOGRAM_PATHS)


def keyed_paths(device, on_gpus=KEYED_PATHS):
    """Forces, in turn, each way that the device has to run a keyed call."""
    if device != "cpu":
        for name, settings in on_gpus.items():
            with tuned(**settings):
                yield name
        return
    try:
        for small in (False, True):
            _core.force_cpu_pattern(None, small)
            yield "small blocks" if small else "default"
    finally:
        _core.force_cpu_pattern(None)

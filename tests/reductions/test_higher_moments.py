"""The ops "skew" and "kurtosis", against SciPy, in every kind of reduction."""

import pickle

import numpy as np
import pytest
import scipy.stats
from support import (
    COMPLEXES,
    DTYPES,
    EMULATED,
    axis_subsets,
    case,
    check,
    keyed_paths,
    paths,
    put,
    quietly,
    sample,
    widen,
)

import gpured as gr

LENGTH = 5003 if EMULATED else 300_007


@pytest.fixture(params=["skew", "kurtosis"])
def op(request):
    return request.param


def lopsided(shape, dtype="f8"):
    return np.random.default_rng(0).gamma(2, size=shape).astype(dtype)


def reference(op, a, axis=None):
    with quietly():
        return getattr(scipy.stats, op)(widen(a).astype("f8"), axis=axis)


def check_close(result, expected, dtype="f8"):
    """A result near zero is the difference of terms near 1 or 3."""
    check(result, expected, dtype, eps=256 if dtype == "f8" else 2, scale=3)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d not in COMPLEXES], ids=str)
def test_every_real_dtype(device, op, dtype):
    a = sample(dtype, (3, 500))
    result = gr.reduce(op, put(a, device), axis=1)
    check_close(result, reference(op, a, 1), gr.var(a).dtype)


def test_any_axes(device, op):
    a = lopsided((5, 6, 70))
    for axis in axis_subsets(3):
        with case(axis):
            check_close(gr.reduce(op, put(a, device), axis=axis), reference(op, a, axis))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_path(device, op, dtype):
    a = lopsided((37, 301), dtype)
    x, expected = put(a, device), {axis: reference(op, a, axis) for axis in (0, 1, None)}
    for path in paths(device):
        for axis, values in expected.items():
            with case(path, axis):
                check_close(gr.reduce(op, x, axis=axis), values, dtype)


def test_with_a_map_a_mask_a_dtype_and_other_ops(device, op):
    a = lopsided(1000, "f4")
    x = put(a, device)
    check_close(gr.mapreduce("abs", op, gr.lazy(x) - 2), reference(op, abs(a - 2)), "f4")
    check_close(gr.reduce(op, x, where=put(a < 3, device)), reference(op, a[a < 3]), "f4")
    check_close(gr.reduce(op, x, dtype="f8"), reference(op, a))
    _, result, greatest = gr.reduce(("var", op, "max"), x)
    check_close(result, reference(op, a), "f4")
    check(greatest, a.max())


def test_a_mean_that_dwarfs_the_spread(device, op):
    steps = np.floor(lopsided(LENGTH) * 4)
    for dtype, mean in [("f4", 2**23), ("f8", 2**52), ("i8", -(2**52))]:
        with case(dtype):
            result = gr.reduce(op, put((steps + mean).astype(dtype), device))
            check_close(result, reference(op, steps), "f4" if dtype == "f4" else "f8")


@pytest.mark.parametrize(("dtype", "exponents"), [("f4", (-120, 123)), ("f8", (-900, 300, 1019))])
def test_the_scale_of_the_values_does_not_matter(device, op, dtype, exponents):
    a = lopsided(3001, dtype) * np.resize(np.array([1, 1, -1], dtype), 3001)
    for exponent in exponents:
        with case(exponent):
            check_close(gr.reduce(op, put(np.ldexp(a, exponent), device)), reference(op, a), dtype)


def test_nan_for_no_spread_and_for_values_that_are_not_finite(device, op):
    equal = [np.full(n, value) for n in (0, 1, 2, LENGTH) for value in (0.0, 0.1, -1.7e308)]
    spoiled = [np.insert(lopsided(99), at, x) for at in (0, 50) for x in (np.nan, np.inf, -np.inf)]
    for a in equal + spoiled:
        with case(a.shape, a[:1]):
            check(gr.reduce(op, put(a, device)), np.nan)


def test_what_is_refused(op):
    with pytest.raises(TypeError, match="complex"):
        gr.reduce(op, np.ones(3, complex))
    with pytest.raises(TypeError, match="float dtype"):
        gr.reduce(op, np.ones(3), dtype=int)
    with pytest.raises(TypeError, match="takes no initial"):
        gr.reduce(op, np.ones(3), initial=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row", [(), (5,)])
def test_by_key_segment_and_group(device, op, dtype, row):
    lengths = [3, 700, 1, 40, 5, 1500, 17]
    labels, offsets = np.repeat(np.arange(len(lengths)), lengths), np.cumsum([0, *lengths])
    a = lopsided((len(labels), *row), dtype)
    expected = np.array([reference(op, part, 0) for part in np.split(a, offsets[1:-1])])
    order = np.random.default_rng(0).permutation(len(labels))
    x, shuffled = put(a, device), put(a[order], device)
    for path in keyed_paths(device):
        with case(path):
            check_close(gr.reduce_by_key(put(labels, device), x, op)[1], expected, dtype)
            check_close(gr.reduce_by_segment(put(offsets, device), x, op), expected, dtype)
            groups = gr.reduce_by_group(put(labels[order], device), shuffled, op)
            check_close(groups, expected, dtype)


def test_one_hot_label_among_very_many(device, op):
    a, rng = lopsided(LENGTH), np.random.default_rng(1)
    labels = np.where(rng.random(LENGTH) < 0.5, 77, rng.integers(0, 2**16, LENGTH))
    result = gr.asnumpy(gr.reduce_by_group(put(labels, device), put(a, device), op, size=2**16))
    check_close(result[77], reference(op, a[labels == 77]))
    np.testing.assert_array_equal(np.isnan(result), np.bincount(labels, minlength=2**16) < 2)


def test_in_a_pickled_accumulator(device, op):
    a = lopsided((500, 3))
    total, other = gr.Accumulator(op, axis=0), gr.Accumulator(op, axis=0)
    for batch in np.split(a[:400], [0, 1, 150]):
        total.update(put(batch, device))
        total = pickle.loads(pickle.dumps(total))
    other.update(put(a[400:], device))
    total.merge(other)
    check_close(total.result(), reference(op, a, 0))


def test_with_dask(device, op):
    da = pytest.importorskip("dask.array")
    a = lopsided((90, 40))
    for axis in (None, 0, 1):
        with case(axis):
            result = gr.reduce(op, da.from_array(a, chunks=(25, 15)), axis=axis, device=device)
            check_close(result.compute(), reference(op, a, axis))

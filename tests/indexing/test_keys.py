"""Indexing an Array by integer arrays and masks, and assigning through them."""

import numpy as np
import pytest
from support import DTYPES, EMULATED, INTEGERS, bits, case, check, layouts, put, sample

import gpured as gr
from gpured import _core
from gpured._check.gpu_paths import tuned

ODDS = {
    "index": 0.33,
    "mask": 0.15,
    "slice": 0.22,
    "int": 0.1,
    "none": 0.08,
    "bool": 0.04,
    "...": 0.08,
}


def random_key(rng, shape):
    """Any mixture of what NumPy takes in a key, with at least one array."""
    key, axis = [], 0
    common = tuple(rng.integers(0 if rng.random() < 0.1 else 1, 4, rng.integers(1, 3)))
    has_ellipsis = False
    while axis < len(shape):
        n = shape[axis]
        kind = rng.choice(list(ODDS), p=list(ODDS.values()))
        if kind == "index":
            extents = [m if rng.random() < 0.7 else 1 for m in common[rng.integers(2) - 1 :]]
            dtype = INTEGERS[rng.integers(len(INTEGERS))]
            key.append(rng.integers(-n * (dtype.kind == "i"), max(n, 1), extents).astype(dtype))
        elif kind == "mask":
            mask = np.zeros(shape[axis : axis + rng.integers(1, 3)], bool)
            mask.flat[rng.permutation(mask.size)[: common[-1]]] = True
            key.append(mask)
            axis += mask.ndim - 1
        elif kind == "slice":
            key.append(slice(rng.choice([None, 1]), None, rng.choice([1, -1, 2])))
        elif kind == "int":
            key.append(int(rng.integers(-n, max(n, 1))))
        elif kind == "..." and not has_ellipsis:
            key.append(...)
            axis, has_ellipsis = axis + rng.integers(2) - 1, True
        else:
            key.append(None if kind == "none" else bool(rng.random() < 0.9))
            axis -= 1
        axis += 1
        if not has_ellipsis and rng.random() < 0.15:
            break
    return random_key(rng, shape) if _core.is_basic_key(tuple(key)) else tuple(key)


def random_cases(device, seed, count):
    """A host array, the same on the device, a key for each, and NumPy's result or None."""
    rng = np.random.default_rng(seed)
    for i in range(count // 5 if EMULATED and device != "cpu" else count):
        shape = tuple(rng.integers(0 if rng.random() < 0.1 else 1, 6, rng.integers(1, 5)))
        a = list(layouts(sample(DTYPES[i % len(DTYPES)], shape, i)).values())[i % 7]
        key = random_key(rng, shape)
        ours = tuple(
            [put(k, device) if type(k) is np.ndarray and rng.random() < 0.7 else k for k in key]
        )
        try:
            want = a[key]
        except IndexError:
            want = None
        yield a, put(a, device), key, ours, want


def test_any_key_picks_what_numpy_does(device):
    n_refused = 0
    for _, x, key, ours, want in random_cases(device, 1, 400):
        with case(x.shape, key):
            if want is None:
                n_refused += 1
                for source in (x, gr.lazy(x)):
                    with pytest.raises(IndexError):
                        gr.asnumpy(source[ours])
                continue
            got = x[ours]
            assert type(got) is gr.Array
            assert got.device == x.device
            assert not _core.may_overlap(got, x)
            check(got, want)
            check(gr.lazy(x)[ours], want)
    assert n_refused


def test_any_key_assigns_what_numpy_does(device):
    rng = np.random.default_rng(2)
    for a, x, key, ours, want in random_cases(device, 2, 400):
        with case(x.shape, key):
            if want is None:
                with pytest.raises(IndexError):
                    x[ours] = 1
            else:
                shape = [n if rng.random() < 0.8 else 1 for n in want.shape[rng.integers(3) :]]
                values = sample(a.dtype, shape, 7)
                x[ours] = put(values, device) if rng.random() < 0.7 else values
                a[key] = values
            check(x, a)


@pytest.mark.parametrize("n", [1, 31, 32, 33, 511, 512, 513, 1024, 1025, 5000])
def test_sizes_around_the_edges_of_tiles(device, n):
    rng, a = np.random.default_rng(n), sample("f4", (n, 3))
    x, index = put(a, device), rng.integers(-n, n, n)
    check(x[put(index, device), 1], a[index, 1])
    check(x[put(index, device)], a[index])
    for mask in (rng.random(n) < 0.4, np.ones(n, bool), np.zeros(n, bool)):
        check(x[put(mask, device), 2], a[mask, 2])
        check(x[:, 2][put(mask, device)], a[:, 2][mask])
        check(x[put(mask[::-1], device)], a[mask[::-1]])
    x[put(index, device)] = a[index] = sample("f4", (n, 3), 1)
    check(x, a)


def test_rows_of_every_width_and_alignment(device):
    index = np.array([3, 0, -1, 3])
    for width in (2, 3, 4, 8, 16, 17, 48, 300):
        for start in (0, 1, 4):
            a = sample("u1", (5, width + 16))[:, start : start + width]
            x = put(a, device)
            check(x[index], a[index])
            x[index] = a[index] = sample("u1", (4, width), 1)
            check(x, a)


def test_a_mask_may_be_lazy_or_hold_any_byte(device):
    a = sample("i4", (40, 50))
    x = put(a, device)
    check(x[gr.lazy(x) > 0], a[a > 0])
    check(x.T[gr.lazy(x).T > 0], a.T[a.T > 0])
    raw = sample("u1", 2000) & 6
    check(x.reshape(-1)[put(raw.view(bool), device)], a.reshape(-1)[raw != 0])
    x[gr.lazy(x) < 0] = a[a < 0] = 7
    check(x, a)


def test_the_last_of_repeated_indices_wins(device):
    for n_places in (3, 100_000):  # Keys have entries of their own, or are hashed.
        index = np.random.default_rng(0).choice([0, 2, n_places - 1, -1], 3000)
        a, x = np.zeros(n_places, "i4"), gr.zeros(n_places, "i4", device=device)
        x[put(index, device)] = a[index] = np.arange(3000)
        check(x, a)


@pytest.mark.parametrize("repeat", [None, (0, 2999), (1500, 1501), (7, 263)])
def test_one_repeat_among_distinct_indices_is_noticed(device, repeat):
    index = np.random.default_rng(0).permutation(3001)[:3000]
    if repeat:
        index[repeat[0]] = index[repeat[1]] - 3001
    a, x = np.zeros(3001, "i4"), gr.zeros(3001, "i4", device=device)
    with tuned(marked_keys=0):
        x[put(index, device)] = a[index] = np.arange(3000)
    check(x, a)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_bad_index_is_named_and_changes_nothing(device, dtype):
    a, limits = sample("f8", (5, 6, 2)), np.iinfo(dtype)
    x = put(a, device)
    for bad in (6, limits.max, *(-7, limits.min) * (dtype.kind == "i")):
        index = put(np.array([1, bad, 0], dtype), device)
        message = f"^index {bad} is out of bounds for axis 1 with size 6$"
        for key in (np.s_[:, index], np.s_[2, index, 0], np.s_[[0, 1, 2], index, 1]):
            with pytest.raises(IndexError, match=message):
                x[key]
            with pytest.raises(IndexError, match=message):
                x[key] = 1
    check(x, a)


def test_an_index_is_checked_though_nothing_is_read(device):
    for shape, key in [((3, 0), [5]), ((0, 3), [0]), ((0,), [0])]:
        x = gr.zeros(shape, device=device)
        with pytest.raises(IndexError, match=f"index {key[0]} is out of bounds for axis 0"):
            x[key]
        with pytest.raises(IndexError, match=f"index {key[0]} is out of bounds for axis 0"):
            x[key] = 1


@pytest.mark.filterwarnings("error")
def test_a_failed_assignment_changes_nothing(device):
    a = sample("i1", (4, 3))
    x = put(a, device)
    for key in ([0, 2], [True, False, True, False]):
        for value, error in [
            (np.ones((3, 3)), ValueError),
            (300, OverflowError),
            (np.ones(3, complex), np.exceptions.ComplexWarning),
            (gr.lazy(x)[[0, 4]], IndexError),
            (gr.lazy(x)[0, gr.counting(1, 3)][0], IndexError),
            (gr.lazy(x)[0] ** gr.lazy([1, -1, 1]), ValueError),
        ]:
            with pytest.raises(error):
                x[key] = value
    with pytest.raises(ValueError, match="read-only"):
        gr.broadcast_to(x, (2, 4, 3))[[0]] = 1
    check(x, a)


def test_overlap_is_as_if_buffered(device):
    a = np.random.default_rng(0).permutation(3000)
    x = put(a, device)
    x[x] = x[::-1]
    a[a.copy()] = a[::-1].copy()
    check(x, a)
    x[...] = gr.lazy(x)[x]
    check(x, a[a])
    flags = sample(bool, 3000)
    y = put(flags, device)
    y[y[::-1]] = False
    check(y, flags & ~flags[::-1])


def test_keys_that_numpy_refuses(device):
    x = gr.zeros((3, 4), device=device)
    for key, message in [
        (1.0, "not float"),
        ("a", "not str"),
        ([0.5], "not an array of float64"),
        (x, "not an array of float64"),
        ([2**70], "not an array of object"),
        ([True, False], "boolean index did not match indexed array along axis 0"),
        (np.s_[[0, 1], [0, 1, 2]], r"could not be broadcast together with shapes \(2,\) \(3,\)"),
        (np.s_[[0], [0], [0]], "too many indices"),
        (np.s_[..., [0], ...], "single ellipsis"),
        (np.zeros((1,) * 64, int), "at most 64 dimensions"),
    ]:
        with pytest.raises(IndexError, match=message):
            x[key]


def test_more_index_arrays_than_a_program_has_operands(device):
    a = sample("i2", (2, 2, 2, *[1] * 37))
    key = tuple(np.random.default_rng(0).integers(-1, 1, (40, 5)))
    check(put(a, device)[key], a[key])


def test_rows_keep_their_bits(device):
    a = np.arange(0x7C00, 0x7C20, dtype="u2").reshape(8, 4).view("f2")  # Signalling NaNs.
    assert bits(put(a, device)[[5, 1]]) == a[[5, 1]].tobytes()


def test_threads_share_the_work():
    a, rng = sample("f4", (3000, 5)), np.random.default_rng(0)
    index, mask = rng.integers(0, 3000, 300_000), rng.random(300_000) < 0.5
    x = gr.asarray(a.copy())
    rows = x[index]
    check(rows, a[index])
    check(rows[mask], a[index][mask])
    x[index] = a[index] = sample("f4", (300_000, 5), 1)
    check(x, a)


@pytest.mark.huge
def test_past_two_to_the_32_elements(gpu):
    n = 2**32 + 1000
    x = gr.asarray(gr.counting(n) % 251, "u1", device=gpu)
    index = np.array([0, 2**31, 2**32 - 1, 2**32, n - 1, -1, -n])
    check(x[index], index % n % 251, "u1")
    backwards = gr.lazy(x)[gr.counting(n, n - 1, -1)]
    assert gr.array_equal(backwards, x[::-1])
    assert gr.array_equal(x[gr.counting(n, n - 1, -1)], x[::-1])
    assert gr.array_equal(x[: n // 8 * 8].reshape(-1, 8)[:, [7, 0]][:, 0], x[7::8])
    check(np.flatnonzero(gr.counting(n, device=gpu) % 2**31 == 5), [5, 2**31 + 5, 2**32 + 5])
    assert gr.array_equal(x[gr.counting(n) != 3][3:], x[4:])
    x[[2**32 + 1, -1]] = [255, 254]
    check(np.flatnonzero(gr.lazy(x) > 250), [2**32 + 1, n - 1])
    with pytest.raises(IndexError, match=f"index {n} is out"):
        gr.sum(gr.lazy(x)[gr.counting(n, 1)])

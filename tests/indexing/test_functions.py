"""NumPy's functions that index or find indices, `ufunc.at` and `ufunc.reduceat`."""

import numpy as np
import pytest
from support import DTYPES, case, check, layouts, put, sample, widen

import gpured as gr
from gpured._ir.statistics import BINARY_OPS

A = sample("i4", (4, 5, 3))


def on_device(result, x):
    assert type(result) is gr.Array
    assert result.device == x.device
    return result


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_take(device, mode):
    far = [[-100, 127], [5, -1]] if mode != "raise" else [[-3, 2], [0, -1]]
    for a in (A, A.T):
        x = put(a, device)
        for axis in (None, 0, -2):
            for index in (np.array(far, "i1"), 2, [], np.array([True, False])):
                with case(axis, index):
                    want = np.take(a, index, axis, mode=mode)
                    check(on_device(x.take(index, axis, mode=mode), x), want)
                    lazy = np.take(gr.lazy(x), index, axis, mode=mode)
                    assert type(lazy) is gr.Expr
                    check(lazy, want)


def test_take_into_out_and_its_errors(device):
    a = np.random.default_rng(0).permutation(2000)
    x = put(a, device)
    assert np.take(x, x, out=x) is x
    for error, arguments in [
        (IndexError, (gr.lazy(x) + 1, None, x)),
        (ValueError, ([0], None, x)),
        (TypeError, (x, None, gr.zeros(2000, complex, device=device))),
        (TypeError, (np.ones(1),)),
        (np.exceptions.AxisError, ([0], 1)),
        (ValueError, ([0], None, None, "fold")),
    ]:
        with pytest.raises(error):
            np.take(x, *arguments)
    check(x, a[a])
    with pytest.raises(IndexError, match="index -61 is out of bounds for axis 0 with size 60"):
        np.take(put(A, device).T, [-61])
    for mode in ("raise", "wrap", "clip"):
        with pytest.raises(IndexError):
            np.take(gr.lazy(x[:0].reshape(3, 0)), [0], mode=mode)


def test_along_an_axis(device):
    for axis in (0, 1, -1, None):
        x, a = put(A, device), A.copy()
        index = np.take(np.argsort(a, axis), [0, 1], axis)
        ours = put(index, device)
        check(on_device(np.take_along_axis(x, ours, axis), x), np.take_along_axis(a, index, axis))
        check(np.take_along_axis(gr.lazy(x), ours, axis), np.take_along_axis(a, index, axis))
        np.put_along_axis(x, ours, ours, axis)
        np.put_along_axis(
            *((a.reshape(-1), index, index, 0) if axis is None else (a, index, index, axis))
        )
        check(x, a)
    with pytest.raises(IndexError, match="integer array"):
        np.take_along_axis(x, x > 0, 0)
    with pytest.raises(ValueError, match="same number of dimensions"):
        np.take_along_axis(x, ours, 0)


def test_put(device):
    for mode, index in [("raise", [[0, 7], [-1, 7]]), ("wrap", [61, -70, 5]), ("clip", [99, -3])]:
        a = A.copy().T
        x = put(a, device)
        np.put(x, index, [1, 2, 3], mode)
        np.put(a, index, [1, 2, 3], mode)
        check(x, a)


def test_nonzero_and_its_kin(device):
    for i, dtype in enumerate(DTYPES):
        a = sample(dtype, (9, 11, 7)) * sample(bool, (9, 11, 7), 1)
        a = list(layouts(a).values())[i % 7][(0,) * (i % 3)]
        x = put(a, device)
        for ours in (x.nonzero(), np.where(x), np.nonzero(gr.lazy(x))):
            for got, want in zip(ours, np.nonzero(a), strict=True):
                check(on_device(got, x), want)
        check(on_device(np.flatnonzero(x), x), np.flatnonzero(a))
        check(on_device(np.argwhere(x), x), np.argwhere(a))
    for a in (np.array([0, -0.0, np.nan, 1e-45], "f4"), np.zeros((2, 0)), np.array(3), np.array(0)):
        check(np.argwhere(put(a, device)), np.argwhere(a))
    with pytest.raises(ValueError, match="0d arrays"):
        np.nonzero(put(1, device))


def test_compress_and_extract(device):
    x = put(A, device)
    for axis in (None, 0, 2):
        for condition in ([0, 2, 1], [True], [False, True, False, False, False, False]):
            want = np.compress(condition, A, axis)
            check(on_device(x.compress(put(condition, device), axis), x), want)
    check(np.extract(x.T > 0, x), np.extract(A.T > 0, A))
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 2"):
        np.compress([0, 0, 0, 1], x, 2)
    with pytest.raises(ValueError, match="1-d"):
        np.compress(x > 0, x)


def operands_for(name, shape, seed):
    """Values on which the ufunc is exact, or nearly so, in any order."""
    if name.startswith(("bitwise", "left", "floor", "gcd")):
        return sample("u1", shape, seed) % 7 + 1
    if name.startswith("logical"):
        return sample("i2", shape, seed) % 3
    return (
        np.sign(sample("f4", shape, seed) + 0.01) * 2
        if name != "add"
        else sample("f4", shape, seed)
    )


@pytest.mark.parametrize("name", [*BINARY_OPS, "subtract", "divide", "floor_divide", "left_shift"])
def test_at(device, name):
    ufunc, rng = getattr(np, name), np.random.default_rng(0)
    for shape, key in [
        ((5,), rng.integers(-2, 2, 12)),  # More updates than elements.
        ((3, 500, 2), np.s_[::-1, rng.choice([0, 7, 499, -1], (2, 3))]),
    ]:
        a = operands_for(name, shape, 0)
        b, x = operands_for(name, a[key].shape, 1), put(a, device)
        assert ufunc.at(x, key, put(b, device)) is None
        ufunc.at(a, key, b)
        check(x, a, eps=4 * (name == "logaddexp"))


def test_at_with_other_keys_and_dtypes(device):
    for ufunc, dtype, key, *b in [
        (np.negative, "i4", [0, 1, 1, 2, 2, 2]),
        (np.add, "i4", np.s_[1:], 2),
        (np.add, "i4", 1, [1, 2, 3]),
        (np.add, "i4", np.s_[[True, False, True, True], [0, 0, 2]], 2),
        (np.add, "i4", [], 2),
        (np.add, "i1", [1, 1, 1], -0.6),  # Each step truncates.
        (np.add, "u1", [1] * 9, 100),
        (np.add, "?", [0, 0], True),
        (np.add, "c8", [0, 0], 1j),
        (np.maximum, "i2", [3, 3, 0], [[5], [900], [-1]]),
        (np.multiply, "f2", [[2], [2]], gr.counting(3)),
    ]:
        with case(ufunc, dtype, key):
            a = (sample("i1", (4, 3)) // 4).astype(dtype)
            x = put(a, device)
            ufunc.at(x, key, *b)
            ufunc.at(a, key, *map(np.asarray, b))
            check(x, a)


def test_at_leaves_other_elements_alone_and_does_not_stall(device):
    x = put(np.array([-0.0, 2048, np.inf], "f2"), device)
    np.add.at(x, np.ones(500, int), np.float16(1))
    check(x, [0, 2548, np.inf], "f2")
    assert np.signbit(gr.asnumpy(x)[0])


@pytest.mark.parametrize("zero", [0.0, -0.0])
@pytest.mark.parametrize("ufunc", [np.add, np.subtract])
def test_at_gives_zeros_their_signs(device, ufunc, zero):
    a = np.array([zero, zero, zero, 3, np.nan], "f4")
    x, index, values = put(a, device), [1, 2, 3, 3], np.array([0, -1, 2, -2], "f4")
    ufunc.at(x, index, values)
    ufunc.at(a, index, values)
    assert gr.asnumpy(x).tobytes() == a.tobytes()


@pytest.mark.parametrize("n_places", [2, 200])
def test_at_adds_float32_in_a_double(device, n_places):
    x = gr.zeros(n_places, "f4", device=device)
    np.add.at(x, np.ones(1001, int), np.array([2**24, *[1] * 1000], "f4"))
    check(x[:2], [0, 2**24 + 1000], "f4", eps=8)


def test_at_changes_nothing_if_it_fails_and_buffers_an_overlap(device):
    a = np.array([2, 0, 1, 1])
    x = put(a, device)
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        np.add.at(x, [0, 4], 1)
    with pytest.raises(ValueError, match="negative integer powers"):
        np.power.at(x, [0, 0], [2, -1])
    with pytest.raises(ValueError, match="shape mismatch"):
        np.add.at(x, [0, 1], [1, 2, 3])
    check(x, a)
    np.add.at(x, x, x)
    check(x, [2, 2, 3, 1])


def test_at_on_a_host_array_in_either_byte_order(device):
    for dtype in ("<i4", ">i4"):
        a = np.arange(4, dtype=dtype)
        np.add.at(a, put([1, 1, 3], device), put([5, 6, 7], device))
        assert a.tolist() == [0, 12, 2, 10]


STARTS = [[0, 3, 40], [5], [2, 2, 2, 9, 9], [0, 40, 1, 41, 69, 0, 0], [69, 0], []]


@pytest.mark.parametrize("name", BINARY_OPS)
def test_reduceat(device, name):
    ufunc, a = getattr(np, name), operands_for(name, (2, 70, 3), 0)
    x = put(a, device)
    for starts in STARTS if name == "add" else STARTS[2:4]:
        with case(starts):
            got = ufunc.reduceat(x, put(np.array(starts, "u1"), device), axis=1)
            dtype = ufunc.reduceat(a, starts, 1).dtype
            want = ufunc.reduceat(widen(a), starts, 1)
            check(on_device(got, x), want, dtype, eps=4 * (name == "logaddexp"))


def test_reduceat_keywords_and_errors(device):
    a = sample("f4", 70)
    x = put(a, device)
    for starts in STARTS[:4]:
        check(
            np.add.reduceat(gr.lazy(x) * 2, starts, dtype="i2"),
            np.add.reduceat(a * 2, starts, dtype="i2"),
        )
        y = x.copy()
        out = y[: len(starts)]
        assert np.add.reduceat(y, starts, out=out) is out
        check(out, np.add.reduceat(a, starts))
    for bad in (70, -1, np.uint64(2**64 - 1)):
        with pytest.raises(
            IndexError, match=rf"index {bad} out-of-bounds in add.reduceat \[0, 70\)"
        ):
            np.add.reduceat(x, np.array([bad]))
    for error, source, arguments in [
        (ValueError, x, ([[0]],)),
        (ValueError, x.reshape(7, 10), ([0], None)),
        (ValueError, x, ([0], 0, None, x)),
        (TypeError, x[0], ([0],)),
        (TypeError, x, (x,)),
    ]:
        with pytest.raises(error):
            np.add.reduceat(source, *arguments)

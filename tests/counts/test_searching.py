"""`searchsorted` and `digitize`."""

import numpy as np
import pytest
from support import (
    DTYPES,
    INEXACT,
    INTEGERS,
    case,
    check,
    histogram_paths,
    layouts,
    put,
    sample,
    widen,
)

import gpured as gr

inf, nan = np.inf, np.nan
SIDES = ("left", "right")


def with_extremes(dtype, n, seed):
    a = sample(dtype, n, seed)
    if dtype in INTEGERS:
        a[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype in INEXACT:
        a[:6] = nan, -nan, inf, -inf, 0.0, -0.0
    if dtype.kind == "c":
        a.imag[[1, 7, 8]] = nan
    return a


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a, v = with_extremes(dtype, 40, 0), with_extremes(dtype, 90, 1)
    a, v = a[np.argsort(widen(a))], np.concatenate([a, v])
    for side in SIDES:
        got = put(a, device).searchsorted(put(v, device), side)
        assert (type(got), got.device) == (gr.Array, put(a, device).device)
        check(got, np.searchsorted(widen(a), widen(v), side))


def test_lengths_around_powers_of_two_on_every_path(device):
    for path in histogram_paths(device):
        for i, n in enumerate([0, 1, 2, 3, 7, 8, 9, 255, 256, 257, 5000]):
            a = np.sort(sample("i2", n)).astype("i4" if i % 2 else "f8")
            v = np.concatenate([a[:300], a[-9:], sample("i2", 200, 1)])
            with case(path, n):
                got = np.searchsorted(put(a, device), put(v, device), SIDES[i // 2 % 2])
                check(got, np.searchsorted(a, v, SIDES[i // 2 % 2]))


def test_any_layout_mixed_dtypes_and_lazy_operands(device):
    a, v = np.sort(sample("f4", 50)), sample("f4", (5, 7, 3), 1)
    for ordered, values in zip(layouts(a).values(), layouts(v).values(), strict=True):
        check(gr.searchsorted(put(ordered, device), put(values, device)), a.searchsorted(v))
    x = put(a, device)
    check(gr.searchsorted(a.astype(">f4"), v.astype(">f4"), device=device), a.searchsorted(v))
    check(gr.searchsorted(gr.lazy(x) * 2, gr.counting(9, -4)), (a * 2).searchsorted(range(-4, 5)))
    check(gr.searchsorted(gr.counting(9), x), np.arange(9).searchsorted(a))
    check(gr.searchsorted(x, float(a[20]) + 1e-12), a.searchsorted(float(a[20]) + 1e-12))
    check(gr.searchsorted(put(np.int8([1, 100]), device), [[300], [-300]]), [[2], [0]])
    check(gr.searchsorted(x, x[:0]), [], "i8")
    assert type(gr.searchsorted(a, 1)) is np.int64


def test_a_sorter(device):
    a, v = sample("f8", 30), sample("f8", 9, 1)
    x, order = put(a, device), np.argsort(a).astype("u1")
    check(gr.searchsorted(x, v, sorter=put(order, device)), a.searchsorted(v, sorter=order))
    for error, sorter in [(ValueError, order + 1), (ValueError, order[1:]), (TypeError, a)]:
        with pytest.raises(error, match=r"[sS]orter"):
            gr.searchsorted(x, v, sorter=sorter)


def test_a_vector_out_of_order_gives_places_within_it(device):
    for path in histogram_paths(device):
        places = gr.asnumpy(gr.searchsorted(put(sample("i4", 300), device), sample("i4", 999, 1)))
        assert 0 <= places.min() <= places.max() <= 300, path


def test_digitize(device):
    a = with_extremes(np.dtype("f4"), 120, 0).reshape(4, 30)
    for bins in ([-2, 0, 0, 1.5], [1.5, 0, 0, -2], [1, 1], [3], []):
        for right in (False, True):
            check(
                np.digitize(put(a, device), put(bins, device), right), np.digitize(a, bins, right)
            )
    check(gr.digitize(abs, put(a, device), bins=[1, 2]), np.digitize(abs(a), [1, 2]))
    big = 2**60 + np.array([2, 1, 0])
    check(gr.digitize(put(big, device), big), [0, 1, 2])


def test_bad_input(device):
    x = put([1.0, 2.0], device)
    for error, function, arguments in [
        (ValueError, gr.searchsorted, (x[None], 1)),
        (ValueError, gr.searchsorted, (x, 1, "middle")),
        (ValueError, gr.digitize, (x, [0, 2, 1])),
        (ValueError, gr.digitize, (x, 2**60 + np.array([0, 2, 1]))),
        (ValueError, gr.digitize, (x, [[0, 1]])),
        (TypeError, gr.digitize, (x * 1j, [0, 1])),
    ]:
        with pytest.raises(error):
            function(*arguments)
    with pytest.raises(TypeError, match="no dims"):
        gr.searchsorted(x, x, dims=0)


def test_numpy_searches_what_only_it_has():
    assert gr.searchsorted(np.array(["a", "c"]), "b") == 1

"""`fsum` against exact arithmetic, bit for bit."""

import math

import ml_dtypes
import numpy as np
import pytest
from exact import cancelling, exact_sum, scattered
from hypothesis import given
from hypothesis import strategies as st
from support import (
    BOOL,
    FLOATS,
    INEXACT,
    INTEGERS,
    axis_subsets,
    bits,
    case,
    check,
    paths,
    put,
    sample,
)

import gpured as gr


def same(result, expected):
    check(result, expected)
    assert bits(result) == expected.tobytes()


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
@pytest.mark.parametrize("span", [8, 60, 130, None])
def test_any_axes_of_ill_conditioned_data(device, dtype, span):
    for axis in axis_subsets(3):
        for a in (
            scattered(dtype, (7, 9, 11), span=span),
            cancelling(dtype, (7, 9, 11), np.min(axis or 0), span=span),
        ):
            with case(axis):
                same(gr.fsum(put(a, device), axis=axis), exact_sum(a, axis))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((9001,), 0), ((3, 1501), 1), ((1501, 3), 0), ((301, 7), 1), ((9, 301), 0), ((70, 67), 0)],
)
def test_every_path(device, dtype, shape, axis):
    arrays = [scattered(dtype, shape, span=40), cancelling(dtype, shape, axis)]
    cases = [(put(a, device), exact_sum(a, axis)) for a in arrays]
    for path in paths(device):
        for x, expected in cases:
            with case(path):
                same(gr.fsum(x, axis=axis), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ties_and_the_ends_of_the_range(device, dtype):
    info = ml_dtypes.finfo(dtype)
    eps, top, tiny = float(info.eps), float(info.max), float(info.smallest_subnormal)
    half_ulp_of_top = 2.0 ** (info.maxexp - info.nmant - 2)
    rows = [
        [1, eps / 2],
        [1, eps / 2, tiny],
        [1, eps / 2, -tiny],
        [1 + eps, eps / 2],
        [1 + eps, eps / 2, -tiny],
        [1, -eps / 4],
        [1, -eps / 4, -tiny],
        [top, 1, eps / 2, tiny, -top],
        [top, 1, eps / 2, tiny, -tiny, -top],
        [top, top, -top],
        [top, top, top, -top, -top, -top, tiny],
        [top, top],
        [top, half_ulp_of_top],
        [top, half_ulp_of_top, -tiny],
        [top, top, half_ulp_of_top, -top, -tiny],
        [tiny, tiny, tiny],
        [float(info.smallest_normal), -tiny],
        [top, tiny, 1, -top, -tiny, -1],
        [-0.0, -0.0],
        [top, top, -math.inf],
        [math.inf, 1],
        [math.inf, math.inf, -top, -top],
        [math.inf, -math.inf],
        [1, math.nan, math.inf],
    ]
    table = np.array([row + [-0.0] * (7 - len(row)) for row in rows])
    table = np.concatenate([table, -table, table[:, ::-1]]).astype(dtype)
    expected = exact_sum(table, 1)
    same(gr.fsum(put(table, device), axis=1), expected)
    same(gr.fsum(put(table.T.copy(), device), axis=0), expected)
    for row, total in zip(table, expected, strict=True):
        with case(row):
            same(gr.fsum(put(row, device)), np.asarray(total))


def test_float32_at_each_spread_of_exponents(device):
    """Whether doubles lose anything of float32 values depends on how far apart they are."""
    spreads = np.arange(1, 110)[:, None]
    large = np.ldexp(np.full((len(spreads), 31), 2 - 2.0**-23), spreads)
    large *= np.random.default_rng(0).choice([1, 0.75], 31)
    small = np.full((len(spreads), 1), 1 + 2.0**-23)
    a = np.hstack([small, large, -large, -np.ones_like(small)] * 4).astype("f4")
    same(gr.fsum(put(a, device), axis=1), np.full(len(a), 2.0**-21, "f4"))


def test_float64_is_math_fsum(device):
    @given(st.lists(st.floats(-1e300, 1e300)), st.randoms())
    def agrees(values, random):
        values += [-x for x in values if random.random() < 0.7]
        assert float(gr.fsum(put(np.array(values), device))) == math.fsum(values)

    agrees()


def test_order_layout_and_threads_do_not_matter(device):
    a = cancelling("f8", (300 * 700,)).reshape(300, 700)
    expected = exact_sum(a)
    shuffled = np.random.default_rng(1).permutation(a.ravel())
    padded = np.pad(a, 1, constant_values=np.nan)[1:-1, 1:-1]
    for view in (a, a.T, a[::-1, ::-1], shuffled, padded):
        same(gr.fsum(put(view, device)), expected)
    same(gr.fsum(a.astype(">f8"), device=device), expected)
    before = gr.get_num_threads()
    try:
        for count in (1, 5):
            gr.set_num_threads(count)
            same(gr.fsum(a), expected)
    finally:
        gr.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
def test_maps_where_and_initial(device, dtype):
    a, keep = cancelling(dtype, (41, 5)), sample(bool, (41, 5))
    x = put(a, device)
    same(gr.fsum("negative", x, dims=0), exact_sum(-a, 0))
    twice = np.stack([a, a])
    hidden = put(np.where([keep, ~keep], twice, np.nan).astype(dtype), device)
    same(gr.fsum(hidden, (0, 1), where=put(np.stack([keep, ~keep]), device)), exact_sum(a, 0))
    for start in a[:4, 0]:
        rest = np.delete(a[:, 0], np.flatnonzero(a[:, 0] == start)[0])
        same(gr.fsum(put(rest, device), initial=start), exact_sum(a[:, 0]))
    same(gr.fsum(x[:0], axis=0, keepdims=True, initial=2), np.full((1, 5), 2, dtype))


def test_a_map_of_several_arrays_and_a_counter(device):
    a, b = scattered("f4", (500,), 1, span=100), scattered("f4", (500,), 2, span=100)
    signs = 1 - gr.counting(2)[:, None] * 2
    products = gr.lazy(put(a, device)).astype("f8") * put(b, device)
    same(gr.fsum(products), exact_sum(a.astype("f8") * b))
    same(gr.fsum(products * signs), np.array(0.0))


def test_beside_other_ops(device):
    a = cancelling("f8", (200, 3))
    top, total, half = gr.mapreduce(
        lambda v: (v, v, v / 4), ("max", "fsum", "fsum"), put(a, device), axis=0
    )
    check(top, a.max(axis=0))
    same(total, exact_sum(a, 0))
    same(half, exact_sum(a / 4, 0))


def test_dtype_casts_each_element_and_out_rounds_once(device):
    a = np.array([1, 2.0**-24, 2.0**-90, 2.0**-160, -(2.0**-90)])
    same(gr.fsum(put(a, device), dtype="f4"), np.array(1, "f4"))
    for values in (a, a[:3]):
        out = gr.zeros((), "f4", device=device)
        assert gr.fsum(put(values, device), out=out) is out
        same(out, np.array(1 + 2.0**-23, "f4"))
    narrow = cancelling("f2", (999,))
    for wide in ("f4", "f8", "c8"):
        same(gr.fsum(put(narrow, device), dtype=wide), exact_sum(narrow, dtype=wide))


def test_only_some_outputs_are_in_doubt(device):
    a = scattered("f8", (20_000, 7), span=8)
    rows = [0, 63, 64, 12_345, 19_999]
    a[rows] = cancelling("f8", (len(rows), 7), axis=1)
    out = gr.zeros((len(a), 2), "f8", device=device)
    gr.fsum(put(a, device), axis=1, out=out[::-1, 1])
    check(out, np.array([[0, math.fsum(row)] for row in a[::-1].tolist()]))


@pytest.mark.parametrize("dtype", [BOOL, *INTEGERS], ids=str)
def test_integers_are_summed_as_by_sum(device, dtype):
    a = sample(dtype, (50, 3))
    check(gr.fsum(put(a, device), axis=0), a.sum(axis=0))


@pytest.mark.huge
def test_more_additions_than_a_digit_holds(gpu):
    n, value = 2**31 + 1, np.nextafter(2.0**1000, 0)
    signs = np.array([[1], [-1], [2.0**-1000]])
    total = gr.fsum(gr.constant(value, n, device=gpu) * put(signs, gpu))
    assert float(total) == n * (value * 2.0**-1000)

"""gr.lazy, gr.counting and gr.constant: expressions that hold no data and fuse into reductions."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special
from reference import REDUCTIONS, Expected
from support import BFLOAT16, BOOL, DTYPES, case, check, put, sample

import gpured as gr

INDICES = [
    1,
    -1,
    np.s_[1:],
    np.s_[::-2],
    np.s_[..., 3],
    np.s_[None, :, 2:5, None],
    np.s_[2, -1, 0],
    np.s_[:, 4:1:-1, ::3],
    np.s_[:0],
    (),
]


def test_an_expression_has_a_shape_and_a_dtype_and_computes(device):
    a, b = sample("f4", (5, 1, 7)), sample("i4", (6, 1), seed=1)
    expression = np.where(gr.lazy(put(a, device)) > 0, put(b, device), 2) * gr.lazy(a)
    assert (type(expression), expression.shape) == (gr.Expr, (5, 6, 7))
    assert expression.dtype == np.float64
    assert expression.compute().device == device
    check(expression.compute(), np.where(a > 0, b, 2) * a)


def test_an_expression_stays_lazy_on_either_side_of_an_array(device):
    a = sample("f4", 5)
    lazy = gr.lazy(put(a, device))
    for other in (a, put(a, device), np.float32(2), 2, [1, 2, 3, 4, 5]):
        with case(type(other)):
            assert type(other - lazy) is type(lazy - other) is type(np.add(other, lazy)) is gr.Expr


def test_every_reduction_takes_an_expression(device):
    a, b = sample("f4", (6, 50)), sample("f4", 50, seed=1)
    expression = (gr.lazy(put(a, device)) - put(b, device)) / 4
    for name in REDUCTIONS:
        with case(name):
            Expected(name, (a - b) / 4, axis=1).check(expression, axis=1)


def test_an_expression_is_accepted_wherever_an_array_is(device):
    a = sample("f8", (6, 50))
    x = put(a, device)
    lazy = gr.lazy(x)
    check(gr.sum(x, axis=0, where=lazy > 1), a.sum(axis=0, where=a > 1))
    check(gr.sum("multiply", lazy + 1, x), ((a + 1) * a).sum())
    check(gr.sum(lambda v: v * (lazy + 1), x), ((a + 1) * a).sum())
    check(gr.vecdot(lazy + 1, x), np.vecdot(a + 1, a))
    check(gr.average(x, axis=1, weights=abs(lazy)), np.average(a, axis=1, weights=abs(a)), eps=8)
    check(gr.var(x, axis=1, mean=lazy[:, :1] * 2), a.var(axis=1, mean=a[:, :1] * 2), eps=8)
    check(np.max(lazy * 2, axis=0), 2 * a.max(axis=0))
    check(gr.asarray(lazy * 2), 2 * a)
    check(lazy * 2, 2 * a)
    assert gr.allclose(lazy + lazy, 2 * a)


def test_operands_are_read_when_the_reduction_runs(device):
    for x in (np.ones(4), gr.ones(4, device=device)):
        expression = gr.lazy(x) * 2
        x[0] = 11
        check(gr.sum(expression, device=device), 28.0)


def test_indexing_and_transposing(device):
    a, b = sample("i4", (5, 1, 7)), sample("i4", (6, 1), seed=1)
    counter = gr.counting(210, start=-5, step=3, device=device).reshape(5, 6, 7)
    expression = gr.lazy(put(a, device)) * put(b, device) + counter + gr.constant(2, 7)
    expected = a * b + np.arange(-5, 625, 3).reshape(5, 6, 7) + 2
    for index in INDICES:
        with case(index):
            assert type(expression[index]) is gr.Expr
            check(expression[index].compute(), expected[index])
            check(gr.sum(expression[index].T * 2), 2 * expected[index].sum())
    check(expression.transpose(1, 2, 0)[1:, ::2].compute(), expected.transpose(1, 2, 0)[1:, ::2])
    check(gr.argmax(expression.T, axis=1), expected.T.argmax(axis=1))
    with pytest.raises(IndexError):
        expression[5]
    check(expression[[0, 1]].compute(), expected[[0, 1]])


def test_pairwise_distances_and_differences_of_neighbours(device):
    a = sample("f4", (30, 3))
    points = gr.lazy(put(a, device))
    check(gr.sum((points[:, None] - points) ** 2, axis=2), ((a[:, None] - a) ** 2).sum(axis=2))
    check(gr.max(abs(points[1:] - points[:-1])), abs(np.diff(a, axis=0)).max())


def test_counting(device):
    for dtype in [dtype for dtype in DTYPES if dtype != BOOL]:
        with case(dtype):
            counter = gr.counting(40, start=3, step=2, dtype=dtype, device=device)
            assert (counter.shape, counter.dtype) == ((40,), dtype)
            check(counter.compute(), np.arange(3, 83, 2).astype(dtype))
    check(gr.counting(4, 0.5, -0.25, "f8", device=device).compute(), [0.5, 0.25, 0, -0.25])
    check(
        gr.counting(3, 2**64 - 3, 1, "u8", device=device).compute(), ~np.arange(3, dtype="u8")[::-1]
    )
    check(gr.sum(gr.counting(0, device=device)), np.int64(0))
    check(gr.sum(gr.counting(12, device=device).reshape(3, -1), axis=0), [12, 15, 18, 21])
    with pytest.raises(ValueError):
        gr.counting(-1)
    with pytest.raises(ValueError):
        gr.counting(12).reshape(5, 2)


def test_constant(device):
    for value, dtype in [
        (1, None),
        (2.5, None),
        (True, None),
        (1j, None),
        (3, "u1"),
        (3, BFLOAT16),
    ]:
        with case(value, dtype):
            constant = gr.constant(value, (2, 6), dtype, device=device)
            check(constant.reshape(4, 3).compute(), np.full((4, 3), value, dtype))
    check(gr.sum(gr.constant(2, (3, 1_000), device=device), axis=1), [2_000] * 3)
    # It is an array of its dtype, not a weak Python scalar.
    assert (gr.constant(1, 3) + np.ones(3, "i1")).dtype == np.int64


def test_where_generated_input_runs(device):
    assert gr.sum(gr.counting(5, device=device)).device == device
    assert gr.sum(gr.constant(1, 5)).device == gr.default_device()
    assert gr.sum(gr.counting(5), device=device).device == device
    assert gr.sum(gr.counting(5) * gr.ones(5, device=device)).device == device


def test_the_class_is_not_a_constructor():
    with pytest.raises(TypeError, match=r"gr\.lazy"):
        gr.Expr(np.ones(3))


def test_repr_evaluates_nothing():
    text = repr(np.cos(gr.counting(2**60)) * 2)
    assert str(2**60) in text
    assert "float64" in text


@pytest.mark.huge
def test_a_1_gib_fused_reduction_allocates_no_temporary(device):
    x = gr.ones((8_192, 32_768), "f4", device=device)
    y = gr.full(32_768, 3, "f4", device=device)
    allowed = x.nbytes // 100 + 64 * 2**20
    gr.free_cached_memory(device)
    before = gr.memory_info(device)
    tracemalloc.start()
    try:
        rows = gr.sum((gr.lazy(x) - y) ** 2, axis=1)
        columns = gr.var(lambda p, q: p * q, x[::-1], y, axis=0, where=gr.lazy(x) > 0)
        host_peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    check(rows, np.full(8_192, 4 * 32_768, "f4"))
    check(columns, np.zeros(32_768, "f4"))
    assert host_peak < allowed
    # The pool keeps what it has handed out, so a temporary would still be in its cache.
    after = gr.memory_info(device)
    assert after.in_use + after.cached - before.in_use - before.cached < allowed


def test_an_expr_of_any_depth_pickles():
    x = gr.lazy(np.arange(3))
    for _ in range(5000):
        x = x + 1
    assert pickle.loads(pickle.dumps(x)).shape == (3,)
    shallow = (gr.lazy(np.arange(3)) + 1) ** 2
    check(pickle.loads(pickle.dumps(shallow)).compute(), [1, 4, 9])


def test_equal_views_are_one_operand(device):
    a = np.arange(60.0) ** 3
    for x in (a, put(a, device), gr.counting(60, device=device) ** 3.0):
        e = gr.lazy(x)
        for _ in range(25):
            e = e[1:] + e[:-1]
        check(e.compute(), np.convolve(a, scipy.special.comb(25, range(26)), "valid"), eps=32)
    x = put(a, device)
    check(gr.sum(lambda *vs: sum(vs), *[x[::2] for _ in range(100)]), 100 * a[::2].sum())


def test_a_view_leaves_its_operands_as_small_as_they_were(device):
    column, row = np.arange(100_000.0)[:, None], np.arange(200_000.0)
    e = (gr.lazy(put(column, device)) - row).T[5::2, None, ::-1]
    data = pickle.dumps(e)
    assert len(data) < 2 * (column.nbytes + row.nbytes)
    for view in (e, pickle.loads(data)):
        check(view[7, 0, :3].compute(), column[:-4:-1, 0] - row[19])


def test_a_pickle_has_a_version_and_names_nothing_private():
    e = np.where(gr.counting(4) > 1, gr.lazy(np.ones(4, "f4")), 0.5)
    assert b"gpured._" not in pickle.dumps(e)
    assert e.__getstate__()["version"] == 1
    with pytest.raises(ValueError, match=r"format 4.*upgrade gpured"):
        gr.lazy(0).__setstate__({"version": 4})

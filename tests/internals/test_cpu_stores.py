"""Elementwise work on the CPU: transposition, writing in place, and narrow integers."""

import itertools

import numpy as np
import pytest
from support import bits, case, check, quietly, sample

import gpured as gr
from gpured import _core

SIZES = ["u1", "i2", "f4", "f8", "c16"]


def ours(a):
    """The same memory, with the same strides."""
    return gr.asarray(a, device="cpu")


@pytest.fixture(params=[False, True], ids=["usual blocks", "small blocks"])
def _blocks(request):
    _core.force_cpu_pattern(None, request.param)
    yield
    _core.force_cpu_pattern(None)


@pytest.mark.parametrize("dtype", SIZES)
def test_transposing_every_size_around_the_vector_widths(isa, dtype):
    sides = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65, 130, 300]
    for shape in itertools.product(sides, sides):
        a, b = sample(dtype, shape), sample(dtype, shape, seed=1)
        with case(shape):
            check(ours(a).T + 1, a.T + 1)
            check(ours(a).T - ours(b).T, a.T - b.T)  # Here the result is what is transposed.


@pytest.mark.parametrize("dtype", SIZES)
def test_transposing_arrays_that_are_prefetched(isa, dtype):
    for shape in ((1030, 530), (90_001, 6), (6, 90_001), (26_001, 21), (21, 26_001)):
        a = sample(dtype, shape)
        with case(shape):
            check(ours(a).T + 1, a.T + 1)
            check(ours(a).T - ours(a)[::-1].T, a.T - a[::-1].T)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("shape", [(37, 70, 3), (2, 150, 33), (5, 4, 9, 20), (3, 6, 600)], ids=str)
def test_every_order_of_axes(dtype, shape):
    a = sample(dtype, shape)
    for axes in itertools.permutations(range(a.ndim)):
        for step in (np.s_[:], np.s_[::-1], np.s_[..., ::-1], np.s_[:, ::2]):
            x, expected = ours(a)[step].transpose(axes), a[step].transpose(axes)
            b = sample(dtype, expected.shape, seed=1)
            with case(axes, step):
                check(x * 2, expected * 2)
                check(x - ours(b), expected - b)
                check(gr.lazy(x).astype("c16").compute(), expected.astype("c16"))


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("dtype", SIZES)
def test_an_output_of_any_layout_and_nothing_beside_it_is_written(dtype):
    views = {
        "transposed": lambda a: a[:70, :90].T,
        "interior": lambda a: a[1:91, 3:73],
        "reversed": lambda a: a[90:0:-1, 70:0:-1],
        "strided": lambda a: a[:180:2, :350:5],
        "all at once": lambda a: a[140:0:-2, 270:0:-3].T,
    }
    source = sample(dtype, (200, 400), seed=1)
    for (to_name, to), (name, view) in itertools.product(views.items(), repeat=2):
        for part in (np.s_[:], np.s_[:1], np.s_[:, :1], np.s_[:1, :1]):
            expected = sample(dtype, source.shape)
            got = expected.copy()
            for wrap, target in ((np.asarray, expected), (ours, got)):
                out, x = to(wrap(target)), view(wrap(source))[part]
                out -= x
                np.add(out, out, out=out)
                np.multiply(x, 3, out=out[part])
            with case(to_name, name, part):
                check(got, expected)


@pytest.mark.parametrize("width", range(1, 70, 3))
def test_short_rows_of_every_length(isa, width):
    for dtype in ("u1", "f4"):
        a = sample(dtype, (300, 71))
        check(ours(a)[:, :width] + 1, a[:, :width] + 1)
        check(gr.max(a[:, :width], axis=0, device="cpu"), a[:, :width].max(axis=0))


UNARY = "negative absolute sign square invert".split()
BINARY = (
    "add subtract multiply minimum maximum floor_divide remainder fmod bitwise_and bitwise_or "
    "bitwise_xor left_shift right_shift equal not_equal less less_equal greater greater_equal"
).split()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_narrow_integers(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, -1, -2, 0, 1, 2, 7, 8, 9, 15, 16, 17, 33, 100])
    values = np.concatenate([edges.astype(dtype), sample(dtype, 20)])
    a, b = (np.ravel(each) for each in np.meshgrid(values, values))
    with quietly():
        for f in (getattr(np, name) for name in UNARY):
            with case(f):
                check(f(ours(a)), f(a))
        for f in (getattr(np, name) for name in BINARY):
            with case(f):
                check(f(ours(a), ours(b)), f(a, b))
                for scalar in (0, 3, limits.min, limits.max):
                    check(f(ours(a), scalar), f(a, scalar))
                    check(f(scalar, ours(a)), f(scalar, a))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_narrow_integers_beside_wider_values(dtype):
    a, b = sample(dtype, 1000), sample(dtype, 1000, seed=1)
    wide = "u4" if a.dtype.kind == "u" else "i4"
    for f in (
        lambda x, y: (x * y + x) // 3 - abs(y),
        lambda x, y: np.where(x < y, x - y, y) * 0.5,
        lambda x, y: (x.astype(wide) * y // 7).astype(dtype),
        lambda x, y: (x.astype(wide) // 70_000).astype(dtype),
        lambda x, y: x.astype(wide) < 65_536 + 5,
        lambda x, y: x.astype(wide) + y,
        lambda x, y: (x + 1) * y.astype("i1"),
        lambda x, y: (x > 3) == (y > 3),
    ):
        check(f(gr.lazy(ours(a)), gr.lazy(ours(b))).compute(), f(a, b))


def test_any_byte_but_zero_is_true():
    rng = np.random.default_rng(0)
    a, b = rng.choice(np.uint8([0, 0, 1, 2, 128, 255]), (2, 30, 201))
    functions = "bitwise_and bitwise_or bitwise_xor equal not_equal less less_equal".split()
    for view, other in itertools.product((np.s_[:], np.s_[:, ::5]), (np.s_[:], np.s_[:, :1])):
        x, y = a[view], b[view][other]
        for f in (getattr(np, name) for name in functions):
            with case(view, other, f):
                assert bits(f(ours(x.view(bool)), ours(y.view(bool)))) == bits(f(x != 0, y != 0))
        assert bits(~ours(x.view(bool))) == bits(x == 0)


@pytest.mark.parametrize("length", [1, 2, 4096, 4097, 200_003, 2**21 + 1])
def test_one_function_of_dense_vectors(length):
    for dtype in ("u1", "f8") if length < 2**21 else ("f8",):
        a, b = sample(dtype, length), sample(dtype, length, seed=1)
        x, y = ours(a), ours(b)
        for f in (lambda p, q: p - q, lambda p, q: 3 - q, lambda p, q: p < 3, lambda p, q: -p):
            check(f(x, y), f(a, b))
        check(x - x, a - a)
        for odd in (b.astype(b.dtype.newbyteorder()), np.frombuffer(b"." + bits(b), dtype, -1, 1)):
            check(x - odd, a - b)
        padded = ours(np.pad(a, 1))
        padded[1:-1] -= y
        check(padded, np.pad(a - b, 1))

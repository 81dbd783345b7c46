"""Operators, ufuncs, np.where, astype and assignment on a gr.Array, evaluated at once."""

import operator

import numpy as np
import pytest
from reference import outcome
from support import case, check, layouts, put, quietly, sample

import gpured as gr

ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
COMPARISONS = "lt le gt ge eq ne".split()
IN_PLACE = {name: getattr(operator, f"__i{name}__") for name in ARITHMETIC}


def agree_operator(function, device, *operands):
    def placed(v):
        return put(v, device) if isinstance(v, np.ndarray) else v

    xs = [placed(v) for v in operands]
    expected = outcome(function, *(v.copy() if isinstance(v, np.ndarray) else v for v in operands))
    with case(function.__name__, *(getattr(v, "dtype", v) for v in operands)), quietly():
        if isinstance(expected, type):
            with pytest.raises(expected):
                function(*xs)
            return
        result = function(*xs)
        assert (type(result), result.device) == (gr.Array, device)
        assert (result is xs[0]) == (function in IN_PLACE.values())
        check(result, expected, eps=8 * ("pow" in function.__name__ or expected.dtype.kind == "c"))


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f8", "c8"])
def test_every_operator_forward_reflected_and_in_place(device, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(1, 6, (3, 20)).astype(dtype), rng.integers(1, 4, 20).astype("u1")
    for name in ARITHMETIC + COMPARISONS:
        function = getattr(operator, f"__{name}__")
        for other in (b, b.astype("f4"), 3, 1.5):
            agree_operator(function, device, a, other)
            agree_operator(function, device, other, a)
            if name in ARITHMETIC:
                agree_operator(IN_PLACE[name], device, a, other)
    for function in (operator.neg, operator.pos, operator.abs, operator.invert):
        agree_operator(function, device, a)


def test_standardising_columns(device):
    a = np.random.default_rng(0).normal(5, 2, (300, 7))
    x = put(a, device)
    result = (x - x.mean(axis=0)) / x.std(axis=0)
    assert result.device == device
    check(result, (a - a.mean(axis=0)) / a.std(axis=0), eps=64, scale=1)


def test_an_operator_is_evaluated_at_once(device):
    x = gr.ones(4, device=device)
    doubled = x * 2
    x += 1
    check(doubled, np.full(4, 2.0))
    check(x, np.full(4, 2.0))


def test_ufuncs_and_numpy_functions(device):
    a, b = sample("f4", (3, 40)), sample("i2", 40, seed=1)
    x, y = put(a, device), put(b, device)
    for f in (
        lambda p, q: np.cos(p),
        lambda p, q: np.maximum(p, q),
        lambda p, q: np.add(p, q, dtype="f8"),
        lambda p, q: np.subtract(b, p),
        lambda p, q: b - p,
        lambda p, q: np.float32(2) * p,
        lambda p, q: np.where(p > 0, p, q),
        lambda p, q: np.clip(p, -1, 2),
        lambda p, q: np.round(p, 1),
        lambda p, q: np.isclose(p, 1, atol=0.2),
        lambda p, q: p.astype("i1"),
    ):
        with case(f"line {f.__code__.co_firstlineno}"):
            result = f(x, y)
            assert (type(result), result.device) == (gr.Array, device)
            check(result, f(a, b), eps=4)


def test_a_ufunc_with_out_and_where(device):
    a = sample("f4", (3, 40))
    x, out = put(a, device), gr.full((2, 3, 40), 9, "f8", device=device)
    assert np.multiply(x, 2, out=out, where=x > 0) is out
    check(out, np.multiply(a, 2, out=np.full((2, 3, 40), 9.0), where=a > 0))
    with pytest.raises(TypeError):
        np.multiply(x, 2, out=gr.zeros((3, 40), "i4", device=device))
    with pytest.raises(ValueError):
        np.multiply(x, 2, out=out[0, 0])


def test_every_layout_of_operands_and_destination(device):
    for dtype, shape in [("u1", (3, 5, 70)), ("f4", (67, 130)), ("c16", (130, 3))]:
        a, b = sample(dtype, shape), sample(dtype, shape, seed=1)
        sources = {how: put(view, device) for how, view in layouts(b).items()}
        for first, view in layouts(a).items():
            for second, y in sources.items():
                with case(dtype, first, second):
                    x = put(view, device)
                    check(x - y, a - b)
                    x += y
                    check(x, a + b)


def test_results_of_every_small_length_and_none(device):
    for n in [*range(70), 255, 256, 257, 4_095, 4_096, 4_097]:
        for dtype in ("i1", "f4"):
            a = sample(dtype, n + 2)
            x = put(a, device)
            x[1:-1] *= 2
            a[1:-1] *= 2
            with case(n, dtype):
                check(x, a)
    check(gr.asarray(np.float32(3), device=device) + 1, np.float32(4))


def test_assignment_broadcasts_casts_and_spares_the_rest(device):
    a = sample("i4", (6, 50))
    x, row = put(a, device), sample("f8", 25, seed=1)
    for index, ours, theirs in [
        (np.s_[1], 7, 7),
        (np.s_[:, ::2], put(row, device), row),
        (np.s_[2:4, ::-2], row, row),
        (np.s_[5, :25], gr.lazy(put(row, device)) * 3, row * 3),
        (np.s_[0, 0], 2.9, 2.9),
    ]:
        x[index], a[index] = ours, theirs
        with case(index):
            check(x, a)
    with pytest.raises(ValueError, match="broadcast"):
        x[0] = row
    check(x, a)


def test_overlapping_operands_are_read_before_they_are_written(device):
    a = sample("i8", (130, 130))
    for update in (
        lambda v: v[1:].__iadd__(v[:-1]),
        lambda v: v.__iadd__(v.T),
        lambda v: v.__isub__(v[3]),
        lambda v: v.__imul__(v),
        lambda v: v.__setitem__(np.s_[:], v[::-1, ::-1]),
    ):
        x, expected = put(a, device), a.copy()
        update(x)
        update(expected)
        with case(f"line {update.__code__.co_firstlineno}"):
            check(x, expected)


def test_a_broadcast_view_cannot_be_written(device):
    view = gr.broadcast_to(gr.ones(3, device=device), (2, 3))
    with pytest.raises(ValueError, match="read-only"):
        view += 1


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f4", "f8"])
def test_a_power_of_one_half_is_a_square_root_only_where_numpys_is(device, dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    a = np.array([-np.inf, -4, -0.0, 0, 9, np.inf, np.nan], dtype)
    powers = [np.float_power, operator.pow, operator.ipow]
    if a.itemsize == 2:  # For wider floats, NumPy's own answer depends on its release.
        powers.append(np.power)
    for power in powers:
        with case(power.__name__), quietly():
            expected, result = power(a.copy(), 0.5), power(put(a, device).copy(), 0.5)
            check(result, expected)
            assert np.signbit(gr.asnumpy(result)[2]) == np.signbit(expected[2])

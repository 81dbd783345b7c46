"""Python callables as maps: traced, fused, and with NumPy's meaning at every step."""

import math

import numpy as np
import pytest
import scipy.special
from reference import outcome
from support import DTYPES, INEXACT, INTEGERS, case, check, layouts, put, quietly, sample

import gpured as gr


def agree_mapped(f, device, *arrays, eps=0):
    expected, xs = outcome(f, *arrays), [put(a, device) for a in arrays]
    with case(f"line {f.__code__.co_firstlineno}", *(a.dtype for a in arrays)), quietly():
        if isinstance(expected, type):
            with pytest.raises(expected):
                gr.max(f, *xs, axis=())
        else:
            check(gr.max(f, *xs, axis=()), expected, eps=eps, scale=1)


def test_everything_that_a_lambda_may_use(device):
    a, b = sample("f4", 200, seed=1), sample("i2", 200, seed=2) % 9 + 1
    for f in [
        lambda p, q: (p - q) ** 2,
        lambda p, q: -p + +q * abs(p) / 3,
        lambda p, q: p // q + p % q + 7 // q + 7 % q + 2**q,
        lambda p, q: (~q & 12 | q << 2) ^ (64 >> q),
        lambda p, q: (p < q) & (p >= 0) | (p == 1) ^ (q != 2) | (p > 3) & (q <= 2),
        lambda p, q: np.where(p > 0, p, q),
        lambda p, q: np.where(q - 1, 1, 2.5),
        lambda p, q: np.clip(p, -1, q) + np.clip(q, None, 4) + np.clip(p, 0.5, None),
        lambda p, q: np.round(p) + np.round(p, 1) + np.round(q * 7, -1),
        lambda p, q: np.isclose(p, q, atol=0.5),
        lambda p, q: p.astype(np.int8) + q.astype("f2"),
        lambda p, q: (p + 1j * q).real * (p + 1j * q).imag,
        lambda p, q: np.exp(-p * p / 2) * q,
        lambda p, q: scipy.special.erf(p) + scipy.special.expit(p),
        lambda p, q: p,
    ]:
        agree_mapped(f, device, a, b, eps=8)


def test_python_scalars_are_weak_and_numpy_scalars_are_strong(device):
    scalars = [True, 3, -1, 300, 2**63, 1.5, 1j, np.float64(1.5), np.int32(3), np.array(2, "i2")]
    for dtype in DTYPES:
        a = sample(dtype, 20)
        for scalar in scalars:
            with case(repr(scalar)):
                agree_mapped(lambda v, s=scalar: v + s, device, a)
                agree_mapped(lambda v, s=scalar: s < v, device, a)
                agree_mapped(lambda v, s=scalar: v / s, device, a, eps=4)


def test_integers_wrap_at_each_step(device):
    for dtype in INTEGERS:
        a, b = sample(dtype, 500, seed=1), sample(dtype, 500, seed=2)
        agree_mapped(lambda p, q: (p * q + p) // 3, device, a, b)
        agree_mapped(lambda p, q: (-p - q > q) + (abs(p) << 3 >> 2), device, a, b)
        agree_mapped(lambda p, q: (p + q).astype("f8") + ~p / 2, device, a, b)


def test_floats_round_at_each_step(device):
    """Keeping extra bits, or fusing the multiply into the subtraction, would change these."""
    rng = np.random.default_rng(0)
    for dtype in INEXACT[:4]:
        a, b = (rng.normal(0, 100, 500).astype(dtype) for _ in range(2))
        agree_mapped(lambda p, q: (p + q) - p, device, a, b)
        agree_mapped(lambda p, q: p * q - q * 99, device, a, b)
        agree_mapped(lambda p, q: p * p * p / q, device, a, b)


def test_the_map_is_rounded_before_it_is_folded(device):
    a = np.random.default_rng(0).normal(size=500).astype("f2")
    got = gr.sum(lambda v: v * 1.1, put(a, device), dtype="f8")
    check(got, (a * 1.1).sum(dtype="f8"))


def test_astype_between_any_two_dtypes(device):
    for source in DTYPES:
        for target in DTYPES:
            # A float outside an integer's range has no defined cast.
            a = sample(source, 100)
            a = abs(a).astype(source) if source in INEXACT and target.kind == "u" else a
            with case(target):
                agree_mapped(lambda v, t=target: v.astype(t), device, a)


def test_inputs_of_mixed_layouts_broadcast(device):
    a, b, c = sample("f4", (5, 6, 70)), sample("i1", (6, 1), seed=1), sample("f8", (5, 1, 70), 2)
    for (how, first), third in zip(layouts(a).items(), reversed(layouts(c).values()), strict=True):
        xs = put(first, device), put(b, device), put(third, device)
        for dims in (None, 0, 2, (0, 1)):
            with case(how, dims):
                check(gr.sum(lambda p, q, r: p * q - r, *xs, dims=dims), (a * b - c).sum(dims))


def test_an_outer_broadcast_visits_each_pair_once(device):
    for rows, columns in [(48, 128), (1, 5), (1_025, 3), (3, 1_025)]:
        a, b = np.arange(rows)[:, None] * 5 + 300, np.arange(columns)[None, :] * 2
        for dims in (None, 0, 1):
            got = gr.mapreduce(
                lambda p, q: p * q - q, "add", put(a, device), put(b, device), dims=dims
            )
            with case(rows, columns, dims):
                check(got, (a * b - b).sum(axis=dims))


def test_an_unused_input_still_sets_the_shape(device):
    x, y = gr.ones(4, device=device), gr.ones((3, 1), device=device)
    check(gr.sum(lambda p, q: p, x, y), 12.0)
    check(gr.sum(lambda p: 2, x), np.int64(8))


def test_a_captured_value_that_changes_is_seen(device):
    a = sample("f4", (3, 8))
    x, state = put(a, device), {}

    def f(v):
        return v * state["factor"]

    weights = np.ones(8, "f4")
    for factor in (2, 3, 2.5, -0.0, 0.0, True, 1, np.float64(2), 1j, weights, put(weights, device)):
        state["factor"] = factor
        with case(repr(factor)):
            host = gr.asnumpy(factor) if isinstance(factor, gr.Array) else factor
            check(gr.max(f, x, axis=1), (a * host).max(axis=1))
    state["factor"] = weights
    weights[:] = np.arange(8)
    check(gr.sum(f, x, axis=1), (a * weights).sum(axis=1))


def test_zeros_of_either_sign_are_different_constants(device):
    x = gr.ones(3, device=device)
    check(gr.sum(lambda v: np.copysign(v, 0.0) - np.copysign(v, -0.0), x), 6.0)


def test_a_captured_array_may_not_enlarge_the_shape(device):
    larger = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"shape"):
        gr.sum(lambda v: v * larger, gr.ones(3, device=device))


def test_the_callable_sees_placeholders_once_and_never_data(device):
    seen = []
    gr.sum(lambda v: seen.append(v) or v, gr.ones(10_000, device=device))
    assert len(seen) == 1
    assert not isinstance(seen[0], np.ndarray | np.generic | gr.Array | float)


def test_shared_subexpressions_are_computed_once(device):
    def doubled(v):
        for _ in range(60):  # Written out as a tree, this has 2**60 additions.
            v = v + v
        return v

    check(gr.sum(doubled, put(np.arange(3), device)), np.int64(3 << 60))


def test_what_cannot_be_traced_says_what_to_write(device):
    x = gr.ones(3, device=device)
    for f, remedy in [
        (lambda v: v if v > 0 else -v, r"np\.where"),
        (lambda v: v > 0 and v < 1, r"&|np\.where"),
        (lambda v: max(v, 0), r"np\.maximum|np\.where"),
        (lambda v: math.cos(v), r"np\.cos"),
        (lambda v: float(v), r"astype|np\."),
        (lambda v: np.roll(v, 1), "roll"),
        (lambda v: scipy.special.j0(v), "j0"),
        (lambda v: np.asarray(v), "placeholder|trace|lazy"),
        (lambda v: v - v.mean(), "placeholder|trace|element"),
        (lambda v: None, "return"),
        (lambda v: "text", "return"),
        (lambda v, w: v + w, "argument"),
    ]:
        with case(f"line {f.__code__.co_firstlineno}"), pytest.raises(TypeError, match=remedy):
            gr.sum(f, x)


def test_an_exception_in_the_callable_reaches_the_caller(device):
    with pytest.raises(KeyError, match="scale"):
        gr.sum(lambda v: v * {}["scale"], gr.ones(3, device=device))

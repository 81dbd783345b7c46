"""A program gives the same bits before and after it is compiled."""

import numpy as np
import pytest
from support import DTYPES, EMULATED

import gpured as gr
from gpured._check import programs, tiers


def test_random_programs(gpu):
    """The self-check has the seeds before these."""
    cases = list(programs.seeded(range(100, 104 if EMULATED else 260)))
    assert tiers.failures_of(cases, gpu) == []


def test_constants_and_sizes_need_no_new_kernel(gpu):
    def loss(length, scale):
        a = np.arange(length, dtype=np.float32) % 7
        got = gr.sum(lambda p: (p * scale + 1) * p, gr.asarray(a, device=gpu))
        assert got.item() == ((a * scale + 1) * a).sum()

    with gr.compiling("wait"):
        loss(1000, 3.0)
        with tiers.counted() as counts:
            for length, scale in [(1001, 4.0), (70_003, 5.0), (999, -6.0)]:
                loss(length, scale)
    assert (counts["compiled"], counts["compilations"]) == (3, 0)


@pytest.mark.parametrize("width", [128, 131, 1000])
@pytest.mark.parametrize("spread", [(-1, 1), (1, -1), (1, 1)])
def test_weights_that_are_broadcast_over_some_reduced_axes(gpu, width, spread):
    rng = np.random.default_rng(width)
    a = rng.integers(-9, 9, (3, 11, width + 1)).astype(np.float32)
    w = rng.integers(-9, 9, np.where(np.array(spread) < 0, (11, width), 1)).astype(np.float32)
    whole = a.ravel()[1 : 1 + 33 * width].reshape(3, 11, width)
    x = gr.asarray(a, device=gpu).reshape(-1)[1 : 1 + 33 * width].reshape(3, 11, width)
    got = gr.sum(gr.lazy(x) * gr.asarray(w, device=gpu), axis=(1, 2))
    np.testing.assert_array_equal(gr.asnumpy(got), (whole * w).sum((1, 2)))


@pytest.mark.parametrize(("dtype", "abreast"), [("uint8", 4), ("float16", 2)])
def test_a_thread_takes_a_word_of_narrow_columns(gpu, dtype, abreast):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 9, (2, 3, 1001, 260)).astype(dtype)
    w = rng.random((1001, 1)) > 0.5
    x, y = (gr.lazy(gr.asarray(each, device=gpu)) for each in (a, b))
    value = (x + y) * gr.asarray(w, device=gpu)
    tiers.assert_same_bits(lambda: gr.reduce(("sum", "argmax"), value, axis=1))
    assert f"constexpr int C = {abreast};" in tiers.cached_kernels()[-1][0]
    want = ((a + b) * w).sum(1, np.float64)
    np.testing.assert_allclose(gr.asnumpy(gr.sum(value, axis=1)), want, rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "width", "op"),
    [("float32", 64, "var"), ("float16", 12, "argmin"), ("int64", 6, "max")],
)
def test_aligned_short_rows_are_staged_by_packs(gpu, dtype, width, op):
    rng = np.random.default_rng(0)
    a, row, column = (
        rng.uniform(0, 9, shape).astype(dtype) for shape in ((701, width), width, (701, 1))
    )
    x, r, c = (gr.lazy(gr.asarray(each, device=gpu)) for each in (a, row, column))
    keywords = {"axis": 1} | ({"where": x > 3, "initial": 0} if op == "max" else {})
    tiers.assert_same_bits(lambda: gr.reduce(op, (x - r) * c, **keywords))
    assert "KnownStripes<Map::N, 1," not in tiers.cached_kernels()[-1][0]


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.kind != "c"], ids=str)
def test_an_operand_that_is_cast_to_float64_at_once(gpu, dtype):
    rng = np.random.default_rng(0)
    k = rng.integers(-(2**62), 2**62, (3, 1001)) >> (0 if dtype.kind in "iu" else 55)
    k, a = k.astype(dtype), rng.random((3, 1001))
    got = gr.max(np.multiply, gr.asarray(k, device=gpu), gr.asarray(a - 0.5, device=gpu), axis=1)
    np.testing.assert_array_equal(gr.asnumpy(got), (k.astype(float) * (a - 0.5)).max(1))


@pytest.mark.parametrize("mode", ["off", "wait"])
def test_quotients_and_roots_are_rounded_correctly(gpu, mode):
    """A GPU takes a quick way for groups of usual values, and another if any is not."""
    rng = np.random.default_rng(0)
    count = 2**12 if EMULATED else 2**23
    anything = rng.integers(0, 2**32, (2, count), np.uint32).view(np.float32)
    # Neighbours have like sizes, so that whole groups lie at each edge of the quick way's range.
    scales = np.repeat(rng.integers(-149, 128, (2, count // 16)), 16, axis=1)
    alike = np.ldexp(rng.uniform(1, 2, (2, count)), scales).astype(np.float32)
    a, b = np.concatenate([anything, alike], axis=1)
    x, y = (gr.lazy(gr.asarray(each, device=gpu)) for each in (a, b))

    def formula(p, q):
        return np.where(p < 0, p / q, np.where(q < 0, np.sqrt(p), np.reciprocal(q)))

    with gr.compiling(mode), np.errstate(all="ignore"):
        for sign_a, sign_b in [(-1, 1), (1, -1), (1, 1)]:
            got = gr.asnumpy(formula(x * sign_a, y * sign_b).compute())
            np.testing.assert_array_equal(got, formula(a * sign_a, b * sign_b))

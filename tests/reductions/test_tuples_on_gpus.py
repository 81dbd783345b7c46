"""On a GPU, each op of a tuple has the bits that it has alone, in either tier."""

import random
from functools import partial

import numpy as np
import pytest
from support import DTYPES, EMULATED, FLOATS, bits, case, layouts, paths, put

import gpured as gr
from gpured._check import tiers
from gpured._check.gpu_paths import PATHS, tuned
from gpured._check.shapes import AWKWARD, EDGES, PATTERNS, Shape
from gpured._check.tuples import BUNDLES, GENERATED, differences, generated, noise

OPS = """sum mean var std prod nansum nanmean nanstd vector_norm fsum min max nanmin count
count_nonzero any""".split()
REAL_OPS = [*OPS, "logsumexp", "skew"]
MAPS = [
    *[lambda x, y: x] * 4,
    lambda x, y: abs(x),
    lambda x, y: x * y,
    lambda x, y: np.cos(x) * y + x * x,
]
SMALL = [*PATTERNS, *AWKWARD[1:], *(s for s in EDGES if np.prod(s.extents) < 20_000)]
LARGE = [
    Shape(extents, (axis,))
    for length in (3, 8, 17, 64, 100, 129, 513, 2048, 4099)
    for extents in ((3_000_000 // length, length), (length, 3_000_000 // length))
    for axis in (0, 1)
]


def agree(ops, x, **keywords):
    assert dict(zip(ops, differences(ops, x, **keywords), strict=True)) == dict.fromkeys(ops, 0)


def try_a_random_tuple(seed, shapes, device):
    rng = random.Random(seed)
    dtype, shape = rng.choice(rng.choice([DTYPES, FLOATS])), rng.choice(shapes)
    a = noise(dtype, shape.extents, seed, special=rng.random() < 0.4)
    x = put(a, device)[shape.view]
    if a.size < 100_000 and rng.random() < 0.3:
        x = put(rng.choice(list(layouts(a[shape.view]).values())), device)
    y = put(noise(dtype, [rng.choice([1, n]) for n in x.shape], seed + 1), device)
    keywords = {"axis": shape.axes}
    ops = rng.sample(OPS if dtype.kind == "c" else REAL_OPS, rng.choice([2, 3, 4]))
    if rng.random() < 0.3 and dtype.kind not in "bc":
        ops = list(rng.choice(BUNDLES))
    elif rng.random() < 0.2:
        ops, keywords["where"] = ["var", "count", "mean"], abs(gr.lazy(y)) > 0.01
    elif len(shape.axes) == 1 and rng.random() < 0.3:
        ops, keywords["axis"] = [*ops, "argmax"], shape.axes[0]
    path = rng.choice(["default", rng.choice(list(PATHS))])
    with case(seed, dtype, shape, path), tuned(**PATHS[path]):
        agree(ops, rng.choice(MAPS)(gr.lazy(x), gr.lazy(y)), **keywords)


def test_random_tuples(gpu):
    for seed in range(100 if EMULATED else 4000):
        try_a_random_tuple(seed, SMALL, gpu)


@pytest.mark.huge
def test_random_tuples_that_fill_the_device(gpu):
    for seed in range(60):
        try_a_random_tuple(seed, LARGE + AWKWARD[:1], gpu)


@pytest.mark.huge
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_common_statistics_in_every_geometry(gpu, dtype):
    flat = put(noise(dtype, (3_000_001,)), gpu)
    for shape in LARGE:
        for first in (0, 1):
            x = flat[first:][: np.prod(shape.extents)].reshape(shape.extents)
            for ops in BUNDLES:
                with case(shape, first):
                    agree(ops, x, axis=shape.axes)


def test_on_every_path(gpu):
    x = put(noise(np.dtype("f4"), (70, 37), special=True), gpu)
    for path in paths(gpu):
        for axis in (None, 0, 1):
            with case(path, axis):
                agree(("var", "min", "mean"), x, axis=axis)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_extremes_of_zeros_do_not_depend_on_their_order(gpu, dtype):
    a = np.zeros((40, 9), dtype)
    a[np.arange(40), np.arange(40) % 9] = -0.0
    for x, axis in ((a, 1), (-a, 1), (a, 0), (-a, None)):
        low, high, _ = gr.reduce(("min", "max", "skew"), put(x, gpu), axis=axis)
        assert np.signbit(gr.asnumpy(low)).all()
        assert not np.signbit(gr.asnumpy(high)).any()
        agree(("min", "max", "mean"), put(x, gpu), axis=axis)


def test_with_a_value_for_each_op(gpu):
    """The operands are misaligned in different ways, and each op follows its own."""
    wide = put(noise(np.dtype("f4"), (3, 40, 305)), gpu)
    x, y, z = gr.lazy(wide[0, :, 1:301]), gr.lazy(wide[1, :, 2:302]), gr.lazy(wide[2, 0, :300])
    ops, values = ("sum", "var", "max", "mean", "sum"), (x * x, y * 2, x + y, y * z, y)
    for axis in (None, 0, 1):
        together = gr.mapreduce(lambda *each: each, ops, *values, axis=axis)
        for op, value, got in zip(ops, values, together, strict=True):
            with case(axis, op):
                assert bits(got) == bits(gr.reduce(op, value, axis=axis))


def test_ops_that_agree_read_the_input_once(gpu):
    """A pass of several ops is counted, and one of a lone op with a named kernel is not."""
    x = gr.lazy(put(noise(np.dtype("f4"), (600, 1000)), gpu))
    for ops, value in [
        (("min", "max", "mean", "var"), x),
        (("mean", "std"), x),
        (("min", "max", "mean", "var", "argmax"), x * x),
    ]:
        for axis in (0, 1):
            with tiers.counted() as rises:
                gr.reduce(ops, value, axis=axis)
            assert rises["interpreted"] == 1


@pytest.mark.huge
def test_generated_kernels_of_one_operand(gpu):
    shapes = [*PATTERNS, *AWKWARD, *EDGES[::37], Shape((5003, 13), (1,))]
    cases = [
        tiers.TierCase(f"{number} {shape}", partial(generated, number, shape))
        for number in range(len(GENERATED))
        for shape in shapes[number % 2 :: 2]
    ]
    assert tiers.failures_of(cases, gpu) == []

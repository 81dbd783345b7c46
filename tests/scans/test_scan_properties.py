"""Scans by ops that do not commute, with sizes on both sides of each edge of a block."""

import itertools

import numpy as np
import pytest
from monoids import AFFINE, MONOIDS
from running import running, scan_paths
from support import EMULATED, case, check, layouts, put, sample

import gpured as gr
from gpured._check.gpu_paths import tuned
from gpured._check.tiers import assert_same_bits

EXACT = {name: monoid for name, monoid in MONOIDS.items() if not monoid.eps}


def around(*edges):
    return sorted({max(edge + step, 1) for edge in edges for step in (-1, 0, 1)})


def check_scan(monoid, a, device, **keywords):
    with case(a.shape, a.strides, keywords):
        results = gr.mapscan(monoid.lift, monoid.op, put(a, device), **keywords)
        monoid.check(results, running(monoid.op, monoid.lift(a), **keywords))


def check_sum(a, device, **keywords):
    with case(a.shape, a.strides, keywords):
        initial = (keywords["initial"],) if "initial" in keywords else None
        (expected,) = running(
            lambda p, q: (p[0] + q[0],), (a.astype("f8"),), **keywords | {"initial": initial}
        )
        check(gr.scan("add", put(a, device), **keywords), expected, a.dtype)


def random_call(rng, most):
    """An int32 array and the keywords of a scan."""
    ndim = rng.integers(1, 4)
    shape = [int(rng.choice([1, 2, 3, 5, 8, 17, 33])) for _ in range(ndim)]
    axis = int(rng.integers(ndim))
    shape[axis] = 1
    shape[axis] = length = int(max(most // np.prod(shape), 2) ** rng.random()) + 1
    views = list(layouts(sample("i4", shape, rng.integers(99))).values())
    keywords = {"axis": axis, "reverse": bool(rng.integers(2))}
    if rng.random() < 0.5:
        cuts = rng.integers(0, length + 1, int(length ** rng.random()))
        keywords["offsets"] = np.sort(np.r_[0, cuts, length])
    return views[rng.integers(len(views))], keywords


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(device, seed):
    rng, is_slow = np.random.default_rng(seed), EMULATED and device != "cpu"
    for path in scan_paths(device):
        for _ in range(5 if is_slow else 12):
            with case(path):
                a, keywords = random_call(rng, 1500 if is_slow else 40_000)
                has_initial = rng.random() < 0.5
                check_scan(
                    AFFINE,
                    a,
                    device,
                    **keywords | {"initial": (3, 5, 7)} if has_initial else keywords,
                )
                terms = (a >> 26).astype(rng.choice(["f4", "f8"]), order="K")
                check_sum(terms, device, **keywords | {"initial": 9} if has_initial else keywords)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("gcd", "i4"), ("copysign", "f8"), ("minimum", "i2"), ("multiply", "u8"), ("add", "c8")],
)
def test_random_calls_of_a_ufunc_in_place_or_not(device, name, dtype):
    ufunc, rng = getattr(np, name), np.random.default_rng(7)
    for path in scan_paths(device):
        for _ in range(4 if EMULATED and device != "cpu" else 20):
            a, keywords = random_call(rng, 1500 if EMULATED else 20_000)
            a = ((a >> 26 | 1) * 9).astype(dtype, order="K")
            initial = (15,) if rng.random() < 0.5 else None
            (expected,) = running(lambda p, q: (ufunc(*p, *q),), (a,), initial=initial, **keywords)
            x = put(a, device)
            outs = [None, x, put(a.T.copy(), device).T]
            keywords |= {"out": outs[rng.integers(3)], "initial": initial and initial[0]}
            with case(path, a.shape, a.strides, keywords):
                check(gr.scan(ufunc, x, dtype=dtype, **keywords), expected)


@pytest.mark.parametrize("name", EXACT)
def test_wide_items(device, name):
    for shape, axis in [((700,), 0), ((9, 40), 1), ((40, 9), 0)]:
        for path in scan_paths(device):
            with case(path):
                check_scan(EXACT[name], sample("i4", shape), device, axis=axis)


def test_sixteen_fields_of_every_dtype(device):
    dtypes = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 c16 c16".split()

    def lift(v):
        return tuple((v & 7).astype(dtype) for dtype in dtypes)

    def last_nonzero(p, q):
        return tuple(np.where(y != 0, y, x) for x, y in zip(p, q, strict=True))

    a = sample("i4", (300, 2))
    results = gr.mapscan(lift, last_nonzero, put(a, device))
    for result, expected in zip(results, running(last_nonzero, lift(a)), strict=True):
        check(result, expected)
    with pytest.raises(ValueError, match="1 to 16 fields"):
        gr.mapscan(lambda v: (v,) * 17, last_nonzero, put(a, device))


def test_outs_that_are_the_inputs_swapped(device):
    a, b = sample("i4", 300) | 1, sample("i4", 300, 1)
    x, y = put(a.copy(), device), put(b.copy(), device)

    def compose(p, q):
        return p[0] * q[0], p[1] * q[0] + q[1]

    gr.mapscan(lambda p, q: (p, q), compose, x, y, out=(y, x), reverse=True)
    for result, expected in zip((y, x), running(compose, (a, b), reverse=True), strict=True):
        check(result, expected)


def test_a_scan_in_reverse_keeps_the_elements_in_order(device):
    x = put(sample("i4", 9), device)
    results = gr.mapscan(AFFINE.lift, AFFINE.op, x, reverse=True)
    for i in range(9):
        for result, whole in zip(results, gr.mapreduce(AFFINE.lift, AFFINE.op, x[i:]), strict=True):
            check(result[i], gr.asnumpy(whole))


def test_all_the_elements_in_c_order(device):
    a = sample("i4", (6, 7, 8)).transpose(2, 0, 1)
    keywords = {"reverse": True, "offsets": [0, 5, 5, 200, a.size]}
    results = gr.mapscan(AFFINE.lift, AFFINE.op, put(a, device), axis=None, **keywords)
    AFFINE.check(results, running(AFFINE.op, AFFINE.lift(a.ravel()), **keywords))


def test_edges_of_small_gpu_blocks(gpu):
    """Runs of 3, groups of 51, blocks of 96, and a tree whose nodes have 192, 384 and 768."""
    with tuned(log2_scan_threads=5, scan_run_bytes=48, log2_scan_fan=1, scan_columns=4):
        for length in around(3, 51, 96, 192, 384, 768):
            check_scan(AFFINE, sample("i4", length), gpu, offsets=[0, length // 2, length])
            check_sum(sample("f8", length * 5 // 3), gpu)  # Its runs are of 5.
        for length, lines in itertools.product(around(24, 48), around(4)):
            check_scan(AFFINE, sample("i4", (length, lines)), gpu, axis=0)
            check_sum(sample("f8", (3 * lines, length)), gpu, axis=1)


def test_many_short_lines(device):
    """A GPU joins them end to end, whether or not they lie so."""
    for length, reverse in itertools.product((1, 2, 3, 12, 13), (False, True)):
        a = sample("f4", (2, 300, length + 1))
        for view in (a[..., 1:].copy(), a[..., 1:], a[:, ::-1, 1:].swapaxes(0, 1)):
            check_sum(view, device, axis=2, reverse=reverse)
        with tuned(log2_scan_threads=5, scan_run_bytes=48):
            check_scan(AFFINE, sample("i4", (2, length, 70)), device, axis=1, reverse=reverse)
            check_sum(sample("f8", (length, 200)), device, axis=0, reverse=reverse, initial=9)


def test_joined_lines_whose_results_lie_across_them(device):
    for length in (5, 700):
        check_sum(sample("f4", (32, 3, length)).transpose(1, 2, 0), device, axis=1)


@pytest.mark.huge
def test_edges_of_whole_blocks(device):
    """The CPU's edges are powers of two. A GPU has runs of 63, or of 21 for three fields."""
    for length in around(*2 ** np.arange(1, 16), *np.outer([21, 63], [17, 256, 512]).flat):
        check_scan(AFFINE, sample("i4", length), device)
        check_sum(sample("f4", (5, length)), device, axis=1, reverse=True)
    for length, lines in itertools.product(around(63, 504, 512), around(8, 32, 256)):
        check(gr.cumsum(put(a := sample("f4", (length, lines)), device), 0), a.cumsum(0))
    for length in around(2**15, 2**16, 2**17):
        a = sample("i8", (2, length))
        check(gr.cumsum(put(a, device)[:, ::-1], 1), a[:, ::-1].cumsum(1))
        check(np.subtract.accumulate(gr.asarray(a), 1), np.subtract.accumulate(a, 1))
    for length in around(2**19, 2**20, 31 * 256 * 32, 31 * 256 * 1024):
        check(gr.cumsum(put(a := sample("i4", length), device)), a.cumsum())


@pytest.mark.huge
def test_random_calls_have_the_same_bits_compiled(gpu):
    def compose(p, q):
        return p[0] * q[0], q[0] * p[1] + q[1]

    rng = np.random.default_rng(5)
    for _ in range(20):
        a, keywords = random_call(rng, 3_000_000)
        x = put((a / 2**31).astype("f4", order="K"), gpu)
        with case(a.shape, a.strides, keywords):
            assert_same_bits(lambda: gr.mapscan(lambda v: (np.cos(v), v), compose, x, **keywords))  # noqa: B023
            assert_same_bits(lambda: gr.mapscan(np.exp, "add", x, **keywords))  # noqa: B023


@pytest.mark.huge
def test_past_32_bit_positions(gpu):
    n = 2**32 + 2**20 + 3
    position = gr.counting(n, device=gpu)
    sums = gr.cumsum(gr.constant(3, n, "u1", device=gpu), dtype="u1")
    assert gr.all(gr.lazy(sums) == (3 * position + 3).astype("u1"))
    head = 2**32 + 5
    gr.scan("add", gr.constant(3, n, "u1", device=gpu), dtype="u1", offsets=[0, head, n], out=sums)
    counts = np.where(position < head, position, position - head) + 1
    assert gr.all(gr.lazy(sums) == (3 * counts).astype("u1"))
    del sums
    ones = gr.full(n, 2.0**-20, "f2", device=gpu)
    gr.cumsum(ones, out=ones)
    assert gr.all(abs(gr.lazy(ones) - (position + 1) * 2.0**-20) <= (position + 1) * 2.0**-30)

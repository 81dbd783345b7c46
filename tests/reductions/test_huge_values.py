"""Statistics of values up to the largest float: a finite answer comes out finite."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from support import EMULATED, case, check, keyed_paths, paths, put, quietly

import gpured as gr

LENGTH = 3001 if EMULATED else 100_003
SPREADS = ("var", "std", "nanvar", "nanstd")


def huge_values(dtype):
    top = float(np.finfo(dtype).max)
    return [top, -top / 3, top / 2**24, top**0.55 * 1.1, top**0.45 * 1.1]


def exact(op, a, ddof=0):
    """A variance or a deviation by fractions, for an array with few distinct values."""
    a, squares = a[a == a], Fraction()
    for part in (a.real, a.imag):
        values, counts = np.unique(part, return_counts=True)
        terms = [(Fraction(float(x)), int(n)) for x, n in zip(values, counts, strict=True)]
        mean = sum(x * n for x, n in terms) / len(a)
        squares += sum((x - mean) ** 2 * n for x, n in terms)
    variance = squares / (len(a) - ddof)
    answer = Fraction(math.isqrt(int(variance * 4**100)), 2**100) if "std" in op else variance
    return float(answer) if answer <= float(np.finfo(a.dtype).max) else math.inf


def hard_samples(dtype, n):
    """Each overflows a sum, or a sum of squares."""
    top, rng = np.finfo(dtype).max, np.random.default_rng(0)
    root, signs = np.sqrt(top), rng.choice([-1, 1], n)
    beyond_root = root * 2**20
    samples = {
        "both ends of the range": top * signs,
        "a variance near the top": root / 2 * signs,
        "a huge mean and a spread of one bit": np.where(
            signs > 0, beyond_root, np.nextafter(beyond_root, 0)
        ),
        "one outlier": np.where(np.arange(n) == n // 2, top / 2, signs),
        "small values, then huge ones": np.where(np.arange(n) < n // 2, signs, top / 4),
    }
    return {name: a.astype(dtype) for name, a in samples.items()}


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_equal_values_have_no_spread(device, dtype):
    for value in huge_values(dtype):
        for n in (1, 2, 7, LENGTH):
            a = np.full(n, complex(value, -value) if dtype[0] == "c" else value, dtype)
            for op, result in zip(SPREADS, gr.reduce(SPREADS, put(a, device)), strict=True):
                with case(value, n, op):
                    check(result, 0, a.real.dtype)
                    check(gr.reduce(op, put(a, device)), 0, a.real.dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [3, 301])
def test_huge_spreads_down_every_path(device, dtype, n):
    samples = [*hard_samples(dtype, n).values(), *(np.full(n, x) for x in huge_values(dtype))]
    rows = np.array([*samples, np.arange(n) % 3], dtype)
    expected = {op: [exact(op, row, 1) for row in rows] for op in ("var", "std")}
    placed = [(put(rows, device), 1), (put(rows.T.copy(), device), 0)]
    for path in paths(device):
        for x, axis in placed:
            for op, values in expected.items():
                with case(path, axis, op):
                    check(getattr(gr, op)(x, axis=axis, ddof=1), values, dtype, eps=64)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_what_is_left_out_does_not_count(device, dtype):
    for name, a in hard_samples(dtype, LENGTH).items():
        keep = np.arange(LENGTH) % 7 != 3
        gapped, expected = np.where(keep, a, np.nan), exact("std", a[keep])
        with case(name):
            check(gr.nanstd(put(gapped, device)), expected, dtype, eps=64)
            check(gr.std(put(gapped, device), where=put(keep, device)), expected, dtype, eps=64)
            check(gr.std(put(gapped, device), where=put(a == a, device)), np.nan, dtype)
            check(gr.std(put(np.where(keep, a, np.inf), device)), np.nan, dtype)


def test_a_huge_real_part_does_not_hide_a_small_imaginary_spread(device):
    z = np.finfo("f8").max + 1j * (np.arange(LENGTH) % 2)
    check(gr.var(put(z, device)), exact("var", z), eps=64)
    z = np.sqrt(np.finfo("f8").max) * 0.6 * np.array([1 + 1j, -1 - 1j])
    check(gr.var(put(z, device)), exact("var", z), eps=8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [3, 301])
def test_huge_spreads_by_key_segment_and_group(device, dtype, n):
    samples = [*hard_samples(dtype, n).values(), *(np.full(n, x) for x in huge_values(dtype))]
    rows = np.array(samples, dtype)
    expected = [exact("std", row) for row in rows]
    labels = np.arange(rows.size) // n
    keys, offsets = put(labels, device), put(np.arange(0, rows.size + 1, n), device)
    x, dealt = put(rows.ravel(), device), put(rows.T.ravel(), device)
    in_turn = put(np.arange(rows.size) % len(rows), device)
    for path in keyed_paths(device):
        with case(path):
            check(gr.reduce_by_key(keys, x, "std")[1], expected, dtype, eps=256)
            check(gr.reduce_by_segment(offsets, x, "std"), expected, dtype, eps=256)
            check(gr.reduce_by_group(keys, x, "std"), expected, dtype, eps=256)
            check(gr.reduce_by_group(in_turn, dealt, "std"), expected, dtype, eps=256)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_huge_spreads_in_a_pickled_accumulator(device, dtype):
    equal = {str(x): np.full(600, x, dtype) for x in huge_values(dtype)}
    for name, a in (hard_samples(dtype, 600) | equal).items():
        total = gr.Accumulator(("var", "std"))
        for batch in np.split(a, [1, 2, 290]):
            total.update(put(batch, device))
            total = pickle.loads(pickle.dumps(total))
        for op, result in zip(("var", "std"), total.result(), strict=True):
            with case(name, op):
                check(result, exact(op, a), dtype, eps=64)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_very_many_equal_values_have_no_spread(device, dtype):
    for value in huge_values(dtype):
        smaller, total = (gr.Accumulator("var") for _ in range(2))
        smaller.update(put(np.full(3, value, dtype), device))
        total.update(put(np.full(7, value, dtype), device))
        for _ in range(50):  # The counts grow as Fibonacci's numbers do, past 2^37.
            smaller.merge(total)
            smaller, total = total, smaller
        with case(value):
            check(total.result(), 0, dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_norms_and_logsumexp_of_huge_values(device, dtype):
    top = np.finfo(dtype).max
    signs = np.resize(np.array([1, -1], dtype), 1024)
    labels = put(np.zeros(1024, int), device)
    for op, a, expected in [
        ("vector_norm", signs * (top / 64), top / 2),
        ("logsumexp", signs * top, top),
        ("logsumexp", np.full(1024, -top), -top),
    ]:
        with case(op, a[0]), quietly():
            x = put(a, device)
            check(gr.reduce(op, x), expected, dtype, eps=64)
            check(gr.reduce_by_key(labels, x, op)[1], [expected], dtype, eps=64)
            check(gr.reduce_by_group(labels, x, op), [expected], dtype, eps=64)


def test_the_mean_of_huge_floats(device):
    top = np.finfo("f4").max
    check(gr.mean(put(np.full(LENGTH, top), device)), top, eps=8)
    near_top = np.finfo("f8").max / 2 / LENGTH
    check(gr.mean(put(np.full(LENGTH, near_top), device)), near_top, eps=8)

"""The keyed ops that are not folds, against NumPy on each part in turn."""

import math
from functools import partial

import numpy as np
import pytest
from support import BFLOAT16, DTYPES, EMULATED, bits, case, check, layouts, put, quietly, sample

import gpured as gr
from gpured._reduce import by_rows

OPS = {
    "first": lambda a: a[0],
    "last": lambda a: a[-1],
    "median": partial(np.median, axis=0),
    "nanmedian": partial(np.nanmedian, axis=0),
    "fsum": partial(np.sum, axis=0),  # The samples' sums are exact.
}
KINDS = ("key", "segment", "group", "any key")


def split(kind, lengths, device, seed=0):
    """The call, and the rows of each part."""
    labels = np.repeat(np.arange(len(lengths)), lengths)
    if kind == "segment":
        call = partial(gr.reduce_by_segment, put(np.append(0, np.cumsum(lengths)), device))
    elif kind == "key":
        call = partial(gr.reduce_by_key, put(labels % 2, device), return_keys=False)
    else:
        np.random.default_rng(seed).shuffle(labels)
        call = partial(gr.reduce_by_group, put(labels, device), size=len(lengths))
        if kind == "any key":
            keys = put(labels * 10**12, device)
            call = partial(gr.reduce_by_key, keys, return_keys=False, consecutive=False)
    return call, [np.flatnonzero(labels == i) for i in range(len(lengths))]


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d != BFLOAT16], ids=str)
def test_every_dtype(device, dtype):
    a = sample(dtype, 40)
    call, parts = split(KINDS[DTYPES.index(dtype) % 4], [1, 2, 7, 8, 5, 17], device)
    for op, reference in OPS.items():
        with case(op), quietly():
            check(call(put(a, device), op), np.array([reference(a[rows]) for rows in parts]))


@pytest.mark.parametrize("seed", range(12))
def test_random_calls(device, monkeypatch, seed):
    monkeypatch.setattr(by_rows, "_PASS_ELEMENTS", (400, 400))
    rng = np.random.default_rng(seed)
    kind, row = KINDS[seed % 4], [(), (3,), (2, 2)][seed % 3]
    lengths = (rng.pareto(1, 25) * 3).astype(int).clip(0, 200) + ("key" in kind)
    call, parts = split(kind, lengths, device, seed)
    a = sample("f4", (lengths.sum(), *row), seed)
    a[rng.random(a.shape) < 0.03] = np.nan
    keep = rng.random([a.shape, (len(a), *[1] * len(row))][seed // 4 % 2]) < 0.7
    axis = int(rng.integers(a.ndim))
    x, mask = (put(np.moveaxis(each, 0, axis), device) for each in (a, keep))
    for where, seen in ((True, True), (mask, keep)):
        seen = np.broadcast_to(seen, a.shape)
        with quietly():
            got = call(gr.lazy(x) * 2, tuple(OPS), axis=axis, where=where, fill_value=-99)
        for (op, reference), result in zip(OPS.items(), got, strict=True):
            want = np.full((len(parts), *row), -99, "f4")
            for i, *column in np.ndindex(want.shape):
                values = a[parts[i], *column][seen[parts[i], *column]] * 2
                with quietly():
                    want[i, *column] = reference(values) if values.size else -99
            with case(op, kind, where is True):
                check(result, np.moveaxis(want, 0, axis))


@pytest.mark.parametrize("kind", KINDS)
def test_exact_sums(device, kind):
    rng = np.random.default_rng(0)
    lengths = [3, 40, 41, 1000 if EMULATED else 100_000]
    call, parts = split(kind, lengths, device)
    a = rng.normal(size=sum(lengths)) * 10.0 ** rng.integers(-100, 100, sum(lengths))
    a[parts[0]] = 1e308, 1e308, -1e308
    a[parts[1][20:]] = -a[parts[1][:20]]
    a[parts[1][[0, 20]]] = 1e-200, 0
    want = [1e308, *(math.fsum(a[rows]) for rows in parts[1:])]
    check(call(put(a, device), "fsum"), want)
    assert bits(call(put(a, device), math.fsum, initial=1e-200)[1]) == bits(np.float64(2e-200))
    check(
        call(put(np.full(len(a), 0.1, "f4"), device), "fsum", dtype="f8")[:1],
        [3 * float(np.float32(0.1))],
    )


def test_any_layout(device):
    a = sample("f8", (30, 4))
    call, parts = split("group", [9, 1, 20], device)
    arrays = {name: put(view, device) for name, view in layouts(a).items()}
    for name, x in {**arrays, "swapped": a.astype(">f8")}.items():
        for op, result in zip(OPS, call(x, tuple(OPS)), strict=True):
            with case(name, op):
                check(result, np.array([OPS[op](a[rows]) for rows in parts]))
        np.testing.assert_array_equal(gr.asnumpy(x), a)


@pytest.mark.parametrize("lengths", [[5] * 9, [1, 3, 4, 40, 3, 4, 2, 3, 4]], ids=["even", "ragged"])
@pytest.mark.parametrize("pass_elements", [0, 50])
def test_parts_go_in_bands(device, monkeypatch, lengths, pass_elements):
    monkeypatch.setattr(by_rows, "_PASS_ELEMENTS", (pass_elements,) * 2)
    call, parts = split("segment", lengths, device)
    a = sample("f4", (sum(lengths), 2))
    for op in ("median", "fsum"):
        check(call(put(a, device), op), np.array([OPS[op](a[rows]) for rows in parts]))


def test_they_mix_with_folds_in_a_tuple(device):
    offsets, x = put([0, 3, 3, 5], device), put([4.0, 1.0, 2.0, 8.0, 6.0], device)
    got = gr.reduce_by_segment(
        offsets,
        (x, x, gr.lazy(x) > 3, x, x),
        (np.median, "max", "last", "var", "fsum"),
        initial=(None, 5, None, None, 100),
        fill_value=(-1, None, True, 0, None),
        ddof=1,
    )
    want = [2.0, -1, 7], [5.0, 5, 8], [False, True, True], [7 / 3, 0, 2], [107.0, 100, 114]
    for result, expected in zip(got, want, strict=True):
        check(result, expected, eps=2)


def test_dropped_rows_and_rows_outside_the_segments_are_not_seen(device):
    x = put([np.nan, 1.0, 3.0, np.inf, 5.0, np.nan], device)
    for op, want in (("first", 1.0), ("last", 3.0), ("median", 2.0), ("fsum", 4.0)):
        check(gr.reduce_by_segment(put([1, 3], device), x, op), [want])
        check(gr.reduce_by_group(put([-1, 0, 0, -1, -1, -1], device), x, op), [want])


@pytest.mark.parametrize("kind", ["segment", "group"])
@pytest.mark.parametrize("lengths", [[2, 0, 1], [0, 0]], ids=str)
def test_empty_parts(device, kind, lengths):
    call, _ = split(kind, lengths, device)
    x, empty = put(np.ones(sum(lengths)), device), np.array(lengths) == 0
    for op in ("first", "last"):
        with pytest.raises(ValueError, match=f"{kind} {empty.argmax()} is empty, and {op} has no"):
            call(x, op)
    with pytest.raises(ValueError, match="is empty"):
        call(x, "fsum", initial=None)
    check(call(x, "fsum"), np.array(lengths, float))
    with pytest.warns(RuntimeWarning, match="empty slice") if device == "cpu" else quietly():
        check(call(x, "median"), np.where(empty, np.nan, 1))
    for op in ("first", "nanmedian"):
        check(call(x, op, fill_value=7), np.where(empty, 7.0, 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("lengths", "row"), [([], ()), ([2, 1], (0,))], ids=str)
def test_no_results(device, kind, lengths, row):
    call, _ = split(kind, np.array(lengths, int), device)
    for result in call(put(np.ones((sum(lengths), *row), "f4"), device), tuple(OPS)):
        check(result, np.ones((len(lengths), *row), "f4"))


def test_a_part_of_nans_is_not_empty(device):
    offsets, x = put([0, 2, 3], device), put([np.nan, np.nan, 1], device)
    with pytest.warns(RuntimeWarning, match="All-NaN") if device == "cpu" else quietly():
        check(gr.reduce_by_segment(offsets, x, "nanmedian", fill_value=0), [np.nan, 1])
    check(gr.reduce_by_segment(offsets, x, "median", fill_value=0), [np.nan, 1])


def test_host_arrays_go_to_the_device_that_is_asked_for(device):
    labels, x = np.array([1, 0, 1, 1]), np.array([5, 2, 1, 4])
    got = gr.reduce_by_group(labels, x, tuple(OPS), where=x < 5, device=device)
    assert all(type(result) is np.ndarray for result in got)
    np.testing.assert_array_equal(got, [[2, 1], [2, 4], [2, 2.5], [2, 2.5], [2, 5]])


@pytest.mark.parametrize("op", OPS)
def test_bad_input(device, op):
    x = put([1.0, 2.0, 3.0], device)
    with pytest.raises(ValueError, match=r"offsets\[2\] is 1, after 2"):
        gr.reduce_by_segment(put([0, 2, 1], device), x, op)
    with pytest.raises(ValueError, match=r"offsets\[1\] is 4, outside"):
        gr.reduce_by_segment(put([0, 4], device), x, op)
    for bad in (256, -2):
        with pytest.raises(ValueError, match=rf"labels\[1\] is {bad}"):
            gr.reduce_by_group(put([0, bad, 1], device), x, op, size=2)
    if op != "fsum":
        for keyword, value in (("initial", 0), ("dtype", "f4")):
            with pytest.raises(TypeError, match=f"{op} takes no {keyword}"):
                gr.reduce_by_key([0, 0, 1], x, op, **{keyword: value})
        with pytest.raises(ValueError, match="only by key, segment or group"):
            gr.reduce(op, x)


@pytest.mark.parametrize("op", OPS)
def test_values_may_be_gathered_already(device, op):
    table, offsets = gr.lazy(put([5.0, 1.0, 3.0], device)), put([0, 3, 4], device)
    got = gr.reduce_by_segment(offsets, table[put([2, 0, 1, -1], device)], op)
    check(got, [OPS[op](np.array([3.0, 5, 1])), 3])
    with pytest.raises(IndexError, match="7"):
        gr.reduce_by_segment(offsets, table[put([2, 0, 1, 7], device)], op)


@pytest.mark.huge
def test_rows_past_32_bits(gpu):
    n = 2**32 + 10
    offsets, x = put([0, 3, n - 5, n], gpu), gr.counting(n)
    check(gr.reduce_by_segment(offsets, x, "last"), [2, n - 6, n - 1])
    check(gr.reduce_by_segment(offsets[2:], x, "median"), [n - 3.0])
    check(gr.reduce_by_group(gr.counting(n, device=gpu) >= n - 5, x, "first"), [0, n - 5])

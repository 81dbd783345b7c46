"""A call that takes a shortcut does exactly what the general path does."""

import warnings
import weakref

import numpy as np
import pytest
from support import bits, case, check, put

import gpured as gr

CLEAN = np.array([[1.0, 4.0, -2.0], [3.0, 0.5, 8.0]], np.float32)
GAPS = np.array([[np.nan, 4.0, np.nan], [np.nan, 0.5, 8.0]], np.float32)
CALLS = [
    ("nanmax", {}),
    ("nanmean", {}),
    ("nanargmin", {}),
    ("nanstd", {"ddof": 1}),
    ("var", {"ddof": 1}),
    ("var", {"ddof": 2}),
    ("var", {"dtype": np.int64}),
    ("sum", {"dtype": np.float64}),
    ("sum", {"dtype": "no such dtype"}),
    ("sum", {"ddof": 1}),
    ("vector_norm", {"ord": 1}),
    ("vector_norm", {"ord": -np.inf}),
]


def outcome(function, *args, **kwargs):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*args, **kwargs)
        except (TypeError, ValueError, OverflowError) as error:
            return type(error), str(error)
    return type(result), result.dtype, result.shape, bits(result), [str(w.message) for w in caught]


@pytest.mark.parametrize(("name", "settings"), CALLS)
def test_results_warnings_and_errors_are_those_of_the_general_path(device, name, settings):
    function = getattr(gr, name)
    for a in (CLEAN, GAPS, CLEAN.astype(np.complex64)):
        x = put(a, device)
        for axis in (None, 0, 1, (), 2):
            expected = outcome(function, x, axis=axis, device=device, **settings)
            for attempt in range(2):
                with case(a, axis, attempt):
                    assert outcome(function, x, axis=axis, **settings) == expected
                    assert outcome(function, gr.lazy(x), axis=axis, **settings) == expected
                    if settings.keys() <= {"dtype"} and name != "var":
                        assert outcome(gr.reduce, name, x, axis=axis, **settings) == expected


NAMES = "sum fsum max nanmin any mean nanmean var nanstd argmax ptp count_nonzero vector_norm"


@pytest.mark.parametrize("name", NAMES.split())
def test_where_initial_and_out_do_what_the_general_path_does(name):
    function, masks = getattr(gr, name), [CLEAN > 0, CLEAN > 5, np.array([False, True, True])]
    keywords = [{"where": mask} for mask in (*masks, CLEAN, np.ones((4, 2, 3), bool), False)]
    keywords += [{"initial": v, "where": masks[1]} for v in (0, -0.0, 300, 1j, None)]
    keywords += [{"initial": 2}, {"ddof": 1, "where": masks[1]}, {"dtype": "i4", "where": masks[1]}]
    for a in (CLEAN, GAPS, CLEAN.astype("i1"), CLEAN > 1, CLEAN.astype("f2"), CLEAN.astype("c8")):
        for chosen in keywords:
            for axis in (None, 0):
                expected = outcome(function, a, axis=axis, device="cpu", **chosen)
                for attempt in range(2):
                    with case(a, chosen, axis, attempt):
                        assert outcome(function, a, axis=axis, **chosen) == expected
        for dtype in ("?", "i1", "i8", "f2", "f4", ">f4", "f8", "c8"):
            for shape, keepdims in (((3,), False), ((1, 3), True), ((1, 3), False), ((3,), True)):
                chosen = {"axis": 0, "keepdims": keepdims}
                outs = [np.zeros(shape, dtype)[::-1] for _ in range(3)]
                expected = outcome(function, a, out=outs[0], device="cpu", **chosen)
                for out in outs[1:]:
                    with case(a, dtype, shape, keepdims):
                        assert outcome(function, a, out=out, **chosen) == expected
                        assert bits(out) == bits(outs[0])


def test_an_out_that_overlaps_or_is_read_only_takes_no_shortcut():
    for _ in range(2):
        a, out = np.arange(6000.0).reshape(2, 3000), np.empty(3000)
        assert gr.sum(a, axis=0, out=out) is out
        check(gr.sum(a, axis=0, out=a[1, ::-1]), out)
        out.flags.writeable = False
        with pytest.raises(ValueError, match="read-only"):
            gr.sum(a, axis=0, out=out)


def test_a_plain_vecdot_does_what_the_general_path_does():
    arrays = [CLEAN, CLEAN[0], CLEAN.T, CLEAN[:, :1], CLEAN[:, :0], np.ones((4, 3)), np.ones(())]
    arrays += [CLEAN.astype(dtype) for dtype in ("?", "i1", "f2", ">f8")] + [CLEAN * (1 + 2j)]
    for a in arrays:
        for b in arrays:
            with case(a, b):
                assert outcome(gr.vecdot, a, b) == outcome(gr.vecdot, a, b, device="cpu")


def test_settings_do_not_leak_into_plain_calls():
    assert gr.vector_norm(CLEAN, ord=np.inf) == 8
    assert gr.vector_norm(CLEAN) == pytest.approx(np.linalg.vector_norm(CLEAN))
    assert gr.sum(CLEAN, dtype=np.int8).dtype == np.int8
    assert gr.sum(CLEAN).dtype == np.float32
    with pytest.raises(TypeError, match="vector_norm"):
        gr.vector_norm(CLEAN, 0)


@pytest.mark.parametrize("name", ["nanmax", "nanmean"])
def test_one_all_nan_slice_among_many_warns(name):
    a = np.ones((2, 70_000), np.float32)
    with warnings.catch_warnings(action="error"):
        getattr(gr, name)(a, axis=0)
    a[:, -1] = np.nan
    with pytest.warns(RuntimeWarning, match="slice") as caught:
        getattr(gr, name)(a, axis=0)
    assert [w.filename for w in caught] == [__file__]


def test_scalars_that_compare_equal_do_not_share_a_program(device):
    x = put(np.array([1, 2], np.int8), device)
    for scalar in (0, 0.0, -0.0, 0j, False):
        with case(scalar):
            expected = np.array([1, 2], np.int8) * scalar
            assert bits(x * scalar) == expected.tobytes()
            assert bits(gr.mapreduce("multiply", "max", x, scalar)) == expected.max().tobytes()
    for initial in (0.0, -0.0):
        assert bits(gr.min(x * 1.0, initial=initial)) == np.float64(initial).tobytes()


def test_a_program_for_one_array_twice_is_not_used_for_two(device):
    x, y = put(CLEAN, device), put(CLEAN * 2, device)
    for p, q, factor in ((x, x, 0), (x, y, -1), (y, x, 1), (y, y, 0)):
        check(p - q, CLEAN * factor + 0)
        for f in ("subtract", lambda u, v: u - v):
            check(gr.mapreduce(f, "add", p, q, dims=0), CLEAN.sum(axis=0) * factor)


def test_cached_programs_keep_no_array_alive():
    a, mask = np.ones(5), np.ones(5, bool)
    references = [weakref.ref(a), weakref.ref(mask)]
    gr.mapreduce(lambda v: np.cos(v) * 1.25, ("mean", "var"), a, where=mask)
    gr.mapreduce("hypot", "nanmax", a, a)
    gr.asarray(a) + a
    del a, mask
    assert [reference() for reference in references] == [None, None]

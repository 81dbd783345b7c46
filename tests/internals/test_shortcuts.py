"""A call that takes a shortcut does exactly what the general path does."""

import itertools
import operator
import sys
import warnings
import weakref

import numpy as np
import pytest
from support import DTYPES, bits, case, check, put

import gpured as gr
from gpured._eval.recipe import run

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


def takes_shortcut(function, *args, **kwargs):
    """Whether a call stays out of the function that runs recipes."""
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code))
    try:
        function(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return run.__code__ not in entered


def generally(function, x, *args, **kwargs):
    """The outcome by the general path, which an Expr always takes."""
    return outcome(function, gr.lazy(x), *args, **kwargs)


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
            expected = generally(function, x, axis=axis, **settings)
            for attempt in range(2):
                with case(a, axis, attempt):
                    assert outcome(function, x, axis=axis, **settings) == expected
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
                expected = generally(function, a, axis=axis, **chosen)
                for attempt in range(2):
                    with case(a, chosen, axis, attempt):
                        assert outcome(function, a, axis=axis, **chosen) == expected
        for dtype in ("?", "i1", "i8", "f2", "f4", ">f4", "f8", "c8"):
            for shape, keepdims in (((3,), False), ((1, 3), True), ((1, 3), False), ((3,), True)):
                chosen = {"axis": 0, "keepdims": keepdims}
                outs = [np.zeros(shape, dtype)[::-1] for _ in range(3)]
                expected = generally(function, a, out=outs[0], **chosen)
                for out in outs[1:]:
                    with case(a, dtype, shape, keepdims):
                        assert outcome(function, a, out=out, **chosen) == expected
                        assert bits(out) == bits(outs[0])


def test_scans_do_what_the_general_path_does(device):
    def smallest(x, **keywords):
        return gr.scan("minimum", x, **keywords)

    def differences(x, **keywords):
        return np.subtract.accumulate(x, **keywords)

    calls = [(gr.cumsum, {}), (gr.nancumprod, {"dtype": "f8"}), (differences, {})]
    calls += [(gr.cumulative_sum, {"include_initial": True})]
    calls += [(smallest, k) for k in ({"initial": 2}, {"reverse": True}, {"offsets": (0, 1, 2)})]
    for a in (GAPS, CLEAN[:, 0], CLEAN.astype("i1"), CLEAN.astype("c8")):
        x = gr.asarray(put(a, device))
        for (function, keywords), axis in itertools.product(calls, (None, 0, 1)):
            expected = generally(function, x, axis=axis, **keywords)
            for attempt in range(2):
                with case(a, function, keywords, axis, attempt):
                    assert outcome(function, x, axis=axis, **keywords) == expected


POWERS = {
    "stored": lambda m, x, out: np.power(x[::-1], x, out=out),
    "summed": lambda m, x, out: gr.sum(lambda v: v**v, x) if m is gr else np.sum(x**x),
    "accumulated": lambda m, x, out: np.power.accumulate(x, out=out),
}


@pytest.mark.parametrize("call", POWERS.values(), ids=POWERS)
@pytest.mark.parametrize("has_out", [False, True])
def test_a_lesson_leaves_negative_exponents_to_the_general_path(call, has_out):
    # The first lesson comes from one element, whose position must not stand for the others'.
    for values in ([2], [3, 2, 1], [1, 2, 0, 3], [-2, 3, 1], [2, 3, -1], [2, 3, 1]):
        a = np.array(values)
        x, out = gr.asarray(a, device="cpu"), gr.full(a.shape, 7, device="cpu")
        arguments = gr, x, out if has_out else None
        with case(values):
            try:
                expected = call(np, a, None)
            except ValueError:
                with pytest.raises(ValueError, match="negative integer powers"):
                    call(*arguments)
                check(out, np.full(a.shape, 7))
                continue
            check(call(*arguments), expected)
            assert takes_shortcut(call, *arguments) == (min(values) >= 0)


def test_tuples_of_ops_do_what_the_general_path_does(device):
    def each(*args, **keywords):
        results = gr.reduce(*args, **keywords)
        assert type(results) is tuple
        return [(type(x), x.dtype, x.shape, bits(x)) for x in results]

    tuples = [("max",), ("min", "max"), ("max", "max"), ("var", "argmin", "mean"), ("sum",) * 5]
    for ops, axis, a in itertools.product(tuples, (None, 1), (CLEAN, CLEAN.astype("i2"))):
        for x in (put(a, device), *[a] * (device == "cpu")):
            with case(ops, axis, x):
                assert [each(ops, x, axis=axis) for _ in range(2)] == [
                    each(ops, gr.lazy(x), axis=axis)
                ] * 2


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
                for _ in range(2):
                    assert outcome(gr.vecdot, a, b) == generally(gr.vecdot, a, b)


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


def test_when_the_shortcut_fires(device):
    def calls(rows, c):
        x, y = put(np.ones((rows, 3), "f4"), device), put(np.ones(3, "f4"), device)
        mask, out = x > 0, gr.empty(3, "f4", device=device)
        converted = gr.asarray(gr.from_dlpack(x))
        taken = [
            lambda: gr.sum(x),
            lambda: gr.sum(converted),
            lambda: x.var(0, ddof=1, keepdims=True),
            lambda: np.nanmean(x, axis=(0, 1)),
            lambda: gr.max("abs", x, dims=0, where=mask, initial=0, out=out),
            lambda: gr.mapreduce(np.multiply, "add", x, y, axis=-1),
            lambda: gr.vecdot(x, y),
            lambda: gr.sum(lambda v: (v - c) ** 2 * y, x, dims=1),
            lambda: gr.mapreduce(lambda p, q: p * q + c, "max", x, y),
            lambda: gr.reduce(("min", "max"), x),
            lambda: gr.mapreduce(lambda v: (v, v + c), ("sum", "max"), x, axis=0),
            lambda: x * y,
            lambda: c - x,
            lambda: x / c,
            lambda: x**2,
            lambda: operator.iadd(x, c),
            lambda: np.maximum(y, c, out=out),
            lambda: np.where(mask, x, 0),
            lambda: x.cumsum(1),
            lambda: gr.nancumprod(lambda v: v + c, y),
            lambda: gr.scan("max", y, initial=2, out=out),
            lambda: np.subtract.accumulate(x),
        ]
        declined = [
            lambda: gr.sum(lambda v, w: w, x, y),
            lambda: gr.sum(gr.lazy(x)),
            lambda: gr.sum(x[:0]),
            lambda: gr.reduce(("min", "max"), x, axis=0, out=(out, None)),
            lambda: gr.sum(x, 0, out=x[0]),
            lambda: gr.reduce_by_segment([0, 1], x),
            lambda: np.add(x[1:], 1, out=x[:-1]),
            lambda: x ** (c + 0.123),
            lambda: gr.cumsum(x[1:], 0, out=x[:-1]),
        ]
        return taken, declined

    for call in operator.add(*calls(4, 2.0)):
        call()
    taken, declined = calls(9, 7.0)
    for call in taken + declined:
        with case(f"line {call.__code__.co_firstlineno}"):
            assert takes_shortcut(call) == (call in taken)


NUMBERS = [3, 2, 0, -1, 127, 128, 300, 2**53 + 1, 2**63, -(2**70), 0.5, 4.0, -0.0, 1e300, np.nan]
OPERATORS = "add sub mul truediv floordiv mod pow lshift and_ lt ge eq iadd imul ifloordiv".split()


@pytest.mark.parametrize("name", OPERATORS)
def test_one_lesson_serves_an_operator_for_every_number(name):
    function = getattr(operator, name)

    def by_expr(a, number):
        if name[0] != "i":
            return gr.asarray(function(gr.lazy(a), number))
        ufunc = {"iadd": np.add, "imul": np.multiply, "ifloordiv": np.floor_divide}[name]
        return ufunc(gr.lazy(a), number, out=a)

    for dtype in DTYPES:
        a = np.array([0, 1, 5, 100]).astype(dtype)
        for number in [*NUMBERS, np.float64(2), True, *NUMBERS[:3]]:
            with case(dtype, number):
                got = outcome(function, put(a, "cpu"), number)
                expected = outcome(by_expr, put(a, "cpu"), number)
                assert got == expected


def test_an_unknown_keyword_is_refused_whatever_ran_before(device):
    x = gr.ones(3, device=device)
    for name, keyword in [("max", "dtype"), ("count_nonzero", "out"), ("argmax", "where")]:
        for _ in range(2):
            getattr(gr, name)(x)
            with pytest.raises(TypeError, match=keyword):
                getattr(gr, name)(x, **{keyword: None})


def test_calls_whose_lesson_would_mislead():
    for _ in range(2):
        check(np.subtract(5.0, 2.0, out=gr.asarray(0.0)), 3.0)
        check(gr.logsumexp(np.array(1.0), keepdims=True), [1.0])


def test_a_traced_lesson_takes_each_calls_constants_arrays_and_shape(device):
    for rows, a, b in [(2, 1.0, 5.0), (3, 5.0, 5.0), (4, 6.0, -1.0), (2, 5.0, 1.0), (1, 2.0, 2.0)]:
        values, weights = np.arange(rows * 3.0).reshape(rows, 3), np.arange(3.0) + b
        x, w = put(values, device), put(weights, device)
        for _ in range(2):
            check(
                gr.sum(lambda v, a=a, b=b, w=w: v * a + w * b, x, dims=0),
                (values * a + weights * b).sum(0),
            )
            check(gr.sum(lambda v, u: u, x, w), rows * weights.sum())
            check(gr.sum(lambda v, u: u, x, x[:1]), rows * values[0].sum())
            check(gr.mean(lambda v, a=a: v + a, x, where=x < 2), a + 0.5)
    host = np.ones(3)
    for first, kind in [(host, np.float64), (gr.asarray(host), gr.Array)] * 2:
        assert type(gr.sum(lambda p, q: q + 1, first, host)) is kind

"""isin, by each of its three ways."""

import itertools

import numpy as np
import pytest
from hard_data import hard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import BFLOAT16, DTYPES, EMULATED, INTEGERS, case, check, layouts, put, quietly, sample

import gpured as gr


def expected(a, tests):
    with quietly():
        return (np.asarray(a)[..., None] == np.ravel(tests)).any(-1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_with_few_tests_and_many(device, dtype):
    for kind, n_tests in itertools.product(("special", "near zero"), (0, 1, 8, 9, 150)):
        a = hard(kind, dtype, 300)
        with case(kind, n_tests):
            x, want = put(a, device), expected(a, a[:n_tests])
            check(gr.isin(x, x[:n_tests]), want)
    check(gr.isin(x, x[:n_tests], invert=True), ~want)


def test_integers_of_any_two_dtypes_are_compared_exactly(device):
    def ends(dtype):
        limits = np.iinfo(dtype)
        steps = np.arange(10, dtype=dtype)
        return [limits.min + steps, steps, limits.max - steps, (limits.max >> 1) - steps, ~steps]

    pairs = itertools.product(INTEGERS[::3] + INTEGERS[-1:], repeat=2)
    for first, second in pairs:
        a = np.concatenate(ends(first))
        for tests in [*ends(second), np.concatenate(ends(second))[::2], ends(second)[2][:3]]:
            with case(first, second, tests):
                check(gr.isin(put(a, device), put(tests, device)), expected(a, tests))


def test_floats_meet_integers_in_their_common_dtype(device):
    a, tests = np.arange(40) / 2, np.arange(0, 30, 3, np.int8)
    check(gr.isin(put(a, device), tests), np.isin(a, tests))
    check(gr.isin(put(tests, device), a[1::3]), np.isin(tests, a[1::3]))
    check(gr.isin(put(np.float32([0.1, 0.5]), device), [0.1, 0.5]), [False, True])


def test_any_layout_container_or_expr(device):
    a, tests = sample("f4", (4, 5, 6)), sample("f4", (4, 5), seed=1)
    for name, view in layouts(a).items():
        with case(name):
            result = np.isin(put(view, device), put(tests.T, device))
            assert result.device == device
            check(result, np.isin(a, tests))
    check(gr.isin(abs(gr.lazy(put(a, device))), gr.counting(10)), np.isin(abs(a), range(10)))
    check(gr.isin(a.astype(">f4"), tests.astype(">f8"), device=device), np.isin(a, tests))
    for where, there in [("cpu", device), (device, "cpu")]:
        check(gr.isin([3, 20], put(np.arange(12), where), device=there), [True, False])
    scalar = gr.isin(3, 3, device=device)
    assert type(scalar) is np.ndarray
    check(scalar, True)
    check(gr.isin(put(a[:0], device), tests), np.empty((0, 5, 6), bool))
    check(gr.isin(np.array(["a", "b"]), ["b"]), [False, True])


def test_bad_arguments(device):
    x = gr.ones(3, device=device)
    for error, keywords in [
        (ValueError, {"kind": "hash"}),
        (ValueError, {"kind": "table"}),
        (TypeError, {"dims": 0}),
    ]:
        with case(keywords), pytest.raises(error):
            gr.isin(x, x, **keywords)


@settings(max_examples=20 if EMULATED else 200)
@given(data=st.data())
def test_random_arrays(device, data):
    dtypes = st.sampled_from([d for d in DTYPES if d != BFLOAT16])
    a, tests = (data.draw(hnp.arrays(dtypes, st.integers(0, 20))) for _ in range(2))
    check(gr.isin(put(a, device), put(tests, device)), expected(a, tests))

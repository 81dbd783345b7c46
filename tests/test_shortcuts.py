"""A call that takes a shortcut does exactly what the general path does."""

import warnings

import numpy as np
import pytest
from support import bits, case, put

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
        except (TypeError, ValueError) as error:
            return type(error), str(error)
    return type(result), result.dtype, result.shape, bits(result), [str(w.message) for w in caught]


@pytest.mark.parametrize(("name", "settings"), CALLS)
def test_results_warnings_and_errors_are_those_of_the_general_path(device, name, settings):
    function = getattr(gr, name)
    for a in (CLEAN, GAPS, CLEAN.astype(np.complex64)):
        x = put(a, device)
        for axis in (None, 0, 1, (), 2):
            expected = outcome(function, gr.lazy(x), axis=axis, **settings)
            for attempt in range(2):
                with case(a, axis, attempt):
                    assert outcome(function, x, axis=axis, **settings) == expected
                    if settings.keys() <= {"dtype"} and name != "var":
                        assert outcome(gr.reduce, name, x, axis=axis, **settings) == expected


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

"""Keys of dtypes that only NumPy has, and fill values that a result cannot hold."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import case, check, put

import gpured as gr

VALUES = np.array([1, 2, 4, 8, 16])
DAYS = np.array(["2024-02-29", "2024-02-29", "2024-03-01", "2024-02-29", "2024-02-29"], "M8[D]")
WORDS = ["ab", "ab", "abc", "ab", "ab"]


@pytest.mark.parametrize(
    "keys",
    [
        DAYS,
        DAYS.astype(">M8[ns]"),
        DAYS - DAYS[0],
        WORDS,
        np.array(WORDS, "S"),
        np.array(WORDS, object),
        np.array(WORDS, np.dtypes.StringDType()),
        np.array([1, 1, 2, 1, 1], np.longdouble),
        np.rec.fromarrays([DAYS, WORDS]),
        pd.Series(DAYS),
        pd.Series(WORDS, dtype="category"),
    ],
    ids=lambda keys: str(np.asarray(keys).dtype),
)
def test_keys_of_any_dtype(device, keys):
    run_keys, totals = gr.reduce_by_key(keys, put(VALUES, device))
    np.testing.assert_array_equal(run_keys, np.asarray(keys)[[0, 2, 3]], strict=True)
    check(totals, np.array([3, 4, 24]))


def test_such_keys_in_a_tuple_with_nat_and_with_none(device):
    days, x = DAYS.copy(), put(VALUES, device)
    days[3:] = np.datetime64("NaT", "D")
    (first, second), totals = gr.reduce_by_key((days, put(VALUES // 2 > 0, device)), x, np.lcm)
    np.testing.assert_array_equal(first, days)
    check(second, VALUES > 1)
    check(totals, VALUES)
    run_keys, totals = gr.reduce_by_key(DAYS[:0], x[:0])
    assert (run_keys.dtype, run_keys.shape, totals.shape) == (DAYS.dtype, (0,), (0,))
    with pytest.raises(TypeError, match="mask"):
        gr.reduce_by_key(np.ma.array(DAYS, mask=VALUES > 4), x)


@pytest.mark.parametrize(
    ("dtype", "op", "fill"),
    [
        ("i8", "max", 0.5),
        ("i8", "sum", np.float32(-1.5)),
        ("i8", "argmax", np.array(0.25)),
        ("u1", "max", np.int64(-1)),
        ("f4", "count", 2.5),
        ("f4", "any", np.nan),
        ("i8", "max", np.nan),
        ("i8", "min", np.inf),
        ("i8", "min", Fraction(1, 2)),
        ("f8", "max", np.complex128(1j)),
        ("i4", ("mean", "min"), 0.5),
        ("i4", lambda a, b: a + b, 0.5),
    ],
)
def test_a_fill_value_is_never_changed_to_fit(device, dtype, op, fill):
    x = put(VALUES.astype(dtype), device)
    with pytest.raises((ValueError, OverflowError), match="fill_value"):
        gr.reduce_by_segment([0, 0, 5], x, op, fill_value=fill)


def test_a_fill_value_that_fits_or_rounds(device):
    for dtype, fill in [("i2", -3.0), ("u8", 2**64 - 1), ("f4", 0.1), ("f2", -np.inf), ("c8", 2j)]:
        with case(dtype):
            x = put(VALUES.astype(dtype), device)
            check(gr.reduce_by_segment([0, 0, 5], x, "max", fill_value=fill), [fill, 16], dtype)

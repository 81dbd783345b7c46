"""Runs a line of a script on ndarrays and on Arrays, and asserts that it does the same to both."""

import numpy as np
import pytest
from support import case, check, put, quietly, sample

import gpured as gr
from gpured import _core

NAN, INF = np.nan, np.inf

# Every line may use these. Those in HOST stay ndarrays, so that a line can mix the two kinds.
DATA = {
    "s": np.array(2.5),
    "v": sample("f8", 7),
    "w": sample("f4", 5, seed=1),
    "m": sample("f4", (4, 6), seed=2),
    "t": sample("f8", (6, 3, 8), seed=3)[::-2, :, 1::2].transpose(2, 0, 1)[:, :2],  # 4 x 2 x 3.
    "f": np.asfortranarray(sample("f8", (3, 5), seed=4)),
    "c": sample("c8", (3, 4), seed=5),
    "e": np.zeros((0, 3)),
    "i": np.array([2, 0, 3, 1, 1, 0, 2]),
    "k": sample("i1", (4, 6), seed=6),
    "u": sample("u1", (3, 4), seed=7),
    "b": sample(bool, (4, 6), seed=8),
    "odd": np.array([NAN, -INF, -2.5, -0.0, 0.0, 5e-324, 1.0, 1e308, INF]),
    "grid": np.array([-3.0, -1.5, -1.0, 0.0, 0.25, 2.0, 3.5]),
}
HOST = {"h": sample("f8", (4, 6), seed=9), "np": np, "NAN": NAN, "INF": INF}
HOST["windows"] = np.lib.stride_tricks.sliding_window_view


def _copy(a):
    """With the same strides."""
    return np.asarray(put(a, "cpu"))


def _run(line, arrays):
    """The value of its last statement."""
    *statements, last = line.split("; ")
    names = HOST | {"h": HOST["h"].copy()} | arrays
    exec("\n".join(statements), names)
    return eval(last, names)


def _compare(result, expected, ours, theirs, device, eps):
    if isinstance(expected, (tuple, list)):
        assert type(result) is type(expected)
        for pair in zip(result, expected, strict=True):
            _compare(*pair, ours, theirs, device, eps)
    elif not isinstance(expected, (np.ndarray, np.generic)) or type(result) is type(expected):
        assert type(result) is type(expected)
        assert not isinstance(result, np.ndarray), "the result has left the device"
        np.testing.assert_equal(result, expected)
    else:
        assert (type(result), result.device) == (gr.Array, device)
        check(result, expected, eps=eps, scale=float(eps > 0))
        if isinstance(expected, np.ndarray) and expected.size:
            assert result.flags.writeable == expected.flags.writeable
            for name, a in theirs.items():
                is_view = np.may_share_memory(expected, a)
                assert _core.may_overlap(result, ours[name]) == is_view, f"a view of {name}?"


def agree(lines, device, eps=0):
    """Values, dtypes, what is a view, and what is written must all be NumPy's.

    A line that starts with `!` must raise, with NumPy's type of exception.
    """
    for line in filter(None, map(str.strip, lines.splitlines())):
        code = line.removeprefix("! ")
        used = set(compile(code, "line", "exec").co_names) & DATA.keys() or DATA.keys()
        theirs = {name: _copy(DATA[name]) for name in used}
        ours = {name: put(DATA[name], device) for name in used}
        with case(line):
            if code == line:
                with quietly():
                    expected = _run(code, theirs)
                _compare(_run(code, ours), expected, ours, theirs, device, eps)
            else:
                with pytest.raises((TypeError, ValueError, LookupError, ArithmeticError)) as raised:
                    _run(code, theirs)
                with pytest.raises(_public_type(raised.type)):
                    _run(code, ours)
            for name in used:
                check(ours[name], theirs[name], eps=eps)


def _public_type(error):
    return next(kind for kind in error.__mro__ if "._" not in kind.__module__)

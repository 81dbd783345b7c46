"""`ddof=` wherever a variance is named as an op."""

import copy
import pickle

import numpy as np
import pytest
from support import check, put, quietly, sample

import gpured as gr

CALLS = {
    "reduce": lambda op, x, **k: gr.reduce(op, x, axis=0, keepdims=True, **k),
    "mapreduce": lambda op, x, **k: gr.mapreduce("negative", op, x, axis=0, keepdims=True, **k),
    "key": lambda op, x, **k: gr.reduce_by_key(np.ones(len(x)), x, op, **k)[1],
    "segment": lambda op, x, **k: gr.reduce_by_segment([0, len(x)], x, op, **k),
    "group": lambda op, x, **k: gr.reduce_by_group(np.zeros(len(x), int), x, op, **k),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_applies_to_every_variance_and_to_nothing_else(device, call):
    a = sample("f8", (20, 3))
    a[3, 1] = np.nan
    x, ops = put(a, device), ("var", "std", "nanvar", "nanstd")
    for ddof in (1, 0, 1, 2.5, 1):  # A repeated call may take a shortcut.
        *spreads, top = call((*ops, "count"), x, ddof=ddof)
        check(top, [[20] * 3])
        for op, spread in zip(ops, spreads, strict=True):
            want = getattr(np, op)(a, 0, ddof=ddof, keepdims=True)
            check(spread, want, eps=8)
            check(call(op, x, ddof=ddof), want, eps=8)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_too_few_values_give_nan(device, call):
    with pytest.warns(RuntimeWarning, match="freedom") if device == "cpu" else quietly():
        check(call("var", put([3.0], device), ddof=1), [np.nan])


@pytest.mark.parametrize("call", [*CALLS.values(), lambda op, x, **k: gr.Accumulator(op, **k)])
def test_it_is_refused_without_a_variance(call):
    for op in ("mean", ("sum", "skew"), np.hypot):
        with pytest.raises(TypeError, match="ddof is only for"):
            call(op, np.ones(3), ddof=1)
    with pytest.raises(TypeError, match="ddof must be a number"):
        call("var", np.ones(3), ddof=None)


def test_an_accumulator_keeps_it(device):
    a = sample("f8", 30)
    stats = gr.Accumulator(("mean", "std"), ddof=1)
    for batch in np.split(a, 3):
        stats = copy.copy(pickle.loads(pickle.dumps(stats)))
        stats.update(put(batch, device))
    check(stats.result()[1], a.std(ddof=1), eps=8)
    with pytest.raises(ValueError, match=r"cannot be merged into .*ddof=1\)"):
        stats.merge(gr.Accumulator(("mean", "std")))
    with pytest.raises(ValueError, match="damaged"):
        gr.Accumulator("std").__setstate__(stats.__getstate__() | {"ddof": "1"})

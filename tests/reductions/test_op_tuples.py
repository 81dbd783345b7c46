"""A tuple of ops gives a tuple of results from one pass."""

import itertools

import numpy as np
import pytest
from reference import BINARY_OPS, REDUCTIONS, Expected, data_for
from support import case, check, paths, put, sample

import gpured as gr
from gpured import _core


def check_each(results, names, a, **keywords):
    assert type(results) is tuple
    for name, result in zip(names, results, strict=True):
        with case(name):
            Expected(name, a, **keywords).check_result(result)


def test_every_pair_of_ops(device):
    names = [name for name in REDUCTIONS if name not in ("amin", "amax")]
    a = data_for("prod", "f4", (4, 70))
    a[1, 5] = np.nan
    x, expected = put(a, device), {name: Expected(name, a, axis=1) for name in names}
    for pair in itertools.combinations_with_replacement(names, 2):
        with case(pair):
            for name, result in zip(pair, gr.reduce(pair, x, axis=1), strict=True):
                expected[name].check_result(result)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_many_statistics_down_every_path(device, dtype):
    names = ("min", "max", "mean", "var", "argmin", "sum", "any", "std", "ptp")
    for shape in [(3, 2_100), (530, 3), (66, 70)]:
        a = sample(dtype, shape)
        x = put(a, device)
        for axis in (None, 0, 1):
            expected = [Expected(name, a, axis=axis) for name in names]
            for path in paths(device):
                for each, result in zip(expected, gr.reduce(names, x, axis=axis), strict=True):
                    with case(shape, f"axis={axis}", path, each.name):
                        each.check_result(result)


def test_one_pass_in_which_equal_states_are_shared(monkeypatch):
    programs, run = [], _core.run

    def record(program, *job):
        programs.append(program.code[::5].count(_core.OPCODES.index("FOLD")))
        return run(program, *job)

    monkeypatch.setattr(_core, "run", record)
    gr.reduce(("sum", "mean", "var", "std", "min", "max", "ptp"), sample("f4", 100))
    assert programs == [4]


def test_binary_ops_and_a_tuple_of_one(device):
    a = sample("i4", (5, 40))
    check_each(gr.reduce(tuple(BINARY_OPS), put(a, device), axis=0), BINARY_OPS, a, axis=0)
    check_each(gr.reduce((np.add,), put(a, device), keepdims=True), ["add"], a, keepdims=True)


def test_one_map_or_a_map_for_each(device):
    a, b = sample("f4", (5, 40)), sample("i2", 40, seed=1)
    x, y = put(a, device), put(b, device)
    check_each(gr.mapreduce("abs", ("max", "mean"), x, dims=1), ("max", "mean"), abs(a), axis=1)
    total, largest, positive = gr.mapreduce(
        lambda p, q: (p * p, q, p > 0), ("sum", "max", "mean"), x, y, dims=1
    )
    check(total, (a * a).sum(axis=1))
    check(largest, np.full(5, b.max()))
    check(positive, (a > 0).mean(axis=1), eps=1)


def test_initial_is_a_tuple_and_where_is_shared(device):
    a = sample("f4", (5, 40))
    mask = a > 3.5
    low, total, again = gr.reduce(
        ("min", "sum", "sum"), put(a, device), axis=1, where=put(mask, device), initial=(9, 100, 7)
    )
    check(low, a.min(axis=1, where=mask, initial=9))
    check(total, a.sum(axis=1, where=mask, initial=100))
    check(again, a.sum(axis=1, where=mask, initial=7))


def test_out_is_a_tuple(device):
    a = sample("f4", (5, 40))
    out = gr.zeros(5, "f4", device=device), gr.zeros(5, np.intp, device=device)
    results = gr.reduce(("max", "argmax"), put(a, device), axis=1, out=out)
    assert all(result is given for result, given in zip(results, out, strict=True))
    check_each(out, ("max", "argmax"), a, axis=1)


def test_tuples_that_do_not_match(device):
    x = gr.ones(5, device=device)
    for call in (
        lambda: gr.reduce((), x),
        lambda: gr.reduce(("min", "max"), x, initial=0),
        lambda: gr.reduce(("min", "max"), x, initial=(0, 1, 2)),
        lambda: gr.mapreduce(lambda v: (v, v, v), ("min", "max"), x),
        lambda: gr.mapreduce(lambda v: (v, v), "min", x),
        lambda: gr.reduce(("min", lambda p, q: p + q), x),
        lambda: gr.reduce(("sum", "min"), x[:0]),
    ):
        with case(f"line {call.__code__.co_firstlineno}"), pytest.raises((TypeError, ValueError)):
            call()

"""The programs that calls compile to. The GPU interprets them, and picks kernels by their text."""

import numpy as np
import pytest

import gpured as gr
from gpured import _core
from gpured._eval.recipe import recipe_for

X, Y = (gr.lazy(np.ones(4, np.float32)) for _ in range(2))


def mnemonic(instruction, folds):
    opcode, _, a, _, _ = instruction
    name = _core.OPCODES[opcode]
    if name == "APPLY":
        return _core.FUNCTIONS[a][0]
    if name == "CAST":
        return _core.DTYPES[a]
    return f"FOLD:{folds[a].reducer}" if name == "FOLD" else name


@pytest.fixture
def listings(monkeypatch):
    """The text of each program that is assembled during the test."""
    texts, compile_folds = [], _core.compile_folds

    def record(folds, results):
        program = compile_folds(folds, results)
        code = program.code
        texts.append(" ".join(mnemonic(code[i : i + 5], folds) for i in range(0, len(code), 5)))
        return program

    recipe_for.cache_clear()
    monkeypatch.setattr(_core, "compile_folds", record)
    return texts


def ones(dtype):
    return gr.lazy(np.ones(4, dtype))


PROGRAMS = [
    (lambda: gr.sum(ones("u1")), "LOAD FOLD:int_sum"),
    (lambda: gr.mean(ones("u1")), "LOAD FOLD:int_sum"),
    (lambda: gr.mean(ones("i4")), "LOAD float64 FOLD:long_sum"),
    (lambda: gr.mean(ones("f2")), "LOAD FOLD:sum"),
    (lambda: gr.any(ones("?")), "LOAD FOLD:bit_or"),
    (lambda: gr.nanmean(X), "LOAD FOLD:sum FOLD:count"),
    (lambda: gr.nanmax(ones("i2")), "LOAD FOLD:extreme"),
    (lambda: gr.sum("cos", X), "LOAD cos FOLD:sum"),
    (lambda: gr.sum((X - Y) ** 2), "LOAD PUT LOAD subtract square FOLD:sum"),
    (lambda: gr.sum(1 - X / 2), "LOAD multiply subtract FOLD:sum"),
    (lambda: gr.sum(np.cos(X) + np.cos(X)), "LOAD cos PUT add FOLD:sum"),
    (lambda: gr.mean(X, where=Y > 0), "LOAD less MASK LOAD FOLD:sum FOLD:count"),
    (lambda: gr.reduce(("var", "std"), ones("i4")), "LOAD float64 FOLD:moments"),
    (lambda: gr.reduce(("min", "argmin"), X), "LOAD FOLD:extreme FOLD:arg_extreme"),
    (lambda: gr.reduce(("ptp", "min", "max"), X), "LOAD FOLD:extreme FOLD:extreme"),
    (
        lambda: gr.reduce(("min", "any", "sum"), X),
        "LOAD FOLD:extreme FOLD:sum bool FOLD:bit_or",
    ),
]


@pytest.mark.parametrize(("reduction", "expected"), PROGRAMS, ids=[text for _, text in PROGRAMS])
def test_programs_have_no_needless_instruction(listings, reduction, expected):
    reduction()
    assert listings[0] == expected  # Any others look for what to warn of.


def test_a_program_is_reused_for_other_arrays_and_shapes(listings):
    for shape in (3, (4, 5)):
        assert gr.sum(lambda v: v * 3 + 1, np.ones(shape)) == 4 * np.prod(shape)
    assert len(listings) == 1


def test_a_program_is_reused_for_other_constants(listings):
    for c in (0.25, 5.0, 7.5):
        assert gr.sum(lambda v, c=c: (v - c) ** 2, np.ones(3)) == 3 * (1 - c) ** 2
        assert gr.reduce(lambda a, b, c=c: np.minimum(a + b, c), np.ones(6)) == min(6, c)
        assert gr.reduce_by_segment([0, 3], gr.lazy(np.ones(3)) * c)[0] == 3 * c
        if c == 0.25:
            listings.clear()
    assert not listings


def test_slots_are_reused_once_a_value_is_dead():
    total = X
    for i in range(_core.LIMITS["slots"] + 50):
        total = np.maximum(total, Y + i)
    assert gr.max(total) == _core.LIMITS["slots"] + 50

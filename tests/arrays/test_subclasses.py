"""An ndarray subclass gets back what NumPy would give it, and torch's keywords are understood."""

import enum

import numpy as np
import pytest
from support import case, check, put

import gpured as gr

NAMES = "sum prod min nanmax ptp any count_nonzero argmin nanargmax mean nanmean std nanvar average"
A = np.arange(1.0, 7.0).reshape(2, 3)


class Tagged(np.ndarray):
    def __array_finalize__(self, other):
        self.tag = getattr(other, "tag", None)


def same(result, expected):
    assert type(result) is type(expected)
    assert getattr(result, "tag", None) == getattr(expected, "tag", None)
    check(np.asarray(result), np.asarray(expected), eps=2)


@pytest.mark.parametrize("name", [*NAMES.split(), "vector_norm"])
def test_results_have_numpys_type(name, tmp_path):
    tagged, mapped = A.view(Tagged), np.memmap(tmp_path / "a", A.dtype, "w+", shape=A.shape)
    tagged.tag, mapped[...] = "metres", A
    theirs = getattr(np.linalg if name == "vector_norm" else np, name)
    for x in (tagged, mapped):
        for keywords in ({}, {"axis": 0}, {"keepdims": True}):
            with case(type(x), keywords):
                same(getattr(gr, name)(x, **keywords), theirs(x, **keywords))


def test_other_forms():
    x = A.view(Tagged)
    same(gr.sum(np.cos, x, axis=0), np.cos(x).sum(axis=0))
    same(gr.reduce(np.add, x, axis=1), np.add.reduce(x, axis=1))
    same(gr.vecdot(A, x), np.vecdot(A, x))
    same(gr.average(A, 1, x[0]), np.average(A, 1, x[0]))
    for out in (np.empty(3), np.empty(3).view(Tagged)):
        assert gr.sum(x, 0, None, out) is gr.sum(x, 0, out=out) is gr.sum(A, 0, None, out) is out
    assert gr.allclose(x, x) is True


def test_a_subclass_keeps_our_accuracy():
    ones = np.ones((5000, 2), np.float16).view(Tagged)
    assert gr.sum(ones, axis=0).tolist() == [5000, 5000]


def test_a_subclass_with_its_own_method_is_asked():
    class Opinionated(np.ndarray):
        def sum(self, *args, **kwargs):
            return "mine"

    assert gr.sum(A.view(Opinionated)) == "mine"


def test_progress_is_dropped_for_numpy():
    assert gr.mean(np.ma.array([1, 50, 3], mask=[0, 1, 0]), dims=0, progress=True) == 2


def test_a_mask_that_numpy_would_ignore_is_refused():
    masked = np.ma.array(A, mask=A > 4)
    for call in (
        lambda: gr.sum(A, where=masked > 1),
        lambda: gr.var(A, mean=masked),
        lambda: gr.sum(A, initial=np.ma.masked),
        lambda: gr.average(A, weights=masked),
        lambda: gr.average(a=masked, weights=A),
    ):
        with case(call.__code__.co_firstlineno), pytest.raises(TypeError, match="mask"):
            call()


def test_dim_and_keepdim(device):
    x = put(A, device)
    for _ in range(2):
        check(gr.sum(x, dim=1, keepdim=True), A.sum(1, keepdims=True))
        check(x.mean(dim=[0, 1]), A.mean())
        check(gr.mapreduce("square", "max", x, dim=0), (A**2).max(0))
        check(gr.vecdot(x, x, dim=0), (A**2).sum(0))
        check(gr.allclose(x, x, dim=0), np.ones(A.shape[1], bool))
    check(gr.reduce_by_group([1, 0, 1], x, dim=1), np.array([[2.0, 4], [5, 10]]))
    assert repr(gr.Accumulator("sum", dim=1)) == repr(gr.Accumulator("sum", 1))


def test_a_subclass_by_keyword_or_written_for_numpy_1():
    class Old(np.ndarray):
        def __array_wrap__(self, array, context=None):
            return array.view(Old)

    assert type(gr.sum(A.view(Old), 0)) is Old
    same(gr.sum(a=A.view(Tagged), axis=0), A.view(Tagged).sum(0))
    same(gr.average(A, axis=1, weights=A[0].view(Tagged)), np.average(A, 1, A[0].view(Tagged)))


def test_masks_that_numpy_minds_go_to_it():
    masked = np.ma.array(A, mask=[[1, 1, 1], [0, 0, 1]])
    center = masked.mean(1, keepdims=True)
    assert gr.var(masked, 1, mean=center).tolist() == [None, 0.25]
    assert gr.sum(masked, 1, None, np.ma.masked_all(2)).tolist() == [None, 9]


def test_scalars_of_a_local_class():
    level = enum.IntEnum("Level", "low high")
    assert gr.sum([1, 2], initial=level.high) == 5

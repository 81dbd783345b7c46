"""Views of an Array against NumPy's: the same elements, in the same memory, or the same error."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import check

import gpured as gr
from gpured._core import Counter

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
INDEX_PARTS = st.sampled_from([None, ...]) | st.integers(-6, 6) | st.slices(6)


@st.composite
def views(draw):
    shape = draw(SHAPES)
    a = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    a = a[(*(slice(None, None, draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape), ...)]
    return a.transpose(draw(st.permutations(range(a.ndim))))


def counter_like(a):
    return Counter(a.flat[0] if a.size else 0, a.shape, [s // a.itemsize for s in a.strides])


def elements_of(counter):
    terms = zip(np.indices(counter.shape), counter.strides, strict=True)
    return np.full(counter.shape, counter.start) + sum(index * step for index, step in terms)


def agree(a, change, numpy_change=None):
    try:
        expected = (numpy_change or change)(a)
    except (IndexError, ValueError) as error:
        with pytest.raises(type(error)):
            change(gr.asarray(a))
        with pytest.raises(type(error)):
            change(counter_like(a))
        return
    result = gr.asnumpy(change(gr.asarray(a)))
    check(result, expected)
    if expected.ndim:
        assert np.shares_memory(result, a) == np.shares_memory(expected, a)
    if expected.ndim and expected.size and not np.shares_memory(expected, a):
        with pytest.raises(ValueError, match="not evenly spaced"):
            change(counter_like(a))
    else:
        check(np.asarray(elements_of(change(counter_like(a)))), expected)


@given(views(), st.lists(INDEX_PARTS, max_size=5).map(tuple) | INDEX_PARTS)
def test_indexing(a, key):
    agree(a, lambda x: x[key])


@given(views(), st.data())
def test_reshape(a, data):
    shape, left = [], a.size
    while len(shape) < 4 and data.draw(st.booleans()):
        shape.append(data.draw(st.sampled_from([n for n in range(1, 13) if left % n == 0])))
        left //= shape[-1]
    shape.insert(data.draw(st.integers(0, len(shape))), data.draw(st.sampled_from([left, -1, 7])))
    agree(a, lambda x: x.reshape(shape))
    agree(a, lambda x: x.reshape(*shape))


@given(views(), st.lists(st.integers(-4, 4), max_size=4), st.data())
def test_transpose(a, axes, data):
    order = data.draw(st.permutations(range(a.ndim)))
    agree(a, lambda x: x.transpose(*order))
    agree(a, lambda x: x.transpose(axes))
    agree(a, lambda x: x.transpose())
    check(gr.asarray(a).T, a.T)


@given(views(), SHAPES)
def test_broadcast(a, shape):
    for target in (shape, (2, *(3 if n == 1 else n for n in a.shape))):
        agree(a, lambda x, s=target: x._broadcast(s), lambda x, s=target: np.broadcast_to(x, s))


@pytest.mark.parametrize("key", [[0], np.array([0]), True, np.True_, (0, [1])], ids=repr)
def test_only_basic_indices_give_views(key):
    x = gr.zeros((2, 2), device="cpu")
    x[key][...] = 1
    assert not x.any()


def test_huge_slices_and_shapes():
    x = gr.asarray(np.arange(3))
    check(x[:: 10**30], [0])
    assert gr.broadcast_to(x, (2**58, 3)).reshape(2**29, -1, 3)[-1, -1, -1].item() == 2
    for shape in [(2**62, 3), (2**64, 3), (1,) * 64 + (3,)]:
        with pytest.raises(ValueError):
            gr.broadcast_to(x, shape)


def test_a_counter_is_a_value_that_wraps():
    counter = Counter(2**64 - 1, (2**63 - 1,), (2,))
    assert (counter[0].start, counter[2**62 + 1].start) == (-1, 1 - 2**63)
    copy = pickle.loads(pickle.dumps(counter))
    assert copy == counter != counter[1:]
    assert hash(copy) == hash(counter)
    with pytest.raises(ValueError, match="elements or more"):
        counter._broadcast((4, 2**63 - 1)).reshape(-1)

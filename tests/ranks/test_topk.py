"""The k best elements and their indices."""

import numpy as np
import pytest
from hard_data import KINDS, hard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from ranked import REALS, check_topk, shrink_pieces, topk_paths
from support import EMULATED, case, check, layouts, put, sample

import gpured as gr


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_hard_data(device, dtype):
    turn = REALS.index(dtype)
    for i, kind in enumerate(KINDS):
        if EMULATED and device != "cpu" and (i + turn) % 4:
            continue
        rows, axis, largest = hard(kind, dtype, (9, [50, 1400][i // 2 % 2])), turn % 2, bool(i % 3)
        a = rows if axis else rows.T.copy()
        for path in topk_paths():
            with case(kind, path):
                check_topk(gr.topk(put(a, device), 5, axis, largest=largest), a, 5, axis, largest)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_lengths_and_counts_around_each_threshold(device, dtype):
    sizes = [(1, 1), (16, 16), (17, 3), (512, 33), (513, 128), (513, 129), (700, 700), (8193, 40)]
    for n, k in sizes:
        a = hard("special", dtype, (35 if n < 40 else 2, n))
        with case(n, k):
            check_topk(gr.topk(put(a, device), k, largest=n % 2), a, k, largest=n % 2)


@pytest.mark.parametrize("kind", ["random", "rising", "constant"])
def test_a_long_slice(device, kind):
    a = hard(kind, "f4", 5_000_001 if device != "cpu" and not EMULATED else 270_001)
    for k in (20, 300)[EMULATED and kind != "random" :]:
        check_topk(gr.topk(put(a, device), k), a, k)


def test_a_whole_leaf_can_be_taken(device):
    a = np.zeros(600, "u1")
    a[590:] = 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpured._reduce.topk.MOST_ROUNDS", 600)
        check_topk(gr.topk(put(a, device), 600), a, 600)


def test_any_axis_and_layout(device):
    a = sample("f4", (4, 5, 6))
    for name, b in layouts(a).items():
        for axis in (None, 0, 1, -1):
            with case(name, axis):
                check_topk(gr.topk(put(b, device), 3, axis), a, 3, axis)
    check_topk(gr.topk(a.astype(">f4"), 2, dims=0, device=device), a, 2, 0)


@pytest.mark.parametrize("piece_bytes", [256, 1 << 20])
def test_maps_are_stored_in_pieces(device, monkeypatch, piece_bytes):
    shrink_pieces(monkeypatch, piece_bytes)
    a, b = sample("i4", (3, 1)) % 7, sample("i4", 200, seed=1) % 9
    for axis in (None, 0, 1):
        result = gr.topk(np.subtract, put(a, device), put(b, device), k=3, axis=axis, largest=False)
        check_topk(result, a - b, 3, axis, False)


def test_nothing_to_choose(device):
    x = put(sample("f4", (2, 3)), device)
    check(gr.topk(x, 0).values, np.empty((2, 0), "f4"))
    check(gr.topk(x[:0], 2).indices, np.empty((0, 2), int))


def test_bad_input(device):
    x = put(sample("f4", (2, 3)), device)
    for k in (4, -1, 2**70):
        with pytest.raises(ValueError, match="from 0 to the axis's length, 3"):
            gr.topk(x, k)
    for k in (1.0, True, None):
        with pytest.raises(TypeError):
            gr.topk(x, k)
    with pytest.raises(TypeError, match="real numbers"):
        gr.topk(x * 1j, 1)
    with pytest.raises(TypeError, match="must be an integer"):
        gr.topk(x, 1, (0, 1))
    with pytest.raises(np.exceptions.AxisError):
        gr.topk(x[0, 0], 1)


@settings(max_examples=40 if EMULATED else 200)
@given(st.data())
def test_agrees_with_a_stable_sort(device, data):
    dtypes = st.sampled_from(["?", "i1", "u2", "f2", "f4", "i8", "f8"])
    a = data.draw(hnp.arrays(dtypes, hnp.array_shapes(max_dims=3, max_side=20)))
    axis, largest = data.draw(st.integers(0, a.ndim - 1)), data.draw(st.booleans())
    k = data.draw(st.integers(0, a.shape[axis]))
    check_topk(gr.topk(put(a, device), k, axis, largest=largest), a, k, axis, largest)

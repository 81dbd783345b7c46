"""gr.Array: making, moving, converting, printing and pickling one."""

import copy
import operator
import pickle

import numpy as np
import pytest
from compatibility.stored import FIXTURES
from support import DTYPES, case, check, put, sample

import gpured as gr
from gpured import _core
from gpured._api import array as _array

A = sample("f4", (4, 5, 6))
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.transpose(1, 2, 0),
    "gaps": lambda x: x[1:, ::2, ::-1],
    "row": lambda x: x[2, 3],
    "element": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def test_every_dtype_goes_there_and_back(device):
    for dtype in DTYPES:
        for length in (1, 7, 32, 33, 129):  # Around the most that a download posts by a kernel.
            with case(dtype, length):
                a = sample(dtype, length)
                x = gr.to_device(a, device)
                assert (x.device, x.dtype, x.nbytes, x.ndim) == (device, dtype, a.nbytes, 1)
                check(np.asarray(x), a)
                assert x[-1].item() == a[-1].item()


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_layout_goes_there_and_back(device, view):
    x = view(gr.to_device(A, device))
    check(x, view(A))
    check(x.copy(), view(A))
    check(x.astype("i2"), view(A).astype("i2"))
    check(gr.to_device(view(A), device), view(A))
    check(gr.to_device(view(A.astype(">f4")), device), view(A))
    check(gr.to_device(x, "cpu"), view(A))


def test_a_transfer_keeps_the_order_of_axes(device):
    x = gr.asarray(A.transpose(2, 0, 1), device=device, copy=True)
    assert x.strides == gr.asnumpy(x).strides == A.transpose(2, 0, 1).strides
    assert x.copy().strides == (80, 20, 4)


def test_asarray_copies_only_when_it_must(device):
    x = gr.to_device(A, device)
    assert gr.asarray(x) is gr.asarray(x, "f4", device=device, copy=False) is x
    assert x.astype("f4", copy=False) is x
    for other in (gr.asarray(x, copy=True), x.astype("f4"), copy.copy(x), copy.deepcopy(x)):
        assert other.device == device and not _core.may_overlap(other, x)
        check(other, A)
    assert np.shares_memory(gr.asnumpy(gr.asarray(A)), A)
    assert np.shares_memory(np.asarray(x), A) == (device == "cpu")
    assert not np.shares_memory(np.array(x), A)


def test_copy_false_refuses_a_copy(gpu):
    unaligned = np.zeros(9, "u1")[1:].view("f4")
    for obj in ([1], A.astype(">f4"), unaligned, gr.counting(3)):
        with case(obj), pytest.raises(ValueError, match="copy"):
            gr.asarray(obj, copy=False)
    for keywords in ({"dtype": "f8"}, {"device": gpu}):
        with pytest.raises(ValueError, match="copy"):
            gr.asarray(A, copy=False, **keywords)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(gr.to_device(A, gpu), copy=False)


def test_asarray_converts(device):
    check(gr.asarray([[1, 2]], "f2", device=device), np.array([[1, 2]], "f2"))
    check(gr.asarray(2**63, device=device), np.uint64(2**63))
    check(gr.asarray(np.array([1, 2], object), "i1", device=device), np.array([1, 2], "i1"))
    check(gr.asarray(gr.to_device(A, device), "f8", device="cpu"), A.astype("f8"))
    assert gr.asarray(gr.counting(3), "f4", device=device).device == device
    check(gr.counting(3, device=device), np.arange(3))
    for obj, error in [(["a"], TypeError), (np.ma.array([1]), TypeError), ([[1], []], ValueError)]:
        with case(obj), pytest.raises(error):
            gr.asarray(obj, device=device)
    with pytest.raises(OverflowError):
        gr.asarray([300], "i1", device=device)


def test_filled_arrays(device):
    check(gr.zeros((2, 3), device=device), np.zeros((2, 3)))
    check(gr.ones(4, bool, device=device), np.ones(4, bool))
    check(gr.full((), 2j, device=device), np.full((), 2j))
    check(gr.full((2, 2), [1, 2], "u1", device=device), np.full((2, 2), [1, 2], "u1"))
    assert gr.empty((0, 3), device=device).shape == (0, 3)
    assert gr.empty(1).device == gr.to_device([1]).device == gr.default_device()
    for shape, error in [(-1, ValueError), (2.0, TypeError), ((2**40, 2**40), ValueError)]:
        with case(shape), pytest.raises(error):
            gr.empty(shape, device=device)


def test_views_write_through(device):
    z = sample("c8", (3, 4))
    x = gr.asarray(z, device=device, copy=True)
    for target in (z, x):
        target.real[0] = 1
        target.imag[:, ::2] = [5, 6]
        target.T[-1, 1:] = np.array([7, 8])
    check(x, z)
    check(x.real.imag, np.zeros((3, 4), "f4"))


def test_read_only_arrays(device):
    frozen = np.frombuffer(bytes(8), "f4")
    for x in (gr.asarray(frozen), gr.broadcast_to(gr.zeros(1, device=device), 1)):
        with pytest.raises(ValueError, match="read-only"):
            x[:1][0] = 1
    assert not gr.asnumpy(gr.asarray(frozen)).flags.writeable


def test_python_conversions(device):
    x = gr.to_device(np.array([[2.5, 0], [3, 4]]), device)
    assert (float(x[0, 0]), int(x[0, 0]), complex(x[1, 1]), x[1:, 1:].item()) == (2.5, 2, 4, 4)
    assert (bool(x[0, :1]), bool(x[0, 1]), len(x), f"{x[0, 0]:.2f}") == (True, False, 2, "2.50")
    assert [gr.asnumpy(row).tolist() for row in x] == [[2.5, 0], [3, 4]]
    assert "abcd"[x.astype("u1")[1, 0]] == "d"
    for convert, argument, error in [
        (float, x, TypeError),
        (bool, x, ValueError),
        (bool, x[:0], ValueError),
        (gr.Array.item, x, ValueError),
        (len, x[0, 0], TypeError),
        (iter, x[0, 0], TypeError),
        (operator.index, x[0, 0], TypeError),
    ]:
        with case(convert), pytest.raises(error):
            convert(argument)


def test_printing_is_numpys(device):
    for shape in [(), (0, 2), (3,), (1001,), (7, 8, 20), (2, 9, 100)]:
        with case(shape):
            a = sample("f4", shape)[...].T
            assert str(put(a, device)) == str(a)
    x = gr.to_device(np.arange(2000, dtype="i2"), device)
    assert repr(x[:2]) == f"Array([0, 1], dtype=int16, device='{device}')"
    assert repr(x) == (
        "Array([   0,    1,    2, ..., 1997, 1998, 1999],\n"
        f"      shape=(2000,), dtype=int16, device='{device}')"
    )


def test_printing_reads_only_the_edges(device):
    assert "[7, 7, 7, ..., 7, 7, 7]" in repr(
        gr.broadcast_to(gr.full((), 7, device=device), (2**29, 2**29))
    )


def test_pickles(device):
    for dtype in DTYPES:
        a = sample(dtype, (3, 4)).T[1:]
        x = pickle.loads(pickle.dumps(put(a, device)))
        assert x.device == device and x._writable
        check(x, a)


def test_stored_pickles():
    x = pickle.loads((FIXTURES / "array-1.pickle").read_bytes())
    check(x, np.array([[1, 2, 3], [4, 5, 6]], "f4"))
    with pytest.raises(ValueError, match="upgrade"):
        _array._unpickle(2, "whatever", "a", "later", "format", "holds")


def test_device_names(gpu, monkeypatch):
    assert gr.devices()[:2] == ["cpu", "cuda:0"]
    monkeypatch.delenv("GPURED_DEVICE", raising=False)
    assert gr.default_device() == gr.empty(1, device="cuda").device == "cuda:0"
    monkeypatch.setenv("GPURED_DEVICE", "cpu")
    assert gr.empty(1).device == "cpu"
    monkeypatch.setenv("GPURED_DEVICE", "gpu")
    with pytest.raises(ValueError, match="GPURED_DEVICE"):
        gr.empty(1)
    for name, error in [("cuda:99", gr.DeviceError), ("cuda:-1", ValueError), (0, TypeError)]:
        with pytest.raises(error, match="device"):
            gr.empty(1, device=name)


def test_freed_blocks_are_reused_once_each(device):
    for size in (1 << 20, 1 << 20, 3 << 19, 1 << 20):
        arrays = [gr.full(size, value, "u1", device=device) for value in range(12)]
        assert [int(gr.sum(x)) for x in arrays] == [value * size for value in range(12)]
        del arrays


def test_memory_is_counted(device):
    gr.free_cached_memory(device)
    before = gr.memory_info(device)
    assert before.peak == before.in_use
    view = gr.empty(1 << 24, "u1", device=device)[:1]
    assert gr.memory_info(device).in_use == before.in_use + (1 << 24)
    del view
    after = gr.memory_info(device)
    assert (after.in_use, after.peak) == (before.in_use, before.in_use + (1 << 24))
    gr.free_cached_memory(device)
    assert gr.memory_info(device).cached <= before.cached

"""The exchange protocols themselves, with NumPy and our own arrays standing in for a library."""

import gc
import weakref

import numpy as np
import pytest
from support import BFLOAT16, DTYPES, case, check, sample

import gpured as gr

A = sample("f4", (4, 6))


class Producer:
    """Speaks DLPack and nothing else."""

    def __init__(self, array):
        self.array, self.requests = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **request):
        self.requests.append(request)
        return self.array.__dlpack__(**request)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Interface:
    """Speaks the CUDA array interface and nothing else."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_dlpack_shares_every_dtype(device, producer):
    for dtype in DTYPES:
        with case(dtype):
            a = sample(dtype, (4, 6))
            view = gr.to_device(a, device).T[1::2]
            x = gr.from_dlpack(producer(view), copy=False)
            assert (x._address, x.strides, x.device) == (view._address, view.strides, device)
            check(x, a.T[1::2])


def test_numpy_takes_and_gives_views():
    for dtype in set(DTYPES) - {BFLOAT16}:
        with case(dtype):
            a = sample(dtype, (4, 6))
            assert np.shares_memory(np.from_dlpack(gr.asarray(a)[1:, ::2]), a)
            check(gr.from_dlpack(Producer(a[::-1, 2])), a[::-1, 2])


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_dlpack_of_few_elements(device, shape):
    check(gr.from_dlpack(Producer(gr.ones(shape, device=device))), np.ones(shape))


def test_an_unknown_library_gets_arrays_and_is_told_our_stream(device):
    producer = Producer(gr.to_device(A, device))
    result = gr.sum(producer, axis=0)
    assert type(result) is gr.Array and result.device == device
    check(result, A.sum(axis=0))
    assert [request["stream"] for request in producer.requests] == [None if device == "cpu" else 1]


def test_read_only_memory_stays_so(device):
    frozen = gr.broadcast_to(gr.to_device(A[0], device), (6,))
    with pytest.raises(ValueError, match="read-only"):
        gr.sum(A, axis=0, out=Producer(frozen))
    assert gr.from_dlpack(OldProducer(frozen))._address != frozen._address
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__(copy=False)


def test_exports_that_need_a_copy(device):
    x = gr.to_device(A, device)
    check(gr.from_dlpack(Producer(x[::-1])), A[::-1])
    with pytest.raises(BufferError, match="negative strides"):
        x[::-1].__dlpack__(copy=False)
    copy = np.from_dlpack(x, device="cpu", copy=True)
    assert not np.shares_memory(copy, A)
    check(copy, A)


def test_bad_requests(device):
    x = gr.to_device(A, device)
    with pytest.raises(ValueError, match="stream 0"):
        x.__dlpack__(stream=0)
    with pytest.raises(BufferError, match="device"):
        x.__dlpack__(dl_device=(4, 0))
    with pytest.raises(AttributeError, match="__dlpack__"):
        gr.from_dlpack([1, 2])


def test_a_capsule_serves_once():
    class Miser(Producer):
        capsule = A.__dlpack__()

        def __dlpack__(self, **request):
            return self.capsule

    check(gr.from_dlpack(Miser(A)), A)
    with pytest.raises(BufferError, match="unused"):
        gr.from_dlpack(Miser(A))


def test_memory_lives_exactly_as_long_as_its_users(device):
    x = gr.to_device(A, device)
    alive = weakref.ref(x)
    untaken, taken = x.__dlpack__(), gr.from_dlpack(Producer(x))[1]
    del x, untaken
    gr.synchronize(device)
    assert alive() is not None
    check(taken, A[1])
    del taken
    gr.synchronize(device)
    assert alive() is None


def test_cuda_array_interface(gpu):
    x = gr.to_device(A, gpu)
    for view, expected in [(x, A), (x.T[::-2], A.T[::-2]), (x[:0], A[:0]), (x[1, 2], A[1, 2])]:
        for stream in (None, 1, 2):
            check(gr.asarray(Interface(view, stream=stream)), expected)
    assert gr.asarray(Interface(x))._address == x._address
    assert not hasattr(gr.asarray(A), "__cuda_array_interface__")


def test_an_interface_keeps_its_object_alive(gpu):
    source = Interface(gr.to_device(A, gpu))
    alive, x = weakref.ref(source), gr.asarray(source)
    del source
    gc.collect()
    assert alive() is not None
    check(gr.sum(x), A.sum())


def test_bad_interfaces(gpu):
    x = gr.to_device(A, gpu)
    for changes, error, message in [
        ({"mask": x}, TypeError, "mask"),
        ({"typestr": ">f4"}, TypeError, ">f4"),
        ({"data": (A.ctypes.data, False)}, ValueError, "no GPU's memory"),
        ({"data": (0, False)}, ValueError, "no memory"),
        ({"data": (x._address + 1, False)}, ValueError, "aligned"),
        ({"strides": (4,)}, ValueError, "strides"),
        ({"shape": (-1, 2)}, ValueError, "negative"),
    ]:
        with case(changes), pytest.raises(error, match=message):
            gr.sum(Interface(x, **changes))
    with pytest.raises(ValueError, match="read-only"):
        gr.sum(A[None], axis=0, out=Interface(x, data=(x._address, True)))

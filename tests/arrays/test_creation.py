"""Making Arrays: what is shared, what is counted, and what may stand for a number."""

import pickle
import tracemalloc

import numpy as np
import pytest
from support import case, check

import gpured as gr


def test_to_device_copies_on_request(device):
    a = np.zeros(3)
    gr.to_device(a, device, copy=True)[0] = 1
    assert a[0] == 0
    gr.to_device(a, device)[0] = 1
    assert a[0] == (device == "cpu")
    x = gr.ones(2, device=device)
    assert gr.to_device(x, device, copy=False) is x
    with pytest.raises(ValueError, match="copy=False"):
        gr.to_device([1], device, copy=False)


@pytest.mark.parametrize("n", [3, 10**5])
def test_every_array_that_we_make_on_the_cpu_is_counted(n):
    a = np.ones(n)
    x = gr.asarray(a)
    for name, make in {
        "empty": lambda: gr.empty(n, device="cpu"),
        "copy": x.copy,
        "astype": lambda: x.astype("i8"),
        "list": lambda: gr.asarray([1.0] * n),
        "cast": lambda: gr.asarray(a, "i8"),
        "swapped": lambda: gr.asarray(a.astype(">f8")),
        "copy=True": lambda: gr.asarray(a, copy=True),
        "Expr": lambda: gr.asarray(gr.lazy(a) + 1),
        "pickle": lambda: pickle.loads(pickle.dumps(x)),
        "operator": lambda: x * 2,
        "ufunc": lambda: np.add(a, x),
        "where": lambda: np.where(a > 0, x, 0),
        "reduction": lambda: gr.sum(x[None], axis=0),
        "mapped reduction": lambda: gr.max(lambda v: v + 1, x[None], axis=0),
        "groups": lambda: gr.reduce_by_group(gr.asarray([0]), x[:1], size=n),
    }.items():
        with case(name):
            before = gr.memory_info("cpu").in_use
            made = make()
            assert gr.memory_info("cpu").in_use - before == 8 * n == made.nbytes
            del made
            assert gr.memory_info("cpu").in_use == before
    before, shared = gr.memory_info("cpu").in_use, gr.asarray(a)
    assert gr.memory_info("cpu").in_use == before and shared.size == n


@pytest.mark.parametrize("n", [10**3, 10**6])
def test_tracemalloc_sees_arrays_on_the_cpu(n):
    tracemalloc.start()
    try:
        x = gr.empty(n, "c16", device="cpu")
        assert tracemalloc.get_traced_memory()[0] >= x.nbytes
    finally:
        tracemalloc.stop()
    assert x._address % 16 == 0


@pytest.mark.parametrize("integer", [np.int8, np.uint64, np.array])
def test_numpy_integers_serve_as_python_ones(device, integer):
    one, two, three = map(integer, (1, 2, 3))
    x = gr.full((two, three), two, "i4", device=device)
    x[one, one:three:one] = three
    expected = np.array([[2, 2, 2], [2, 3, 3]], "i4")
    check(x.transpose(one, integer(0)).reshape(two, three), expected.T.reshape(2, 3))
    check(gr.broadcast_to(gr.ones(three, device=device), (two, three)), np.ones((2, 3)))
    check(gr.full(two, np.float32(0.5), device=device), np.full(2, np.float32(0.5)))
    check(np.concatenate([x, x], axis=one), np.concatenate([expected] * 2, axis=1))
    assert np.size(x, one) == 3
    x.__dlpack__(max_version=(one, one), dl_device=(one, integer(0)), copy=np.True_)
    threads = gr.get_num_threads()
    gr.set_num_threads(integer(1))
    assert gr.get_num_threads() == 1
    gr.set_num_threads(threads)

"""Arrays of torch, CuPy, JAX and Numba, in and out. Each test skips without its library."""

import contextlib
import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fresh import python
from support import BFLOAT16, DTYPES, EMULATED, case, check, sample

import gpured as gr

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the GPU.

SLOW_CYCLES = 400_000_000  # A fifth of a second or so.
A = sample("f4", (6, 10))


def load(name, device):
    if EMULATED and device != "cpu":
        pytest.skip(f"{name} cannot run on the emulator")
    library = pytest.importorskip(name)
    if name == "torch" and device != "cpu" and not library.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return library


def on_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def torch(device):
    return load("torch", device)


@pytest.fixture
def torch_cuda(gpu):
    return load("torch", gpu)


@pytest.fixture
def cupy(gpu):
    return load("cupy", gpu)


@pytest.fixture
def numba_cuda(gpu):
    cuda = load("numba.cuda", gpu)
    if not cuda.is_available():
        pytest.skip("this Numba has no CUDA")
    return cuda


@pytest.fixture
def to_jax(device):
    jax = load("jax", device)
    try:
        target = jax.devices("cpu" if device == "cpu" else "gpu")[0]
    except RuntimeError:
        pytest.skip("this JAX has no CUDA")
    return lambda a: jax.device_put(a, target)


def test_torch_results_are_tensors_on_the_same_device(torch, device):
    t = torch.tensor(A, device=device)
    for result, expected in [
        (gr.sum(t), A.sum()),
        (gr.sum(t.T[1::2], axis=1), A.T[1::2].sum(axis=1)),
        (gr.argmax(t, axis=0), A.argmax(axis=0)),
        (gr.max((gr.lazy(t) - A[0]) ** 2, axis=0), ((A - A[0]) ** 2).max(axis=0)),
        (gr.sum(t[0].expand(3, 10), axis=0), 3 * A[0]),
        (gr.sum(t[:0], axis=0), A[:0].sum(axis=0)),
        (gr.sum(torch.nn.Parameter(t, requires_grad=False)), A.sum()),
    ]:
        assert type(result) is torch.Tensor
        assert result.device == t.device
        check(result.cpu().numpy(), expected)


def test_torch_through_the_other_entry_points(torch, device):
    t, labels = torch.tensor(A, device=device), torch.tensor([0, 0, 0, 1, 1, 1], device=device)
    batches, halves = gr.Accumulator("add", axis=0), A.reshape(2, 3, 10).sum(axis=1)
    batches.update(t[:2])
    batches.update(t[2:])
    for result, expected in [
        (batches.result(), A.sum(axis=0)),
        (gr.fsum(t), A.sum()),
        (gr.reduce(lambda p, q: p + q, t, axis=0), A.sum(axis=0)),
        (gr.reduce_by_group(labels, t), halves),
        (gr.reduce_by_key(labels, t)[0], np.arange(2)),
        (gr.reduce_by_segment(torch.tensor([0, 3, 6]), t), halves),
        ((gr.lazy(t) + 1).compute(), A + 1),
        (gr.cumsum(t, dim=1), A.cumsum(1)),
        (gr.scan("+", t, offsets=torch.tensor([0, 3, 6]))[2::3], halves),
    ]:
        assert type(result) is torch.Tensor
        assert result.device == t.device
        check(result.cpu().numpy(), expected)


def test_torch_is_ranked_into_tensors(torch, device):
    x = (torch.arange(600_011, device=device) * 7919 % 600_011).double()
    rows, q = x[:-11].reshape(-1, 100), x.new_tensor([0.25, 0.5])
    by_weight = gr.quantile(rows, 1, dim=1, weights=rows + 1, method="inverted_cdf")
    ours = gr.median(x), gr.median(np.abs, x), gr.quantile(rows, q, dim=0), by_weight
    theirs = x.median(), x.median(), rows.quantile(q, dim=0), rows.amax(1)
    ours += (*gr.topk(x, 300), *gr.topk(rows, 3, dim=0))
    theirs += (*x.topk(300), *rows.topk(3, dim=0))
    for got, expected in zip(ours, theirs, strict=True):
        assert torch.equal(got, expected)


def test_torch_is_sorted_into_tensors(torch, device):
    x = (torch.arange(70_000, device=device) * 7 % 11).reshape(2, -1).T
    ours = gr.sort(x, dim=0), gr.argsort(x, dim=0), gr.isin(x, x[:9]), *gr.unique(x, 0, 1, 1)
    x = x.contiguous()  # As torch.isin needs.
    theirs = *x.sort(dim=0, stable=True), torch.isin(x, x[:9]), *x.unique(True, True, True)
    for got, expected in zip(ours, theirs, strict=True):
        assert torch.equal(got, expected)


def test_torch_shares_every_dtype_both_ways(torch, device):
    for dtype in DTYPES:
        with case(dtype):
            a = sample(dtype, (3, 5))
            x = gr.to_device(a.copy(), device)
            t = torch.from_dlpack(x.T)
            assert (t.dtype, t.stride()) == (getattr(torch, dtype.name), (1, 5))
            assert t.data_ptr() == x._address == gr.asarray(t, copy=False)._address
            check(gr.max(t, axis=1), a.max(axis=0))


def test_torch_asarray_is_an_array_that_writes_through(torch, device):
    t = torch.zeros(4, device=device)
    x = gr.asarray(t)
    x[1:3] = 5
    assert t.tolist() == [0, 5, 5, 0]
    assert type(gr.sum(x, initial=1)) is gr.Array


def test_torch_out(torch, device):
    out = torch.zeros((10, 2), device=device)[:, 1]
    assert gr.sum(torch.tensor(A, device=device), axis=0, out=out) is out
    check(out.cpu().numpy(), A.sum(axis=0))


def test_torch_lazy_conjugates_and_negations(torch, device):
    z = sample("c8", 9)
    conjugate = torch.tensor(z, device=device).conj()
    assert conjugate.is_conj() and conjugate.imag.is_neg()
    check(gr.sum(conjugate), z.conj().sum())
    check(gr.sum(conjugate.imag), -z.imag.sum())
    with pytest.raises(ValueError, match="read-only"):
        gr.sum(z[None], axis=0, out=conjugate)
    with pytest.raises(ValueError, match="copy=False"):
        gr.asarray(conjugate, copy=False)


def test_torch_refusals_name_the_remedy(torch, device):
    t = torch.ones(3, device=device)
    with pytest.raises(TypeError, match="detach"):
        gr.sum(t.clone().requires_grad_())
    with pytest.raises(TypeError, match="to_dense"):
        gr.sum(t.to_sparse())
    with pytest.raises(TypeError, match="DLPack type"):
        gr.sum(torch.empty(3, dtype=torch.float8_e4m3fn, device=device))


def test_torch_sees_every_write(torch, device):
    ones = gr.ones((2, 4), "f4", device=device)
    for name, write in {
        "out": lambda t: gr.sum(ones, axis=0, out=t),
        "out from the host": lambda t: gr.sum(np.ones((2, 4), "f4"), axis=0, out=t),
        "out with a cast": lambda t: gr.mean(ones.astype("f8"), axis=0, out=t),
        "out of a ufunc": lambda t: np.add(ones[0], 1, out=gr.asarray(t)),
        "in place": lambda t: gr.asarray(t).__iadd__(1),
        "a scalar into a view": lambda t: gr.asarray(t)[1:].__setitem__(0, 5),
        "an ndarray": lambda t: gr.asarray(t).__setitem__(..., np.zeros(4, "f4")),
        "itself reversed": lambda t: gr.asarray(t).__setitem__(..., gr.asarray(t)[::-1]),
    }.items():
        with case(name):
            weights, t = torch.ones(4, device=device, requires_grad=True), torch.ones(4).to(device)
            loss = (weights * t).sum()
            gr.sum(gr.asarray(t) + 1)
            loss.backward(retain_graph=True)  # Reading is no change.
            write(t)
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()


def test_torch_parameters_are_taken_where_grad_is_off(torch, device):
    for mode in (torch.no_grad, torch.inference_mode):
        t = torch.nn.Parameter(torch.ones(3, device=device))
        with mode():
            total = gr.sum(t)
            assert (total.item(), total.requires_grad) == (3, False)
            for out in (t, torch.zeros(3, device=device)):
                assert gr.sum(np.ones((2, 3), "f4"), axis=0, out=out).tolist() == [2, 2, 2]
        assert t._version > 0


@pytest.mark.filterwarnings("ignore")  # torch's own, about its prototypes.
def test_torch_tangents_are_not_dropped(torch, device):
    ad, t = torch.autograd.forward_ad, torch.ones(3, device=device)
    with ad.dual_level():
        dual = ad.make_dual(t, t.clone())
        for x in (dual, dual[1:]):
            with torch.no_grad(), pytest.raises(TypeError, match="tangent"):
                gr.sum(x)
        assert gr.sum(dual.detach()).item() == 3


@pytest.mark.filterwarnings("ignore")
def test_torch_tensors_with_no_storage_are_refused(torch, device):
    class Hollow(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args, **kwargs):
            raise AssertionError("it has nothing to compute with")

    def shrunk(size):
        t = torch.ones(1 << 20, device=device)
        view = t[4:]
        t.untyped_storage().resize_(size)
        return view

    t = torch.ones(8, device=device)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(8, device=device)[4:]
    for name, x in {
        "wrapper": torch.Tensor._make_wrapper_subclass(
            Hollow, (4,), (1,), storage_offset=4, device=device
        ),
        "fake": fake,
        "meta": t.to("meta")[4:],
        "freed": shrunk(0),
        "shrunk": shrunk(64),
        "zeros": torch._efficientzerotensor(8, device=device)[4:],
        "masked": torch.masked.masked_tensor(t, t > 0),
        "nested": torch.nested.nested_tensor([t, t[1:]]),
        "jagged": torch.nested.nested_tensor([t, t[1:]], layout=torch.jagged),
    }.items():
        for use in (gr.sum, gr.asarray, lambda x: gr.sum([x])):
            with case(name), pytest.raises(TypeError, match=r"storage|nested"):
                use(x)
    func = torch.func
    for transform in (func.vmap, func.functionalize, func.jacfwd, func.grad):
        with case(transform), pytest.raises(TypeError, match=r"storage|autograd"):
            transform(lambda x: gr.sum(x[1:]))(t.reshape(2, 4))


def test_torch_dtypes_and_devices_serve_as_arguments(torch, device):
    t = torch.ones(3, dtype=torch.uint8, device=device)
    assert gr.sum(t).dtype == torch.uint64
    assert (gr.sum(t, dtype=torch.int64, device=t.device) + 1).item() == 4
    for dtype in DTYPES:
        theirs = getattr(torch, dtype.name)
        for x in (
            gr.zeros(2, theirs, device=t.device),
            gr.full(2, 1, theirs, device=t.device),
            gr.asarray([1], theirs, device=torch.device(device.partition(":")[0])),
            gr.asarray(t).astype(theirs),
            gr.constant(1, 2, theirs, device=t.device).compute(),
        ):
            assert (x.dtype, x.device) == (dtype, device)
    with pytest.raises(TypeError, match="float8"):
        gr.zeros(2, torch.float8_e5m2)
    with pytest.raises(ValueError, match="meta"):
        gr.zeros(2, device=torch.device("meta"))


def test_torch_takes_a_reversed_view(torch, device):
    check(torch.from_dlpack(gr.to_device(A, device)[::-1]).cpu().numpy(), A[::-1])


def test_the_first_operand_on_the_working_device_decides_the_kind(torch_cuda, gpu):
    host = torch_cuda.tensor(A)
    t, x = host.to(gpu), gr.to_device(A, gpu)
    assert gr.vecdot(A, t).is_cuda and gr.vecdot(t, x).is_cuda
    assert type(gr.vecdot(host, x)) is type(gr.vecdot(x, t)) is gr.Array
    assert type(gr.sum(host.pin_memory(), axis=0, device=gpu)) is np.ndarray
    assert gr.sum(t, device="cpu").device.type == gr.sum(host.pin_memory()).device.type == "cpu"


def test_torch_slow_producer_on_a_side_stream(torch_cuda, gpu):
    torch, n = torch_cuda, 1 << 20
    t, ours = torch.zeros(n, device=gpu), gr.ones(n, "f4", device=gpu)
    built_earlier, side = gr.lazy(t), torch.cuda.Stream()

    def reductions():
        return gr.sum(t), gr.sum(built_earlier), gr.vecdot(ours, t)

    reductions()  # Loading a kernel may wait for the device.
    t.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        t.fill_(1)
        results = reductions()
        assert not side.query(), "a call waited for the GPU"
        t.fill_(2)
        assert [float(result) for result in results] == [n, n, n]


def test_torch_memory_is_not_reused_while_we_read_it(torch_cuda, gpu):
    torch, n = torch_cuda, 1 << 20
    t = torch.ones(n, device=gpu)
    gr.sum(t)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW_CYCLES)
        total = gr.sum(t)
    del t  # Its block belongs to the default stream, which is idle.
    usurpers = [torch.full((n,), 7.0, device=gpu) for _ in range(8)]
    torch.cuda.synchronize()
    assert total.item() == n and len(usurpers) == 8


def test_torch_gets_its_memory_back_while_the_main_thread_is_blocked(torch_cuda, gpu):
    torch = torch_cuda
    gr.sum(torch.ones(1 << 20, device=gpu))
    gc.collect()
    gr.synchronize(gpu)
    before, seen = torch.cuda.memory_allocated(), []

    def work():
        torch.cuda._sleep(SLOW_CYCLES)
        gr.sum(torch.ones(1 << 20, device=gpu))
        seen.append(torch.cuda.memory_allocated() > before)
        deadline = time.monotonic() + 10
        while torch.cuda.memory_allocated() > before and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append(torch.cuda.memory_allocated() > before)

    on_a_thread(work)
    assert seen == [True, False]


def test_our_memory_is_not_reused_while_torch_reads_it(torch_cuda, gpu):
    torch, n = torch_cuda, 1 << 12
    torch.ones(n, device=gpu).sum()
    with torch.cuda.stream(torch.cuda.Stream()):
        t = torch.from_dlpack(gr.ones(n, "f4", device=gpu))
        torch.cuda._sleep(SLOW_CYCLES)
        total = t.sum()
    del t
    usurper = gr.zeros(n, "f4", device=gpu)
    torch.cuda.synchronize()
    assert total.item() == usurper.size


def test_torch_waits_for_our_queued_work(torch_cuda, gpu):
    torch = torch_cuda
    for take in (torch.from_dlpack, lambda x: torch.as_tensor(x, device=gpu)):
        x = gr.zeros(1000, "f4", device=gpu)
        torch.cuda._sleep(SLOW_CYCLES)
        x[...] = 1
        with torch.cuda.stream(torch.cuda.Stream()):
            assert take(x).sum().item() == 1000


def test_sixteen_threads_on_their_own_streams(torch_cuda, gpu):
    torch, n = torch_cuda, 1 << 18
    shared, totals = gr.ones(n, "f4", device=gpu), {}

    def work(i):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [gr.vecdot(torch.full((n,), float(i), device=gpu), shared) for _ in range(30)]
            totals[i] = {result.item() for result in results}

    threads = [threading.Thread(target=work, args=(i,)) for i in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {i: {i * n} for i in range(16)}


@contextlib.contextmanager
def disturbed(capture, theirs, gpu):
    """Within `capture`, calls are refused and arrays of every origin die, on two threads."""

    def doomed():
        arrays = [gr.ones(n, device=gpu) for n in [1, 1 << 20] * 20]
        arrays += [gr.asarray(theirs + 0), gr.asarray(theirs + 0), gr.sum(theirs)]
        assert all(x.__cuda_array_interface__ for x in (*arrays[:2], arrays[-3]))
        return arrays

    gc.collect()
    ours, before = gr.ones(8, "f4", device=gpu), gr.memory_info(gpu).in_use
    here, there = doomed(), doomed()
    with capture:
        for call in (gr.sum, gr.asnumpy, lambda x: gr.synchronize(gpu)):
            for x in (theirs, ours):
                with pytest.raises(gr.DeviceError, match="CUDA graph"):
                    call(x)
        here.clear()
        on_a_thread(there.clear)
        time.sleep(0.05)  # The background thread has its turn.
        yield ours
    assert gr.memory_info(gpu).in_use == before


def test_a_torch_capture_survives(torch_cuda, gpu):
    torch = torch_cuda
    t, graph = torch.ones(8, device=gpu), torch.cuda.CUDAGraph()
    with disturbed(torch.cuda.graph(graph), t, gpu) as ours:
        assert on_a_thread(lambda: gr.asnumpy(ours + np.ones(8)).sum()) == 16
        t += 1
    graph.replay()
    assert gr.sum(t).item() == 16


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_cupy_capture_survives(cupy, gpu, non_blocking):
    stream, graphs = cupy.cuda.Stream(non_blocking=non_blocking), []

    @contextlib.contextmanager
    def capture():
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            yield
        finally:
            graphs.append(stream.end_capture())

    with stream:
        c = cupy.zeros(8, "f4")
        c += 1
        with disturbed(capture(), c, gpu) as ours:
            if not non_blocking:
                with pytest.raises(gr.DeviceError, match="CUDA graph"):
                    on_a_thread(ours.sum)
            c += 1
        graphs[0].launch(stream)
        assert float(gr.sum(c)) == 16


def test_cupy_both_ways(cupy, gpu):
    c = cupy.asarray(A)
    result = gr.sum(c[::-1, 1::2], axis=1)
    assert type(result) is cupy.ndarray
    check(result.get(), A[::-1, 1::2].sum(axis=1))
    assert type(gr.sum(c, axis=0, device="cpu")) is np.ndarray
    x = gr.asarray(c).T
    assert cupy.from_dlpack(x).data.ptr == cupy.asarray(x).data.ptr == c.data.ptr
    check(cupy.asarray(x).get(), A.T)


def test_cupy_devices_serve_as_arguments(cupy, gpu):
    assert gr.ones(2, cupy.float32, device=cupy.ones(1).device).device == gpu


def test_cupy_managed_memory(cupy):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        c = cupy.asarray(A)
    check(gr.sum(c).get(), A.sum())


def test_cupy_slow_producer_on_a_stream_that_is_then_dropped(cupy):
    source = """extern "C" __global__ void late(float *x, long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
        x[threadIdx.x] = 1; }"""
    late = cupy.RawKernel(source, "late")
    with cupy.cuda.Stream(non_blocking=True):
        c = cupy.zeros(256, "f4")
        gr.sum(c)
        late((1,), (256,), (c, np.int64(SLOW_CYCLES)))
        total, kept = gr.sum(c), gr.asarray(c)
    del c
    gc.collect()
    assert float(gr.sum(kept)) == 256 == float(total)


def test_jax_both_ways(to_jax, device):
    import jax

    for dtype in (np.dtype("f4"), BFLOAT16, np.dtype("i4")):
        with case(dtype):
            a = sample(dtype, (6, 10))
            j = to_jax(a)
            result = gr.max(j, axis=0)
            assert isinstance(result, jax.Array) and result.devices() == j.devices()
            check(np.asarray(result), a.max(axis=0))
            assert gr.asarray(j)._address == j.unsafe_buffer_pointer()
    x = gr.to_device(A, device)
    check(np.asarray(jax.numpy.from_dlpack(x.T)), A.T)
    assert device == "cpu" or jax.numpy.from_dlpack(x).unsafe_buffer_pointer() == x._address


def test_jax_work_in_flight_is_waited_for(to_jax):
    import jax

    count = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: y + 1, x))
    assert float(gr.max(count(to_jax(np.zeros(1 << 14, "f4"))))) == 2000


def test_jax_dtypes_and_devices_serve_as_arguments(to_jax, device):
    import jax

    x = gr.ones(2, jax.numpy.bfloat16, device=to_jax(A).device)
    assert (x.dtype, x.device) == (BFLOAT16, device)


def test_jax_tracers_are_refused_by_name(to_jax):
    import jax

    for transform in (jax.jit, jax.vmap, jax.grad):
        for use in (gr.sum, gr.asarray, lambda x: gr.sum("add", A, [x])):
            with case(transform), pytest.raises(TypeError, match=r"jax\.jit"):
                transform(use)(to_jax(A))


def test_jax_arrays_are_never_written(to_jax):
    with pytest.raises(ValueError, match="read-only"):
        gr.sum(A, axis=0, out=to_jax(A[0]))


def test_numba_both_ways(numba_cuda, gpu):
    stream = numba_cuda.stream()
    d = numba_cuda.to_device(A, stream=stream)
    result = gr.sum(d[1:], axis=0)
    assert type(result) is gr.Array and result.device == gpu
    check(result, A[1:].sum(axis=0))
    x = gr.to_device(A, gpu)
    view = numba_cuda.as_cuda_array(x)
    assert view.__cuda_array_interface__["data"][0] == x._address
    check(view.copy_to_host(), A)


def test_scipy_in_its_array_api_mode():
    pytest.importorskip("scipy")
    code = """if True:
        import numpy as np, gpured as gr
        from scipy.special import erf, expit
        a = np.arange(3.0)
        assert np.isclose(gr.sum(erf, a), erf(a).sum())
        assert np.isclose(gr.sum(lambda v: expit(v) + 1, a), (expit(a) + 1).sum())
        assert (type(erf(gr.lazy(a))), type(erf(gr.asarray(a)))) == (gr.Expr, gr.Array)
    """
    python("-c", code, SCIPY_ARRAY_API="1")

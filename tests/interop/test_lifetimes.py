"""Graph capture and the return of memory, against the emulator's driver.

test_libraries.py has the same promises against the real driver, with torch and CuPy.
"""

import textwrap

import pytest
from fresh import script

PRELUDE = """
import contextlib, ctypes, types, weakref

x = gr.to_device([1, 2, 3])
driver = ctypes.CDLL("libcuda.so.1")
BLOCKING, NON_BLOCKING = 0, 1

def new_stream(flags):
    stream = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(stream), flags) == 0
    return stream

@contextlib.contextmanager
def capture(stream):
    assert driver.cuStreamBeginCapture_v2(stream, 0) == 0
    yield
    assert driver.cuStreamEndCapture(stream, None) == 0, "the capture was disturbed"

class Lender:
    def __init__(self, stream=None, interface=x.__cuda_array_interface__):
        self.__cuda_array_interface__ = interface | {"stream": stream and stream.value}

def borrow(stream=None):
    "An Array, and an event that is set when its lender gets the memory back."
    lender, returned = Lender(stream), threading.Event()
    weakref.finalize(lender, returned.set)
    return gr.asarray(lender), returned

def on_a_thread(function):
    from concurrent.futures import ThreadPoolExecutor
    return ThreadPoolExecutor(1).submit(function).result()
"""


@pytest.fixture
def run(fake_driver):
    return lambda code, **more: script(PRELUDE + textwrap.dedent(code), **fake_driver, **more)


def test_the_default_stream_is_refused_while_a_blocking_one_is_captured(run):
    run("""
        with capture(new_stream(BLOCKING)):
            for call in (x[0].item, x.copy, gr.synchronize, gr.free_cached_memory,
                         lambda: gr.to_device([1]), lambda: x.__cuda_array_interface__):
                assert "CUDA graph" in failure(gr.DeviceError, call)
        assert x[0].item() == 1
    """)


def test_a_librarys_capture_is_seen_on_its_own_thread_and_undisturbed_by_others(run):
    run("""
        stream, capturer = new_stream(NON_BLOCKING), threading.get_ident()
        current = lambda device: stream.value if threading.get_ident() == capturer else 0
        sys.modules["torch._C"] = types.ModuleType("torch._C")
        sys.modules["torch._C"]._cuda_getCurrentRawStream = current
        with capture(stream):
            for call in (x[0].item, gr.synchronize):
                assert "CUDA graph" in failure(gr.DeviceError, call)
            assert on_a_thread(lambda: gr.asnumpy(gr.to_device(np.ones(10**5))).sum()) == 10**5
        assert x[0].item() == 1
    """)


@pytest.mark.parametrize("flags", ["BLOCKING", "NON_BLOCKING"])
@pytest.mark.parametrize("drop", ["arrays.clear()", "on_a_thread(arrays.clear)"])
def test_arrays_may_die_during_a_capture(run, flags, drop):
    run(f"""
        before, stream = gr.memory_info().in_use, new_stream({flags})
        arrays, returns = map(list, zip(borrow(), borrow(stream), borrow()))
        arrays += [gr.empty(n) for n in [1, 10**5] * 20]
        for exported in arrays[2:5]:
            exported.__cuda_array_interface__
        del exported
        with capture(stream):
            {drop}
        assert returns[0].wait(60) and returns[1].wait(60)
        assert gr.memory_info().in_use == before and returns[2].is_set()
    """)


def test_borrowed_memory_returns_while_the_main_thread_is_blocked(run):
    run("""
        slow, fast = new_stream(NON_BLOCKING), new_stream(NON_BLOCKING)
        (a, a_returned), (b, b_returned) = borrow(slow), borrow(fast)
        os.environ["GPURED_EMULATOR_BUSY"] = str(slow.value)
        del a, b
        assert b_returned.wait(60) and not a_returned.wait(0.1)
        os.environ["GPURED_EMULATOR_BUSY"] = "-1"
        assert a_returned.wait(60)

        os.environ["GPURED_EMULATOR_BUSY"] = "0"
        borrow()  # It is still held at exit.
    """)


def test_exported_memory_does_not_pile_up(run):
    code = """
        for _ in range(40):
            gr.empty(10 << 20, "u1").__cuda_array_interface__
        assert gr.memory_info().peak < 100 << 20
    """
    run(code)
    run(code, GPURED_EMULATOR_MEMORY=str(25 << 20))


@pytest.mark.parametrize("busy", ["-1", "0"])
def test_an_upload_is_done_with_its_source_on_return(run, busy):
    code = """
        for n in [3] * 200 + [10**5]:
            source = np.ones(n)
            uploaded = gr.to_device(source)
            source[:] = 2
            assert gr.asnumpy(uploaded).sum() == n
    """
    run(code, GPURED_EMULATOR_BUSY=busy)

"""Signal handlers that run in the middle of a CPU call, for every kind of job."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import gpured as gr

# `jobs` has a call of each kind, with the map `f` in it. A sum of values as far apart as `awkward`
# is in doubt after its first pass, so `fsum` makes the exact pass too.
PRELUDE = """
import os, signal, threading, time, warnings
import numpy as np
import gpured as gr

warnings.simplefilter("ignore")

def repeated(step, times):
    def f(v):
        for _ in range(times):
            v = step(v)
        return v
    return f

def jobs(f, z):
    n = len(z)
    mapped = lambda a: f(gr.lazy(a))
    steps = np.arange(n)
    awkward = np.resize([1e300, 1.0, 1e-300, -1e300, 1e150, -1.0, -1e150, 0.0], n)
    return {
        "whole": lambda: gr.sum(mapped(z)),
        "rows": lambda: gr.sum(mapped(z.reshape(-1, 256)), axis=1),
        "columns": lambda: gr.sum(mapped(z.reshape(-1, 4096)), axis=0),
        "narrow": lambda: gr.sum(mapped(z.reshape(-1, 4)), axis=0),
        "short": lambda: gr.max(mapped(z.reshape(-1, 2)).real, axis=1),
        "tuple": lambda: gr.reduce(("sum", "var"), mapped(z)),
        "store": lambda: mapped(z).compute(),
        "transposed": lambda: mapped(z.reshape(-1, 256).T).compute(),
        "exact": lambda: gr.fsum(mapped(z).real * 0 + awkward),
        "groups": lambda: gr.reduce_by_group(steps % 7, mapped(z), size=7),
        "labels": lambda: gr.reduce_by_group((mapped(z).real > 0).astype("i8"), z, size=2),
        "segments": lambda: gr.reduce_by_segment(steps[::9], mapped(z)),
        "keys": lambda: gr.reduce_by_key(mapped(z).real > 0, z, return_keys=False),
        "custom map": lambda: gr.reduce(lambda a, b: a + b + 0, mapped(z)),
        "custom op": lambda: gr.reduce(lambda a, b: f(a + b), z),
    }

def values(n):
    return np.random.default_rng(0).random(n) + 1j

def bits(result):
    return np.asarray(result).tobytes()

def after(seconds, handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)

def tangle(v):
    return np.arccosh(np.tan(v))

def lasting(seconds):
    '''Jobs that take about this long.'''
    f, z = repeated(tangle, 8), values(2**14)
    gr.sum(f, z)
    start = time.process_time()
    gr.sum(f, z)
    copies = seconds / (time.process_time() - start) * min(gr.get_num_threads(), os.cpu_count())
    return jobs(f, np.tile(z, int(copies) + 1))
"""


def script(code, threads):
    """Runs a fresh interpreter, which must end well and write no errors."""
    environment = os.environ | {
        "PYTHONPATH": str(Path(gr.__file__).parents[1]),
        "GPURED_DEVICE": "cpu",
        "GPURED_NUM_THREADS": str(threads),
    }
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_the_longest_programs(threads):
    """Time is that of the calling thread, which other processes cannot stretch."""
    code = """
        def press(*_):
            raise KeyboardInterrupt

        def remainders(v):
            huge = v.real * 1e300
            return repeated(lambda r: np.fmod(huge + r, 3e-300), 100)(huge)

        signal.signal(signal.SIGPROF, press)
        z = values(2**20)
        longest = jobs(repeated(tangle, 740), z)
        longest["keys"] = jobs(repeated(tangle, 370), z)["keys"]  # It maps two keys at a time.
        slowest = jobs(remainders, z)
        for some in (longest, {name: slowest[name] for name in ("whole", "store")}):
            for name, job in some.items():
                start = time.thread_time()
                signal.setitimer(signal.ITIMER_PROF, 0.25)
                try:
                    job()
                except KeyboardInterrupt:
                    assert time.thread_time() - start < 0.25 + 1, name
                else:
                    raise AssertionError(f"{name} was not interrupted")
        assert gr.sum(np.ones(10**6)) == 10**6
    """
    script(code, threads)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_child_forked_by_a_handler_finishes_or_raises_and_can_go_on(threads):
    code = """
        def fork(*_):
            global child
            child = os.fork()

        refusals = 0
        for name, job in lasting(0.3).items():
            child = None
            after(0.03, fork)
            try:
                result = bits(job())
            except gr.DeviceError as error:
                assert child == 0 and "forked in the middle" in str(error), name
                result = None
            assert child is not None, name
            if child == 0:
                assert gr.sum(np.ones(10**6)) == 10**6
                os._exit(2 if result is None else int(result != bits(job())))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, 2), (name, status)
            refusals += status == 2
        assert (refusals > 0) == (gr.get_num_threads() > 1)
    """
    script(code, threads)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_handler_may_make_calls_of_its_own(threads):
    code = """
        inner = jobs(tangle, values(2**14))
        expected = {name: bits(job()) for name, job in inner.items()}
        for name, job in lasting(0.3).items():
            if name not in ("whole", "store", "exact", "groups", "segments", "custom op"):
                continue
            found = []
            after(0.03, lambda *_: found.append({k: bits(call()) for k, call in inner.items()}))
            assert bits(job()) == bits(job()) and found == [expected], name
    """
    script(code, threads)


def test_a_fork_from_another_thread_leaves_the_call_alone():
    code = """
        def fork_often():
            while not done.is_set():
                if (child := os.fork()) == 0:
                    os._exit(int(gr.sum(np.ones(10**6)) != 10**6))
                statuses.append(os.waitpid(child, 0)[1])

        job, done, statuses = lasting(0.5)["whole"], threading.Event(), []
        expected = bits(job())
        thread = threading.Thread(target=fork_often)
        thread.start()
        result = bits(job())
        done.set()
        thread.join()
        assert result == expected and set(statuses) == {0}
    """
    script(code, 3)

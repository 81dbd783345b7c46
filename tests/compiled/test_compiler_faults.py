"""No fault of the compiler's changes a result, hangs a call, or leaves a process behind."""

import textwrap
import time
from pathlib import Path

import fresh
import pytest
from processes import faulty, script

HAS_NO_CHILDREN = "failure(ChildProcessError, os.waitpid, -1, os.WNOHANG)"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("missing", "gpured[jit]"),
        ("old", "NVRTC 12.0 may not round as this build's kernels do"),
        ("new", "gpured[jit]"),
        ("crash", "the compiler crashed"),
        ("error", "planted nonsense"),
        ("garbage", "loading a compiled kernel"),
        ("hang", "took too long"),
        ("no interpreter", "did not start"),
    ],
)
def test_calls_go_on_and_only_one_that_waits_is_told(gpu, tmp_path, fault, reason):
    variables = faulty(fault)
    if fault == "missing":
        variables["GPURED_NVRTC"] = str(tmp_path / "libnvrtc.so.13")
    code = f"""
        if {fault == "no interpreter"}:
            sys.executable = None
        _core.tune_gpu("hot_microseconds", 0)
        _core.tune_gpu("compile_seconds", {0 if fault == "hang" else 300})
        for _ in range(5):
            assert not runs_compiled()
            _core.finish_compiling()
        assert count("failures") == 1
        with gr.compiling("wait"):
            print(failure(gr.DeviceError, total))
        {HAS_NO_CHILDREN}
    """
    assert reason in script(code, tmp_path, **variables)


def test_a_missing_compiler_is_looked_for_once(gpu, tmp_path):
    code = """
        _core.tune_gpu("hot_microseconds", 0)
        for call in (total, other_total):
            call()
            _core.finish_compiling()
        assert count("compilations") == 1
        with gr.compiling("wait"):
            assert "jit" in failure(gr.DeviceError, other_total)
    """
    (tmp_path / "cuda.py").touch()  # It hides cuda-pathfinder, which leaves NumPy and a driver.
    code = f"os.environ['PYTHONPATH'] = {str(tmp_path)!r}\n" + textwrap.dedent(code)
    script(code, tmp_path, GPURED_NVRTC="")


@pytest.mark.parametrize(
    ("fault", "line"),
    [("none", "\ncompiler: NVRTC 13.0, "), ("old", "\nno compiler: NVRTC 12.0 may not round")],
)
def test_info_names_the_compiler_or_says_why_there_is_none(tmp_path, fault, line):
    (tmp_path / "compiler.txt").write_text("13.0 digest")
    (tmp_path / "targets.txt").write_text("0")
    assert line in fresh.python(
        "-m", "gpured", "info", GPURED_KERNEL_DIR=str(tmp_path), **faulty(fault)
    )


def with_hung_compiler(code, tmp_path):
    """Runs the code once a compiler has started that never ends, and sees that it dies."""
    notice = tmp_path / "notice"
    start = f"""
        with tuned(hot_microseconds=0):
            total()
        while not os.path.islink({str(notice)!r}):
            total()
            time.sleep(0.01)
    """
    code = textwrap.dedent(start) + textwrap.dedent(code)
    output = script(code, tmp_path, **faulty("hang"), GPURED_EMULATOR_NOTICE=str(notice))
    for _ in range(6000):
        try:
            if "zombie" in Path(f"/proc/{notice.readlink()}/status").read_text():
                return output
        except (FileNotFoundError, ProcessLookupError):
            return output
        time.sleep(0.01)
    raise AssertionError("the compiler outlived its parent")


def test_an_abrupt_exit_takes_the_compiler_with_it(gpu, tmp_path):
    with_hung_compiler("os._exit(0)", tmp_path)


def test_ctrl_c_a_fork_and_an_exit_in_mid_compilation(gpu, tmp_path):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.

        def interrupt(number, frame):
            with gr.compiling("background"):
                total()  # The very call that it interrupted.
            raise KeyboardInterrupt

        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, interrupt)
        threading.Timer(0.2, os.killpg, [0, signal.SIGINT]).start()
        with gr.compiling("wait"):
            failure(KeyboardInterrupt, total)

        if (child := os.fork()) == 0:
            assert gr.sum(values) == values.sum()
            print("child")
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        total()
        assert (count("compilations"), count("failures")) == (1, 0)
    """
    assert with_hung_compiler(code, tmp_path) == "child\n"


def test_a_program_may_ignore_its_children_and_close_its_standard_files(gpu, tmp_path):
    code = """
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.close(0)
        os.close(1)
        assert runs_compiled()
    """
    script(code, tmp_path, "wait")

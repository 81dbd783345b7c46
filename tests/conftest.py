"""Fixtures, markers and Hypothesis profiles for the whole suite."""

import os
import platform

import hypothesis
import pytest
from emulator import run as emulator

import gpured as gr
from gpured import _core

pytest.register_assert_rewrite("support", "reference")

from support import BUDGET, EMULATED  # noqa: E402 (it must follow the request to rewrite asserts)

# A test's tier must not depend on the tests before it. GPURED_COMPILE=wait tests the other.
os.environ.setdefault("GPURED_COMPILE", "off")
os.environ.setdefault("GPURED_CACHE_DIR", str(emulator.ROOT / "build" / "cache"))
# Some tests read the newest kernel in the cache, which must not be another worker's.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["GPURED_CACHE_DIR"] = os.path.join(os.environ["GPURED_CACHE_DIR"], worker)

# A failure shrinks the same way on every run. To search further, pass
# `--hypothesis-profile=long --hypothesis-seed=N`.
hypothesis.settings.register_profile(
    "quick",
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "long", hypothesis.settings.get_profile("quick"), max_examples=10_000, derandomize=False
)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "huge: too many elements for the GPU emulator")


def pytest_itemcollected(item):
    """Lets `-k cuda` select the tests that only run on a GPU too."""
    if "cuda" in item.fixturenames:
        item.extra_keyword_matches.add("cuda")


@pytest.fixture(scope="session")
def cuda():
    """The first GPU. Without one the test skips, or fails under GPURED_REQUIRE_GPU=1."""
    try:
        return gr.empty(1, device="cuda").device
    except gr.DeviceError as error:
        reason = f"needs a GPU: {error}"
    if os.environ.get("GPURED_REQUIRE_GPU") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture
def gpu(request, cuda):
    """For a test that only makes sense on a GPU."""
    if EMULATED and request.node.get_closest_marker("huge"):
        pytest.skip("too large for the GPU emulator")
    return cuda


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs a test on the CPU and on the GPU; `-k cuda` selects the latter."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture
def no_download(monkeypatch):
    """Catches on the CPU too what would be a download on a GPU."""

    def refuse(*args, **kwargs):
        raise AssertionError("the array was downloaded")

    monkeypatch.setattr(gr.Array, "__array__", refuse)


@pytest.fixture(params=_core.cpu_isas())
def isa(request):
    _core.force_cpu_isa(request.param)
    yield request.param
    _core.force_cpu_isa(None)


@pytest.fixture(scope="session")
def fake_driver():
    """The variables for an emulated GPU that can hold and return data, with the pool on."""
    if platform.machine() != "x86_64":
        pytest.skip("the emulator needs x86-64")
    readback = [module for module in emulator.modules() if module.name == "readback"]
    return emulator.environment("readback", readback) | {"GPURED_MEMORY": ""}


@pytest.fixture
def da():
    """dask.array, with tasks run in turn on the calling thread."""
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        yield pytest.importorskip("dask.array")


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setenv("GPURED_STREAM_BYTES", str(BUDGET))

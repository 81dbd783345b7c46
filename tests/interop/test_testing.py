"""gr.testing and the pytest plugin."""

import importlib.metadata
import itertools
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import DTYPES, case, put, sample

import gpured as gr

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the GPU.

ASSERTIONS = [gr.testing.assert_allclose, gr.testing.assert_array_equal]


def failure(assertion, *args, **kwargs):
    with pytest.raises(AssertionError) as caught:
        assertion(*args, **kwargs)
    return str(caught.value)


@pytest.mark.parametrize("assertion", ASSERTIONS)
def test_one_changed_element_is_found_in_every_dtype(device, assertion):
    for dtype in DTYPES:
        with case(dtype):
            a = sample(dtype, (7, 33))
            b = a.copy()
            a[5, 20], b[5, 20] = 0, 1
            assertion(put(a, device), put(a, device))
            message = failure(assertion, put(a, device), b)
            assert "1 / 231" in message
            assert "absolute error: 1 at index (5, 20)" in message


def test_the_worst_errors_are_those_of_mismatches(device):
    desired = np.array([[1e6, 100.0], [0.5, 1.0]])
    actual = np.array([[1e6 + 500, 103.0], [0.75, 1.0]])
    message = failure(gr.testing.assert_allclose, put(actual, device), desired, rtol=1e-3)
    assert message.splitlines()[1:] == [
        "Mismatched elements: 2 / 4 (50%)",
        "Worst absolute error: 3 at index (0, 1): actual 103.0, desired 100.0",
        "Worst relative error: 0.5 at index (1, 0): actual 0.75, desired 0.5",
    ]


@pytest.mark.parametrize("equal_nan", [False, True])
def test_special_values_pass_exactly_where_numpy_passes_them(device, equal_nan):
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1.05, 1e308, -1e308]
    for p in values:
        for q in values:
            with case(p, q), np.errstate(all="ignore"):
                pair = np.array([2.0, p]), np.array([2.0, q])
                options = {"rtol": 0.1, "atol": 1e-3, "equal_nan": equal_nan}
                placed = [put(v, device) for v in pair]
                if np.allclose(*pair, **options):
                    gr.testing.assert_allclose(*placed, **options)
                else:
                    assert "index (1,)" in failure(gr.testing.assert_allclose, *placed, **options)


def test_a_nan_is_the_worst_error_whatever_the_tolerance(device):
    actual = put([5.0, np.nan, 1.0], device)
    assert "nan at index (1,)" in failure(gr.testing.assert_allclose, actual, 1.0, atol=np.inf)
    assert "nan at index (1,)" in failure(gr.testing.assert_array_equal, actual, 1.0)


def test_large_integers_are_compared_exactly(device):
    actual = put(np.array([2**62, 2**62 + 1]), device)
    message = failure(gr.testing.assert_array_equal, actual, np.full(2, 2**62, np.uint64))
    assert "absolute error: 1 at index (1,)" in message


@pytest.mark.parametrize("assertion", ASSERTIONS)
def test_only_a_scalar_broadcasts(device, assertion):
    ones = gr.ones((2, 3), device=device)
    assertion(ones, 1)
    assertion(ones[:0], np.empty((0, 3)))
    assertion(gr.counting(3, device=device), [0, 1, 2])
    assert "Shapes differ" in failure(assertion, ones, np.ones(3))
    assert "6 / 6" in failure(assertion, 2, ones)


def extremes(dtype):
    """Some of the largest, the smallest and the least exactly convertible values of a dtype."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([least, max(least, -1), 1, min(most, 2**53 + 1), most], dtype)
    limits = (
        np.finfo(dtype) if dtype.kind in "fc" else pytest.importorskip("ml_dtypes").finfo(dtype)
    )
    most = float(limits.max)
    values = [-most, -1 + float(limits.epsneg), 1, min(most, 2.0**53), min(most, 2.0**64), most]
    return np.array(
        values + [complex(most, most), complex(-most, most)] * (dtype.kind == "c"), dtype
    )


def is_within(p, q, rtol):
    parts = [[Fraction(v.real), Fraction(v.imag)] for v in (p.item(), q.item())]
    squared_distance = sum((a - b) ** 2 for a, b in zip(*parts, strict=True))
    return squared_distance <= Fraction(rtol) ** 2 * sum(b**2 for b in parts[1])


@pytest.mark.parametrize("rtol", [0, 1.25])  # No pair is within rounding of this bound.
def test_the_true_difference_is_judged_for_every_pair_of_dtypes(device, rtol):
    dtypes = DTYPES if device == "cpu" else [d for d in DTYPES if d.name[-2:] in ("16", "64")]
    for first, second in itertools.product(dtypes, repeat=2):
        with case(first, second):
            a, b = (v.ravel() for v in np.meshgrid(extremes(first), extremes(second)))
            close = np.array([is_within(p, q, rtol) for p, q in zip(a, b, strict=True)])
            assertion = ASSERTIONS[rtol == 0]
            options = {"rtol": np.float16(rtol)} if rtol else {}
            assertion(put(a[close], device), b[close], **options)
            n = np.count_nonzero(~close)
            assert f"{n} / {n} " in failure(assertion, put(a[~close], device), b[~close], **options)


@pytest.mark.parametrize("assertion", ASSERTIONS)
def test_err_msg_and_strict(device, assertion):
    ones = gr.ones(2, "f4", device=device)
    assertion(ones, np.ones(2, ">f4"), strict=True)
    assert "Shapes differ" in failure(assertion, ones, np.float32(1), strict=True)
    assert "Dtypes differ" in failure(assertion, ones, np.ones(2), strict=True)
    for desired in ([1, 2], [1]):
        assert failure(assertion, ones, desired, err_msg="step 7").splitlines()[1] == "step 7"


KINDS = {
    "dask": ("dask.array", lambda da, a: da.from_array(a, chunks=1)),
    "dask of unknown size": ("dask.array", lambda da, a: (d := da.from_array(a, chunks=2))[d > 0]),
    "dask Expr": ("dask.array", lambda da, a: gr.lazy(da.from_array(a, chunks=2)) + 0),
    "torch": ("torch", lambda torch, a: torch.tensor(a, requires_grad=True)),
    "jax": ("jax.numpy", lambda jnp, a: jnp.asarray(a)),
    "cupy": ("cupy", lambda cupy, a: cupy.asarray(a)),
    "pandas": ("pandas", lambda pd, a: pd.Series(a, index=[2, 1, 0])),
    "arrow": ("pyarrow", lambda pa, a: pa.chunked_array([a])),
    "xarray": ("xarray", lambda xr, a: xr.DataArray(a)),
    "masked": ("numpy", lambda np, a: np.ma.array(a, mask=[1, 0, 0])),
}


@pytest.mark.parametrize("assertion", ASSERTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_array_fails_with_the_same_report(assertion, kind):
    module, make = KINDS[kind]
    a, b = np.float32([1, 2, 3]), np.float32([1, 2.5, 3])
    x = make(pytest.importorskip(module), a)
    assertion(x, a)
    assert failure(assertion, x, b) == failure(assertion, a, b)
    assert failure(assertion, b, x) == failure(assertion, b, a)


def test_masked_elements_are_left_out_as_in_numpy(device):
    masked = np.ma.array([1, 700, 3], mask=[0, 1, 0])
    gr.testing.assert_array_equal(put([1, 2, 3], device), masked)
    assert "1 / 3" in failure(gr.testing.assert_array_equal, masked, put([1, 2, 4], device))


@pytest.mark.huge
def test_comparing_two_gibibytes_allocates_no_temporary(gpu):
    x, y = gr.ones(2**28, np.float32, device=gpu), gr.ones(2**28, np.float32, device=gpu)
    y[12345] = 2
    gr.free_cached_memory(gpu)
    before = gr.memory_info(gpu)
    gr.testing.assert_allclose(x, y, atol=1)
    assert "index (12345,)" in failure(gr.testing.assert_allclose, x, y)
    after = gr.memory_info(gpu)
    assert after.in_use + after.cached - before.in_use - before.cached <= 2**26
    assert after.peak <= max(before.peak, before.in_use + 2**26)


def run_pytest(folder, source):
    """Runs a user's test file in a fresh process, with no plugin but ours."""
    (folder / "test_user.py").write_text(source)
    script = (
        "import os, sys, pytest; os.environ['PYTEST_DISABLE_PLUGIN_AUTOLOAD'] = '1';"
        f"sys.path.insert(0, {str(Path(gr.__file__).parent.parent)!r});"
        "sys.exit(pytest.main(['-v', '-p', 'pytest_gpured']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_fixture_runs_a_test_on_each_device(tmp_path):
    source = (
        "import gpured as gr\n"
        "def test_it(gpured_device):\n"
        "    assert gr.ones(3, device=gpured_device).sum().device == gpured_device\n"
    )
    output = run_pytest(tmp_path, source)
    assert [d for d in gr.devices() if f"test_it[{d}] PASSED" in output] == gr.devices()


def test_installing_registers_the_plugin(pytestconfig):
    if not any(importlib.metadata.distributions(name="gpured")):
        pytest.skip("gpured is not installed")
    assert pytestconfig.pluginmanager.has_plugin("pytest_gpured")


def test_the_plugin_does_not_import_gpured_unless_it_is_used(tmp_path):
    source = (
        "import sys\n"
        "def test_it():\n"
        "    assert 'pytest_gpured' in sys.modules and 'gpured' not in sys.modules\n"
    )
    assert "1 passed" in run_pytest(tmp_path, source)

"""gpured's reductions on xarray's data, and xarray's reductions on gpured's."""

import numpy as np
import pytest
from support import case, check, put, sample

import gpured as gr

xr = pytest.importorskip("xarray")

DIMS = ("time", "lat", "lon")


def field(dtype):
    a = sample(dtype, (6, 4, 5))
    if a.dtype.kind == "f":
        a[1, 2, 3] = a[4, 0, :2] = np.nan
    return a


@pytest.fixture
def no_download(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("the array was downloaded")

    monkeypatch.setattr(gr.Array, "__array__", refuse)


def check_stays(result, expected, device):
    assert isinstance(result.data, gr.Array)
    assert (result.data.device, result.dims) == (device, expected.dims)
    check(result.data, expected.data, eps=8, scale=1)


def test_reduce_takes_our_functions_on_numpy_data():
    data = xr.DataArray(field("f8"), dims=DIMS)
    for dim in ("time", ("lat", "lon"), ...):
        with case(dim):
            result, expected = data.reduce(gr.nanmean, dim=dim), data.mean(dim)
            assert isinstance(result.data, np.ndarray)
            xr.testing.assert_allclose(result, expected)
    xr.testing.assert_allclose(data.reduce(gr.nanstd, dim="lon", ddof=1), data.std("lon", ddof=1))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "var", "min", "max", "median", "count"])
def test_reductions_stay_on_the_device(device, no_download, name, dtype):
    a = field(dtype)
    ours, theirs = xr.DataArray(put(a, device), dims=DIMS), xr.DataArray(a, dims=DIMS)
    for dim in ("time", ("lat", "lon"), None):
        for options in [{}] if name == "count" else [{}, {"skipna": True}, {"skipna": False}]:
            with case(dim, options), xr.set_options(use_bottleneck=False, use_numbagg=False):
                expected = getattr(theirs, name)(dim, **options)
                check_stays(getattr(ours, name)(dim, **options), expected, device)


def test_anomalies_and_min_count_stay_on_the_device(device, no_download):
    a = field("f8")
    ours, theirs = xr.DataArray(put(a, device), dims=DIMS), xr.DataArray(a, dims=DIMS)
    for work in (
        lambda d: (d - d.mean("lat")) / d.std("time"),
        lambda d: d.sum("time", min_count=6),
        lambda d: d.where(d > 0).isel(lat=1).transpose().fillna(0).max("time"),
    ):
        check_stays(work(ours), work(theirs), device)

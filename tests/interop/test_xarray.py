"""gpured's reductions on xarray's data, and xarray's reductions on gpured's."""

import numpy as np
import pytest
from support import case, check, put, quietly, sample

import gpured as gr

xr = pytest.importorskip("xarray")

DIMS = ("time", "lat", "lon")


def field(dtype):
    a = sample(dtype, (6, 4, 5))
    if a.dtype.kind == "f":
        a[1, 2, 3] = a[4, 0, :2] = np.nan
    return a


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


def dated(data):
    days = np.datetime64("2000-01-01") + 40 * np.arange(len(data))
    coords = {"time": days, "lat": [-60.0, -10, 20, 45], "lon": 72 * np.arange(5)}
    return xr.DataArray(data, dims=DIMS, coords=coords)


def check_lines(lines, device, chunks=None):
    a = field("f8")
    a[0, 1] = a[5, 2] = np.nan  # So that the first and the last number are not at the ends.
    for line in filter(None, map(str.strip, lines.splitlines())):
        results = []
        for d, is_ours in ((dated(put(a, device)), True), (dated(a), False)):
            names = {"np": np, "xr": xr, "d": d.chunk(chunks) if chunks and is_ours else d}
            plain = {} if is_ours else {"use_flox": False, "use_numbagg": False}
            with case(line), xr.set_options(**plain), quietly():
                results.append([each.compute() for each in eval(f"[{line}]", names)])
        for i, (result, expected) in enumerate(zip(*results, strict=True)):
            with case(line, i):
                check_stays(result.transpose(*expected.dims), expected, device)


GROUPED = """
    d.groupby("time.season").mean(), d.groupby("time.season").std(), d.groupby("time.year").last()
    d.groupby("time.season") - d.groupby("time.season").max().compute()
    d.groupby_bins("lat", [-90, 0, 10, 90]).sum(min_count=1), d.resample(time="QS").first()
    d.resample(time="30D").mean()
"""
WINDOWED = """
    d.rolling(time=3, min_periods=1).mean(), d.rolling(lon=3, center=True).std()
    d.coarsen(time=4, boundary="pad").max(), d.weighted(np.cos(d.lat / 60)).mean(("lat", "lon"))
    d.quantile([0.1, 0.9], "lat"), d.median("lat"), d.cumsum("time")
    d.shift(time=2), d.where(d.lat > 0, drop=True)
"""


def test_everyday_methods_stay_on_the_device(device, no_download):
    others = """
        d.groupby("time.season").quantile(0.3), d.groupby("time.season").cumsum()
        d.rolling(time=2, lon=2).sum(), d.rolling(time=3).median(), d.cumulative("time").max()
        d.coarsen(lon=2, boundary="trim").mean(), d.roll(lon=1)
        d.diff("time"), d.pad(lon=1, mode="wrap")
        d.sel(lat=[45, -10], lon=[0, 144]), d.sel(time=d.time.dt.month > 2), d.reindex(lat=[45, 0])
        d.isel(lat=xr.Variable("p", [0, 3]), lon=xr.Variable("p", [4, 1])), d.sortby(-d.lat)
        d.stack(z=("lat", "lon"))[:, 1:].unstack(), xr.concat([d, d], "k"), xr.zeros_like(d)
        d.differentiate("lat"), d.cumulative_integrate("lon"), xr.corr(d, d**2, "time")
        d.drop_vars("time").argmax("lat"), d.isin([1, 2]), d.round(1), d.clip(0, 1)
    """
    check_lines(GROUPED + WINDOWED + others, device)


def test_selection_by_data_on_the_device(device):
    """xarray downloads the indices, to select from the coordinates."""
    lines = """
        d.where(d > 3.5, drop=True), d.isel(time=(d > 3.5).any(("lat", "lon")))
        d[d.data[:, 0, 2] > 0]
        d.idxmax("lat", skipna=False), d.idxmin("lat"), d.dropna("time")
    """
    check_lines(lines, device)
    a = field("f8")
    xr.testing.assert_identical(dated(put(a, device)).idxmax("time"), dated(a).idxmax("time"))


def test_chunked_data_stays_on_the_device(device, no_download):
    dask = pytest.importorskip("dask")
    with dask.config.set(scheduler="synchronous"):
        check_lines(GROUPED + WINDOWED, device, {"time": 4})
        with xr.set_options(use_flox=False):
            check_lines(GROUPED, device, {"time": 4})


def test_gaps_are_filled_on_the_device(device, no_download):
    dask = pytest.importorskip("dask")
    a = field("f8")[4].T
    d, frame = xr.DataArray(put(a, device), dims=("x", "y")), xr.DataArray(a).to_pandas()
    check(d.bfill("x", limit=1).data, frame.bfill(limit=1).to_numpy())
    with dask.config.set(scheduler="synchronous"):
        check(d.chunk(y=2).ffill("y").data.compute(), frame.ffill(axis=1).to_numpy())


def test_a_download_that_xarray_hides_is_warned_of(gpu):
    pytest.importorskip("scipy")
    d = dated(put(field("f8"), gpu))
    for call in (lambda: d.interp(lat=[0.0]), lambda: d.interpolate_na("lon")):
        with pytest.warns(UserWarning, match="xarray copies an Array from cuda"):
            call()
    check(d.values, field("f8"))  # This one is asked for.

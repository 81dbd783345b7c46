"""Dask's own functions, and flox's, on chunks that are Arrays."""

import numpy as np
import pytest
from fresh import python
from support import case, check, put, sample

import gpured as gr
from gpured import _core

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

FIELD = sample("f8", (6, 8))
FIELD[1, 2] = FIELD[2:4, 5] = np.nan


@pytest.fixture(autouse=True)
def one_thread():
    """`without_downloads` holds for its own thread."""
    with dask.config.set(scheduler="synchronous"):
        yield


def check_stays(result, expected, device):
    assert (type(result), result.device) == (gr.Array, device)
    check(result, expected, eps=8, scale=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_dasks_functions(device, no_download):
    lines = """
        x.std(0); da.nanvar(x, ddof=1); da.nanmean(x, 1); x.argmax(); da.nanargmin(x, 1)
        da.zeros_like(x); da.full_like(x, 3, dtype=int); x.cumsum(0); x.rechunk((4, 3)).reshape(-1)
        x[[3, 0, 5]]; x[x > 0]; da.pad(x, 1, "edge")
        x.map_overlap(np.negative, 1, boundary="reflect")
        x + whole; whole - x; np.maximum(whole, x)
    """
    for line in lines.replace("\n", ";").strip("; ").split(";"):
        results = []
        for whole in (put(FIELD, device), FIELD):
            names = {"np": np, "da": da, "whole": whole, "x": da.from_array(whole, chunks=(3, 4))}
            with case(line):
                results.append(eval(line, names).compute())
        with case(line):
            check_stays(*results, device)


def test_a_token_follows_the_elements_and_downloads_none(device):
    def token(a):
        return _core.without_downloads(dask.base.tokenize, put(a, device))

    a = sample("c16", (3, 4))
    assert token(a) == token(a.copy("F"))
    changed = [a.conj(), a[::-1], a.reshape(4, 3), a.real, a.real.view("i8"), a.real > 0, a[:0]]
    assert len({token(each) for each in (a, *changed)}) == len(changed) + 1


REDUCTIONS = """sum nansum nanprod mean nanmean nanvar std min nanmax count any all nanfirst nanlast
    first last argmax nanargmin median nanmedian quantile nanquantile""".split()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_floxs_reductions(device, no_download, dtype):
    flox = pytest.importorskip("flox")
    a = FIELD if dtype == "f8" else sample(dtype, FIELD.shape) // 4096
    labels = np.array([3, 0, 3, np.nan, 0, 1, 3, 0])  # Group 2 is empty, and group 1 partly NaN.
    for func in REDUCTIONS:
        options = {"func": func, "expected_groups": np.arange(4.0), "fill_value": False}
        if "quantile" in func:
            options["finalize_kwargs"] = {"q": [0.25, 0.5]}
        values = a > 0 if func in ("any", "all") else np.nan_to_num(a) if "arg" in func else a
        engine = "flox" if "median" in func or "quantile" in func else "numpy"
        with case(func):
            expected, _ = flox.groupby_reduce(
                values[..., labels == labels], labels[labels == labels], engine=engine, **options
            )
            if "arg" in func:  # The positions count the column that has no label.
                expected += expected >= 3
            check_stays(
                flox.groupby_reduce(put(values, device), labels, **options)[0], expected, device
            )


def test_floxs_scans(device, no_download):
    flox = pytest.importorskip("flox")
    labels = np.array([2, 0, 2, 1, 0, 0, 2, 0])
    for func in ("nancumsum", "cumsum", "ffill", "bfill"):
        with case(func):
            expected = flox.groupby_scan(FIELD, labels, func=func)
            check_stays(flox.groupby_scan(put(FIELD, device), labels, func=func), expected, device)


def test_dask_may_be_imported_first():
    code = """if True:
        import dask.array, gpured
        assert (dask.array.ones(2) + gpured.ones(2, device="cpu")).compute().tolist() == [2, 2]
    """
    python("-c", code)
    assert type(da.__loader__) is type(dask.__loader__)  # Here it came second, and shows no trace.


def test_xarray_fills_chunks_where_the_others_are(device):
    xr = pytest.importorskip("xarray")
    whole = xr.DataArray(put(FIELD, device))
    for x in (whole, whole.chunk(2)):
        check_stays(xr.full_like(x, 3).compute().data, np.full_like(FIELD, 3), device)
        check_stays(xr.zeros_like(x, bool).compute().data, np.zeros_like(FIELD, bool), device)

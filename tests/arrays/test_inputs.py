"""Inputs as people really hold them, and which kind of array comes back."""

import array

import numpy as np
import pytest
from reference import REDUCTIONS, Expected, data_for
from support import BFLOAT16, DTYPES, case, check, put, sample

import gpured as gr

NAMES = ["sum", "max", "argmin", "var", "nanmean", "any"]


def unaligned(a):
    view = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    view[...] = a
    return view


def field(a):
    records = np.zeros(a.shape, [("flag", "u1"), ("value", a.dtype), ("note", "S2")])
    records["value"] = a
    return records["value"]


def swapped(a):
    return a.astype(a.dtype.newbyteorder())


@pytest.mark.parametrize(
    "hold",
    [unaligned, field, swapped, lambda a: field(swapped(a))[::-1].copy("F")[::-1]],
    ids=["unaligned", "field", "swapped", "swapped and strided"],
)
def test_host_memory_of_any_order_and_alignment(device, hold):
    for dtype in [dtype for dtype in DTYPES if dtype != BFLOAT16]:
        a = sample(dtype, (9, 270))
        held = hold(a)
        for name in NAMES:
            for axis in (None, 0, 1):
                with case(name, dtype, f"axis={axis}"):
                    Expected(name, a, axis=axis).check(held, axis=axis, device=device)
        with case(dtype):
            check(gr.max("multiply", held, put(a, device), axis=0), np.max(a * a, axis=0))
            assert np.array_equal(held, a)


def test_a_read_only_memmap(device, tmp_path):
    a = sample("f4", (50, 60))
    path = tmp_path / "image.fits"
    path.write_bytes(b"#" * 2_881 + a.astype(">f4").tobytes())
    mapped = np.memmap(path, ">f4", "r", offset=2_881, shape=a.shape)
    for name in NAMES:
        with case(name):
            Expected(name, a, axis=0).check(mapped, axis=0, device=device)


def test_lists_scalars_and_buffers(device):
    things = [3, 2.5, True, 1j, np.float32(2), [], [1, 2.5], [[1, 2], [3, 4]], (True, False)]
    things += [range(5), array.array("h", [3, -4]), memoryview(b"ab"), [np.ones(2, "f4")] * 3]
    for thing in things:
        for name in NAMES:
            with case(name, thing):
                Expected(name, np.asarray(thing)).check(thing, device=device)


def test_host_input_gives_numpy_scalars_and_arrays(device):
    a = sample("f4", (3, 4))
    for name, function in REDUCTIONS.items():
        for thing in (a, a.tolist()):
            for keywords in ({}, {"axis": 0}, {"keepdims": True}):
                with case(name, type(thing), keywords):
                    expected = function(thing, **keywords)
                    expected_type = np.intp if type(expected) is int else type(expected)
                    assert (
                        type(getattr(gr, name)(thing, device=device, **keywords)) is expected_type
                    )
    assert gr.allclose(a, a) is True
    assert gr.array_equal(a, a + 1) is False


def test_an_array_gives_an_array_on_its_device(device):
    for name in REDUCTIONS:
        for axis in (None, 0):
            result = getattr(gr, name)(put(data_for(name, "f4", (9, 4)), device), axis=axis)
            with case(name, axis):
                assert (type(result), result.device) == (gr.Array, device)


def test_the_first_operand_on_the_working_device_decides_the_kind(device):
    a = sample("f4", (3, 4))
    x = put(a, device)
    assert type(gr.sum("add", x, a, axis=0)) is gr.Array
    assert type(gr.sum("add", a, x, axis=0)) is (np.ndarray if device == "cpu" else gr.Array)
    assert type(gr.sum(gr.lazy(a) * 2, axis=0)) is np.ndarray
    assert gr.sum(gr.lazy(x) * a, axis=0).device == device


def test_any_operand_on_a_gpu_takes_the_work_there(gpu):
    a = sample("f4", (3, 4))
    x = put(a, gpu)
    for result in (
        gr.sum("multiply", a, x, axis=0),
        gr.sum("multiply", put(a, "cpu"), x, axis=0),
        gr.sum(lambda v: v * x, a, axis=0),
        gr.sum(a * a, axis=0, where=gr.ones(4, bool, device=gpu)),
    ):
        assert result.device == gpu
        check(result, (a * a).sum(axis=0))
    assert gr.sum(x, device="cpu").device == "cpu"
    assert type(gr.sum(put(a, "cpu"), axis=0, device=gpu)) is np.ndarray


def test_masked_arrays_keep_their_mask():
    a = np.ma.masked_greater(sample("f8", (4, 9)), 2)
    a[1] = np.ma.masked
    for name in ("sum", "mean", "max", "std", "argmin", "any"):
        got, expected = getattr(gr, name)(a, dims=1), getattr(np, name)(a, axis=1)
        with case(name):
            assert type(got) is type(expected)
            assert got.tolist() == expected.tolist()


def test_a_mask_is_never_lost(device):
    masked, x = np.ma.masked_greater(np.arange(4.0), 2), gr.ones(4, device=device)
    for call in (
        lambda: gr.sum("abs", masked),
        lambda: gr.sum(masked, device=device),
        lambda: gr.sum("add", x, masked),
        lambda: gr.sum(lambda v: v * masked, x),
        lambda: gr.reduce(("min", "max"), masked),
        lambda: gr.logsumexp(masked),
        lambda: gr.sum(gr.lazy(masked)),
        lambda: gr.asarray(masked),
        lambda: x + masked,
    ):
        with (
            case(f"line {call.__code__.co_firstlineno}"),
            pytest.raises(TypeError, match=r"[Mm]ask"),
        ):
            call()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_host_input_goes_to_numpy():
    days = np.array(["2024-03-01", "2021-07-09"], "datetime64[D]")
    for name, thing in [
        ("sum", np.ones(3, np.longdouble) / 3),
        ("min", days),
        ("mean", days - days[1]),
        ("sum", np.array([2**70, 1], object)),
        ("sum", [2**70, 1]),
        ("max", np.matrix([[1, 2], [3, 4]])),
    ]:
        with case(name, thing):
            got, expected = getattr(gr, name)(thing, axis=0), getattr(np, name)(thing, axis=0)
            assert type(got) is type(expected)
            assert np.array_equal(got, expected)
            with pytest.raises(TypeError):
                getattr(gr, name)("abs", thing)
            with pytest.raises(TypeError):
                getattr(gr, name)(thing, device="cpu")


def test_pandas_objects_keep_their_own_meaning():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1.0, np.nan, 3], "b": [4, 5, 6]}, index=list("xyz"))
    assert gr.sum(frame["a"]) == 4
    pd.testing.assert_series_equal(gr.mean(frame, axis=1), np.mean(frame, axis=1))
    assert np.isnan(gr.sum("abs", frame["a"]))  # A map takes the elements, NaN among them.


def test_xarray_objects_keep_their_labels():
    xr = pytest.importorskip("xarray")
    labelled = xr.DataArray([[1.0, np.nan], [3, 4]], dims=("time", "site"))
    xr.testing.assert_identical(gr.mean(labelled, axis=0), np.mean(labelled, axis=0))

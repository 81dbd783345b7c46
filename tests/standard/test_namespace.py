"""gpured.array_api, and what an Array has for the standard's sake."""

import numpy as np
import pytest
from fresh import script
from support import BFLOAT16, DTYPES, case, check, put, quietly, sample

import gpured as gr
import gpured.array_api as xp

A, B, V = sample("f8", (3, 4)), sample("f8", (3, 4), seed=1), np.array([2, 0, 2, 1])

# Each means the same in NumPy's namespace.
CALLS = (
    """
all(a > 0, axis=1, keepdims=True); any(a > 3, axis=(0, 1)); argmax(a, axis=0); argmin(a)
count_nonzero(v); max(a, axis=1); min(a); mean(a, axis=0); prod(v + 1, dtype=float64)
sum(a, axis=-1); std(a, axis=0, correction=1); var(a, correction=0.5); vecdot(a, b, axis=-2)
cumulative_sum(a, axis=1, include_initial=True); cumulative_prod(v + 1); median(a, axis=1)
diff(a, axis=0, n=2); diff(a, prepend=b[:, :1]); bincount(v, minlength=5)
argsort(v, stable=True); sort(a, axis=0); searchsorted(sort(v), v, side="right")
searchsorted(sort(v), 1); isin(v, v[:1], invert=True); nonzero(a > 0); where(a > 0, a, 1.5)
unique_all(v); unique_counts(v); unique_inverse(v); sort(unique_values(v))
take(a, v, axis=1); take_along_axis(a, argsort(b, stable=True), axis=-1)
clip(a, -1, b); clip(a, None, 1); round(a); expm1(a); expm1(a + 1j)
real(a + 1j); imag(a + 1j); astype(a, int16)
broadcast_arrays(a, v); broadcast_to(v, (2, 4)); concat([a, b], axis=None); stack((a, b), axis=-1)
expand_dims(a, axis=(0, -1)); squeeze(a[None], axis=0); flip(a, axis=1); moveaxis(a, 0, 1)
permute_dims(a, (1, 0)); repeat(a, v, axis=1); reshape(a, (2, -1)); roll(a, (1, 2), axis=(0, 1))
tile(v, (2, 2)); unstack(a, axis=1); meshgrid(v, v[:2]); tril(a, k=1); triu(a, k=-1)
matrix_transpose(a); a.mT; matmul(a, b.mT); tensordot(a, b, axes=2)
arange(2, 9, 3, device=d); arange(2.5, dtype=float32, device=d); eye(2, 3, k=1, device=d)
linspace(0, 1, 4, endpoint=False, device=d); asarray([[1, 2]], dtype=uint8, device=d)
zeros((2, 1), dtype=bool, device=d); ones(2, device=d); full((2,), 1j, device=d); from_dlpack(a)
zeros_like(a, dtype=int8); ones_like(v); full_like(a, 2); empty(0, device=d); empty_like(a[:0])
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
UFUNCS = [name for name in xp.__all__ if getattr(getattr(xp, name), "signature", "") is None]
DESCRIBERS = "broadcast_shapes can_cast finfo iinfo isdtype result_type".split()


def test_every_function_is_tested():
    constants = {*map(str, DTYPES), "e", "inf", "nan", "newaxis", "pi"}
    tested = {name for call in CALLS for name in compile(call, "", "eval").co_names}
    assert {*xp.__all__} - constants - tested == {*UFUNCS, *DESCRIBERS}


def test_functions_give_numpys_results_on_the_device(device):
    host = {"a": A, "b": B, "v": V}
    ours = vars(xp) | {name: put(x, device) for name, x in host.items()} | {"d": device}
    for call in CALLS:
        with case(call):
            got, expected = eval(call, ours), eval(call, vars(np) | host | {"d": "cpu"})
            if not isinstance(expected, tuple):
                got, expected = (got,), (expected,)
            assert isinstance(got, tuple)
            for x, values in zip(got, expected, strict=True):
                assert (type(x), x.device) == (gr.Array, device)
                check(x, values, eps=4)


def test_elementwise_functions(device):
    for name in UFUNCS:
        ufunc = getattr(np, name)
        operands = ((V, V[::-1]) if name.startswith("bitwise") else (A, B))[: ufunc.nin]
        with case(name), quietly():
            result = getattr(xp, name)(*[put(x, device) for x in operands])
            assert (type(result), result.device) == (gr.Array, device)
            check(result, ufunc(*operands), eps=4)


def test_an_array_leads_to_the_namespace(device):
    x = gr.zeros(2, device=device)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is xp
    assert gr.Array.__array_namespace__(x) is gr.array_api is xp
    with pytest.raises(ValueError, match="must be one of"):
        x.__array_namespace__(api_version="2020.01")
    for name in ("linalg", "fft"):
        with pytest.raises(AttributeError, match=f"no {name} extension"):
            getattr(xp, name)


def test_a_first_call_does_not_load_masked_arrays():
    script("""
        before = "numpy.ma" in sys.modules
        assert gr.sum(lambda v: (v > 40) & (v < 100), np.arange(200, dtype="u1")) == 59
        assert ("numpy.ma" in sys.modules) == before
    """)


def test_the_namespace_loads_when_it_is_asked_for():
    script("""
        assert "gpured.array_api" not in sys.modules and "array_api" in dir(gr)
        for late in ("_reduce.nested", "_reduce.streaming", "_api.ranks", "_api.keyed", "testing"):
            assert f"gpured.{late}" not in sys.modules  # Nor should these slow the import.
        assert np.median(gr.asarray([1, 2, 9])) == 2 and "gpured._numpy" not in sys.modules
        assert set(gr.__all__) <= set(dir(gr)) and all(hasattr(gr, name) for name in gr.__all__)
        assert gr.array_api.__array_api_version__ == "2025.12"
    """)


@pytest.mark.parametrize("module, name", [(gr, "where"), (gr, "exp"), (xp, "nanmean")])
def test_a_missing_function_points_to_numpy(module, name):
    with pytest.raises(AttributeError, match=f"use NumPy's, np.{name}"):
        getattr(module, name)
    with pytest.raises(AttributeError, match=r"has no attribute 'nothing'$"):
        _ = module.nothing


def test_where_new_arrays_go(device, monkeypatch):
    monkeypatch.setenv("GPURED_DEVICE", device)
    assert xp.__array_namespace_info__().default_device() == device
    made = [xp.asarray(1.5), xp.asarray([[True]]), xp.arange(3), xp.arange(0), xp.eye(2)]
    made += [xp.linspace(0, 1, 3), xp.zeros(1), xp.asarray([xp.asarray(1), xp.asarray(2)])]
    assert {x.device for x in made} == {device}
    assert xp.asarray(A).device == xp.zeros_like(made[0], device="cpu").device == "cpu"


def test_moving_between_devices(device):
    x = put(A, "cpu").T
    moves = x.to_device(device), xp.asarray(x, device=device), xp.astype(x, x.dtype, device=device)
    for moved in moves:
        assert moved.device == device
        check(moved.to_device("cpu"), A.T)
        assert moved.to_device(device) is moved
    with pytest.raises(ValueError, match="stream must be None"):
        x.to_device(device, stream=1)
    with pytest.raises(ValueError, match="device must be"):
        x.to_device("tpu")


def test_copies(device):
    x = put(A, device)
    copies = xp.asarray(x, copy=True), xp.astype(x, x.dtype), xp.reshape(x, (3, 4), copy=True)
    for copy in copies:
        copy[...] = 0
    check(x, A)
    assert xp.astype(x, x.dtype, copy=False) is x
    xp.reshape(x, (12,), copy=False)[0] = 9
    assert x[0, 0] == 9
    with pytest.raises(ValueError, match="copy"):
        xp.reshape(x.mT, (12,), copy=False)
    with pytest.raises(ValueError, match="2-d"):
        _ = x[0].mT


def test_a_descending_sort_is_stable(device):
    a = np.array([[1, 0.0, 3, -0.0, 1, np.nan], [2, 2, 2, 5, 5, -1]])
    order = np.array([[5, 2, 0, 4, 1, 3], [3, 4, 0, 1, 2, 5]])
    check(xp.argsort(put(a, device), descending=True), order)
    check(xp.argsort(put(a.T, device), axis=0, descending=True), order.T)
    values, expected = xp.sort(put(a, device), descending=True), np.take_along_axis(a, order, 1)
    check(values, expected)
    check(xp.signbit(values), np.signbit(expected))
    check(xp.argsort(put(np.uint8([0, 255, 0]), device), descending=True), [1, 0, 2])


def test_clip_keeps_the_dtype(device):
    a = A.astype("f4")
    check(xp.clip(put(a, device), min=put(B, device)), np.maximum(a, B), "f4")
    check(xp.clip(put(a, device)), a)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_expm1_of_special_complex_numbers(device, dtype):
    inf, nan = np.inf, np.nan
    given = [(-0.0, 0), (inf, 0), (nan, 0), (-inf, inf), (-inf, nan), (inf, inf), (1, inf)]
    wanted = [(0, 0), (inf, 0), (nan, 0), (-1, 0), (-1, 0), (inf, nan), (nan, nan)]
    z, expected = (np.array([complex(*parts) for parts in v], dtype) for v in (given, wanted))
    result = xp.expm1(put(z, device))
    check(result, expected)
    assert not xp.signbit(result.real[0])


def test_describing_dtypes(device):
    z = gr.zeros(1, xp.complex64, device=device)
    assert xp.finfo(z) == xp.finfo(xp.float32)
    assert xp.finfo(z) == (32, 2.0**-23, (2 - 2.0**-23) * 2**127, -xp.finfo(z).max, 2.0**-126, "f4")
    assert {type(limit) for limit in xp.finfo(z)[1:5]} == {float}
    assert xp.finfo(BFLOAT16).eps == 2.0**-7
    assert xp.iinfo(gr.zeros(1, xp.int8, device=device)).min == -128
    assert xp.can_cast(z, xp.complex128) and not xp.can_cast(xp.int64, xp.int32)
    assert xp.result_type(z, xp.float64) == xp.complex128 and xp.result_type(z, 1.0) == z.dtype
    assert xp.broadcast_shapes((2, 1), (3,)) == (2, 3)
    floats = [dtype.name for dtype in DTYPES if xp.isdtype(dtype, ("real floating", xp.int8))]
    assert floats == ["int8", "float16", "bfloat16", "float32", "float64"]
    assert xp.float64 not in [None]


def test_the_info(device):
    info = xp.__array_namespace_info__()
    assert info.devices() == tuple(gr.devices())
    assert len(info.dtypes(device=device)) == 13
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    made = [xp.asarray(1.0), xp.asarray(1j), xp.asarray(1), xp.argmax(xp.ones(1, device=device))]
    assert list(info.default_dtypes(device=device).values()) == [x.dtype for x in made]
    most = info.capabilities()["max dimensions"]
    assert xp.zeros((1,) * most, device=device).ndim == most
    with pytest.raises(ValueError):
        xp.zeros((1,) * (most + 1), device=device)
    with pytest.raises(ValueError, match="device must be"):
        info.dtypes(device="tpu")


def test_xarray_still_indexes_as_numpy_does(device):
    xr = pytest.importorskip("xarray")
    ours, theirs = (xr.DataArray(x, dims=("i", "j")) for x in (put(A, device), A.copy()))
    points = {"i": xr.DataArray([0, 2], dims="p"), "j": xr.DataArray([1, 3], dims="p")}
    check(ours.isel(points).data, A[[0, 2], [1, 3]])
    for x in (ours, theirs):
        x[[0, 1], [0, 2]] = 9
    check(ours.data, theirs.data)
    for result in (ours.where(ours > 0, 0.5), ours.real, ours.variable.imag, xr.ufuncs.exp(ours)):
        assert (type(result.data), result.data.device) == (gr.Array, device)

"""cumsum and its kin, and ufunc.accumulate, against NumPy's."""

import numpy as np
import pytest
from running import scan_paths
from support import BFLOAT16, DTYPES, case, check, layouts, put, quietly, sample, widen

import gpured as gr

CLASSIC = ["cumsum", "cumprod", "nancumsum", "nancumprod"]
BINARY = sorted(name for name in gr.functions if getattr(getattr(np, name, None), "nin", None) == 2)


def factors(dtype, shape):
    """Values whose running sums and products are exact in any order."""
    a = sample(dtype, shape)
    if a.dtype.kind in "biu":
        return a
    signs = np.where(widen(a).real < 0, -1, 1)
    return (signs * 1j ** (a.imag < 0) if a.dtype.kind == "c" else signs).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a = factors(dtype, (3, 37))
    if a.dtype.kind not in "biu":
        a[1, 20] = np.nan
    x = put(a, device)
    for name in CLASSIC:
        result_dtype = dtype if dtype == BFLOAT16 else np.cumsum(a).dtype
        for axis in (None, 0, -1):
            with case(name, axis):
                check(getattr(gr, name)(x, axis), getattr(np, name)(widen(a), axis), result_dtype)


def test_every_layout_of_input_and_out(device):
    a = sample("i4", (5, 7, 9))
    for (name, view), out in zip(layouts(a).items(), reversed(layouts(a).values()), strict=True):
        for axis in (None, 0, 1, 2):
            with case(name, axis):
                check(gr.cumsum(put(view, device), axis), a.cumsum(axis))
                if axis is not None:
                    given = put(out, device)
                    assert gr.cumsum(put(view, device), axis, out=given) is given
                    check(given, a.cumsum(axis, np.int32))


@pytest.mark.parametrize("name", BINARY)
def test_accumulate_by_every_ufunc(device, name):
    ufunc = getattr(np, name)
    for dtype in ("?", "i1", "u8", "f8", "c16"):
        a = (np.array([[3, 1, 2, 1, 1], [2, 2, 1, 3, 1]]) * 1.25).astype(dtype)
        for axis in (0, 1):
            with case(dtype, axis), quietly():
                try:
                    expected = ufunc.accumulate(a, axis)
                except TypeError:
                    with pytest.raises(TypeError):
                        ufunc.accumulate(put(a, device), axis)
                else:
                    check(ufunc.accumulate(put(a, device), axis), expected, eps=64)


def test_an_op_that_is_not_associative_goes_in_order(device):
    for shape, axis in [((700,), 0), ((70, 40), 0), ((40, 70), 1)]:
        a = np.random.default_rng(0).normal(size=shape).astype("f4")
        for path in scan_paths(device):
            with case(shape, path):
                check(np.subtract.accumulate(put(a, device), axis), np.subtract.accumulate(a, axis))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_running_powers_wrap_and_pass_through_zero_and_one(device, dtype):
    a = np.random.default_rng(0).integers(1, 8, (40, 70)).astype(dtype)
    a[:, 0], a[::3, 50] = np.arange(-20, 20), 0
    a[:, 1], a[:, 2] = np.arange(40) * 3, np.iinfo(dtype).max
    check(np.power.accumulate(put(a, device), 1), np.power.accumulate(a, 1))
    check(np.power.accumulate(put(a, device), 1, dtype), np.power.accumulate(a, 1, dtype))


def test_only_the_first_element_of_an_integer_power_may_be_negative(device):
    a = np.array([[-2, 3, 1], [-3, 2, 3]])
    check(np.power.accumulate(put(a, device), 1), np.power.accumulate(a, 1))
    check(np.power.accumulate(put(a.T, device), 0, "i1"), np.power.accumulate(a.T, 0, "i1"))
    check(np.power.accumulate(put(a[:0], device)), a[:0])
    with pytest.raises(ValueError, match="negative integer powers"):
        np.power.accumulate(put(a, device), 0)


def test_numpys_spellings_stay_on_the_device(device):
    a = sample("f4", (4, 5))
    x = put(a, device)
    spellings = [
        lambda v: np.cumsum(v, 1),
        lambda v: np.nancumprod(v[:2], axis=0),
        lambda v: v.cumsum(),
        lambda v: v[:2].cumprod(0, "f8"),
        lambda v: np.maximum.accumulate(v, axis=(1,)),
        lambda v: np.add.accumulate(v[0], None),
    ]
    for spelling in spellings:
        assert spelling(x).device == x.device
        check(spelling(x), spelling(a))
    check(np.cumsum(gr.lazy(x) * 2, axis=0), np.cumsum(a * 2, axis=0))
    check(gr.cumsum(np.square, x, dims=1), np.cumsum(a * a, axis=1))
    check(gr.cumsum(lambda p, q: p * q, x, x[0], dim=0), np.cumsum(a * a[0], axis=0))
    check(gr.cumsum(gr.counting(5, device=device)), np.arange(5).cumsum())


def test_each_name_of_a_binary_op_ends_on_its_reduction(device):
    x = put(np.array([6, 3, 7, 2]), device)
    for op in "+ * & | ^ sum prod min max amin amax nanmin nanmax any all".split():
        with case(op):
            check(gr.scan(op, x)[-1], gr.asnumpy(gr.reduce(op, x)))
    check(gr.scan("logsumexp", x)[-1], gr.asnumpy(gr.logsumexp(x)), eps=4)


def test_include_initial(device):
    a = sample("i2", (3, 4))
    for axis in (0, 1):
        padding = [(int(axis == d), 0) for d in (0, 1)]
        sums = gr.cumulative_sum(put(a, device), axis=axis, include_initial=True)
        check(sums, np.pad(a.cumsum(axis), padding))
        out = gr.zeros(sums.shape, "f8", device=device)
        gr.cumulative_prod(put(a // 999, device), axis=axis, include_initial=True, out=out)
        check(out, np.pad((a // 999).cumprod(axis), padding, constant_values=1), "f8")


def test_scalars_and_empty_arrays(device):
    check(gr.cumsum(put(np.float32(3), device)), np.float32([3]))
    check(gr.cumprod(put(np.int8(3), device), axis=-1), np.int64([3]))
    x = gr.zeros((4, 0), "i1", device=device)
    for axis in (None, 0, 1):
        check(gr.cumsum(x, axis), np.zeros((4, 0), "i1").cumsum(axis))
    check(gr.cumulative_prod(x, axis=1, include_initial=True), np.ones((4, 1), "i8"))


def test_dtype_casts_each_element_first(device):
    a = np.array([0.6, 0.6, 100.6, 100.6])
    for dtype in ("i8", "i1", "?", "f4"):
        check(gr.cumsum(put(a, device), dtype=dtype), a.cumsum(dtype=dtype), eps=1)
    out = gr.empty(4, "i8", device=device)
    check(gr.cumsum(put(a, device), out=out), np.cumsum(a, out=np.empty(4, "i8")))


def test_an_out_that_overlaps_the_input_is_as_if_buffered(device):
    a = sample("i8", 900)
    pairs = [np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[::-1, :], np.s_[::2, :450]]
    for path in scan_paths(device):
        for source, destination in pairs:
            with case(path, source, destination):
                x, expected = put(a.copy(), device), a.copy()
                expected[destination] = a[source].cumsum()
                gr.cumsum(x[source], out=x[destination])
                check(x, expected)
    x = put(a.reshape(30, 30).copy(), device)
    check(gr.cumsum(x.T, axis=1, out=x), a.reshape(30, 30).T.cumsum(1))
    x = put(a.reshape(30, 30).copy(), device)
    check(gr.cumsum(np.add, x, x[0], axis=0, out=x), (a.reshape(30, 30) + a[:30]).cumsum(0))


def test_bytes_in_any_order_or_alignment():
    a = sample("f8", 50)
    unaligned = np.frombuffer(b"-" + a.tobytes(), "f8", offset=1)
    for given in (a.astype(">f8"), unaligned, a.tolist()):
        check(gr.cumsum(given), a.cumsum())
    out = np.empty(50, ">f8")
    np.testing.assert_array_equal(gr.cumsum(a, out=out), a.cumsum())
    truths = np.array([0, 2, 255, 0], "u1").view(bool)
    check(gr.cumsum(truths), np.array([0, 1, 2, 2]))
    assert gr.scan("logical_xor", truths).view("u1").tolist() == [0, 1, 0, 0]


def test_subclasses_and_other_dtypes_get_what_numpy_gives():
    masked = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    assert gr.cumsum(masked).tolist() == [1, None, 4]
    durations = np.array([1, 2], "m8[s]")
    np.testing.assert_array_equal(gr.cumsum(durations), durations.cumsum())
    with pytest.raises(TypeError, match="mask"):
        gr.scan("add", masked)


REFUSALS = [
    (lambda x: gr.cumsum(x, axis=2), np.exceptions.AxisError, "out of bounds"),
    (lambda x: gr.cumsum(x, axis=(0, 1)), TypeError, "must be an integer"),
    (lambda x: gr.cumsum(x, out=x), ValueError, r"the result has \(6,\)"),
    (lambda x: gr.cumsum(lambda v: (v, v), x), ValueError, "mapscan"),
    (lambda x: gr.cumulative_sum(x), ValueError, "axis"),
    (lambda x: np.add.accumulate(x, axis=None), ValueError, "multiple axes"),
    (lambda x: np.add.accumulate(x[0, 0, ...]), TypeError, "scalar"),
    (lambda x: gr.scan("mean", x), ValueError, "not a binary function"),
    (lambda x: gr.scan("subtract", x), ValueError, "not an associative"),
    (lambda x: gr.scan(("min", "max"), x), TypeError, "one op"),
    (lambda x: gr.mapscan(lambda v: (v, v), "add", x), ValueError, "custom op on tuples"),
    (lambda x: gr.scan("add", x, offsets=[0, 1]), ValueError, "from 0 to 2, not 0 to 1"),
    (lambda x: gr.scan("add", x, offsets=[1, 2]), ValueError, "must cover"),
    (lambda x: gr.scan("add", x, offsets=[0, 3, 2]), ValueError, r"offsets\[2\] is 2, after 3"),
    (lambda x: gr.scan("add", x, offsets=[0.0, 2.0]), TypeError, "must be integers"),
    (lambda x: gr.scan("add", x, offsets=[]), ValueError, "not empty"),
    (lambda x: gr.cumsum(lambda v: v**-v, x, axis=0, out=x), ValueError, "negative integer"),
    (lambda x: gr.scan(lambda p, q: p**-q, x, out=x), ValueError, "negative integer"),
]


def test_bad_input_is_refused_and_changes_nothing(device):
    a = np.arange(6).reshape(2, 3)
    x = put(a.copy(), device)
    for call, error, message in REFUSALS:
        with case(message), pytest.raises(error, match=message):
            call(x)
        check(x, a)

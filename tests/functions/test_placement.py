"""Where NumPy's functions run, when they wait, what stays lazy, and what is refused."""

import numpy as np
import pytest
from scripted import DATA, HOST
from support import case, check, put, sample

import gpured as gr
from gpured import _core


def test_most_functions_never_wait(gpu, monkeypatch):
    names = HOST | {name: put(a, gpu) for name, a in DATA.items()}

    def on_the_host_only(method):
        return lambda x: method(x) if x.device == "cpu" else pytest.fail("it waited")

    for name in ("item", "__bool__", "__int__", "__index__", "__float__"):
        monkeypatch.setattr(gr.Array, name, on_the_host_only(getattr(gr.Array, name)))
    lines = """
        np.block([[m, h]]), np.roll(t, 1), np.tile(v, 2)
        np.repeat(m, 2), np.delete(v, 1), np.insert(v, 1, s)
        np.pad(m, 2, "reflect"), np.pad(m, 1, "median"), np.pad(m, 1, "linear_ramp"), np.triu(m)
        np.gradient(v, grid), np.interp(m, grid, v), np.unwrap(v)
        np.convolve(v, w), np.trapezoid(m)
        np.select([b], [m]), np.choose(i, w, mode="wrap")
        np.putmask(m, b, w), np.fill_diagonal(m, s)
        np.linspace(s, v), np.meshgrid(v, w), np.polyval(w, m), np.cross(t, t), np.packbits(b)
    """
    for line in lines.strip().splitlines():
        with case(line):
            _core.without_downloads(eval, line.strip(), names)


def test_an_array_on_the_cpu_follows_one_on_a_gpu(gpu):
    a, grid = sample("f8", (3, 3)), np.arange(3.0)
    for call in (
        lambda x, y: np.concatenate([x, y]),
        lambda x, y: np.interp(x, grid, y[0]),
        lambda x, y: np.gradient(x, np.cumsum(abs(y[0]) + 1), axis=0),
        lambda x, y: np.convolve(x[0], y[0]),
        lambda x, y: np.select([x > 0], [y]),
        lambda x, y: np.insert(x, [0, 1], y[:2], 0),
        lambda x, y: np.delete(x, y[0] > 0, 0),
        lambda x, y: np.meshgrid(x, y)[0],
    ):
        result = call(put(a, "cpu"), put(a, gpu))
        assert result.device == gpu
        check(result, call(a, a), eps=8, scale=1)


def test_joining_into_an_input(device):
    x = put(np.arange(7), device)
    assert np.concatenate([x[4:], x[:4]], out=x) is x
    assert x.tolist() == [4, 5, 6, 0, 1, 2, 3]


def test_repeats_that_overflow(device):
    """They wrap around to a total of 2."""
    with pytest.raises(ValueError, match="add up"):
        np.repeat(gr.ones(3, device=device), [2**63 - 1, 2**63 - 1, 4])


def test_elementwise_functions_are_traced(device):
    a = DATA["odd"]

    def f(v):
        return np.select(
            [np.isneginf(v), v > 1], [7, np.frexp(v)[1]], np.polyval([2, 1], np.nan_to_num(v))
        )

    with np.errstate(all="ignore"):
        expected = f(a)
    x = put(a, device)
    assert type(f(gr.lazy(x))) is gr.Expr
    check(f(gr.lazy(x)).compute(), expected)
    check(gr.sum(f, x), expected.sum(), eps=2)


def test_an_expr_takes_views_lazily():
    a, b = sample("f4", (3, 1, 4)), sample("f4", 4)

    def view(x):
        return np.expand_dims(np.flip(np.moveaxis(np.squeeze(x), 0, 1), 0), -1)

    assert type(view(gr.lazy(a) + b)) is gr.Expr
    check(view(gr.lazy(a) + b).compute(), view(a + b))


def test_a_refusal_says_what_to_do():
    x = gr.ones((2, 2), device="cpu")
    for call, advice in (
        (lambda: np.linalg.svd(x), r"decompositions.*gr.to_device\(np.linalg.svd\(gr.asnumpy"),
        (lambda: np.roots(x[0]), "solvers"),
        (lambda: np.polyfit(x[0], x[1], 0, cov=True), "only coefficients"),
        (lambda: np.fft.rfft(x), "no np.fft.rfft.*Fourier"),
        (lambda: np.i0(x), "no np.i0.*gr.asnumpy"),
        (lambda: np.pad(gr.lazy(x), 1), r"call compute\(\)"),
        (lambda: gr.sum(lambda v: np.roll(v, 1), x), "cannot be traced"),
    ):
        with case(advice), pytest.raises(TypeError, match=advice):
            call()
    with pytest.raises(AttributeError, match=r"np\.random, and upload"):
        gr.random  # noqa: B018


def test_a_fit_is_accurate_or_refused(device):
    years = np.arange(1950.0, 2020)  # Their powers are nearly parallel.
    y = np.polyval([2e-4, -0.03, 1, 5], years - 1980)
    fitted = gr.asnumpy(np.polyfit(years, put(y, device), 3))
    check(np.polyval(fitted, years), y, eps=2**24, scale=1)
    for x in ([1.0, 2.0, 1.0], [0.0, 0.0, 0.0], [1.0, 2.0, np.nan]):
        with case(x), pytest.raises(np.linalg.LinAlgError, match="degree 2"):
            np.polyfit(put(x, device), [1, 2, 3], 2)


def test_saving(device, tmp_path):
    a = sample("f4", (3, 4))
    np.savez(tmp_path / "a.npz", first=put(a, device).T)
    with np.load(tmp_path / "a.npz") as saved:
        check(saved["first"], a.T)


def test_numpy_warns_where_it_downloads_unasked(gpu):
    x = put(np.arange(3.0), gpu)
    for call in (lambda: np.r_[0, x], lambda: np.vectorize(abs)(x)):
        with pytest.warns(UserWarning, match="NumPy copies an Array") as caught:
            assert type(call()) is np.ndarray
        assert caught[0].filename == __file__
    with np.testing.assert_no_warnings():
        np.testing.assert_array_equal(np.asarray(x), np.arange(3.0))

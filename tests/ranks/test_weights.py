"""Weighted quantiles, of whole slices and by a search."""

import numpy as np
import pytest
from hard_data import hard
from ranked import REALS, shrink_pieces
from support import EMULATED, case, check, put, quietly, sample, widen

import gpured as gr

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")
CDF = {"method": "inverted_cdf"}
Q = [0, 0.5, 1]


@pytest.fixture(params=["sorted", "searched"], autouse=True)
def way(request, monkeypatch):
    if request.param == "searched":
        shrink_pieces(monkeypatch, 1024)


def counts(shape):
    return np.random.default_rng(3).integers(0, 4, shape)


@pytest.mark.parametrize("dtype", REALS[::4] if EMULATED else REALS, ids=str)
def test_whole_weights_repeat_their_values(device, dtype):
    a, weights = hard("special", dtype, 41), counts(41)
    with quietly():
        expected = np.nanquantile(np.repeat(widen(a), weights), Q, **CDF)
    check(gr.nanquantile(put(a, device), Q, weights=put(weights, device), **CDF), expected, dtype)


def test_axes_and_shapes_of_weights(device):
    a = sample("f2", (3, 2, 15))
    weights = np.random.default_rng(0).random(a.shape)
    for axis, w in ((2, weights), ((2, 0), weights[:, 0].T), (0, weights[:, 0, 0])):
        with case(axis):
            result = gr.percentile(put(a, device), [30, 80], axis, weights=w, keepdims=True, **CDF)
            check(result, np.percentile(a, [30, 80], axis, weights=w, keepdims=True, **CDF))


def test_nans_and_maps(device):
    a, weights = sample("f2", (3, 40)), counts((3, 40))
    a[0, 1], a[1] = np.nan, np.nan
    for name in ("quantile", "nanquantile"):
        with quietly():
            expected = getattr(np, name)(-a, 0.5, 1, weights=weights, **CDF)
        ours = getattr(gr, name)
        check(ours(np.negative, put(a, device), q=0.5, axis=1, weights=weights, **CDF), expected)


def test_shares_are_rounded_as_q_is(device):
    x = put(np.arange(50, dtype="i1"), device)
    check(gr.quantile(x, np.float32(0.4), weights=np.ones(50), **CDF), np.int8(19))


def test_bad_weights(device):
    x, ones = put(np.arange(40, dtype="i1"), device), np.ones(40)
    for bad, words in ((-1, "non-negative"), (np.nan, "NaN, inf"), (np.inf, "NaN, inf")):
        with pytest.raises(ValueError, match=words):
            gr.quantile(x, 0.5, weights=np.append(ones[1:], bad), **CDF)
    with pytest.raises(ValueError, match="all zero"):
        gr.quantile(x, 0.5, weights=0 * ones, **CDF)
    with pytest.raises(ValueError, match="Only method"):
        gr.quantile(x, 0.5, weights=ones)
    with pytest.raises(TypeError, match="Axis must be specified"):
        gr.quantile(x, 0.5, weights=ones[1:], **CDF)
    with pytest.raises(ValueError, match="Shape of weights"):
        gr.quantile(x, 0.5, 0, weights=ones[1:], **CDF)

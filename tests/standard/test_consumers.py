"""Libraries that are written against the array API standard."""

import os
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from fresh import python
from support import check, put, sample

import gpured as gr


def test_scipy_scikit_learn_and_einops(device):
    for package in ("einops", "sklearn"):
        pytest.importorskip(package)
    script = Path(__file__).with_name("consumers.py")
    python(str(script), device, SCIPY_ARRAY_API="1", PYTHONPATH=os.pathsep.join(sys.path))


def test_a_download_by_scipy_or_scikit_learn_is_not_silent(device):
    stats, preprocessing = map(pytest.importorskip, ("scipy.stats", "sklearn.preprocessing"))
    a = np.array([[1.0], [2.0], [6.0]])
    for function, hint in (
        (lambda x: stats.expectile(x, 0.3), "^scipy copies .*SCIPY_ARRAY_API=1"),
        (preprocessing.scale, "^sklearn copies .*array_api_dispatch"),
    ):
        with warnings.catch_warnings(record=True, action="always") as caught:
            check(function(put(a, device)), function(a))
        assert bool(caught) == (device != "cpu")
        assert all(re.match(hint, str(w.message)) and w.filename == __file__ for w in caught)
    with warnings.catch_warnings(action="error"):
        check(np.asarray(put(a, device)), a)


def test_einops_needs_no_switch(device):
    einops = pytest.importorskip("einops")
    a = sample("f4", (6, 4))
    for call in (
        lambda x: einops.reduce(x, "(a b) c -> c a", "mean", b=2),
        lambda x: einops.reduce(x, "a c -> ", "max"),
        lambda x: einops.rearrange([x, x], "k a c -> c (a k)"),
        lambda x: einops.repeat(x, "a c -> a k (c 2)", k=3),
        lambda x: einops.einsum(x, x, "a c, b c -> a b"),
        lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a *"), "a *")[1],
    ):
        result = call(put(a, device))
        assert (type(result), result.device) == (gr.Array, device)
        check(result, call(a))

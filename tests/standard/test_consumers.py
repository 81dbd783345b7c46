"""Libraries that are written against the array API standard."""

import os
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from fresh import python
from support import check, put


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

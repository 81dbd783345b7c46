"""Libraries that are written against the array API standard."""

import os
import sys
from pathlib import Path

import pytest
from fresh import python


def test_scipy_scikit_learn_and_einops(device):
    for package in ("einops", "sklearn"):
        pytest.importorskip(package)
    script = Path(__file__).with_name("consumers.py")
    python(str(script), device, SCIPY_ARRAY_API="1", PYTHONPATH=os.pathsep.join(sys.path))

"""The NumPy scripts in examples/ run on each device, and compute what they do without gpured."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

import gpured as gr

SCRIPTS = sorted((Path(__file__).parents[2] / "examples" / "scripts").glob("*.py"))

# np.r_ offers other arrays no protocol, and so downloads them as np.array does.
DOWNLOADED = {"learning_metrics": ("tpr", "fpr", "auc")}


def variables(script, to_device, monkeypatch):
    monkeypatch.setattr(gr, "to_device", to_device)
    return runpy.run_path(str(script))


class Placed(np.ndarray):
    """Marks what NumPy computes from the inputs, which gpured must leave on their device."""

    def __array_function__(self, *call):
        result = super().__array_function__(*call)
        return result.view(Placed) if type(result) is np.ndarray else result


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_computes_what_numpy_does(script, device, monkeypatch):
    found = variables(script, functools.partial(gr.to_device, device=device), monkeypatch)
    expected = variables(script, np.asarray, monkeypatch)
    marked = variables(script, lambda a: a.view(Placed), monkeypatch)
    numbers = {k: v for k, v in expected.items() if isinstance(v, np.ndarray | np.generic)}
    assert any(isinstance(marked[name], Placed) for name in numbers)
    is_single = any(value.dtype == np.float32 for value in numbers.values())
    for name, value in numbers.items():
        if isinstance(marked[name], Placed) and name not in DOWNLOADED.get(script.stem, ()):
            assert found[name].device == device, name
        got, tolerance = np.asarray(found[name]), 2e-5 if is_single else 1e-10
        if value.dtype.kind in "fc":
            scale = np.max(abs(value), where=np.isfinite(value), initial=1)
            np.testing.assert_allclose(got, value, 0, tolerance * scale, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, value, err_msg=name, strict=True)

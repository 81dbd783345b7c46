"""The notebook in examples/ runs on each device, and its results are NumPy's."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import gpured as gr

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


@pytest.fixture
def plt():
    pytest.importorskip("sklearn")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_tour(device, plt, monkeypatch):
    monkeypatch.setenv("GPURED_DEVICE", device)
    names = {}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), f"cell {cell['id']}", "exec"), names)
    assert names["x"].device == names["photo"].device == device
    assert len(plt.get_fignums()) == 5

    x, labels = names["digits"].data, names["digits"].target
    photo = gr.asnumpy(names["photo"])
    means = np.array([x[labels == digit].mean(axis=0) for digit in range(10)])
    guess = ((x[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    brightness = photo.mean(axis=(1, 2))
    rows, points = gr.asnumpy(names["grid"]).astype(float), gr.asnumpy(names["points"])
    squares = ((rows[:, :, None] - points) ** 2).sum(axis=-1)
    density = np.exp(-squares / 8).mean(axis=-1)
    np.testing.assert_allclose(gr.asnumpy(names["density"]), density, rtol=1e-4)
    expected = {
        "nearest": labels[squares.argmin(axis=-1)],
        "energy": (x**2).sum(axis=1),
        "distance": ((x - x[0]) ** 2).sum(axis=1),
        "means": means,
        "accuracy": (guess == labels).mean(),
        "low": photo.min(axis=(1, 2)),
        "high": photo.max(axis=(1, 2)),
        "mean": brightness,
        "heights": [len(list(run)) for _, run in itertools.groupby(brightness > 128)],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(gr.asnumpy(names[name]), values, rtol=1e-6, err_msg=name)

    totals = {name: gr.asnumpy(total) for name, total in names["totals"].items()}
    exact = photo.sum(axis=(0, 1))
    np.testing.assert_array_equal(totals["exact"], exact)
    np.testing.assert_array_equal(totals["gr.fsum"], exact.astype(np.float32))
    np.testing.assert_allclose(totals["gr.sum"], exact, rtol=1e-6)

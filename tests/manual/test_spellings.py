"""The page that maps other libraries' spellings to ours."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpured as gr

PAGE = Path(__file__).parents[2] / "docs" / "spellings.md"
ROWS = [line.split(" | ") for line in PAGE.read_text().splitlines() if re.match(r"\| .*`", line)]
NAMES = {
    "np": np,
    "gr": gr,
    "x": np.arange(12.0).reshape(3, 4) % 5,
    "y": np.ones((3, 4)),
    "v": np.array([3.0, -1.0, 4.0, 1.0]),
    "labels": np.array([0, 0, 2, 1]),
    "offsets": np.array([0, 1, 4]),
    "n": 3,
}
NAMES["d"] = ((gr.lazy(NAMES["x"])[:, None] - NAMES["y"]) ** 2).sum(-1)


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_every_spelling_of_ours_runs():
    spellings = [code for _, ours in ROWS for code in code_in(ours)]
    assert len(spellings) > 30
    for code in spellings:
        assert eval(code, NAMES) is not None, code


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_our_spellings_give_what_theirs_do(library):
    module = pytest.importorskip(library)
    section = PAGE.read_text().split("## ")[1 if library == "numpy" else 2]
    arrays = {k: module.asarray(v) for k, v in NAMES.items() if isinstance(v, np.ndarray)}
    names = {**NAMES, **arrays, library: module}
    if library == "torch":
        names["v"] = names["v"].float()  # As torch.zeros is.
    rows = [row for row in ROWS if " | ".join(row) in section and "`cp." not in row[0]]
    assert len(rows) > 6
    for row in rows:
        theirs, ours = (eval(code_in(cell)[0], names) for cell in row)
        pairs = zip(theirs, ours, strict=True) if isinstance(ours, tuple) else [(theirs, ours)]
        for expected, result in pairs:
            np.testing.assert_allclose(result, expected, rtol=1e-6, strict=True, err_msg=row[0])

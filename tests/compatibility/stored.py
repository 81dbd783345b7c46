"""The objects in fixtures/, each with the NumPy values that it stands for.

`python tests/compatibility/stored.py NAME` stores them, and the public interface, as this checkout
writes them. Run it once for each release, and never over an older release's folder.
"""

import inspect
import json
import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import gpured as gr

FIXTURES = Path(__file__).with_name("fixtures")
GRID = np.arange(24.0).reshape(4, 6) / 4 - 2
BATCHES = np.array([[3, -1], [1, 5], [4, 2], [-2, 2], [6, -3], [1, 1]]) * 0.5


def arrays():
    x = gr.asarray(GRID)
    cases = {
        "dense": (x, GRID),
        "view": (x.T[::-2, 1:], GRID.T[::-2, 1:]),
        "broadcast": (gr.broadcast_to(x[0], (3, 6)), np.broadcast_to(GRID[0], (3, 6))),
        "0-d": (x[1, 2], GRID[1, 2, ...]),
        "empty": (x[:0], GRID[:0]),
    }
    for dtype in ("?", "i1", "u8", "f2", ml_dtypes.bfloat16, "c8"):
        values = np.arange(5).astype(dtype)
        cases[values.dtype.name] = (gr.asarray(values), values)
    return cases


def exprs():
    x, row, n = gr.lazy(GRID), GRID[0], np.arange(12)
    on_cpu = {"device": "cpu"}
    deep = x
    for _ in range(600):
        deep = deep + 1
    swapped = GRID.astype(">f4")
    return {
        "load": (x, GRID),
        "arithmetic": (np.sqrt(abs(x - row)) * 3 + x * x, np.sqrt(abs(GRID - row)) * 3 + GRID**2),
        "select and cast": (
            np.where(x > 0, x, -1).astype("i2"),
            np.where(GRID > 0, GRID, -1).astype("i2"),
        ),
        "views": ((x + row).T[::-2, None, 1:], (GRID + row).T[::-2, None, 1:]),
        "differences": (x[1:] - x[:-1], np.diff(GRID, axis=0)),
        "of an Array": (gr.lazy(gr.asarray(GRID)[1:]) * row, GRID[1:] * row),
        "complex": (((x + 2j) * 1j).real, np.full(GRID.shape, -2.0)),
        "swapped bytes": (gr.lazy(swapped) / 4, GRID.astype("f4") / 4),
        "counter": (gr.counting(12, 5, 3, **on_cpu), 5 + 3 * n),
        "float counter": (gr.counting(12, 0.5, 0.25, "f4", **on_cpu), (0.5 + n / 4).astype("f4")),
        "viewed counter": (
            gr.counting(12, **on_cpu).reshape(3, 4).T[::-1, 1:],
            n.reshape(3, 4).T[::-1, 1:],
        ),
        "counter and array": ((gr.counting(6) * x)[2:], (n[:6] * GRID)[2:]),
        "constant": (gr.constant(7, (2, 3), "u1", **on_cpu), np.full((2, 3), 7, "u1")),
        "ignored operand": (x.imag, np.zeros_like(GRID)),
        "deep": (deep, GRID + 600),
    }


def dask_exprs():
    import dask.array as da

    x = gr.lazy(da.from_array(GRID, chunks=(3, 2)))
    return {
        "load": (x, GRID),
        "with NumPy and a counter": (x * GRID[0] + gr.counting(6), GRID * GRID[0] + np.arange(6)),
        "views": ((x - GRID[0]).T[1:, ::-1], (GRID - GRID[0]).T[1:, ::-1]),
    }


def accumulator_settings():
    """The arguments of each, and the dtype of its batches."""
    every = "sum prod min max ptp mean var std argmin argmax count count_nonzero any all fsum"
    skipping = "nansum nanprod nanmin nanmax nanmean nanvar nanstd nanargmin nanargmax"
    return {
        "statistics": ({"op": tuple(every.split()), "axis": 0}, "f8"),
        "narrow": ({"op": (*every.split(), "logsumexp", "vector_norm"), "axis": None}, "f4"),
        "without NaN": ({"op": tuple(skipping.split()), "axis": 0}, "f4"),
        "integers": ({"op": (*every.split(), "&", "|", "^"), "axis": 0}, "i2"),
        "complex": ({"op": ("sum", "prod", "max", "mean", "var", "fsum"), "axis": 0}, "c8"),
        "mapped": ({"op": "mean", "axis": (0, 1), "f": np.square}, "f8"),
        "custom": ({"op": np.hypot, "axis": 0}, "f8"),
    }


def accumulators():
    """Each has had the first four rows of BATCHES."""
    cases = {}
    for name, (settings, dtype) in accumulator_settings().items():
        total = gr.Accumulator(**settings)
        for batch in np.split(BATCHES[:4].astype(dtype), 2):
            total.update(batch)
        cases[name] = (total, None)
    return cases


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def interface():
    """Every public name, with its parameters if it is a function that shows them."""
    public = {name: getattr(gr, name) for name in gr.__all__}
    public |= {f"testing.{name}": getattr(gr.testing, name) for name in gr.testing.__all__}
    public |= {f"functions[{name}]": None for name in gr.functions}
    inherited = set(dir(object)) - {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}
    inherited |= {"__module__", "__slots__", "__dict__", "__weakref__", "__annotations__"}
    for cls in (gr.Array, gr.Expr, gr.Accumulator):
        for name in set(dir(cls)) - inherited:
            if name.startswith("__") and callable(getattr(cls, name)):
                public[f"{cls.__name__}.{name}"] = None
            elif not name.startswith("_"):
                public[f"{cls.__name__}.{name}"] = getattr(cls, name)
    del public["Expr"]  # It is made by functions.
    return {"Expr": None} | {name: _parameters(public[name]) for name in sorted(public)}


if __name__ == "__main__":
    folder = FIXTURES / sys.argv[1]
    folder.mkdir(parents=True)
    for cases in (arrays, exprs, dask_exprs, accumulators):
        stored = {name: pickle.dumps(thing) for name, (thing, _) in cases().items()}
        (folder / f"{cases.__name__}.pickle").write_bytes(pickle.dumps(stored))
    rows = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in interface().items())
    (folder / "interface.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")

"""The manual's table of NumPy's functions is the registry's. Run this file to rewrite the table."""

import re
from pathlib import Path

import numpy as np

import gpured as gr
from gpured._api.numpy_registry import entries

PAGE = Path(__file__).parents[2] / "docs" / "numpy-functions.md"
TABLE = re.compile(r"(?<=\| Topic \| Functions \|\n\|---\|---\|\n)(\|.*\n)*")

# Each row, and the modules that define its functions.
TOPICS = {
    "Reductions, scans, sorts and counts": "gpured",
    "[Products](products.md)": "products einsum norms covariance",
    "[Indexing](indexing.md)": "indexing positions",
    "Elementwise": "numpy_protocols elementwise",
    "Views": "views",
    "Joining, repeating and padding": "joining padding",
    "Creation": "creation",
    "Differences, interpolation, filters and fits": "calculus fitting",
    "Matrices": "matrices",
    "Sets and orders": "sets",
    "Bits": "bits",
    "Loops": "looping",
    "Descriptions": "describing",
    "Text and files, which download": "exporting",
}
ROW_OF = {module: row for row, modules in TOPICS.items() for module in modules.split()}
PREFIXES = {
    "": np,
    "linalg.": np.linalg,
    "fft.": np.fft,
    "lib.stride_tricks.": np.lib.stride_tricks,
}


def name_of(function):
    name = function.__name__
    return next(
        p + name for p, module in PREFIXES.items() if getattr(module, name, None) is function
    )


def rows():
    names = {row: [] for row in TOPICS}
    for theirs, entry in entries().items():
        module = getattr(entry.function, "func", entry.function).__module__.rpartition(".")[2]
        if theirs.__name__ != "trapz":  # Older releases of NumPy have this alias.
            names[ROW_OF[module]].append(name_of(theirs))
    return {row: sorted(each) for row, each in names.items()}


def test_the_table_is_current():
    lines = TABLE.search(PAGE.read_text())[0].splitlines()
    listed = {line.split(" | ")[0][2:]: re.findall(r"`(.+?)`", line) for line in lines}
    # An older NumPy lacks a few of them.
    known = {row: [n for n in names if "." in n or hasattr(np, n)] for row, names in listed.items()}
    assert known == rows(), f"run python {__file__}"


def test_every_ufunc_on_numbers_is_known():
    ufuncs = {f for f in vars(np).values() if isinstance(f, np.ufunc)} - {np.isnat, np.vecdot}
    assert len(ufuncs) > 80
    assert not [f for f in ufuncs if f.__name__ not in gr.functions and f not in entries()]


if __name__ == "__main__":
    table = "".join(
        f"| {row} | {' '.join(f'`{n}`' for n in names)} |\n" for row, names in rows().items()
    )
    PAGE.write_text(TABLE.sub(table, PAGE.read_text()))

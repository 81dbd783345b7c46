"""Which of NumPy's functions gpured has, and what each takes."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpured._api.numpy_fallback import numpy_namesake
from gpured._trace.tracing import TRACEABLE

F = TypeVar("F", bound=Callable[..., Any])

# The laziest operand that a function takes: an Array, an Expr, or a traced function's argument.
STORED, LAZY, TRACED = range(3)

# The modules of gpured/_numpy. They load on first use, so that `import gpured` does not pay.
_TOPICS = """
    bits calculus covariance creation describing einsum elementwise exporting fitting
    joining looping matrices norms padding positions products sets views
""".split()
# So do these modules of gpured/_api, when one of their public names is asked for.
_LATE_MODULES = {
    "accumulator": "Accumulator",
    "histograms": "bincount histogram histogram2d histogram_bin_edges histogramdd",
    "keyed": "reduce_by_group reduce_by_key reduce_by_segment",
    "membership": "isin",
    "ranks": "median nanmedian nanpercentile nanquantile percentile quantile topk",
    "unique": "unique unique_all unique_counts unique_inverse unique_values",
}
LATE_NAMES = {name: module for module, names in _LATE_MODULES.items() for name in names.split()}
_LEFT_OUT = {"np.linalg": "decompositions and solvers", "np.fft": "Fourier transforms"}
_LEFT_OUT["np.roots"] = _LEFT_OUT["np.linalg"]


class Entry(NamedTuple):
    function: Callable[..., Any]
    takes: int
    creates: bool  # It is reached by `like=`, and is given that array's `device`.


_ENTRIES: dict[Any, Entry] = {}


def implements(*theirs: Any, takes: int = STORED, creates: bool = False) -> Callable[[F], F]:
    """Registers a function as ours for some of NumPy's functions or ufuncs.

    None stands for one that this release of NumPy lacks.
    """

    def register(ours: F) -> F:
        _ENTRIES.update(dict.fromkeys(filter(None, theirs), Entry(ours, takes, creates)))
        return ours

    return register


@functools.cache
def load_late(name: str) -> Any:
    """One of LATE_NAMES, which is then also ours for any NumPy function of that name."""
    ours = getattr(importlib.import_module(f"gpured._api.{LATE_NAMES[name]}"), name)
    return implements(numpy_namesake(name), takes=TRACED)(ours)


@functools.cache
def entries() -> dict[Any, Entry]:
    for name in filter(numpy_namesake, LATE_NAMES):
        load_late(name)
    for topic in _TOPICS:
        importlib.import_module(f"gpured._numpy.{topic}")
    return _ENTRIES


def find(theirs: Any) -> Entry | None:
    if theirs not in _ENTRIES and (name := getattr(theirs, "__name__", None)) in LATE_NAMES:
        load_late(name)
    return _ENTRIES.get(theirs) or entries().get(theirs)


def refusal(theirs: Any, laziness: int, method: str = "__call__") -> TypeError:
    """The error for a function that we lack, or have only for less lazy operands."""
    is_numpys = getattr(np, theirs.__name__, None) is theirs
    module = "np" if is_numpys else getattr(theirs, "__module__", "").replace("numpy", "np")
    name = f"{module}.{theirs.__name__}.{method}".removesuffix(".__call__").lstrip(".")
    if laziness == TRACED:
        return TypeError(f"{name} cannot be traced; keep to {TRACEABLE}")
    if method == "__call__" and theirs in _ENTRIES:
        return TypeError(f"{name} does not take an Expr; call compute() for an array")
    if subject := _LEFT_OUT.get(module, _LEFT_OUT.get(name)):
        return TypeError(
            f"gpured has no {name}, as it leaves {subject} to other libraries. Write "
            f"gr.to_device({name}(gr.asnumpy(x))) to go by way of the host, or hand the array to "
            "CuPy or torch with their from_dlpack, which makes no copy"
        )
    return TypeError(f"gpured has no {name}; to use NumPy's, download the data with gr.asnumpy")

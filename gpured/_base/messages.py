"""Warnings and errors that several modules raise."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable

import numpy as np


def warn(warning: Warning) -> None:
    """Warns at the first line on the stack that is not gpured's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "gpured":
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def no_attribute(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    if name in np.__all__ and not name.startswith("_"):
        message += f"; use NumPy's, np.{name}: its functions and ufuncs take a gr.Array"
    return AttributeError(message)


def unknown_name(what: str, name: str, known: Iterable[str]) -> ValueError:
    import difflib  # Slow to import, and needed only here.

    names = [x for x in known if x.isidentifier()]
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"there are: {', '.join(sorted(names))}"
    return ValueError(f"unknown {what} {name!r}; {hint}")

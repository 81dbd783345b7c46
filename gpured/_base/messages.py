"""Warnings and errors that several modules raise."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable


def warn(warning: Warning) -> None:
    """Warns at the first line on the stack that is not gpured's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "gpured":
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def unknown_name(what: str, name: str, known: Iterable[str]) -> ValueError:
    import difflib  # Slow to import, and needed only here.

    names = [x for x in known if x.isidentifier()]
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"there are: {', '.join(sorted(names))}"
    return ValueError(f"unknown {what} {name!r}; {hint}")

"""Warnings and errors that several modules raise."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from types import FrameType

import numpy as np

# These convert an array to an ndarray, unasked, wherever they do not use the array API.
CONSUMERS = ("scipy", "sklearn")
# So do `np.r_`, `np.vectorize` and `as_strided`, which are in these and ask no array first.
_UNDISPATCHED = [f"numpy.lib._{n}_impl" for n in ("index_tricks", "function_base", "stride_tricks")]


def _first_outside(*packages: str) -> tuple[str, int]:
    """The package of the innermost frame that is in none of these, and its `stacklevel`."""
    frame, level = sys._getframe(1), 1
    while True:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in packages or not frame.f_back:
            return package, level
        frame, level = frame.f_back, level + 1


def warn(warning: Warning, *skipped: str) -> None:
    """Warns at the first line on the stack that is not gpured's, nor of those packages."""
    warnings.warn(warning, stacklevel=_first_outside("gpured", *skipped)[1])


def _is_within(*modules: str) -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") not in modules:
        frame = frame.f_back
    return frame is not None


def warn_if_download_is_hidden(device: str) -> None:
    """For `__array__`, which is the user's own wish unless another library called it."""
    package = _first_outside("gpured", "numpy")[0]
    if package == "xarray" and _is_within("xarray.computation.apply_ufunc"):
        message = (
            f"xarray copies an Array from {device} to the host here, and leaves the result there"
        )
        warn(UserWarning(message), "numpy", "xarray")
    elif package in CONSUMERS:
        message = (
            f"{package} copies an Array from {device} to the host here. Its functions that follow "
            "the array API do not, if SCIPY_ARRAY_API=1 is set before it is imported"
        )
        if package == "sklearn":
            message += ", and sklearn.set_config(array_api_dispatch=True) is called"
        warn(UserWarning(message), "numpy", *CONSUMERS)
    elif _is_within(*_UNDISPATCHED):
        message = (
            f"NumPy copies an Array from {device} to the host here, and leaves the result there. "
            "np.concatenate, maps and sliding_window_view stay on the device"
        )
        warn(UserWarning(message), "numpy")


def no_attribute(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    if name == "random":
        message += "; draw the numbers with np.random, and upload them with gr.to_device"
    elif name in np.__all__ and not name.startswith("_"):
        message += f"; use NumPy's, np.{name}: its functions and ufuncs take a gr.Array"
    return AttributeError(message)


def unknown_name(what: str, name: str, known: Iterable[str]) -> ValueError:
    import difflib  # Slow to import, and needed only here.

    names = [x for x in known if x.isidentifier()]
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"there are: {', '.join(sorted(names))}"
    return ValueError(f"unknown {what} {name!r}; {hint}")

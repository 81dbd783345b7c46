"""The functions whose result is text or a file. Only these download an array's elements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._api.numpy_registry import implements
from gpured._numpy.operands import on_host


def _of_downloads(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(on_host, args), **{name: on_host(x) for name, x in kwargs.items()})


for _function in (
    *(np.save, np.savez, np.savez_compressed, np.savetxt),
    *(np.array2string, np.array_str, np.array_repr),
):
    implements(_function)(functools.partial(_of_downloads, _function))

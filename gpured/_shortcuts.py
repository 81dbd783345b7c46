"""Small calls are all overhead, so those of a named op on one array reuse a program, run from C.

A shortcut only ever gives what the general path would. In any doubt it returns None.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._along import holds_anywhere
from gpured._compiler import compile_results
from gpured._dtypes import DType, requested
from gpured._functions import device_name
from gpured._ops import describe_one
from gpured._statistics import Alarm, Options
from gpured._tracing import Source, trace
from gpured._transfer import asnumpy

# The keywords that are part of a program. `_core.shortcut` reads the others, or declines.
SETTINGS = frozenset(("dtype", "ddof", "ord"))
# Whether a NaN in a mean calls for a warning takes a count, so the general path does the work
# again. Above this many elements, that could cost more than the shortcut saves.
_MOST_TO_REPEAT = 2**15


class Shortcut(NamedTuple):
    programs: dict[Any, _core.Program]  # For `_core.shortcut`.
    warning: Alarm | None  # It is due only if the result has a NaN.
    ddof: float

    def run(self, x: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.ddof >= 1:
            no_axes = any(type(v) is tuple and not v for v in (*args, *kwargs.values()))
            if no_axes or min(x.shape, default=1) <= self.ddof:
                return None
        if self.warning is None or x.device != "cpu":
            return _core.shortcut(self.programs, args, kwargs)
        needs_count = self.warning.counts
        if needs_count and x.size > _MOST_TO_REPEAT:
            return None
        result = _core.shortcut(self.programs, args, kwargs)
        if result is not None and _has_nan(result):
            if needs_count:
                return None
            self.warning.sound()
        return result


def _has_nan(result: Any) -> bool:
    if isinstance(result, np.generic):
        return bool(result != result)
    return holds_anywhere(np.isnan, asnumpy(result))


@functools.lru_cache(maxsize=1024)
def _prepared(
    op: str, f: Any, given: DType, dtype: Any = None, ddof: Any = 0, ord: Any = 2
) -> Shortcut | None:
    if given.kind == "c" and dtype is not None:  # The cast may have to warn, each time.
        return None
    value = trace(Source(f, (np.empty(0, given),))).values[0]
    statistic = describe_one(op, value, Options(requested(dtype), ddof=float(ddof), ord=ord))
    on_data = [alarm for alarm in statistic.alarms if alarm.witness]
    if statistic.finish or any(alarm.is_error for alarm in on_data):
        return None
    compiled = compile_results(statistic.results)
    if len(compiled.operands) != 1:
        return None
    programs = {(f, _core.dtype_id(given)): compiled.program}
    return Shortcut(programs, on_data[0] if on_data else None, float(ddof))


def find(op: str, f: Any, x: Any, settings: dict[str, Any]) -> Shortcut | None:
    if type(x) is not np.ndarray and not isinstance(x, _core.Strided):
        return None
    try:
        # A traced callable may capture something new on every call.
        return _prepared(op, f, x.dtype, **settings) if f is None or device_name(f) else None
    except (TypeError, ValueError):
        return None  # The general path says what is wrong, or hands the call to NumPy.

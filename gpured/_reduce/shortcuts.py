"""Small calls are all overhead, so those of a named op on one array reuse a program, run from C.

A shortcut only ever gives what the general path would. In any doubt it returns None.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import BOOL, DType, requested, supported
from gpured._eval.forms import scalar_key
from gpured._eval.terms import WEAK_SCALARS
from gpured._ir.compiler import compile_results
from gpured._ir.graph import load
from gpured._ir.statistics import NO_VALUE, Alarm, Options
from gpured._memory.transfer import asnumpy
from gpured._reduce.along import holds_anywhere
from gpured._reduce.ops import describe_one
from gpured._trace.functions import device_name
from gpured._trace.tracing import Source, trace

# The keywords that are part of a program. `_core.shortcut` reads the others, or declines.
SETTINGS = frozenset(("dtype", "ddof", "ord", "initial"))
# Those that it reads, but which need a program of their own.
ARRAYS = frozenset(("where", "out"))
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
    op: str,
    f: Any,
    given: DType,
    has_mask: bool,
    out: DType | None,
    dtype: Any = None,
    ddof: Any = 0,
    ord: Any = 2,
    initial: Any = (NO_VALUE,),
) -> Shortcut | None:
    if given.kind == "c" and (dtype is not None or (out is not None and out.kind != "c")):
        return None  # The cast may have to warn, each time.
    x = np.empty(0, given)
    mask = load(np.empty(0, BOOL)) if has_mask else None
    options = Options(
        requested(dtype),
        None if out is None else supported(out),
        initial[0],
        mask,
        float(ddof),
        ord,
    )
    statistic = describe_one(op, trace(Source(f, (x,))).values[0], options)
    on_data = [alarm for alarm in statistic.alarms if alarm.witness]
    if statistic.finish or any(alarm.is_error for alarm in on_data):
        return None
    # Under a mask, too few elements leave a NaN only in a mean or variance with no other settings.
    if has_mask and (
        statistic.lacks_identity or (on_data and (ddof or dtype is not None or out is not None))
    ):
        return None
    compiled = compile_results(statistic.results)
    if len(compiled.operands) != 1 + has_mask or (
        mask and compiled.operands[0] is not mask.payload
    ):
        return None
    key = (f, _core.dtype_id(given), has_mask, -1 if out is None else _core.dtype_id(out))
    return Shortcut({key: compiled.program}, on_data[0] if on_data else None, float(ddof))


def find(
    op: str, f: Any, x: Any, settings: dict[str, Any], where: Any = True, out: Any = None
) -> Shortcut | None:
    if type(x) is not np.ndarray and not isinstance(x, _core.Strided):
        return None
    if f is not None and not device_name(f):
        return None  # A traced callable may capture something new on every call.
    if out is not None and type(out) is not np.ndarray:
        return None
    if "initial" in settings:
        if type(settings["initial"]) not in WEAK_SCALARS:
            return None
        settings = {**settings, "initial": scalar_key(settings["initial"])}
    try:
        written = None if out is None else out.dtype
        return _prepared(op, f, x.dtype, where is not True, written, **settings)
    except (TypeError, ValueError, OverflowError):
        return None  # The general path says what is wrong, or hands the call to NumPy.

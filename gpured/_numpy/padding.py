"""`np.pad`. The margins are filled one axis after another, so corners follow the later axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpured._api.array import Array
from gpured._api.numpy_registry import implements
from gpured._eval.elementwise import assign
from gpured._numpy.creation import empty_like, linspace
from gpured._numpy.operands import as_array, copy_into, on_host
from gpured._numpy.views import moveaxis
from gpured._trace.expr import lazy

# Each of these fills `line[:width]` from the array's own elements, which are `line[width:]`. For
# the margin at the far end, the line is reversed.
Fill = Callable[[Array, int, Any], None]


def _constant(line: Array, width: int, value: Any) -> None:
    assign(line[:width], value)


def _edge(line: Array, width: int, _: None) -> None:
    copy_into(line[:width], line[width]._broadcast(line[:width].shape))


def _ramp(line: Array, width: int, end: Any) -> None:
    copy_into(line[:width], linspace(end, line[width], width, False, dtype=line.dtype))


def _statistic(function: Callable[..., Any], line: Array, width: int, length: int | None) -> None:
    value = function(line[width:][:length], 0)
    is_rounded = line.dtype.kind in "iu" and value.dtype.kind == "f"
    assign(line[:width], np.round(lazy(value)) if is_rounded else value)


def _mirror(skips_edge: bool, line: Array, width: int, kind: str) -> None:
    if len(line) - width == skips_edge:  # One element has nothing to reflect.
        return _edge(line, width, None)
    while width:  # What has been filled is mirrored in turn.
        n = min(width, len(line) - width - skips_edge)
        image = line[width + skips_edge :][:n][::-1]
        if kind == "odd":
            assign(line[width - n : width], 2 * lazy(line[width]) - image)
        else:
            copy_into(line[width - n : width], image)
        width -= n


def _wrap(line: Array, width: int, _: None) -> None:
    while width:
        n = min(width, len(line) - width)
        copy_into(line[width - n : width], line[-n:])
        width -= n


# For each mode: how to fill a margin, its keyword, and that keyword's default.
_MODES: dict[str, tuple[Fill, str | None, Any]] = {
    "constant": (_constant, "constant_values", 0),
    "empty": (lambda *_: None, None, None),
    "edge": (_edge, None, None),
    "linear_ramp": (_ramp, "end_values", 0),
    "reflect": (functools.partial(_mirror, True), "reflect_type", "even"),
    "symmetric": (functools.partial(_mirror, False), "reflect_type", "even"),
    "wrap": (_wrap, None, None),
    "maximum": (functools.partial(_statistic, np.max), "stat_length", None),
    "minimum": (functools.partial(_statistic, np.min), "stat_length", None),
    "mean": (functools.partial(_statistic, np.mean), "stat_length", None),
    "median": (functools.partial(_statistic, np.median), "stat_length", None),
}


def _pairs(given: Any, ndim: int) -> Any:
    """A setting for each end of each axis."""
    if given is None or isinstance(given, str) or np.ndim(given) == 0:
        return [(given, given)] * ndim
    values = given if isinstance(given, Array) else np.array(given)
    return np.broadcast_to(values.reshape(1) if values.size == 1 else values, (ndim, 2))


def _counts(given: Any, ndim: int) -> Any:
    counts = np.round(np.array(_pairs(on_host(given), ndim))).astype(int)
    if (counts < 0).any():
        raise ValueError("index can't contain negative values")
    return counts.tolist()


def _widths(pad_width: Any, ndim: int) -> Any:
    if type(pad_width) is int and pad_width >= 0:
        return [(pad_width, pad_width)] * ndim
    if isinstance(pad_width, dict):
        given, pad_width = pad_width, [(0, 0)] * ndim
        for axis, width in given.items():
            pad_width[axis] = (width, width) if np.ndim(width) == 0 else width
    if np.asarray(on_host(pad_width)).dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    return _counts(pad_width, ndim)


def _by_function(padded: Array, widths: Any, function: Callable[..., Any], kwargs: Any) -> Array:
    for axis, pair in enumerate(widths):
        lines: Any = moveaxis(padded, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            function(lines[index], tuple(pair), axis, kwargs)
    return padded


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    x = as_array(array)
    widths = _widths(pad_width, x.ndim)
    if callable(mode):
        return _by_function(pad(x, pad_width), widths, mode, kwargs)
    if mode not in _MODES:
        raise ValueError(f"mode '{mode}' is not supported")
    fill, keyword, default = _MODES[mode]
    if unknown := kwargs.keys() - {keyword}:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    given = kwargs.get(keyword or "", default)
    settings = (_counts if keyword == "stat_length" and given is not None else _pairs)(
        given, x.ndim
    )
    if mode in ("maximum", "minimum") and any(0 in pair for pair in settings):
        raise ValueError("stat_length of 0 yields no value for padding")

    shape = [before + n + after for n, (before, after) in zip(x.shape, widths, strict=True)]
    padded = empty_like(x, order="A", shape=shape)
    own = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    copy_into(padded[*own], x)
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, settings, strict=True)):
        if not before and not after:
            continue
        if x.shape[axis] == 0 and mode not in ("constant", "empty"):
            raise ValueError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
        line = padded[..., *own[axis + 1 :]]
        line = line.transpose(axis, *range(axis), *range(axis + 1, x.ndim))
        if before and line.size:
            fill(line[: len(line) - after], before, first)
        if after and line.size:
            fill(line[before:][::-1], after, last)
    return padded

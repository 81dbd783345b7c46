"""np.einsum: its two notations, diagonals, and views."""

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.numpy_registry import LAZY, implements
from gpured._base.dtypes import BOOL, check_cast, supported
from gpured._eval.elementwise import as_destination
from gpured._numpy.contraction import Factor, Labels, as_operand, as_stored, contract, extents_of
from gpured._numpy.products import common_dtype, written
from gpured._trace.expr import Expr

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _spelled(sublist: Any) -> str:
    labels = [label if label is ... else operator.index(label) for label in sublist]
    if not all(label is ... or 0 <= label < len(_LETTERS) for label in labels):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if label is ... else _LETTERS[label] for label in labels)


def _subscripts_and_operands(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if isinstance(args[0], (str, bytes)):
        return args[0] if isinstance(args[0], str) else args[0].decode(), args[1:]
    if len(args) < 2:
        raise ValueError("must provide at least an operand and a subscripts list to einsum")
    subscripts = ",".join(map(_spelled, args[1::2]))
    return subscripts + (f"->{_spelled(args[-1])}" if len(args) % 2 else ""), args[:-1:2]


def _labels(term: str, ndim: int) -> Labels:
    """The axes of an ellipsis count back from its end, so those that broadcast share a label."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before + after) - ndim, 0), *after]


@functools.lru_cache(maxsize=256)
def _parse(subscripts: str, ndims: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    # NumPy checks the notation, on arrays of one element.
    ndim = np.einsum(subscripts, *[np.zeros((1,) * n, BOOL) for n in ndims]).ndim
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(c for c in _LETTERS if inputs.count(c) == 1)
    return list(map(_labels, inputs.split(","), ndims)), _labels(output, ndim)


def _factor(x: Any, labels: Labels) -> Factor:
    """Axes with one label become their diagonal."""
    if len(set(labels)) == len(labels):
        return Factor(x, labels)
    x = as_stored(x)
    extents: dict[Any, int] = {}
    strides = dict.fromkeys(labels, 0)
    for label, n, stride in zip(labels, x.shape, x.strides, strict=True):
        if extents.setdefault(label, n) != n:
            raise ValueError(
                f"dimensions in an operand for collapsing index {label!r} don't match "
                f"({extents[label]} != {n})"
            )
        strides[label] += stride
    layout = list(extents.values()), list(strides.values())
    if isinstance(x, _core.Strided):
        return Factor(x._view(0, *layout, x.dtype), list(extents))
    return Factor(np.lib.stride_tricks.as_strided(x, *layout), list(extents))


@implements(np.einsum, takes=LAZY)
def einsum(
    *args: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,  # The order of contraction is always chosen.
) -> Any:
    if order not in (None, *"CFAKcfak"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    subscripts, given = _subscripts_and_operands(args)
    operands = [as_operand(x) for x in given]
    inputs, output = _parse(subscripts, tuple([x.ndim for x in operands]))
    factors = list(map(_factor, operands, inputs))
    extents = extents_of([(x.values.shape, x.labels) for x in factors])
    is_view = len(factors) == 1 and len(extents) == len(output) and not isinstance(given[0], Expr)
    if is_view and out is None and dtype is None:
        check_cast(operands[0].dtype, operands[0].dtype, casting)  # Refuses an unknown rule.
        return factors[0].along(output)
    destinations = [] if out is None else [as_destination(out)]
    dtype = common_dtype(*operands, *destinations) if dtype is None else supported(dtype)
    for x in operands:
        check_cast(x.dtype, dtype, casting)
    for x in destinations:
        check_cast(dtype, x.dtype, casting)
        shape = tuple([extents[label] for label in output])
        if x.ndim != len(shape) or np.broadcast_shapes(x.shape, shape) != x.shape:
            raise ValueError(f"out has shape {x.shape}, but the result has {shape}")
    if order in ("F", "f") and len(output) > 1:
        return written(contract(factors, output[::-1], dtype).T, out)
    return written(contract(factors, output, dtype), out)

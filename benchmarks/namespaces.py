"""NumPy's spellings over each array library, so that a case's formula is written once."""

from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.case import Function

ELEMENTWISE = ("abs", "cos", "exp", "clip", "asarray", "log", "log1p", "tanh")
ELEMENTWISE += ("where", "maximum", "conj")
OTHERS = ("sum", "prod", "any", "argmax", "argmin", "nanmean", "bincount", "float64")
OTHERS += ("arange", "searchsorted", "cumsum", "cumprod", "einsum", "cov")
NOT_IN_TORCH = ("min", "max", "mean", "var")


def _namespace(**functions: Function) -> Any:
    def together(ops: tuple[str, ...], x: Any, **keywords: Any) -> tuple[Any, ...]:
        return tuple(functions[op](x, **keywords) for op in ops)

    return SimpleNamespace(**functions, together=together)


def numpy_like(module: ModuleType, logsumexp: Function) -> Any:
    names = ELEMENTWISE + OTHERS + NOT_IN_TORCH
    return _namespace(**{name: getattr(module, name) for name in names}, logsumexp=logsumexp)


def torch_like(torch: Any) -> Any:
    """torch takes `axis` for `dim`, but differs in these five."""

    def mean(x: Any, axis: Any = None) -> Any:
        return torch.mean(x, dim=axis, dtype=None if x.is_floating_point() else torch.float32)

    return _namespace(
        **{name: getattr(torch, name) for name in ELEMENTWISE + OTHERS},
        min=lambda x, axis=(): torch.amin(x, dim=axis),
        max=lambda x, axis=(): torch.amax(x, dim=axis),
        mean=mean,
        var=lambda x, axis=None: torch.var(x, dim=axis, correction=0),
        logsumexp=lambda x, axis: torch.logsumexp(x, dim=axis),
    )


def logsumexp(x: Any, axis: int) -> Any:
    top = x.max(axis, keepdims=True)
    return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)

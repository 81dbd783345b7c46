"""What the reduction methods of Expr do.

gpured/_reduce/nested is imported on first use, as it would add a tenth to `import gpured`.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from gpured._base.dtypes import requested
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._ir.graph import Node, load
from gpured._memory.inner import Inner, InnerOp
from gpured._reduce.axes import axes_of, check_arg_ops
from gpured._reduce.ops import as_ddof, op_names
from gpured._trace.expr import Expr


def _reducing(e: Expr, op: Any, axis: Any, keepdims: Any, dtype: Any = None, ddof: Any = 0) -> Any:
    from gpured._reduce.nested.inner_ops import custom_op, reduced

    names = op_names(op)
    check_arg_ops(names or (), axis)
    axes = tuple(sorted(axes_of(axis, e.ndim, lenient=True)))
    options = requested(dtype), as_ddof(ddof, names)
    ops = [InnerOp(name, *options) for name in names] if names else [custom_op(op, e._node)]
    results = [Expr(*reduced(each, e._as_input(), axes, bool(keepdims))) for each in ops]
    return tuple(results) if isinstance(op, tuple) else results[0]


def _chunks(node: Node, frame: Frame) -> Any:
    from gpured._reduce.dask import store_chunks  # Dask is slow to import.

    return store_chunks(node, frame)


def _from_routes(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(_routes(), name)(*args, **kwargs)


_routes = functools.cache(lambda: importlib.import_module("gpured._reduce.nested.routes"))

Inner.reducing, Inner.chunks = _reducing, _chunks
Inner.run, Inner.settled = _from_routes("run_nested"), _from_routes("settled")
Inner.stored = lambda inner, place: evaluate(load(inner), inner.shape, place)

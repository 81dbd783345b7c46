"""What the reduction methods of Expr do."""

from __future__ import annotations

from typing import Any

from gpured._base.dtypes import requested
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._ir.graph import Node, load
from gpured._memory.inner import Inner, InnerOp
from gpured._reduce.axes import axes_of, check_arg_ops
from gpured._reduce.nested.inner_ops import custom_op, reduced
from gpured._reduce.nested.routes import run_nested, settled
from gpured._reduce.ops import as_ddof, op_names
from gpured._trace.expr import Expr


def _reducing(e: Expr, op: Any, axis: Any, keepdims: Any, dtype: Any = None, ddof: Any = 0) -> Any:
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


Inner.chunks = _chunks
Inner.reducing, Inner.run, Inner.settled = _reducing, run_nested, settled
Inner.stored = lambda inner, place: evaluate(load(inner), inner.shape, place)

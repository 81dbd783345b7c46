"""Quicker divisions in the terms of float32 sums over pairs, on a GPU.

An exact division takes eight instructions, and several times as many for a zero or a tiny dividend,
as in the tail of a kernel. A rough one takes four, of which the components of a force share three.
Two of those and a product are within 5 eps of NumPy's term, and adding up the terms loses under 3,
so a sum keeps its bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpured import _core
from gpured._base.dtypes import FLOAT32
from gpured._eval.recipe import Recipe
from gpured._ir.graph import Node
from gpured._reduce.ops import plain_names

_LEVELS = 2


def _roughened(node: Node, levels: int) -> Node:
    if levels == 0 or node.op not in ("multiply", "divide"):
        return node
    first, second = _roughened(node.args[0], levels - 1), node.args[1]
    if node.op == "divide":
        return Node("rough_divide", FLOAT32, (first, second))
    args = first, _roughened(second, levels - 1)
    return node if args == node.args else Node("multiply", FLOAT32, args)


def with_rough_divisions(recipe: Recipe, inputs: Sequence[Any]) -> Sequence[Node]:
    """Its graphs, with the last divisions changed in those that are summed; or else none."""
    if not (names := plain_names(recipe)):
        return ()
    roots = _core.graphs(recipe.key[2], inputs)[1]
    changed = tuple(
        _roughened(root, _LEVELS)
        if name in ("sum", "mean") and root.dtype == recipe.dtypes[at] == FLOAT32
        else root
        for name, root, at in zip(names, roots, recipe.results, strict=True)
    )
    return () if changed == tuple(roots) else changed

"""Random nestings, each built as an Expr and worked out by NumPy side by side."""

from typing import Any, NamedTuple

import numpy as np
from support import layouts, put

import gpured as gr

EXTENTS = (1, 2, 3, 5, 19, 37)
MOST_ELEMENTS = 30_000
JOINS = [np.add, np.subtract, np.multiply, np.maximum, lambda p, q: (p - q) ** 2]
JOINS += [lambda p, q: abs(p - q), lambda p, q: np.where(p > q, p, 1)]


class Twin(NamedTuple):
    """Small integers, so that every order of addition gives one sum, and ties are NumPy's."""

    lazy: Any
    dense: np.ndarray

    def both(self, f):
        return Twin(f(self.lazy), np.asarray(f(self.dense)))


class Nestings:
    def __init__(self, seed, device):
        self.rng, self.device = np.random.default_rng(seed), device
        self.dtype = self.pick(["f4", "f4", "f8", "i4"])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def leaf(self, shape):
        a = self.rng.integers(-3, 4, shape).astype(self.dtype)
        stored = self.pick(list(layouts(a).values())) if a.ndim else a
        return Twin(gr.lazy(put(stored, self.device)), a)

    def thinned(self, shape):
        """Another shape that broadcasts to this one."""
        return tuple(n if self.rng.random() < 0.6 else 1 for n in shape)

    def combined(self, a, b):
        f = self.pick(JOINS)
        return Twin(f(a.lazy, b.lazy), np.asarray(f(a.dense, b.dense)))

    def reduced(self, x, axes, keepdims):
        names = ["sum"] * 4 + ["min", "max", "any", "all", "custom"]
        name = self.pick(names + ["argmin", "argmax"] * (len(axes) == 1))
        axis = axes[0] if len(axes) == 1 else axes
        if name == "custom":  # The last element that is not 0: it does not commute.
            lazy = x.lazy.reduce(lambda p, q: np.where(q != 0, q, p), axis, keepdims)
            rows = np.moveaxis(x.dense, axes, range(-len(axes), 0))
            rows = rows.reshape(*rows.shape[: -len(axes)], -1)[..., ::-1]
            last = np.take_along_axis(rows, (rows != 0).argmax(-1, keepdims=True), -1)[..., 0]
            return Twin(lazy, last.reshape(lazy.shape))
        result = x.both(lambda v: getattr(v, name)(axis, keepdims=keepdims))
        return result.both(lambda v: v.astype(self.dtype))

    def viewed(self, shape, depth):
        """A view or a gather of a larger term."""
        axis, kind = self.rng.integers(len(shape)), self.rng.integers(4)
        n, before = shape[axis], (slice(None),) * axis

        def longer(length):
            return self.term((*shape[:axis], length, *shape[axis + 1 :]), depth)

        if kind == 0:
            order = self.rng.permutation(len(shape)).tolist()
            x = self.term(tuple(shape[order.index(a)] for a in range(len(shape))), depth)
            return x.both(lambda v: v.transpose(order))
        if kind == 1:
            return longer(2 * n).both(lambda v: v[*before, ::-2])
        if kind == 2:
            x = longer(n + 1)
            return self.combined(*(x.both(lambda v, s=s: v[*before, s]) for s in np.s_[1:, :-1]))
        length = self.pick([n, 5 * n])
        x, picked = longer(length), self.rng.integers(-length, length, n)
        return Twin(x.lazy[*before, put(picked, self.device)], x.dense[*before, picked])

    def term(self, shape, depth):
        kind, size = self.rng.integers(6), int(np.prod(shape))
        if depth == 0 or size > MOST_ELEMENTS:
            return self.leaf(shape)
        if kind == 0 and shape:
            return self.viewed(shape, depth - 1)
        if kind == 1 and shape:  # As in a softmax.
            x = self.term(shape, depth - 1)
            result = self.combined(x, self.reduced(x, (int(self.rng.integers(len(shape))),), True))
        elif kind == 2:
            result = self.combined(*(self.term(s, depth - 1) for s in (shape, self.thinned(shape))))
        else:
            result = self._nested(shape, depth, is_pairwise=kind == 3)
        return result.both(lambda v: (v % 7 - 3).astype(self.dtype))

    def _nested(self, shape, depth, is_pairwise):
        whole = list(shape)
        for _ in range(self.pick([1, 1, 1, 2])):
            fits = [n for n in EXTENTS if n == 1 or n * abs(np.prod(whole)) <= MOST_ELEMENTS]
            whole.insert(self.rng.integers(len(whole) + 1), -self.pick(fits))
        axes = tuple(a for a, n in enumerate(whole) if n < 0)
        if not is_pairwise:
            return self.reduced(self.term(tuple(map(abs, whole)), depth - 1), axes, False)
        sides = self.rng.integers(3, size=len(whole))  # Of each axis: that of x, of y or of both.
        x, y = (
            tuple(
                abs(n) if n < 0 or side != other else 1
                for n, side in zip(whole, sides, strict=True)
            )
            for other in (0, 1)
        )
        return self.reduced(self.combined(self.term(x, depth - 1), self.leaf(y)), axes, False)

    def pairs(self):
        """Rows of x meet rows of y, with their axes in any order, under a map or none."""
        axes = [(self.pick([17, 33]), "x"), (self.pick([2, 9, 20]), "y")]
        axes += [
            (self.pick([1, 2, 3]), self.pick(["x", "y", "xy"])) for _ in range(self.pick([0, 1, 2]))
        ]
        axes += [(self.pick([2, 3, 8, 16, 17, 35]), "inner")] + [(2, "inner")] * self.pick(
            [0, 0, 0, 1]
        )
        axes = [axes[i] for i in self.rng.permutation(len(axes))]
        x, y = (
            self.term(
                tuple(n if side in role or role == "inner" else 1 for n, role in axes),
                self.pick([0, 0, 1]),
            )
            for side in self.pick(["xy", "yx"])
        )
        join = self.pick([lambda p, q: (p - q) ** 2] * 2 + [np.multiply, lambda p, q: abs(p - q)])
        inner = tuple(a for a, (_, role) in enumerate(axes) if role == "inner")
        terms, keepdims = (
            Twin(join(x.lazy, y.lazy), join(x.dense, y.dense)),
            self.pick([False, True]),
        )
        result = terms.both(lambda v: v.sum(inner, keepdims=keepdims))
        if self.pick([False, True]):
            shape = [self.pick([n, 1] if n > 1 else [1, 3]) for n in result.dense.shape]
            result = self.combined(result.both(lambda v: v % 5), self.leaf(tuple(shape)))
        return result

    def whole(self):
        if self.pick([False, True]):
            return self.pairs()
        shape = tuple(self.pick(EXTENTS) for _ in range(self.pick([1, 2, 2, 2, 3])))
        return self.term(shape, self.pick([1, 2, 3, 4]))

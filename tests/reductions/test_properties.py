"""Seeded searches against NumPy: random calls, and random expression trees."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import BINARY_OPS, REDUCTIONS, agree, data_for, outcome, takes_axis
from support import BFLOAT16, DTYPES, FLOATS, case, check, put, quietly, sample

import gpured as gr

FAMILIES = {
    "sums": ["sum", "prod", "mean", "average", "nansum", "nanprod", "nanmean", "count_nonzero"],
    "extremes": [name for name in REDUCTIONS if "min" in name or "max" in name] + ["ptp"],
    "spreads": ["var", "std", "nanvar", "nanstd", "vector_norm", "logsumexp"],
    "binary ops": [*BINARY_OPS, "any", "all"],
}
EXTENTS = st.sampled_from([1, 2, 3, 4, 5, 7, 16, 17, 33, 64, 130, 0])
SHAPES = st.lists(EXTENTS, max_size=4).filter(lambda shape: np.prod(shape) < 20_000).map(tuple)


@st.composite
def views_of(draw, a):
    """An array equal to `a`, with its axes stored in any order, direction and spacing."""
    order = draw(st.permutations(range(a.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in a.shape]
    margins = [draw(st.integers(0, 1)) for _ in a.shape]
    extents = [n * abs(step) + m for n, step, m in zip(a.shape, steps, margins, strict=True)]
    base = sample(a.dtype, [extents[d] for d in order], seed=1).transpose(np.argsort(order))
    view = base[(*(slice(m, None) for m in margins), ...)]
    view = view[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = a
    return view


def axes_for(ndim):
    """Mostly valid, and sometimes out of range or repeated."""
    valid = st.integers(-ndim, ndim - 1) if ndim else st.none()
    subsets = st.permutations(range(ndim)).flatmap(
        lambda order: st.integers(0, ndim).map(lambda n: tuple(order[:n]))
    )
    return st.one_of(st.none(), valid, valid, subsets, subsets, st.sampled_from([ndim + 1, (0, 0)]))


@st.composite
def calls(draw, names):
    name, dtype, shape = draw(st.sampled_from(names)), draw(st.sampled_from(DTYPES)), draw(SHAPES)
    seed = draw(st.integers(0, 99))
    a = data_for(name, dtype, shape, seed)
    if dtype in FLOATS and a.size:
        for special in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf]), max_size=2)):
            a.flat[draw(st.integers(0, a.size - 1))] = special
    mask_shape = [draw(st.sampled_from([n, n, 1])) for n in shape[draw(st.integers(0, 1)) :]]
    optional = {
        # Given a tuple, NumPy's nanargmin may find another fault first, or none.
        "axis": axes_for(len(shape)).filter(lambda x: "nan" not in name or takes_axis(name, x)),
        "keepdims": st.booleans(),
        "initial": st.sampled_from([0, 1, 3]),
        "where": views_of(sample("?", mask_shape, seed)),
        "ddof": st.sampled_from([1, 2.5]),
        "ord": st.sampled_from([0, 1, 2, np.inf]),
        "dtype": st.just(np.dtype("c16" if dtype.kind == "c" else "f8")),
    }
    accepted = inspect.signature(REDUCTIONS.get(name, np.max)).parameters
    keywords = draw(
        st.fixed_dictionaries({}, optional={k: v for k, v in optional.items() if k in accepted})
    )
    return name, draw(views_of(a)), keywords


@pytest.mark.parametrize("family", FAMILIES)
def test_random_calls_agree_with_numpy(device, family):
    @given(calls(FAMILIES[family]))
    def run(call):
        name, a, keywords = call
        agree(name, device, a, **keywords)

    run()


# Functions that are exact, so that a whole tree must be, however ill-conditioned it is.
UNARY = [np.negative, np.absolute, np.square, np.sign, np.floor, np.invert, np.logical_not, np.sqrt]
BINARY = [
    *[np.add, np.subtract, np.multiply] * 3,
    *[np.divide, np.floor_divide, np.remainder, np.minimum, np.fmax, np.less, np.not_equal],
    *[np.bitwise_and, np.bitwise_xor, np.right_shift, np.logical_or],
]
REAL_DTYPES = [dtype for dtype in DTYPES if dtype.kind != "c" and dtype != BFLOAT16]


def random_step(rng, values):
    """A function and its arguments: positions in `values`, or Python scalars in a list."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def earlier():
        return int(rng.integers(len(values)))

    latest, kind = len(values) - 1, rng.random()
    if kind < 0.2:
        return pick(UNARY), [latest]
    if kind < 0.3:
        return np.where, [earlier(), latest, earlier()]
    if kind < 0.4:
        dtype = pick(FLOATS[::2] if values[latest].dtype.kind == "f" else REAL_DTYPES)
        return lambda v: v.astype(dtype), [latest]
    other = [pick([2, 3, 100, 0.5, -1.25, True])] if kind < 0.55 else earlier()
    return pick(BINARY), [latest, other][:: pick([1, -1])]


def apply(step, values):
    function, arguments = step
    return function(*(v[0] if isinstance(v, list) else values[v] for v in arguments))


def picks_between_zeros(step, values):
    """NumPy leaves the sign of such a result open, and a later division would expose it."""

    def differ_only_in_sign(p, q):
        return (p == q) & (np.signbit(p) != np.signbit(q))

    function, arguments = step
    is_extreme = function in (np.minimum, np.fmax)
    return is_extreme and apply((differ_only_in_sign, arguments), values).any()


def random_tree(seed):
    """Inputs, a function of them whose steps reuse earlier values, and what NumPy gives for it."""
    rng = np.random.default_rng(seed)
    shapes = [(5, 37), (37,), (5, 1), (5, 37)][: rng.integers(1, 5)]
    dtypes = rng.choice(len(REAL_DTYPES), len(shapes))
    arrays = [sample(REAL_DTYPES[d], s, seed) for d, s in zip(dtypes, shapes, strict=True)]
    values, steps, length = list(arrays), [], rng.integers(1, 25)
    while len(steps) < length:
        step = random_step(rng, values)
        value = outcome(apply, step, values)
        if not isinstance(value, type) and not picks_between_zeros(step, values):
            steps.append(step)
            values.append(value)

    def f(*inputs):
        known = list(inputs)
        for step in steps:
            known.append(apply(step, known))
        return known[-1]

    return arrays, f, np.broadcast_to(values[-1], (5, 37)), steps


@pytest.mark.parametrize("batch", range(4))
def test_random_expression_trees_agree_with_numpy(device, batch):
    for seed in range(100 * batch, 100 * (batch + 1)):
        arrays, f, expected, steps = random_tree(seed)
        xs = [put(a, device) for a in arrays]
        with case(f"seed {seed}", [a.dtype for a in arrays], steps), quietly():
            check(gr.max(f, *xs, axis=()), expected)
            lazy = f(*map(gr.lazy, xs)) + gr.constant(False, (5, 37))
            check(lazy.compute(), expected)
            check(gr.min(lazy, axis=seed % 2), expected.min(axis=seed % 2))

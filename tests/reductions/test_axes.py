"""Any set of axes of any view, down every path that a back end has."""

import numpy as np
import pytest
from reference import REDUCTIONS, Expected, agree, data_for, takes_axis
from support import axis_subsets, case, check, layouts, paths, put, sample

import gpured as gr

# Each reducer, with narrow and wide lanes.
FOLDS = [
    *[("sum", dtype) for dtype in ("?", "u1", "i2", "i4", "f2", "f4", "f8", "c8", "c16")],
    *[("max", dtype) for dtype in ("i1", "u8", "f4")],
    *[("argmin", dtype) for dtype in ("u1", "f4", "f8", "c8")],
    *[("var", dtype) for dtype in ("f4", "f8")],
    *[("prod", dtype) for dtype in ("i4", "f4", "c16")],
    ("min", "f8"),
    ("mean", "u1"),
    ("any", "?"),
    ("all", "f4"),
    ("bitwise_xor", "u2"),
    ("nanmean", "f4"),
    ("nanmax", "f8"),
    ("nanstd", "f4"),
    ("logsumexp", "f4"),
    ("vector_norm", "f8"),
]


@pytest.mark.parametrize(("name", "dtype"), FOLDS)
def test_every_path_agrees(device, name, dtype):
    shapes = [(3, 4_133), (1_031, 3), (37, 17), (70, 132), (5, 33, 18)]
    calls = []
    for shape in shapes:
        a = data_for(name, dtype, shape)
        views = {how: put(view, device) for how, view in layouts(a).items()}
        axes = [axis for axis in axis_subsets(a.ndim)[:-1] if takes_axis(name, axis)]
        for axis in axes:
            expected = Expected(name, a, axis=axis)
            chosen = ["C order", list(views)[1 + len(calls) // 2 % (len(views) - 1)]]
            calls += [(expected, how, views[how], axis) for how in chosen]
    for path in paths(device):
        for expected, how, x, axis in calls:
            with case(path, x.shape, how, f"axis={axis}"):
                expected.check(x, axis=axis)


def test_every_path_takes_maps_masks_and_initial(device):
    for shape in [(3, 2_100), (530, 3), (66, 70)]:
        a, b = sample("f4", shape, seed=1), sample("i2", shape[1], seed=2) % 7
        mask = sample("?", (shape[0], 1), seed=3) | sample("?", shape, seed=4)
        x, y, where = (put(v, device) for v in (a, b, mask))
        for path in paths(device):
            for axis in (None, 0, 1):
                with case(path, shape, f"axis={axis}"):
                    got = gr.sum("multiply", x, y, axis=axis, where=where, initial=5)
                    check(got, np.sum(a * b, axis=axis, where=mask, initial=5))
                    got = gr.min(x, axis=axis, where=where, initial=3)
                    check(got, np.min(a, axis=axis, where=mask, initial=3))


@pytest.mark.parametrize("name", ["sum", "argmax", "var"])
def test_every_subset_of_axes_of_every_view(device, name):
    a = data_for(name, "f4", (3, 5, 1, 34))
    views = {how: put(view, device) for how, view in layouts(a).items()}
    for axis in [*axis_subsets(a.ndim), (), -1, (-1, 0)]:
        for keepdims in (False, True):
            expected = Expected(name, a, axis=axis, keepdims=keepdims)
            for how, x in views.items():
                with case(how, f"axis={axis}", f"keepdims={keepdims}"):
                    expected.check(x, axis=axis, keepdims=keepdims)


def test_dims_is_another_name_for_axis(device):
    for name in REDUCTIONS:
        a = data_for(name, "f8", (3, 4, 5))
        for dims in (1, -1, np.int8(0), (0, 2)):
            with case(name, dims):
                Expected(name, a, axis=dims).check(put(a, device), dims=dims)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_lengths_on_both_sides_of_each_power_of_two(device, dtype):
    """The extreme lies at an end, next to a larger value that is not part of the view."""
    powers = range(1, 18)
    for n in sorted({2**power + step for power in powers for step in (-1, 0, 1)}):
        a = np.ones((2, n + 2), dtype)
        a[:, [0, -1]] = 99
        a[0, 1] = a[1, -2] = 7
        for view, axis in [(a[:, 1:-1], 1), (a.T.copy()[1:-1], 0), (a[1, 1:-1], None)]:
            x = put(view, device)
            with case(n, f"axis={axis}"):
                check(gr.sum(x, axis=axis), view.sum(axis, "f8"), view[:0].sum().dtype)
                check(gr.argmax(x, axis=axis), view.argmax(axis=axis))


def test_every_short_row_and_narrow_column(device):
    for width in range(1, 41):
        for dtype in ("u1", "f4"):
            a = sample(dtype, (531, width), seed=width)
            for axis in (0, 1):
                agree("sum", device, a, axis=axis)
                agree("argmax", device, a, axis=axis)


def test_rows_that_start_at_every_alignment(device):
    for dtype in ("i1", "f2", "f4", "f8", "c8"):
        for width in (3, 257, 1_025):
            a = sample(dtype, (17, width))
            for name in ("vector_norm", "sum", "min"):
                agree(name, device, a, axis=1)


@pytest.mark.huge
def test_output_counts_around_the_limits_of_a_grid(device):
    for count in (65_535, 65_536, 65_537, 8 * 65_535 + 3):
        a = sample("i4", (count, 5))
        agree("sum", device, a, axis=1)
        agree("sum", device, a.T.copy(), axis=0)
        agree("max", device, a[:, 1:].reshape(count, 2, 2), axis=1)
    agree("sum", device, sample("i1", (65_537, 130)), axis=1)


def test_many_dimensions_that_cannot_be_merged(device):
    a = sample("i8", (2, 3) * 6)
    rng = np.random.default_rng(0)
    for _ in range(4):
        view = a.transpose(rng.permutation(a.ndim))
        agree("sum", device, view, axis=tuple(range(0, a.ndim, 2)))
        agree("sum", device, view, axis=5)
        agree("argmax", device, view)


def test_64_dimensions(device):
    a = sample("i4", (2, 3, 4)).reshape((2,) + (1,) * 30 + (3,) + (1,) * 31 + (4,))
    for axis in (None, 0, 31, 63, (0, 40, 63)):
        check(gr.sum(gr.asarray(a, device=device), axis=axis), a.sum(axis=axis))


def test_broadcast_and_overlapping_views(device):
    row, column = sample("f4", 130), sample("f4", (70, 1))
    views = [
        np.broadcast_to(row, (70, 130)),
        np.broadcast_to(column, (70, 130)),
        np.broadcast_to(row[5:6], (70, 130)),
        np.lib.stride_tricks.sliding_window_view(row, 9),
        np.diagonal(sample("f4", (3, 40, 40)), axis1=1, axis2=2),
    ]
    for view in views:
        for name in ("sum", "argmax", "var"):
            for axis in (None, 0, 1):
                agree(name, device, view, axis=axis)

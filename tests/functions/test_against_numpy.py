"""NumPy's functions and ndarray's methods, a line at a time, beside NumPy's own."""

import numpy as np
from scripted import agree
from support import check, put


def test_views(device):
    agree(
        """
        np.transpose(t), np.transpose(t, (1, -1, 0)), np.swapaxes(t, 0, -1), t.swapaxes(1, 1)
        np.matrix_transpose(t), np.linalg.matrix_transpose(m)
        np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (-1, 0)), np.rollaxis(t, 2, 1)
        np.expand_dims(s, 0), np.expand_dims(m, (0, -1)), np.expand_dims(m, [1])
        np.squeeze(t[:1, :, None]), t[:1, :1].squeeze(1), np.squeeze(s, 0), np.squeeze(e[:, :1])
        np.flip(t), np.flip(t, (0, 2)), np.flip(m, -1), np.fliplr(t), np.flipud(v), np.flip(e)
        np.rot90(t), np.rot90(m, 2), np.rot90(m=t, k=-1, axes=(2, 1))
        np.atleast_1d(s), np.atleast_2d(s, v, t), np.atleast_3d(s, v, m)
        np.split(m, 2), np.split(v, [2, 5, 9]), np.array_split(t, 3, axis=0), np.split(v, i[:3])
        np.hsplit(m, 3), np.vsplit(t, 2), np.dsplit(t, [1]), np.unstack(t, axis=1)
        np.diagonal(m), t.diagonal(1, 2, 0), np.diagonal(m, -9), np.linalg.diagonal(t, offset=1)
        windows(v, 3), windows(t, (2, 2), axis=(0, 2)), windows(m, (2, 3), writeable=True)
        np.broadcast_to(v, (2, 7)), [x.shape for x in np.broadcast_arrays(m[0], h, s)]
        np.ravel(m), np.ravel(m.T), v[::2].ravel(), f.ravel("F"), f.ravel("A"), t.ravel("K")
        np.ravel(s), np.ravel(e), m.flatten(), f.flatten("F"), t.flatten()
        np.reshape(m, (3, -1)), np.reshape(f, 15, "F"), m.reshape(3, 8, order="F")
        f.reshape((5, 3), order="A"), m.reshape(-1, copy=True), np.reshape(m, 24, copy=False)
        m.view(), m.view("i4"), m.view("u1"), m.view("c8"), c.view("f4"), t.view("u8")
        ! np.swapaxes(m, 0, 2)
        ! np.matrix_transpose(v)
        ! np.moveaxis(t, (0, 1), 2)
        ! np.expand_dims(m, (0, 0))
        ! np.squeeze(m, 0)
        ! np.flip(m, 2)
        ! np.split(v, 2)
        ! np.unstack(s)
        ! windows(v, 8)
        ! np.reshape(m.T, 24, copy=False)
        ! m.reshape(24, order="K")
        ! m.ravel("Z")
        ! m.T.view("u1")
        ! w.view("f8")
        """,
        device,
    )


def test_joining(device):
    agree(
        """
        np.concatenate([m, k, h]), np.concatenate((h, m), -1), np.concatenate(t, 1)
        np.concatenate([m, t, 1.5], None), np.concatenate([w, 2], None), np.concatenate([e, e], 1)
        np.concatenate([v, [1, 2]], dtype="f4")
        np.concatenate([v, w], dtype="i4", casting="unsafe")
        np.concatenate([v[4:], w[:4]], out=grid)
        np.stack([m, h, b], -1), np.stack([s, 1]), np.stack(t, 1), np.stack([k[1], h[0]], out=m[:2])
        np.vstack([m, m[0]]), np.hstack([v, s, 1]), np.hstack([m, k]), np.dstack([m, h])
        np.column_stack([m, m[:, 0]]), np.append(m, 3), np.append(m, h, 0), np.append([1], i)
        np.block([[m, k], [h[:2], b[:2]]]), np.block([v, 1]), np.block([[s], [2]]), np.block(m)
        np.tile(v, 2), np.tile(t, (2, 1)), np.tile(m, (2, 1, 3)), np.tile(s, ()), np.tile(e, (2, 0))
        np.repeat(m, 2), t.repeat(3, 1), np.repeat(s, 2), np.repeat(m, 0, -1), np.repeat(e, 2, 1)
        np.repeat(v, i), np.repeat(m, [0, 2, 0, 1], 0), np.repeat(e, [], 0)
        np.resize(m, (5, 7)), np.resize(t, 3), np.resize(e, 2), np.resize(v, (0, 2))
        np.roll(m, 5), np.roll(t, (-1, 7), (0, 2)), np.roll(m, (1, 2), 1), np.roll(m, 4, 0)
        np.roll(e, 1, 1), np.roll(s, 1), np.fft.fftshift(f), np.fft.ifftshift(f, 1)
        np.delete(m, 1, 0), np.delete(v, -1), np.delete(m, i), np.delete(t, np.s_[::2], 0)
        np.delete(m, b[0], 1), np.delete(v, []), np.delete(h, i, 0)
        np.insert(v, 2, 9), np.insert(m, -1, m[:, 0], 1), np.insert(m, [1], [[1], [2]], 0)
        np.insert(v, i, v), np.insert(k, [6, -2, 0], 1.5, 1), np.insert(v, np.s_[1:5:2], [1, 2])
        np.trim_zeros(i[1:6]), np.trim_zeros(i[1:6], "b"), np.trim_zeros(i * 0)
        np.insert(v, 0, [[1]]), np.insert(np.resize(v, 100), np.int8([50, 60, -70]), 0)
        ! np.concatenate([m, t])
        ! np.concatenate([m, m.T])
        ! np.concatenate([s, s])
        ! np.concatenate([m, m], 2)
        ! np.concatenate([v, w], dtype="i4")
        ! np.concatenate([v, w], out=v)
        ! np.stack([v, w])
        ! np.block([[m], m])
        ! np.block([(m, m)])
        ! np.repeat(v, -1)
        ! np.repeat(v, i - 1)
        ! np.repeat(v, v)
        ! np.repeat(w, i)
        ! np.tile(v, -1)
        ! np.delete(v, 7)
        ! np.delete(v, v[:0])
        ! np.delete(w, i + 2)
        ! np.delete(v, b[0])
        ! np.insert(v, 8, 0)
        ! np.insert(v, i + 5, 0)
        """,
        device,
    )


def test_padding(device):
    for (
        mode
    ) in "constant edge linear_ramp reflect symmetric wrap maximum minimum mean median".split():
        agree(
            f"""
            np.pad(t, ((1, 0), (5, 7), (0, 2)), {mode!r}), np.pad(v[:1], 2, {mode!r})
            np.pad(u, (1, 2), {mode!r}), np.pad(e, ((0, 0), (1, 1)), {mode!r})
            np.pad(s, 1, {mode!r})
            """,
            device,
            eps=4,
        )
    agree(
        """
        np.pad(m, 1, constant_values=((1, 2), (3, NAN))), np.pad(k, [[1], [2]], constant_values=2.7)
        np.pad(v, 2, constant_values=s), np.pad(v, i[:2], constant_values=v[:2])
        np.pad(v, 20, "reflect", reflect_type="odd"), np.pad(k, 9, "symmetric", reflect_type="odd")
        np.pad(m, 2, "maximum", stat_length=(1, 3)), np.pad(v, 4, "linear_ramp", end_values=(1, -3))
        np.pad(m, 1, "empty")[1:-1, 1:-1], np.pad(m, 1, lambda line, *_: line[:1].fill(7))
        ! np.pad(m, -1)
        ! np.pad(m, 1.0)
        ! np.pad(m, (1, 2, 3))
        ! np.pad(m, 1, "nearest")
        ! np.pad(m, 1, "edge", constant_values=1)
        ! np.pad(m, 1, "maximum", stat_length=0)
        ! np.pad(v, (0, 1), "minimum", stat_length=(0, 1))
        ! np.pad(e, 1, "edge")
        """,
        device,
    )


def test_creation(device):
    agree(
        """
        np.zeros_like(t), np.ones_like(m, "i1", shape=3)
        np.full_like(k, 2.7), np.full_like(m, m[0])
        [x.strides for x in (np.empty_like(f), np.empty_like(f, order="C"), np.copy(f), f.copy())]
        [x.strides for x in (np.empty_like(t), m.copy("F"), m.astype("f8", order="F"))]
        np.empty_like(f, order="A", shape=(2, 3, 4)).strides, np.pad(f, 1).strides
        np.hstack([f, f]).strides
        np.copy(t), np.astype(m, "i2")
        np.astype(m, "f4", copy=False), m.astype("f8", casting="safe")
        np.zeros((2, 3), like=m), np.ones(2, int, like=m), np.full((2, 3), 7, order="F", like=m)
        np.empty((2, 3), order="F", like=m).strides, np.full((2, 7), v, like=m)
        np.array([1, 2], ndmin=2, like=m), np.array(m, like=m), np.asarray(m, like=m)
        np.asanyarray(h, "f4", like=m), np.array([[s, 1], v[:2]], like=m)
        np.ascontiguousarray(f, like=m), np.asfortranarray(f, like=m)
        np.ascontiguousarray(s, like=m)
        np.arange(5, like=m), np.arange(9, 2, -3, like=m), np.arange(3, 3, like=m)
        np.arange(0.1, 2, 0.3, like=m), np.arange(0.1, 9, 0.7, "f4", like=m), np.arange(s, like=m)
        np.arange(0, 5, 0.5, int, like=m), np.arange(stop=2, dtype=bool, like=m)
        np.eye(3, like=m), np.eye(2, 4, 1, "i1", like=m)
        np.identity(2, like=m), np.tri(3, 4, -1, like=m)
        np.fromfunction(lambda p, q: 10 * p + q, (2, 3), dtype=int, like=m)
        np.linspace(s, 7, 11), np.linspace(w, 2.0, 3, False, True, axis=1), np.linspace(s, s, 1)
        np.linspace(i, 9, 4, dtype=int), np.linspace(s * 0, 5e-324, 4), np.linspace(s, 1, 0)
        np.meshgrid(v, w), np.meshgrid(v, [1, 2], i, indexing="ij"), np.meshgrid(v, w, sparse=True)
        np.meshgrid(v), tuple(np.meshgrid(v, w, sparse=True, copy=False))
        ! np.arange(0, 1, 0, like=m)
        ! np.arange(NAN, like=m)
        ! np.arange(3, dtype=bool, like=m)
        ! np.eye(-1, like=m)
        ! np.zeros(2, order="K", like=m)
        ! np.linspace(s, 1, -1)
        ! np.meshgrid(v, indexing="yx")
        ! m.astype("i4", casting="same_kind")
        """,
        device,
    )
    agree(
        """
        np.logspace(s, 3, 4), np.logspace(0, w, 3, base=2.0, axis=-1), np.logspace(0, 1, 3, base=i)
        np.geomspace(s, 1000, 5), np.geomspace(-s, -i - 1, 3, False, axis=1), np.geomspace(s, 9, 1)
        np.geomspace(s.astype("f4"), np.float32(64), 3)
        ! np.geomspace(i, 2)
        """,
        device,
        eps=16,
    )


def test_elementwise_functions(device):
    agree(
        """
        np.nan_to_num(odd), np.nan_to_num(odd.astype("f2"), nan=1, posinf=2, neginf=s)
        np.nan_to_num(k)
        np.nan_to_num(odd[:8].view("c16")), np.nan_to_num(odd, copy=False)
        np.isposinf(odd), np.isneginf(odd), np.isneginf(k), np.isposinf(odd[:6], out=b[0])
        np.iscomplex(c), np.isreal(c), np.isreal(m), np.fix(odd), np.fix(k)
        np.real_if_close(c), np.real_if_close(m + 0j), np.real_if_close(m)
        np.select([m > 1, b], [k, m], -1), np.select([b[0]], [2.5]), np.select([True], [v], s)
        np.select([i == n for n in range(40)], [v + n for n in range(40)])
        np.piecewise(v, [v < 0, v > 2], [np.negative, 1, lambda x: 2 * x])
        np.piecewise(v, i > 1, [3])
        divmod(k, 7), divmod(9.5, w), np.divmod(v, s, out=(v, grid)), np.modf(odd), np.modf(k)
        np.frexp(odd), np.frexp(m), np.frexp(k), np.frexp(np.nextafter(2.0 ** (i * 300), 0))
        np.add.outer(v, m), np.greater.outer([1, 2], i), np.subtract.outer(s, v)
        np.polyval([2, 0, -1], m), np.polyval(i, 2)
        np.polyval(np.tile(i, 6), i % 2), np.polyval([], k)
        np.packbits(b), np.packbits(k, 0, "little")
        np.unpackbits(u), np.unpackbits(u, 0, 27, "little")
        np.unpackbits(u, 1, -3), np.unpackbits(u[0], bitorder="l")
        ! np.isposinf(c)
        ! np.select([b], [])
        ! np.select([k], [m])
        ! np.piecewise(m, [b], [1, 2, 3])
        ! np.modf(c)
        ! np.packbits(m)
        ! np.unpackbits(k)
        ! np.unpackbits(u, bitorder=1)
        """,
        device,
    )
    agree("np.angle(c), np.angle(c, True), np.angle(v), np.sinc(v), np.sinc(i)", device, eps=8)


def test_calculus(device):
    agree(
        """
        np.diff(v), np.diff(t, 2, 0), np.diff(b), np.diff(u), np.diff(v, 0), np.diff(w, 9)
        np.diff(m, prepend=0), np.diff(m, axis=0, prepend=s, append=h), np.diff(h, append=m)
        np.ediff1d(m), np.ediff1d(v, [1, 2], s), np.ediff1d(e, to_begin=1)
        np.gradient(m), np.gradient(k, 0.5, axis=1), np.gradient(t, 2, s, axis=(2, 0))
        np.gradient(v, grid), np.gradient(v, grid, edge_order=2), np.gradient(c, edge_order=2)
        np.gradient(m, [0, 1, 3, 7], 2.0), np.gradient(odd, np.arange(9))
        np.gradient(h, grid[:6], axis=1)
        np.trapezoid(v), np.trapezoid(k, dx=0.5, axis=0)
        np.trapezoid(m, h), np.trapezoid(h, grid[1:])
        np.trapezoid(t, t[0]), np.trapezoid(t, grid[:4], axis=0), np.trapezoid(e, axis=0)
        np.interp(m, grid, v), np.interp(odd, grid, i, -9, s), np.interp(h, grid, v * 1j + i)
        np.interp(0.5, grid, v), np.interp(v, [0, 1], [5, 7]), np.interp(odd, [1.0], [2.0])
        np.interp(grid, grid, odd[:7]), np.interp(v, grid, v, period=2.25), np.interp(e, grid, v)
        np.interp(v, [-9, 0, 9], [INF, INF, 1]), np.interp(i, [0, 1, 1, 3], [1, 2, 3, 4])
        np.unwrap(m * 3), np.unwrap(t, 0.5, 0, period=2), np.unwrap(i * 3, period=4)
        [np.convolve(v, w[:n], mode) for n in (1, 4, 5) for mode in ("full", "same", "valid")]
        [np.correlate(c[0], v[:n], mode) for n in (3, 4, 7) for mode in ("full", "same", "valid")]
        np.convolve([1, 2], k[0], "same"), np.convolve(b[0], b[1]), np.convolve(v, [INF, 1])
        ! np.diff(s)
        ! np.diff(v, -1)
        ! np.ediff1d(i, to_end=0.5)
        ! np.gradient(m, 1, 2, 3)
        ! np.gradient(v, w)
        ! np.gradient(v[:2], edge_order=2)
        ! np.interp(v, grid, w)
        ! np.interp(c, grid, v)
        ! np.interp(v, [], [])
        ! np.convolve(m, v)
        ! np.convolve(v, [])
        ! np.convolve(v, w, "wide")
        """,
        device,
        eps=8,
    )


def test_fitting(device):
    agree(
        """
        np.polyfit(grid, v, 2), np.polyfit(np.arange(4), m, 1), np.polyfit(i, v, 0)
        np.polyfit(grid[:3], c, 2), np.polyfit(grid, i, 3, w=abs(v) + 1)
        ! np.polyfit(grid, v, -1)
        ! np.polyfit(grid, w, 1)
        ! np.polyfit(m, m, 1)
        ! np.polyfit(grid, v, 1, w=w)
        """,
        device,
        eps=256,
    )


def test_matrices(device):
    agree(
        """
        np.tril(m), np.triu(t, 1), np.tril(v, -2), np.triu(b), np.tril(np.tile(odd, (3, 1)))
        np.tril_indices_from(m), np.triu_indices_from(m, 2), np.diag_indices_from(m[:, :4])
        np.diag(v), np.diag(i, -2), np.diag(m, 1), np.diagflat(u, 1)
        np.diag(v, np.uint8(2)), np.astype(i, None), np.average(m, returned=-1)
        np.fill_diagonal(m, 9), np.fill_diagonal(t[:2, :, :2], [1, 2]), np.fill_diagonal(f, v[:2])
        np.fill_diagonal(m.T, i, wrap=True)
        np.vander(i), np.vander(w, 3, True), np.vander(v, 0)
        np.kron(m, u), np.kron(v, t), np.kron(s, m), np.kron([1, 2], e)
        np.cross(t, t[0, 0]), np.cross(f, u[:, :1], axis=0), np.linalg.cross(t[0], [1, 2, 3])
        ! np.diag(t)
        ! np.fill_diagonal(t, 0)
        ! np.triu_indices_from(t)
        ! np.diag_indices_from(m)
        ! np.cross(m, m)
        ! np.linalg.cross(t, t, axis=1)
        """,
        device,
    )


def test_positions(device):
    agree(
        """
        np.unravel_index(i * 7, (4, 2, 3)), np.unravel_index(m.argmax(), m.shape, "F")
        np.ravel_multi_index((i, i[::-1]), (4, 5))
        np.ravel_multi_index((k, 9), (4, 5), ("wrap", "clip"), "F")
        np.ix_(i, i[:2]), m[np.ix_(b[:, 0], [0, 5])]
        np.choose(i, [v, 0, grid, s]), i.choose(w)
        np.choose(k, [m, 2], mode="clip"), np.choose(b, [1, m[0]])
        np.choose([3, 9, -1], t, mode="wrap"), np.choose(i % 2, [grid, v], out=v)
        np.copyto(m, h), np.copyto(v, s, where=v > 0), np.copyto(k, 2.5, "unsafe", b[0])
        np.copyto(h, m, where=b); h.tolist()
        np.putmask(m, b, 0), np.putmask(k, b.ravel(), -k), np.putmask(t, t > 0, [1, 2, 3, 4, 5])
        np.putmask(e, e, e), np.place(m, b, w), np.place(t, t > 9, []), v.put([0, 2], 9)
        ! np.unravel_index(i, (3,))
        ! np.unravel_index(v, (9,))
        ! np.ravel_multi_index((i, i), (4, 3))
        ! np.choose(i, [v, v])
        ! np.choose(i - 1, w)
        ! np.copyto(k, m)
        ! np.copyto(k, 300)
        ! np.copyto(m, 0, where=k)
        ! np.putmask(m, b[0], 0)
        ! np.putmask(k, b, m)
        ! np.place(m, b, [])
        """,
        device,
    )


def test_sets(device):
    agree(
        """
        np.union1d(m, v), np.intersect1d(m, h), np.intersect1d(m, v, return_indices=True)
        np.setdiff1d(m, v), np.setdiff1d(np.arange(6), i), np.setdiff1d(grid[::-1], v, True)
        np.setxor1d(m, h), np.setxor1d(odd, odd[:3]), np.intersect1d(odd, odd), np.union1d(e, [1])
        np.lexsort((v, i)), np.lexsort(k // 64), np.lexsort((m, b), 0)
        np.sort_complex(c), np.sort_complex(k)
        np.array_equiv(m[:1].repeat(3, 0), m[0]), np.array_equiv(m, v), np.array_equiv(m, h)
        ! np.lexsort((v, w))
        """,
        device,
    )


def test_loops_and_descriptions(device):
    agree(
        """
        np.apply_along_axis(np.sum, 1, t), np.apply_along_axis(np.diag, 0, u)
        np.apply_along_axis(lambda x, n: [x.max(), n], 0, i, 2)
        np.apply_over_axes(np.sum, t, (0, -1))
        np.shape(t), np.ndim(t), np.size(t)
        np.size(t, 1), np.result_type(k, 1.0), np.can_cast(m, "f8")
        np.common_type(k, m), np.iscomplexobj(c), np.isrealobj(x=m)
        np.may_share_memory(v[::2], v[1::2]), np.shares_memory(v[::2], v[1::2])
        np.shares_memory(m, m.T)
        np.array2string(m, precision=1), np.array_str(k), np.array_repr(v)
        ! np.apply_along_axis(np.sum, 1, e)
        """,
        device,
    )


def test_methods(device):
    agree(
        """
        t.tolist(), s.tolist(), f.tobytes(), f.tobytes("F")
        m.item(7), m.item(1, -1), m.item((0, 2))
        m.clip(0, 2, k, casting="unsafe"), c.conjugate(c)
        m.conj(m[::-1]), b.choose(m, -m, mode="clip")
        m.round(1), m.clip(-1, 1), m.clip(max=0), c.conj(), m.conjugate(), t[1].fill(3)
        round(s[()]), round(s[()] / 3, 2), 2 in i, 9 in i, f"{s:.2f}"
        [(x.flags.c_contiguous, x.flags["F"], x.flags.writeable) for x in (m, f, t, s, e, m[:1])]
        t.flat[5], t.flat[-1], t.flat[3:9], m.flat[::5], t.flat[i], len(t.flat), list(c[:1].flat)
        t.flat[::5] = [1, 2]; m.flat[i] = 9; f.flat = v; k.flat[3] = 1; None
        c.real = m[0, :4]; c.imag = 2; m.flags.writeable = False; m
        ! m.imag = 1; None
        ! m.item(24)
        ! m.flat[24]
        ! m.fill([1, 2])
        ! round(m)
        ! m.flags["nothing"]
        """,
        device,
    )


def test_reduced_values_serve_as_scalars(device):
    agree(
        """
        np.interp(v, (v.min(), v.max()), (0, 1)), np.concatenate([[v[0]], v, [v[-1], 0]])
        m[[i[0], 1]], v * [s], np.isin(i, [i.max(), 0]), h.clip(-s, s)
        np.pad(v, i[0], constant_values=(v[0], v[-1])), np.roll(m, i[0]), np.tile(v, i[0])
        np.tril(m, i[0]), np.delete(v, i[0]), np.split(m, i[0]), np.linspace(w.min(), w.max(), 3)
        """,
        device,
        eps=4,
    )


def test_a_vector_in_the_plane_has_no_third_component_to_meet_an_infinity(device):
    flat, far = put([1.0, 2.0], device), put([np.inf, 1.0, 1.0], device)
    check(np.cross(flat, far), [2.0, -1.0, -np.inf])
    check(np.cross(far, flat), [-2.0, 1.0, np.inf])

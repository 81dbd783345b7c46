"""NumPy's contractions on Arrays. The data are eighths, so most sums are exact in any order."""

import numpy as np
import pytest
from scripted import agree
from support import BFLOAT16, DTYPES, case, check, layouts, put, quietly, sample, widen

import gpured as gr
from gpured._numpy import contraction, covariance
from gpured._reduce.nested import blocks, routes


def test_matmul_takes_vectors_matrices_and_batches(device):
    agree(
        """
        m @ m.T
        m.T @ m
        v @ v
        m[:, :5] @ w
        w @ f.T
        t @ f
        t @ f[:, 0]
        v[:2] @ t
        t.mT @ t
        t[:, None] @ t.mT[None, :3]
        t[:1] @ t.mT
        h @ m.T
        m @ h.T
        m @ [1, 2, 3, 4, 5, 6]
        [1, 2, 3, 4] @ m
        u @ h
        odd[:, None] * odd @ odd
        e @ f
        e.T @ e
        np.broadcast_to(w, (3, 5)) @ f.T
        np.linalg.matmul(m, m.T)
        np.matmul(k, k.T, dtype="f4")
        np.matmul(m, m.T, dtype="i4", casting="unsafe")
        np.matmul(t, f, axes=[(0, 2), (0, 1), (2, 0)])
        np.matmul(v, v, axes=[0, 0, ()])
        ! m @ m
        ! m @ 2
        ! s @ v
        ! v @ w
        ! m[:, :1] @ m
        ! t @ t.mT[:3]
        ! np.matmul(m, m.T, dtype="i4")
        ! np.matmul(m, m.T, axis=0)
        ! np.matmul(m, m.T, axes=[(0, 1)])
        ! np.matmul(m, m.T, axes=[(0, 2), (0, 1), (0, 1)])
        """,
        device,
    )


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="needs NumPy 2.2")
def test_matvec_and_vecmat_take_batches_of_vectors(device):
    agree(
        """
        np.matvec(t, f.T[:4])
        np.matvec(m, m)
        np.vecmat(c, c.T)
        np.vecmat(m[:, :2], t)
        ! np.matvec(v, v)
        ! np.vecmat(v, m)
        """,
        device,
    )


def test_out_is_checked_and_may_be_an_input(device):
    agree(
        """
        np.matmul(m, m.T, out=m[:, :4])
        np.matmul(m[:2, :3], m[:3, :3], out=t)
        np.matmul(v, v, out=s)
        f @= f.T @ f; f
        w @= f.T @ f; w
        np.dot(f[:, :3], v[:3], v[:3])
        np.einsum("ij,kj->ik", m, m, out=m[:, 2:])
        np.einsum("ij->j", k, out=m[0])
        np.outer(v[:3], w, f)
        np.trace(t, out=v[:3])
        ! np.matmul(m, m.T, out=m)
        ! np.matmul(m, m.T, out=m[0, :4])
        ! np.matmul(t, f[:, :3], out=f[:2, :3])
        ! np.matmul(m, m.T, out=k[:, :4])
        ! m @= m.T; m
        ! w @= w; w
        ! np.dot(m, m[0], v[:4])
        ! np.dot(f, v[:5], v[:4])
        ! np.dot(f, v[:5], v[:6:2])
        ! np.einsum("ij,kj->ik", m, m, out=m)
        ! np.einsum("ij->j", m, out=k[0])
        """,
        device,
    )


def test_dot_and_its_kin(device):
    agree(
        """
        np.dot(t, f)
        np.dot(t, t.mT)
        np.dot(t, v[:3])
        np.dot(m, 2.0)
        np.dot(s, k)
        m.dot(h.T)
        np.inner(t, t)
        np.inner(c, c)
        np.inner(s, v)
        np.vdot(c, c)
        np.vdot(c, c.T)
        np.vdot(m, h)
        np.vdot(e, e)
        np.outer(m, i)
        np.outer(c, s)
        np.linalg.outer(v, w)
        np.tensordot(t, t.transpose(1, 2, 0))
        np.tensordot(t, f, 1)
        np.tensordot(v, m, 0)
        np.tensordot(t, t, ([2, 0], [-1, 0]))
        np.tensordot(t, m, (0, 0))
        np.linalg.tensordot(m, h, axes=2)
        np.trace(k)
        np.trace(t, 1, 2, 0)
        m.trace(-1, dtype="f8")
        np.trace(m, 9)
        np.linalg.trace(t, offset=1)
        np.linalg.multi_dot([m, m.T, m, m[0]])
        np.linalg.multi_dot([w, f.T, f, w])
        np.linalg.multi_dot([m, m.T])
        np.linalg.matrix_power(k[:, :4], 5)
        np.linalg.matrix_power(t[..., :2], 0)
        np.linalg.matrix_power(t[..., :2], 2)
        ! np.dot(m, m)
        ! np.dot(v[:1], v)
        ! np.inner(m, v)
        ! np.vdot(v, w)
        ! np.linalg.outer(m, v)
        ! np.tensordot(m, m, 1)
        ! np.tensordot(m, m, ([0, 1], [0]))
        ! np.tensordot(m, m, (2, 0))
        ! np.trace(v)
        ! np.linalg.multi_dot([m])
        ! np.linalg.multi_dot([m, m, m])
        ! np.linalg.matrix_power(m, 2)
        ! np.linalg.matrix_power(m[:, :4], 1.5)
        """,
        device,
    )


def test_einsum(device):
    agree(
        """
        np.einsum("ij,kj", m, m)
        np.einsum("ij,kj->ki", m, h)
        np.einsum("ij,ij->i", m, k)
        np.einsum("bA", m)
        np.einsum("ii->i", m[:, :4])
        np.einsum("ii", m[:, :4])
        np.einsum("iij->j", t[:2])
        np.einsum("ijk->", t)
        np.einsum("...j,jk->k...", t, f)
        np.einsum("i...,...->i...", t, f[:, 0])
        np.einsum(" i, j , k ", v, w, i)
        np.einsum(",i", 2, w)
        np.einsum("i,j->", v, w)
        np.einsum("ij,jk", m[:, :1], f)
        np.einsum("ij,jk->ik", e.T, e)
        np.einsum("ij,kj,kl->il", m, m, h, optimize=True)
        np.einsum("i,ij,j", v[:3], f, w)
        np.einsum("ij,ij,j->i", m, h, v[:6])
        np.einsum("abc,cd,ae,d->be", t, f, m, w)
        np.einsum("ij,kj,kl", b, b, b)
        np.einsum("ij,kj,kl", k, k, k)
        np.einsum("ij->i", k)
        np.einsum("ij,kj", k, k, dtype="f8")
        np.einsum("ij,kj", m, m, dtype="i2", casting="unsafe")
        np.einsum("ij,kj", m, h[:3], order="F").strides
        np.einsum(m, [0, 1], h, [27, 1])
        np.einsum(t, [..., 1], f, [1, 2], [2, ...])
        ! np.einsum("ij,jk", m, m)
        ! np.einsum("ii", m)
        ! np.einsum("i", m)
        ! np.einsum("ij,j", m)
        ! np.einsum("ij->ii", m)
        ! np.einsum("ij->k", m)
        ! np.einsum("i%", m)
        ! np.einsum("..j", m)
        ! np.einsum("...j->j", m)
        ! np.einsum("ij,ij", m, m, dtype="i4")
        ! np.einsum("ij,ij", m, m, order="W")
        ! np.einsum("ji", m, casting="loose")
        ! np.einsum(m, [0, 52])
        ! np.einsum(m, [0, 1.0])
        """,
        device,
    )


def test_einsum_contracts_a_chain_in_pairs(device):
    """In one pass this would have 40 ** 9 terms."""
    a = sample("i8", (40, 40))
    operands = [term for i in (3, 0, 6, 1, 7, 4, 2, 5) for term in (put(a, device), [i, i + 1])]
    check(np.einsum(*operands), np.linalg.matrix_power(a, 8))


def test_a_chain_that_ends_in_a_vector_multiplies_no_two_matrices(monkeypatch):
    monkeypatch.setattr(
        contraction, "tiled", lambda *args, **kwargs: shapes.append(args[1].shape + args[2].shape)
    )
    shapes, a = [], sample("f8", (10, 500))
    x = gr.asarray(a)
    check(np.linalg.multi_dot([x, x.T, x[:, 0]]), a @ a.T @ a[:, 0])
    check(np.einsum("i,ij,kj,k", x[:, 0], x, x, x[:, 1]), a[:, 0] @ a @ a.T @ a[:, 1])
    assert shapes
    assert all(len(pair) <= 4 for pair in shapes)  # Each operand has all the labels as axes.


def test_einsum_takes_more_operands_than_a_program_does(device):
    rows = sample("i8", (50, 7)) | 1
    check(np.einsum(",".join("i" * 50), *put(rows, device)), rows.prod(0).sum())


def test_dask_multiplies_chunks_where_they_lie(device):
    da = pytest.importorskip("dask.array")
    a = sample("f4", (20, 30))
    x = da.from_array(put(a, device), 10)
    for product in (x @ x.T, da.tensordot(x, x, (1, 1)), da.einsum("ij,kj", x, x)):
        result = product.compute()
        assert result.device == device
        check(result, a @ a.T)


def test_every_dtype_gives_numpys_product(device):
    for dtype in DTYPES:
        for shape in [(3, 5), (21, 19)]:
            with case(dtype, shape):
                a = sample(dtype, shape)
                a = a & sample(dtype, shape, seed=1) & (a[::-1]) if dtype.kind == "b" else a
                x, exact = put(a, device), widen(a) @ widen(a).T
                check(x @ x.T, exact, (a @ a.T).dtype)
                check(np.dot(x, x.T), exact, dtype)
                check((gr.lazy(x) @ x.T).compute(), exact, (a @ a.T).dtype)


def test_short_floats_are_summed_in_float32(device):
    for dtype in ("f2", BFLOAT16):
        x = gr.ones((6, 4096), dtype, device=device)
        check(np.inner(x, x), np.full((6, 6), 4096), dtype)
        check(np.einsum("ij,ij,ij->i", x, x, x), np.full(6, 4096), dtype)


def test_matmul_of_an_expr_is_lazy(device):
    a, b = sample("f4", (5, 30, 20)), sample("f4", (20, 9), seed=1)
    x, y = put(a, device), put(b, device)
    for product in (gr.lazy(x) @ y, x @ gr.lazy(y), a @ gr.lazy(y), np.matmul(gr.lazy(x), y)):
        assert isinstance(product, gr.Expr)
        check(gr.max(product, axis=-1), (a @ b).max(-1))
    check(((gr.lazy(x) - 1) @ y[:, 0]).compute(), (a - 1) @ b[:, 0])
    check(np.einsum("bij,jk->k", gr.lazy(x) * 2, y), (2 * a @ b).sum((0, 1)))
    with pytest.raises(ValueError, match="mismatch"):
        gr.lazy(x) @ x
    with pytest.raises(TypeError, match="traced"):
        gr.sum(lambda v: np.dot(v, v), x)


def test_a_large_cast_is_made_in_blocks(device, monkeypatch):
    monkeypatch.setattr(contraction, "SMALL_BYTES", 0)
    for name in ("CPU_BLOCK_BYTES", "GPU_BLOCK_BYTES"):
        monkeypatch.setattr(blocks, name, 4096)
    monkeypatch.setattr(routes, "SMALL_BYTES", 0)
    for dtypes in [("f2", "f2"), ("u1", "f4"), ("c8", "f4"), ("i1", "i1"), (bool, bool)]:
        a, b = sample(dtypes[0], (2, 70, 40)), sample(dtypes[1], (40, 20), seed=1)
        with case(dtypes):
            check(put(a, device) @ put(b, device), widen(a) @ widen(b), (a @ b).dtype)
            check(b.T @ put(a, device).mT, widen(b).T @ widen(a).mT, (a @ b).dtype)


def test_stored_floats_on_the_cpu_have_numpys_bits():
    a = np.random.default_rng(0).normal(size=(70, 300)).astype("f4")
    x = gr.asarray(a)
    for line in (lambda z: z @ z.T, lambda z: z.T @ z[:, :9], lambda z: z @ z[0]):
        check(line(x), line(a))


def test_norms(device):
    agree(
        """
        np.linalg.norm(t)
        np.linalg.norm(t, keepdims=True)
        np.linalg.norm(k)
        np.linalg.norm(c, axis=0)
        np.linalg.norm(s)
        [np.linalg.norm(v, p) for p in (0, 1, 2, 3, 0.5, -1, INF, -INF)]
        [np.linalg.norm(m, p) for p in ("fro", 1, -1, INF, -INF)]
        [np.linalg.norm(t, p, (2, 0), True) for p in (None, 1, -INF)]
        [np.linalg.norm(e, p) for p in (1, INF, "fro")]
        np.linalg.matrix_norm(t)
        np.linalg.matrix_norm(c, ord=1, keepdims=True)
        ! np.linalg.norm(t, 1)
        ! np.linalg.norm(v, "fro")
        ! np.linalg.norm(m, 3)
        ! np.linalg.norm(m, axis=(0, -2))
        ! np.linalg.norm(m, axis=2)
        ! np.linalg.norm(m, axis=[0, 1])
        ! np.linalg.norm(e, -INF)
        """,
        device,
        eps=8,
    )
    for order in (2, -2, "nuc"):
        with pytest.raises(TypeError, match="decomposition"):
            np.linalg.norm(gr.ones((2, 2), device=device), order)


@pytest.mark.parametrize("piece_bytes", [covariance.PIECE_BYTES, 1])
def test_covariances(device, piece_bytes, monkeypatch):
    monkeypatch.setattr(covariance, "PIECE_BYTES", piece_bytes)
    agree(
        """
        np.cov(m)
        np.cov(m, rowvar=False, bias=True)
        np.cov(v)
        np.cov(v, i, ddof=3)
        np.cov(m, h[0])
        np.cov(m.T, h.T, rowvar=False)
        np.cov(c)
        np.cov(k, dtype="f4")
        np.cov(v, grid, fweights=i)
        np.cov(v, grid, aweights=abs(grid))
        np.cov(m, fweights=[1, 2, 0, 1, 3, 1], aweights=abs(v[:6]), ddof=2)
        np.cov(e)
        np.corrcoef(m)
        np.corrcoef(v)
        np.corrcoef(v, grid, dtype="f4")
        np.corrcoef(c, rowvar=False)
        ! np.cov(t)
        ! np.cov(v, w)
        ! np.cov(v, ddof=0.5)
        ! np.cov(v, fweights=abs(grid))
        ! np.cov(v, aweights=grid)
        ! np.cov(v, aweights=0 * grid)
        """,
        device,
        eps=16,
    )


def test_a_covariance_with_no_freedom_warns(device):
    x = put([[1.0], [2.0]], device)
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        check(np.cov(x), np.full((2, 2), np.nan))
    with quietly(), pytest.raises(RuntimeError, match="incompatible"):
        np.cov(x, fweights=[1, 2])


def test_random_contractions_agree_with_numpy(device):
    rng = np.random.default_rng(0)
    for turn in range(150):
        extents = dict(zip("abcde", rng.permutation([1, 2, 3, 9, 20]).tolist(), strict=True))
        terms = [
            "".join(rng.permutation([*extents])[: rng.integers(5)]) for _ in range(2 + turn % 2)
        ]
        output = "".join(
            c for c in rng.permutation(sorted({*"".join(terms)})) if rng.random() < 0.6
        )
        spec, dtypes = f"{','.join(terms)}->{output}", rng.choice(["f4", "f8", "c8", "i2", "?"], 2)
        arrays = []
        for i, term in enumerate(terms):
            shape = [extents[c] if rng.random() < 0.9 else 1 for c in term]
            a = (sample("i1", shape, turn + i) % 3).astype(dtypes[i % 2 * (turn % 3 == 0)])
            a = np.asarray(a * (1 + 2j * (i - 1)) if a.dtype.kind == "c" else a)
            arrays.append([*layouts(a).values()][rng.integers(7)] if a.ndim else a)
        with case(turn, spec, [(a.shape, a.strides, a.dtype) for a in arrays]):
            result = np.einsum(spec, *(put(a, device) for a in arrays))
            check(result, np.einsum(spec, *arrays))
            assert result.flags.c_contiguous

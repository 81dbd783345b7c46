"""Nested reductions of Dask arrays."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from support import check, put

import gpured as gr

RNG = np.random.default_rng(0)
X, Y = (RNG.integers(-5, 6, (n, 3)).astype("f4") for n in (50, 40))


def squares(x, y):
    return ((x[:, None] - y) ** 2).sum(-1)


FORMULAS = {
    "nearest": lambda xp, x, y: xp.argmin(squares(x, y), 1),
    "down columns": lambda xp, x, y: xp.argmin(squares(x, y), 0),
    "whole": lambda xp, x, y: xp.sum(squares(x, y)),
    "unrolled": lambda xp, x, y: xp.max(abs(x[:, None] - y).max(-1), 1),
    "centred": lambda xp, x, y: xp.max(x - x.min(0) + y.max(0), 1),
    "three deep": lambda xp, x, y: xp.sum(squares(x, y) - squares(x, y).min(0), 1),
    "forces": lambda xp, x, y: xp.sum((y - x[:, None]) * squares(x, y)[..., None], 1),
    "views": lambda xp, x, y: xp.sum(squares(x, y).T[::-2, 3:], 0),
    "table": lambda xp, x, y: xp.sum(squares(x, y) * y.sum(1)[np.arange(40) % 7], 1),
    "median": lambda xp, x, y: xp.median(squares(x, y), 1),
    "scan": lambda xp, x, y: xp.cumsum(squares(x, y), 0),
    "histogram": lambda xp, x, y: xp.histogram(squares(x, y), 5, (0, 200))[0],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_dask_operand_gives_a_dask_result(name, either_size):
    result = FORMULAS[name](gr, gr.lazy(da.from_array(X, (16, 2))), gr.lazy(Y))
    assert isinstance(result, da.Array)
    check(result.compute(scheduler="sync"), FORMULAS[name](np, X, Y))


def test_both_operands_may_be_chunked_and_work_may_run_on_a_gpu(device):
    e, a = squares(gr.lazy(da.from_array(X, (16, 3))), da.from_array(Y, (37, 3))), squares(X, Y)
    values, indices = dask.compute(*gr.topk(e, 5, largest=False, device=device))
    check(values, np.sort(a)[:, :5])
    check(indices, np.argsort(a, stable=True)[:, :5])
    on_device = da.from_array(X, (16, 3)).map_blocks(put, device, meta=put(X[:0], device))
    check(gr.min(squares(gr.lazy(on_device), put(Y, device)), 1).compute(), a.min(1))


def test_each_chunk_is_read_once_and_only_when_asked():
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    x = da.from_array(X, (16, 3)).map_blocks(read, meta=X[:0])
    result = (squares(gr.lazy(x), Y).min(1) + 1).compute()
    assert result.chunks == ((16, 16, 16, 2),)
    assert not reads
    check(result.compute(), squares(X, Y).min(1) + 1)
    assert sorted(reads) == [2, 16, 16, 16]
    assert float(squares(gr.lazy(x), Y).sum()) == squares(X, Y).sum()


def test_tasks_and_their_results_pickle(in_small_blocks):
    e = squares(gr.lazy(da.from_array(X, (16, 3))), Y)
    last = (gr.lazy(da.from_array(X, (16, 3)))[:, None] - Y).reduce(lambda p, q: q, -1)
    result = gr.sum(pickle.loads(pickle.dumps(e + last)), 1)
    expected = (squares(X, Y) + X[:, None, -1] - Y[:, -1]).sum(1)
    with ThreadPoolExecutor(1) as pool:  # This scheduler pickles whatever it gives its pool.
        check(result.compute(scheduler="processes", pool=pool, optimize_graph=False), expected)

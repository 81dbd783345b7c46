"""The same call on the same device gives the same bits, with any number of CPU threads."""

import numpy as np
import pytest
from support import EMULATED, bits, case, put, thread_counts

import gpured as gr

OPS = ["sum", "mean", "var", "logsumexp", "vector_norm", "prod", "nansum"]
SIZE = 60_000 if EMULATED else 1_500_000


def calls(dtype, device):
    """Values of both signs and many sizes, so that any change of order shows in the last bits."""
    rng = np.random.default_rng(0)
    a = (rng.normal(size=SIZE) * 10 ** rng.uniform(-6, 6, SIZE)).astype(dtype)
    a[SIZE // 2 :] = -a[: SIZE // 2][::-1]
    x, near_one = put(a, device), put(1 + a / 1e9, device)
    for shape, axis in [
        ((-1,), 0),
        ((-1, 3), 0),
        ((3, -1), 1),
        ((-1, 500), 0),
        ((20, 3, -1), (0, 2)),
    ]:
        for op in OPS:
            yield op, (near_one if op == "prod" else x).reshape(shape), axis


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_run_gives_the_same_bits(device, dtype):
    runs = 2 if EMULATED or device == "cpu" else 20
    for op, x, axis in calls(dtype, device):
        with case(op, x.shape, axis):
            assert len({bits(gr.reduce(op, x, axis=axis)) for _ in range(runs)}) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_bits_do_not_depend_on_the_number_of_threads(dtype):
    for op, x, axis in calls(dtype, "cpu"):
        with case(op, x.shape, axis):
            assert len({bits(gr.reduce(op, x, axis=axis)) for _ in thread_counts()}) == 1


def test_the_bits_do_not_depend_on_which_allocation_holds_the_data(device):
    a = np.random.default_rng(0).normal(size=(3, 20_001)) * [[1e-3], [1], [1e3]]
    copies = [put(a, device) for _ in range(8)]
    for op in OPS:
        with case(op):
            assert len({bits(gr.reduce(op, x, axis=1)) for x in copies}) == 1

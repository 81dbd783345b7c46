"""A list of arrays is stacked, which must not hide a download or drop a mask."""

import numpy as np
import pytest
from support import check

import gpured as gr
from gpured import _core


def test_a_list_of_host_arrays_is_stacked():
    check(gr.sum([gr.ones(2, device="cpu"), np.arange(2.0), (5, 6)], axis=0), [6.0, 8.0])


def test_a_list_of_masked_arrays_is_refused():
    masked = np.ma.array([1, 2], mask=[True, False])
    with pytest.raises(TypeError, match="masked"):
        gr.sum([[[3, 4], masked]])


def test_a_list_of_gpu_arrays_is_stacked_there(gpu):
    x = gr.ones(2, "f4", device=gpu)
    total = _core.without_downloads(gr.sum, [x, (x[0], 5), np.arange(2)], axis=0)
    assert total.device == gpu
    check(total, [2.0, 7.0])
    with pytest.raises(ValueError, match="same shape"):
        gr.sum([x, 1])
    with pytest.raises(ValueError, match="copy=False"):
        gr.asarray([x], copy=False)
    with pytest.raises(TypeError, match="masked"):
        gr.sum([x, np.ma.array([1, 2], mask=[True, False])])

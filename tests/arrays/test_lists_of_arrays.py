"""A list of arrays is stacked on the host, which must not hide a download or drop a mask."""

import numpy as np
import pytest
from support import check

import gpured as gr


def test_a_list_of_host_arrays_is_stacked():
    check(gr.sum([gr.ones(2, device="cpu"), np.arange(2.0), (5, 6)], axis=0), [6.0, 8.0])


def test_a_list_of_masked_arrays_is_refused():
    masked = np.ma.array([1, 2], mask=[True, False])
    with pytest.raises(TypeError, match="masked"):
        gr.sum([[[3, 4], masked]])


def test_a_list_of_gpu_arrays_is_refused(gpu):
    with pytest.raises(TypeError, match="GPU"):
        gr.sum([gr.ones(2, device=gpu)] * 2)

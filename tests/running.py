"""What the tests of scans share: a reference for any op, and the ways that a device has to scan."""

import numpy as np
from support import keyed_paths, quietly

from gpured._check.gpu_paths import SCAN_PATHS


def running(op, fields, axis=0, reverse=False, offsets=None, initial=None):
    """The scan of a tuple of arrays by an exact op on tuples, in log n steps of NumPy's."""
    fields = [np.moveaxis(field, axis, 0).copy() for field in np.broadcast_arrays(*fields)]
    length = len(fields[0])
    edges = np.array([0, length] if offsets is None else offsets)
    if reverse:
        fields, edges = [field[::-1] for field in fields], length - edges[::-1]
    in_segment = np.arange(length) - np.repeat(edges[:-1], np.diff(edges))

    def join(left, rows):
        with quietly():
            sides = tuple(left), tuple(field[rows] for field in fields)
            joined = op(*sides[:: -1 if reverse else 1])
        for field, value in zip(fields, joined, strict=True):
            field[rows] = value

    if initial is not None:
        starts = [np.array(x, f.dtype) for x, f in zip(initial, fields, strict=True)]
        join(starts, in_segment == 0)
    for distance in 2 ** np.arange(length.bit_length()):
        rows = np.flatnonzero(in_segment >= distance)
        join([field[rows - distance] for field in fields], rows)
    return tuple(np.moveaxis(field[:: -1 if reverse else 1], 0, axis) for field in fields)


def scan_paths(device):
    """Forces, in turn, each way that the device has to run a scan, and names it."""
    return keyed_paths(device, SCAN_PATHS)

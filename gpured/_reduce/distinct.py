"""The distinct values of a term, in order. Finding them waits for the device.

Each is the first element that has its value, which settles the sign of a zero.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpured import _core
from gpured._base.dtypes import INT64
from gpured._core import Frame
from gpured._eval.elementwise import evaluate
from gpured._eval.runs import Runs, changes_in
from gpured._eval.searching import places_in
from gpured._eval.sorting import flattened, sorted_along, sorted_with_order, taken
from gpured._eval.terms import Term, as_term
from gpured._ir.graph import load
from gpured._ir.lowering import call
from gpured._memory.interop import Data
from gpured._memory.place import Place
from gpured._reduce.axes import Call
from gpured._reduce.ops import Scan
from gpured._reduce.scans import scan_along
from gpured._trace.tracing import Traced

# Below this length, a tally that fails would add more than a little to the time of the sort.
LEAST_TALLIED = 2**16


class Wanted(NamedTuple):
    """What is to follow the values, in this order."""

    firsts: bool = False  # Where each value first occurs.
    inverse: bool = False  # Which value each element has.
    counts: bool = False


def _by_tally(vector: Data, place: Place, wanted: Wanted, joins_nans: bool) -> list[Data]:
    """Counts in a hash table: see csrc/core/sort.h. It gives nothing if the values are many."""
    table = place.empty((3, _core.TALLY_SLOTS), INT64)
    _core.tally(vector, table)
    keys, counts, tails = _core.asnumpy(table)
    if counts.sum() != vector.size:
        return []
    slots = np.flatnonzero(counts)
    slots = slots[keys[slots].view(np.uint64).argsort()]
    firsts = place.fetch(vector.size - tails[slots])
    values = taken(vector, firsts, place)
    may_be_nans = not joins_nans and vector.dtype.kind not in "biu" and counts[slots[-1]] > 1
    if may_be_nans and np.isnan(values[-1].item()):
        return []
    results = [values, firsts] if wanted.firsts else [values]
    if wanted.inverse:
        results.append(places_in(as_term(values), as_term(vector), False, place))
    return [*results, place.fetch(counts[slots])] if wanted.counts else results


def _inverse(keys: Data, order: Data, place: Place, joins_nans: bool) -> Data:
    """The number of each sorted key's run, put back where that key came from."""
    numbers, inverse = place.empty(keys.shape, INT64), place.empty(keys.shape, INT64)
    if keys.size:
        changes = Traced((changes_in(load(keys), joins_nans),), Frame((keys.size - 1,), (keys,)))
        how = Scan(np.add, INT64, includes_identity=True)
        scan_along(Call("cumsum", device=place.device), how, changes, 0, numbers)
        _core.move_rows(inverse, 1, order, numbers, True, False)
    return inverse


def _by_sort(vector: Term, place: Place, wanted: Wanted, joins_nans: bool) -> list[Data]:
    if wanted.firsts or wanted.inverse:
        keys, order = sorted_with_order(vector, 0, place)
    else:
        keys = sorted_along(vector, 0, place)
    runs = Runs([load(keys)], keys.size, True, place, joins_nans)
    results = [runs.heads(load(keys))]
    if wanted.firsts:
        results.append(runs.heads(load(order)))
    if wanted.inverse:
        results.append(_inverse(keys, order, place, joins_nans))
    if wanted.counts:
        offsets = runs.offsets()
        lengths = call("subtract", load(offsets[1:]), load(offsets[:-1]))
        results.append(evaluate(lengths, (runs.count,), place))
    return results


def distinct(term: Term, place: Place, wanted: Wanted, joins_nans: bool = True) -> list[Data]:
    """The values, and then whatever else is wanted. The inverse has the term's shape."""
    vector, results = flattened(term, place), []
    elements = vector[0].payload
    if elements.size >= LEAST_TALLIED and elements.dtype.kind != "c":
        results = _by_tally(elements, place, wanted, joins_nans)
    results = results or _by_sort(vector, place, wanted, joins_nans)
    if wanted.inverse:
        results[1 + wanted.firsts] = results[1 + wanted.firsts].reshape(term[1].shape)
    return results

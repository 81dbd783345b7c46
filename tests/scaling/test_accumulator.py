"""`Accumulator`: batches give what one call would, and its pickle is a stored format."""

import copy
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from compatibility.stored import FIXTURES
from exact import cancelling, exact_sum
from monoids import MONOIDS
from reference import data_for
from support import DTYPES, EMULATED, INEXACT, bits, case, check, put, quietly, sample

import gpured as gr
from gpured import _core
from gpured._api.accumulator import VERSION
from gpured._reduce.ops import OPS

NAMES = [name for name in OPS if name.isidentifier()]
CUTS = [3, 3, 4, 17]  # One batch is empty, and one has a single row.


def fed(op, batches, axis=None, f=None):
    accumulator = gr.Accumulator(op, axis, f=f)
    for batch in batches:
        accumulator.update(batch)
    return accumulator


def reloaded(accumulator):
    return pickle.loads(pickle.dumps(accumulator))


def from_state(state):
    accumulator = gr.Accumulator.__new__(gr.Accumulator)
    accumulator.__setstate__(state)
    return accumulator


@pytest.mark.parametrize("op", NAMES)
def test_batches_give_what_one_call_does(device, op):
    scale = 3 if op in ("skew", "kurtosis") else 0  # These are differences of terms of that size.
    for turn, dtype in enumerate(DTYPES):
        axis = (None, 0, -1, 0 if "arg" in op else (2, 0))[turn % 4]
        a = data_for(op, dtype, (21, 3, 22))
        batches = [put(b, device) for b in np.split(a, CUTS, axis=-1 if axis == -1 else 0)]
        with case(dtype, axis), quietly():
            try:
                expected = gr.reduce(op, a, axis=axis)
            except TypeError:
                with pytest.raises(TypeError):
                    fed(op, batches, axis)
                continue
            check(fed(op, batches, axis).result(), expected, eps=8, scale=scale)
            halves = reloaded(fed(op, batches[:3], axis))
            halves.merge(fed(op, batches[3:], axis))
            check(halves.result(), expected, eps=8, scale=scale)


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_fsum_has_the_same_bits_however_it_is_cut(device, dtype):
    a = cancelling(dtype, (400, 3))
    saved = []
    for count in (1, 3, 40):
        total = fed("fsum", [put(b, device) for b in np.array_split(a, count)], axis=0)
        assert bits(total.result()) == bits(reloaded(total).result()) == exact_sum(a, 0).tobytes()
        saved.append([x.tobytes() for x in total.__getstate__()["arrays"].values()])
    assert saved[0] == saved[1] == saved[2]


def test_fsum_passes_through_overflow_and_keeps_special_values(device):
    top = np.finfo("f8").max
    rows = [[top, np.inf, np.inf], [top, 1, 1], [-top, 2, -np.inf]]
    total = fed("fsum", [put([row], device) for row in rows], axis=0)
    check(total.result(), [top, np.inf, np.nan])


def test_states_merge_where_results_would_not(device):
    a = 1e9 + sample("f8", 3000)
    var, log = fed(("var", "logsumexp"), [put(b, device) for b in np.split(a, 30)]).result()
    check(var, (a - 1e9).var(), eps=16)
    check(log, 1e9 + np.log(np.exp(a - 1e9).sum()), eps=2)


def test_a_map_of_several_arrays_with_a_value_for_each_op(device):
    a, b = sample("f4", (30, 4), 1), sample("i2", (30, 1), 2)
    stats = gr.Accumulator(("sum", "argmin", "sum"), 0, f=lambda p, q: (p * q, p, p))
    for rows in (slice(0, 11), slice(11, 30)):
        stats.update(put(a[rows], device), put(b[rows], device))
    expected = (a.astype("f8") * b).sum(0).astype("f4"), a.argmin(0), a.sum(0)
    for result, value in zip(stats.result(), expected, strict=True):
        check(result, value, eps=8, scale=1e6)


@pytest.mark.parametrize("name", MONOIDS)
def test_custom_ops_keep_their_order(device, name):
    monoid, a = MONOIDS[name], sample("i4", (40, 3))
    batches = [put(b, device) for b in np.split(a, [0, *CUTS])]
    first, second = (fed(monoid.op, part, 0, monoid.lift) for part in (batches[:4], batches[4:]))
    first.merge(from_state(second.__getstate__()))
    monoid.check(first.result(), monoid.fold(a))
    monoid.check(fed(monoid.op, batches, None, monoid.lift).result(), monoid.fold(a.ravel()))


def last(a, b):
    return b


def test_the_result_is_like_the_first_batch_and_its_own(device):
    for op in ("max", last):
        total = fed(op, [put([[1, 2]], device), np.array([[3, 4]])], axis=0)
        result = total.result()
        assert isinstance(result, gr.Array) and result.device == device
        result[...] = 0
        check(total.result(), [3, 4])
        assert type(fed(op, [[1], put([2], device)]).result()) is np.int64
        assert type(reloaded(total).result()) is np.ndarray


def test_the_result_of_tensors_is_a_tensor(device):
    torch = pytest.importorskip("torch")
    a = torch.arange(6.0, device=device).reshape(3, 2)
    assert torch.equal(fed("sum", [a, a], 0).result(), 2 * a.sum(0))


def test_a_map_may_give_constants_and_take_counters(device):
    total = gr.Accumulator(("nanargmax", "mean", "var"), f=lambda i: (i % 7, 2, 0.5))
    for start in (0, 5):
        total.update(gr.counting(5, start, device=device))
    assert [result.item() for result in total.result()] == [6, 2, 0]


def test_it_keeps_no_batch_and_copies_go_their_own_way(device):
    batch = put(np.arange(4), device)
    total, alive = fed("sum", [batch]), weakref.ref(batch)
    del batch
    assert alive() is None
    twin = copy.deepcopy(total)
    twin.merge(twin)
    assert (int(total.result()), int(twin.result()), twin.result().device) == (6, 12, device)


def test_one_for_each_gpu(gpu):
    if not EMULATED and len(gr.devices()) < 3:
        pytest.skip("needs two GPUs")
    script = """
import numpy as np, gpured as gr
a = np.arange(24.0).reshape(8, 3) % 11
parts = [gr.Accumulator(("fsum", "argmax"), axis=0) for _ in range(2)]
for i, shard in enumerate(np.split(a, 2)):
    parts[i].update(gr.to_device(shard, f"cuda:{i}"))
parts[0].merge(parts[1])
for result, expected in zip(parts[0].result(), (a.sum(0), a.argmax(0))):
    assert result.device == "cuda:0" and np.array_equal(gr.asnumpy(result), expected)
"""
    environment = os.environ | {"GPURED_EMULATOR_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_a_narrower_batch_is_widened():
    check(fed("sum", [[0.5], [1, 2], np.float32([4])]).result(), 7.5)


def test_no_elements():
    with pytest.raises(ValueError, match="no batch"):
        reloaded(gr.Accumulator("sum")).result()
    check(fed("prod", [np.empty((0, 2))], 0).result(), [1.0, 1.0])
    for op, message in (("min", "no identity"), (last, "no identity")):
        with pytest.raises(ValueError, match=message):
            reloaded(fed(op, [np.empty(0)])).result()
    with pytest.warns(RuntimeWarning, match="Mean of empty"):
        fed("nanmean", [[np.nan], [np.nan]]).result()
    with pytest.raises(ValueError, match="All-NaN"):
        fed("nanargmax", [[np.nan], [np.nan]]).result()


def test_a_failed_update_or_merge_changes_nothing(device):
    def make(op="sum", axis=0, f=np.power):
        return gr.Accumulator(op, axis, f=f)

    total, ones = make(), put(np.ones((2, 3), "i4"), device)
    total.update(ones, 2)
    before = pickle.dumps(total)
    for error, message, batch in [
        (ValueError, "cannot be joined", (ones.T, 2)),
        (ValueError, "cannot be joined", (ones[0], 2)),
        (TypeError, "float64 cannot follow those of int32", (ones, 0.5)),
        (ValueError, "negative", (ones, -ones)),
        (TypeError, "does not support", (np.full((2, 3), "a"), 2)),
        (TypeError, "no array", ()),
    ]:
        with pytest.raises(error, match=message):
            total.update(*batch)
    for other in (make(op="prod"), make(axis=1), make(f=None)):
        with pytest.raises(ValueError, match="cannot be merged"):
            total.merge(other)
    other = make()
    other.update(ones.T, 2)
    with pytest.raises(ValueError, match="cannot be joined"):
        total.merge(other)
    with pytest.raises(TypeError, match="only an Accumulator"):
        total.merge(ones)
    assert pickle.dumps(total) == before


@pytest.mark.parametrize(
    ("error", "op", "axis", "f"),
    [
        (ValueError, "summ", None, None),
        (ValueError, "sum", (), None),
        (TypeError, "sum", 1.0, None),
        (TypeError, "argmax", (0, 1), None),
        (ValueError, "sum", None, "coss"),
        (TypeError, "sum", None, 3),
    ],
)
def test_bad_settings_are_refused_at_once(error, op, axis, f):
    with pytest.raises(error):
        gr.Accumulator(op, axis, f=f)


def test_names_pickle_and_lambdas_do_not():
    state = fed(np.add, [[1.0]], f=np.cos).__getstate__()
    assert (state["op"], state["f"]) == ("add", "cos")
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(gr.Accumulator("sum", f=lambda x: x))


# --- The stored format ---


def stored_cases():
    """What each fixture holds, after the first 5 rows. Never change it for an old version."""
    steps = np.arange(16).reshape(8, 2) * 7 % 11 - 4
    real = ("fsum", "var", "argmax", "min", "logsumexp", "vector_norm", "prod", "sum", "nanmean")
    return [
        (real, steps / 8 + 1 / 16),
        (("sum", "fsum"), (steps / 8).astype("f4")),
        (("sum", "prod", "&", "|", "^", "max", "count"), (steps | 1).astype("i2")),
        (("sum", "prod", "argmin", "std", "fsum"), steps + 1j * steps[::-1]),
    ]


def fixture_path(version):
    return FIXTURES / f"accumulators-{version}.pickle"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_still_loads(version):
    saved = pickle.loads(fixture_path(version).read_bytes())
    for accumulator, (ops, a) in zip(saved, stored_cases(), strict=True):
        accumulator.update(a[5:])
        for op, result in zip(ops, accumulator.result(), strict=True):
            with case(op, a.dtype):
                check(result, gr.reduce(op, a, axis=0), eps=4)


def stored_higher_moments():
    """It has had the squares of 0 to 4. Its reducer came later than the first fixture."""
    return pickle.loads(fixture_path("1-higher-moments").read_bytes())


def test_stored_higher_moments_still_load():
    accumulator, a = stored_higher_moments(), np.arange(8.0) ** 2
    accumulator.update(a[5:])
    for op, result in zip(("skew", "kurtosis"), accumulator.result(), strict=True):
        check(result, gr.reduce(op, a), eps=8, scale=3)


def test_the_fixture_has_every_reducer_and_today_writes_its_names():
    saved = [*pickle.loads(fixture_path(VERSION).read_bytes()), stored_higher_moments()]
    names = [name for accumulator in saved for name in accumulator.__getstate__()["arrays"]]
    reducers = {row[0] for row in _core.REDUCERS} - {"field"}
    assert {name.split(".")[1] for name in names} == reducers
    assert b"gpured._" not in pickle.dumps(saved)


def test_a_newer_version_is_refused():
    with pytest.raises(ValueError, match=f"format {VERSION + 1}.*upgrade gpured"):
        from_state({"version": VERSION + 1, "anything": "else"})


def test_arrays_may_have_either_byte_order_and_any_layout():
    ops, a = stored_cases()[0]
    total = fed(ops, [a], 0)
    state = total.__getstate__()
    for name, array in state["arrays"].items():
        state["arrays"][name] = array.astype(array.dtype.newbyteorder(), order="F")
    assert list(map(bits, from_state(state).result())) == list(map(bits, total.result()))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("version", 0),
        ("shape", (5, 3)),
        ("shape", (2**40, 2**20)),
        ("shape", (-5, 2)),
        ("dtypes", ("float32",)),
        ("dtypes", ("object",)),
        ("is_tuple", True),
        ("axis", 2),
        ("op", "sum"),
        ("surplus", 1),
        ("0.checked_sum.digits", np.full((2, 68), 2**32)),
        ("0.checked_sum.has_plus_infinity", np.array([0, -1])),
        ("1.moments.count", np.array([5, 6.0])),
        ("1.moments.squares", np.array([1, -1.0])),
        ("1.moments.total", np.ones(2, "f4")),
        ("1.moments.total", [1.0, 2.0]),
        ("2.arg_extreme.index", np.array([0, 5])),
        ("9.surplus.array", np.ones(2)),
    ],
)
def test_damage_is_refused(key, value):
    ops, a = stored_cases()[0]
    state = fed(ops, [a[:5]], 0).__getstate__()
    (state["arrays"] if "." in key else state)[key] = value
    with pytest.raises(ValueError, match="damaged"):
        from_state(state)


def test_two_ufuncs_that_run_as_custom_ops_do_not_merge():
    divisors, multiples = gr.Accumulator(np.gcd), gr.Accumulator(np.lcm)
    divisors.update([12, 18])
    multiples.update([4, 5])
    with pytest.raises(ValueError, match="cannot be merged"):
        divisors.merge(multiples)
    divisors.merge(pickle.loads(pickle.dumps(divisors)))
    assert divisors.result() == 6

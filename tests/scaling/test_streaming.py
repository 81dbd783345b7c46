"""Host input with `device="cuda"`, in pieces that fit a budget."""

import signal
import tracemalloc

import numpy as np
import pytest
from exact import cancelling, exact_sum
from monoids import AFFINE
from support import BUDGET, axis_subsets, bits, case, check, peak_on_gpu, put, sample

import gpured as gr
from gpured._reduce import streaming as _streaming

pytestmark = pytest.mark.usefixtures("budget")


def within_budget(gpu, function, *args, **keywords):
    result, peak = peak_on_gpu(gpu, lambda: function(*args, **keywords, device=gpu))
    assert 0 < peak <= BUDGET
    return result


@pytest.mark.parametrize("op", ["sum", "var", "argmax", "nanmin", "logsumexp", "fsum", "count"])
def test_ten_times_the_budget_along_any_axes(gpu, op):
    a = sample("f8", (31, 37, 41))
    assert a.nbytes >= 10 * BUDGET
    for axis in [None, 0, 1, 2] if op == "argmax" else axis_subsets(3):
        with case(axis):
            result = within_budget(gpu, gr.reduce, op, a, axis=axis)
            assert isinstance(result, np.ndarray | np.generic)
            check(result, gr.reduce(op, a, axis=axis), eps=8)


def test_results_larger_than_the_budget(gpu):
    a = sample("f4", (3, 40_000))
    check(within_budget(gpu, gr.mean, a, axis=0), a.mean(axis=0), eps=1)
    check(within_budget(gpu, gr.max, a.T.copy(), 1, keepdims=True), a.max(axis=0)[:, None])


def test_data_as_it_is_held(gpu, tmp_path):
    a = sample("f4", (150, 200))
    a.tofile(tmp_path / "data")
    records = np.zeros(a.shape, [("flag", "u1"), ("value", ">f4")])
    records["value"] = a
    mapped = np.memmap(tmp_path / "data", "f4", "r", shape=a.shape)
    for view in (mapped, a.T, a[::-1, ::2], records["value"], np.broadcast_to(a, (2, *a.shape))):
        with case(view.strides):
            check(within_budget(gpu, gr.argmin, view), np.argmin(view))
            check(within_budget(gpu, gr.sum, view, -2), np.sum(view, -2, "f4"))


def test_several_operands_and_the_keywords(gpu):
    a, row, keep = sample("f4", (200, 150)), sample("i2", 150), sample(bool, (200, 1))
    steps, on_gpu = gr.counting(200)[:, None], put(sample("f8", (200, 150), 1), gpu)

    def f(p, q, i, r):
        return p * i + q - r

    expected = f(a, row, np.arange(200)[:, None], gr.asnumpy(on_gpu)).sum(0, where=keep, initial=5)
    total = gr.sum(f, a, row, steps, on_gpu, axis=0, where=keep, initial=5)
    assert total.device == gpu
    check(total, expected)
    for out in (np.zeros(300, "f4")[::2], gr.zeros(150, "f8", device=gpu)):
        assert gr.sum(a, axis=0, out=out, device=gpu) is out
        check(out, a.sum(axis=0), out.dtype)
    with pytest.raises(ValueError, match="All-NaN"):
        gr.nanargmax(np.full(BUDGET, np.nan), device=gpu)


def test_an_error_in_a_late_piece_leaves_out_alone(gpu):
    exponents, out = np.ones((BUDGET, 2), "i8"), np.zeros(BUDGET, "i8")
    exponents[-1] = -1
    with pytest.raises(ValueError, match="negative"):
        gr.sum(lambda k: 2**k, exponents, axis=1, out=out, device=gpu)
    assert not out.any()


def test_fsum_keeps_its_bits(gpu):
    a = cancelling("f8", (20_000, 2))
    assert bits(within_budget(gpu, gr.fsum, a, axis=0)) == exact_sum(a, 0).tobytes()


def test_a_custom_op_keeps_its_order(gpu):
    a, keep = sample("i4", (70, 90)).T, sample(bool, (90, 70)) & (np.arange(90)[:, None] > 50)
    reduce = (gr.mapreduce, AFFINE.lift, AFFINE.op)
    AFFINE.check(within_budget(gpu, *reduce, a), AFFINE.fold(a.ravel()))
    AFFINE.check(within_budget(gpu, *reduce, a, axis=0), AFFINE.fold(a))
    start = tuple(np.int32([3, 5, 7]))
    masked = within_budget(gpu, *reduce, a, where=keep, initial=start)
    AFFINE.check(masked, AFFINE.fold(a[keep], start))


def test_progress_shows_a_bar_only_if_asked(gpu, capsys):
    pytest.importorskip("tqdm")
    a = np.ones(BUDGET)
    assert gr.sum(a, device=gpu) == BUDGET
    assert capsys.readouterr() == ("", "")
    assert gr.sum(a, device=gpu, progress=True) == BUDGET
    assert "100%" in capsys.readouterr().err


def test_ctrl_c_stops_it_and_the_next_call_works(gpu, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    a, cut, pieces = np.arange(BUDGET), _streaming.cut, []

    def interrupted(*args):
        pieces.append(None)
        if len(pieces) == 3:
            signal.raise_signal(signal.SIGINT)
        return cut(*args)

    monkeypatch.setattr(_streaming, "cut", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gr.sum(a, device=gpu)
    assert len(pieces) == 3
    assert gr.sum(a, device=gpu) == a.sum()


@pytest.mark.parametrize("setting", ["1GB", "-5", "100", "1e9"])
def test_a_bad_budget_is_refused(gpu, monkeypatch, setting):
    monkeypatch.setenv("GPURED_STREAM_BYTES", setting)
    with pytest.raises(ValueError, match="GPURED_STREAM_BYTES"):
        gr.sum(np.ones(5), device=gpu)


@pytest.mark.huge
def test_pieces_in_flight_do_not_overtake_each_other(gpu, monkeypatch):
    monkeypatch.setenv("GPURED_STREAM_BYTES", str(2**24))
    a = np.arange(2**26)
    for _ in range(3):
        assert gr.sum(a, device=gpu) == len(a) * (len(a) - 1) // 2
    # A slow map leaves the GPU, and not the copy, behind.
    slow = gr.sum(lambda x, k: (x + k) % 7, a[: 2**22, None], np.arange(700), device=gpu)
    assert slow == 2**22 * 2100


def test_the_cpu_reads_a_memmap_in_place(tmp_path):
    mapped = np.memmap(tmp_path / "data", ">f8", "w+", shape=(2**11, 2**11))
    mapped[5, 7] = 3
    tracemalloc.start()
    try:
        total, peak = gr.fsum(mapped, axis=0), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total[7] == total.sum() == 3
    assert peak < mapped.nbytes / 100

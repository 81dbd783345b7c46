"""The C entry points refuse whatever would let a back end leave an array's memory."""

import numpy as np
import pytest
from support import case, check

import gpured as gr
from gpured import _core

F8, U8 = _core.DTYPES.index("float64"), _core.DTYPES.index("uint64")
LOAD, FOLD = _core.OPCODES.index("LOAD"), _core.OPCODES.index("FOLD")
LONG_SUM = [name for name, *_ in _core.REDUCERS].index("long_sum")
VALUE, STATE = _core.RESULT_KINDS.index("VALUE"), _core.RESULT_KINDS.index("STATE")
SUM = {
    "code": bytes([LOAD, F8, 0, 0, 0, FOLD, F8, 0, 0, 0]),
    "constants": b"",
    "operands": [(F8, False)],
    "folds": [(LONG_SUM, F8, False, False)],
    "results": [(VALUE, F8, 0, None, 0.0, None)],
}


def program(**changes):
    return _core.Program(*(SUM | changes).values())


def test_malformed_programs():
    for changes in [
        {"code": SUM["code"][:-1]},
        {"code": SUM["code"] * 10_000},
        {"code": bytes([LOAD, F8, 1, 0, 0]) + SUM["code"]},
        {"constants": bytes(17)},
        {"operands": [(F8, False)] * 33},
        {"operands": [(99, False)]},
        {"folds": [(200, F8, False, False)]},
        {"results": []},
        {"results": [(VALUE, F8, 1, None, 0.0, None)]},
        {"results": [(VALUE, F8, 99, None, 0.0, (F8, bytes(8)))]},
        {"results": [(VALUE, F8, 0, None, 0.0, (F8, bytes(7)))]},
        {"results": [(VALUE, F8, 0, None, 0.0, (F8, bytes(17)))]},
        {"folds": [(0, 99, False, False)], "results": [(VALUE, F8, 0, None, 0.0, (F8, bytes(8)))]},
    ]:
        with case(changes), pytest.raises(ValueError, match="invalid program"):
            program(**changes)


def test_malformed_jobs(device):
    x, out = gr.ones((3, 4), device=device), gr.zeros(3, device=device)
    job = {"program": program(), "operands": [x], "outputs": [out], "shape": (3, 4), "axes": (1,)}
    for changes in [
        {"program": None},
        {"operands": []},
        {"operands": [None]},
        {"operands": [x.T]},
        {"operands": [x[None]]},
        {"operands": [x.astype("f4")]},
        {"operands": [(0, (1, 1))]},
        {"outputs": [out, out]},
        {"outputs": [out[:2]]},
        {"outputs": [x]},
        {"outputs": [out.astype("f4")]},
        {"outputs": [gr.broadcast_to(out, 3)]},
        {"outputs": [out._view(0, (3,), (0,), out.dtype)]},
        {"outputs": [np.zeros(3, ">f8")]},
        {"outputs": [np.zeros(25, "u1")[1:].view("f8")]},
        {"shape": (3, 5)},
        {"shape": (1,) * 65},
        {"operands": [x[:, :1]], "shape": (3, -1)},
        {"operands": [x[:, :1]], "shape": (3, 2**62)},
        {"axes": (2,)},
        {"axes": (-1,)},
        {"axes": (1, 1)},
        {
            "program": program(results=[(STATE, U8, 0, None, 0.0, None)]),
            "outputs": [out.astype("u8")],
        },
    ]:
        with case(changes.keys()), pytest.raises((TypeError, ValueError)):
            _core.run(*(job | changes).values(), device)
    check(out, np.zeros(3))
    _core.run(*job.values(), device)
    check(out, np.full(3, 4.0))


def test_arrays_on_the_wrong_device(gpu):
    here, there = np.zeros(1), gr.zeros(1, device=gpu)
    for operand, output, device in [(here, there, gpu), (there, here, gpu), (there, there, "cpu")]:
        with pytest.raises(ValueError, match="the work on"):
            _core.run(program(), [operand], [output], (1,), (), device)
    with pytest.raises(ValueError, match="one shape"):
        _core.transfer(there, np.zeros(2))


def test_a_view_stays_inside_its_memory(device):
    x = gr.empty(4, device=device)
    for offset, shape, strides in [
        (0, (5,), (8,)),
        (-8, (1,), (8,)),
        (0, (2,), (-8,)),
        (4, (1,), (8,)),
        (0, (5,), (2**62,)),
        (0, (2**62, 4), (0, 0)),
        (0, (2,), ()),
    ]:
        with case(offset, shape, strides), pytest.raises(ValueError):
            x._view(offset, shape, strides, x.dtype)
    with pytest.raises(TypeError):
        gr.Array()

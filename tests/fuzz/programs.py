"""Random programs and jobs for `_core.Program` and `_core.run`, some of them corrupted.

A sound job must run, and a corrupted one must run or be refused. Neither may touch memory that is
not its output. A job on integers has one right answer, so every device and path must give the same.
"""

import math

import numpy as np
from fuzz.corruption import corrupted
from support import DTYPES, put

import gpured as gr
from gpured import _check, _core

OP = {name: i for i, name in enumerate(_core.OPCODES)}
KIND = {name: i for i, name in enumerate(_core.RESULT_KINDS)}
ID = {name: i for i, name in enumerate(_core.DTYPES)}
DTYPE = {ID[dtype.name]: dtype for dtype in DTYPES}
INTEGRAL = [i for i, dtype in DTYPE.items() if dtype.kind in "biu"]
BOOL = ID["bool"]
B_IS_CONSTANT = 1
MARGIN = 64

# Integer results that NumPy leaves open.
UNSPECIFIED = {"reciprocal", "power"}
GIVES_BOOL = {"isnan", "isinf", "isfinite", "signbit", "equal", "not_equal", "less", "less_equal"}


def result_dtype(function, dtype):
    if function in GIVES_BOOL:
        return BOOL
    if function == "bitwise_count":
        return ID["uint8"]
    if function == "make_complex":
        return ID[np.result_type(DTYPE[dtype], 1j).name]
    if function in ("absolute", "real", "imag"):
        return ID[np.empty(0, DTYPE[dtype]).real.dtype.name]
    return dtype


class Writer:
    """Writes a valid program, by tracking what the machine holds."""

    def __init__(self, rng, is_exact):
        self.rng, self.is_exact = rng, is_exact
        self.dtypes = INTEGRAL if is_exact else rng.sample(sorted(DTYPE), rng.choice([1, 3, 15]))
        self.code, self.constants, self.operands, self.folds, self.results = [], [], [], [], []
        self.outputs = []  # The dtype and the trailing axes of each.
        self.slots, self.value, self.stores = {}, None, rng.random() < 0.3
        self.load()
        steps = [self.load, self.put, self.get, self.cast, self.select, self.sink, self.mask]
        for _ in range(rng.choice([0, 1, 4, 12, 40])):
            rng.choice(steps + [self.apply] * 4)()
        self.sink()

    def emit(self, opcode, a=0, b=0, flags=0):
        self.code += [OP[opcode], self.value, a, b, flags]

    def load(self):
        is_counter = self.rng.random() < 0.15
        self.value = ID["int64"] if is_counter else self.rng.choice(self.dtypes)
        self.emit("LOAD", len(self.operands))
        self.operands.append((self.value, is_counter))

    def put(self):
        slot = self.rng.randrange(6)
        self.slots[slot] = self.value
        self.emit("PUT", slot)

    def get(self):
        if self.slots and self.rng.random() < 0.8:
            slot, self.value = self.rng.choice(sorted(self.slots.items()))
            self.emit("GET", slot)
        else:
            self.emit("CONST", self.constant())

    def cast(self, dtype=None):
        dtype = self.rng.choice(self.dtypes) if dtype is None else dtype
        self.emit("CAST", dtype)
        self.value = dtype

    def element(self, dtype):
        return (
            bytes([self.rng.randrange(2)])
            if dtype == BOOL
            else self.rng.randbytes(DTYPE[dtype].itemsize)
        )

    def constant(self):
        self.constants.append(self.element(self.value).ljust(16, b"\0"))
        return len(self.constants) - 1

    def other(self):
        """`b` and the flags, for a second argument of the running value's dtype."""
        slots = [slot for slot, dtype in self.slots.items() if dtype == self.value]
        order = self.rng.choice([0, 2])
        return (
            (self.rng.choice(slots), order) if slots else (self.constant(), order | B_IS_CONSTANT)
        )

    def apply(self):
        rows = [
            (i, name, arity)
            for i, (name, arity, dtypes) in enumerate(_core.FUNCTIONS)
            if dtypes >> self.value & 1 and not (self.is_exact and name in UNSPECIFIED)
        ]
        if rows:
            i, name, arity = self.rng.choice(rows)
            self.emit("APPLY", i, *(self.other() if arity == 2 else ()))
            self.value = result_dtype(name, self.value)

    def select(self):
        if slots := [slot for slot, dtype in self.slots.items() if dtype == BOOL]:
            self.emit("SELECT", self.rng.choice(slots), *self.other())

    def mask(self):
        if not self.stores:
            self.cast(BOOL)
            self.emit("MASK")

    def sink(self):
        if self.stores:
            self.emit("STORE", len(self.outputs))
            self.outputs.append((self.value, ()))
            return
        rows = enumerate(_core.REDUCERS)
        reducer, (name, _, _) = self.rng.choice(
            [(i, row) for i, row in rows if row[1] >> self.value & 1 and row[0] != "field"]
        )
        fold, skips_nan = len(self.folds), self.value not in INTEGRAL and self.rng.random() < 0.5
        self.emit("FOLD", fold)
        self.folds.append((reducer, self.value, self.rng.random() < 0.5, skips_nan))
        kinds = [("VALUE", ID["int64"] if name == "count" else self.value)]
        kinds += [("STATE", ID["uint64"])] * (not self.is_exact)  # A state has many spellings.
        kinds += [("INDEX", ID["int64"])] * (name in ("arg_extreme", "complex_extreme"))
        kinds += [("VARIANCE", self.value), ("MEAN", self.value)] * (name == "moments")
        kind, dtype = self.rng.choice(kinds)
        initial = (self.value, self.element(self.value)) if self.rng.random() < 0.2 else None
        self.results.append((KIND[kind], dtype, fold, None, 1.0, initial))
        words = _core.state_dtype(name, DTYPE[self.value]).itemsize // 8
        self.outputs.append((dtype, (words,) * (kind == "STATE")))

    def arguments(self):
        return [bytes(self.code), b"".join(self.constants), self.operands, self.folds, self.results]


def random_shape(rng):
    while True:
        shape = [
            rng.choice([1, 1, 2, 3, 4, 7, 16, 33, 64, 257, 4099]) for _ in range(rng.randrange(6))
        ]
        if math.prod(shape) <= 20_000:
            break
    if shape and rng.random() < 0.03:
        shape[rng.randrange(len(shape))] = 0
    return [1] * (rng.random() < 0.02) * (63 - len(shape)) + shape


def random_view(rng, dtype, shape, inner=()):
    """A view of random bytes with its axes permuted, reversed and spaced out, and its memory."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.5 else range(len(shape))
    strides, size = [0] * len(shape), dtype.itemsize * math.prod(inner)
    start = MARGIN + dtype.itemsize * rng.choice([0, 0, 1, 3])
    for axis in reversed(order):
        step = rng.choice([1, 1, 1, 1, -1, 2]) if shape[axis] > 1 else 1
        strides[axis] = size * step
        start += size * (shape[axis] - 1) * (step < 0)
        size *= max(shape[axis], 1) * abs(step)
    memory = np.frombuffer(bytearray(rng.randbytes(size + 3 * MARGIN)), np.uint8)
    if dtype.kind == "b":
        memory &= 1
    strides += [dtype.itemsize] * len(inner)
    return np.ndarray([*shape, *inner], dtype, memory, start, strides), memory


def random_operand(rng, dtype, is_counter, shape):
    if is_counter:
        steps = [rng.choice([0, 1, -3, 2**62]) for _ in shape]
        return _core.Counter(rng.getrandbits(64), shape, steps)
    return random_view(rng, DTYPE[dtype], [1 if rng.random() < 0.15 else n for n in shape])[0]


def run_on(device, program, operands, outputs, shape, axes):
    """The outputs' bytes. Each run starts from the same memory."""
    if device == "cpu":
        copies = [memory.copy() for _, memory in outputs]
        views = [
            np.ndarray(v.shape, v.dtype, copy, v.ctypes.data - memory.ctypes.data, v.strides)
            for (v, memory), copy in zip(outputs, copies, strict=True)
        ]
    else:
        operands = [put(x, device) if isinstance(x, np.ndarray) else x for x in operands]
        views = [put(view, device) for view, _ in outputs]
    _core.run(program, operands, views, shape, axes, device)
    results = [gr.asnumpy(view).tobytes() for view in views]
    if device == "cpu":
        for view, copy, (original, memory) in zip(views, copies, outputs, strict=True):
            view[...] = original
            assert copy.tobytes() == memory.tobytes(), "wrote outside an output"
    return results


def try_corrupted(rng, writer, job, device):
    arguments = writer.arguments()
    operands, outputs, shape, axes = job
    if rng.random() < 0.7:
        arguments = corrupted(rng, arguments)
    else:
        operands, shape, axes = [
            corrupted(rng, x) if rng.random() < 0.4 else x for x in (operands, shape, axes)
        ]
    # A longer axis of counters and broadcasts is sound, and could take years.
    if isinstance(shape, list) and shape.count(2**63 - 1) == 1:
        return
    try:
        run_on(device, _core.Program(*arguments), operands, outputs, shape, axes)
    except (ValueError, TypeError, OverflowError):
        return


def one(rng, devices):
    writer = Writer(rng, is_exact=rng.random() < 0.5)
    shape = random_shape(rng)
    axes = [] if writer.stores else [d for d in range(len(shape)) if rng.random() < 0.5]
    kept = [n for d, n in enumerate(shape) if d not in axes]
    operands = [random_operand(rng, *operand, shape) for operand in writer.operands]
    outputs = [random_view(rng, DTYPE[dtype], kept, inner) for dtype, inner in writer.outputs]
    before = [x.tobytes() for x in operands if isinstance(x, np.ndarray)]
    job = operands, outputs, shape, axes

    program = _core.Program(*writer.arguments())
    expected = run_on("cpu", program, *job)
    for device in devices:
        always, in_turn = _check.paths_of(device)
        name, path = rng.choice(sorted((always | in_turn).items()))
        with path():
            got = run_on(device, program, *job)
            assert got == expected or not writer.is_exact, f"{device} [{name}] differs"
            for _ in range(3):
                try_corrupted(rng, writer, job, device)
    assert before == [x.tobytes() for x in operands if isinstance(x, np.ndarray)]

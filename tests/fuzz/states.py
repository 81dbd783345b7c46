"""Random Accumulators, saved, damaged and read back.

A sound state must come back with the same result. A damaged one must be refused with a ValueError,
or else give an Accumulator that is safe to use.
"""

import contextlib
import pickle

import numpy as np
from fuzz.corruption import ODDITIES, corrupted
from support import DTYPES, bits, quietly, sample

import gpured as gr
from gpured import _core

OPS = [
    *("sum", "prod", "min", "max", "ptp", "any", "all", "count", "count_nonzero", "argmin", "fsum"),
    *("mean", "var", "nanstd", "nanmean", "nanmax", "nanargmax", "vector_norm", "logsumexp"),
    *("bitwise_and", "bitwise_xor", "logaddexp", "skew", "kurtosis"),
]
NAMES = [*ODDITIES, *OPS, *_core.DTYPES, 2**40, 2**61]


def larger(a, b):
    return np.maximum(a, b)


def random_accumulator(rng, device):
    """One that has had its batches, and another batch. An op that lacks the dtype is redrawn."""
    while True:
        op = rng.choice([rng.choice(OPS)] * 4 + [tuple(rng.sample(OPS, 3)), larger])
        shape = [rng.choice([1, 2, 3, 5]) for _ in range(rng.randint(1, 3))]
        axis = rng.choice([None, 0, -1, tuple(range(len(shape)))])
        batch = gr.to_device(sample(rng.choice(DTYPES), shape, rng.getrandbits(32)), device)
        with contextlib.suppress(TypeError):
            accumulator = gr.Accumulator(op, axis, f=rng.choice([None, None, "abs"]))
            for _ in range(rng.randint(1, 2)):
                accumulator.update(batch)
            return accumulator, batch


def result_bits(accumulator):
    result = accumulator.result()
    return [bits(part) for part in (result if isinstance(result, tuple) else [result])]


def use(restored, original, batch):
    steps = [
        restored.result,
        lambda: original.merge(restored),
        original.result,
        lambda: restored.merge(restored),
        lambda: restored.update(batch),
        restored.result,
        lambda: pickle.dumps(restored),
    ]
    for step in steps:
        with contextlib.suppress(ValueError, TypeError):
            step()


@quietly()
def one(rng, devices):
    accumulator, batch = random_accumulator(rng, rng.choice(devices))
    assert result_bits(pickle.loads(pickle.dumps(accumulator))) == result_bits(accumulator)
    sound = accumulator.__getstate__()
    for _ in range(10):
        state = sound
        if rng.random() < 0.5:
            state = state | {"arrays": corrupted(rng, state["arrays"])}
        for _ in range(rng.randint(state is sound, 2)):
            state = corrupted(rng, state, NAMES)
        restored = gr.Accumulator.__new__(gr.Accumulator)
        try:
            restored.__setstate__(state)
        except ValueError:
            continue
        use(restored, accumulator.__copy__(), batch)

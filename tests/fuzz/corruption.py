"""Small random damage to nested Python values."""

import numpy as np

ODDITIES = [0, 1, 2, 3, 5, 14, 15, 31, 32, 64, 255, -1, 2**63 - 1, 2**64, None, "x", 1.5, (), True]
WORDS = [0, 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, 2**64 - 1, 0x7FF << 52, 0xFFF8 << 48]


def _corrupted_array(rng, array):
    if array.size and rng.random() < 0.7:
        changed = array.copy()
        word = rng.choice([*WORDS, rng.getrandbits(64)]).to_bytes(8, "little") * 2
        changed.reshape(-1)[rng.randrange(array.size)] = np.frombuffer(word, array.dtype)[0]
        return changed
    swapped = array.astype(array.dtype.newbyteorder()) if array.dtype.kind in "iufc" else array
    others = [array.T, array[None], array.ravel()[1:], np.zeros(array.shape, "f4"), swapped]
    return rng.choice([*others, array.tolist(), None])


def corrupted(rng, value, oddities=ODDITIES):
    """`value`, with one part of it changed, dropped or repeated."""
    if isinstance(value, np.ndarray):
        return _corrupted_array(rng, value)
    if not isinstance(value, bytes | list | tuple | dict) or not value or rng.random() < 0.05:
        return rng.choice(oddities)
    if isinstance(value, dict):
        key = rng.choice(list(value))
        rest = {k: v for k, v in value.items() if k != key}
        new_key = rng.choice([key] * 12 + [None, f"{key}s"])
        return rest if new_key is None else rest | {new_key: corrupted(rng, value[key], oddities)}
    i, items = rng.randrange(len(value)), list(value)
    if isinstance(value, bytes):
        changed = rng.randrange(rng.choice([16, 256]))
    else:
        changed = corrupted(rng, items[i], oddities)
    items[i : i + 1] = rng.choice([[changed]] * 6 + [[], [items[i]] * rng.choice([2, 70, 9000])])
    return type(value)(items)

"""A short, seeded run of each fuzzer. tests/fuzz/run.py runs them at length."""

import random

from fuzz import programs, states
from support import case


def test_random_programs(device):
    for seed in range(600):
        with case(f"seed {seed}"):
            programs.one(random.Random(seed), [device])


def test_damaged_saved_states(device):
    for seed in range(200):
        with case(f"seed {seed}"):
            states.one(random.Random(seed), [device])

"""Checkerboard Metropolis sweeps of the Ising model."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(20)
spins = gr.to_device(rng.choice(np.array([-1, 1], np.int8), (24, 24)))
beta, history = 0.45, []

black = np.add.outer(np.arange(24), np.arange(24)) % 2 == 0
for _ in range(4):
    for colour in (black, ~black):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
        flips = rng.random(spins.shape) < np.exp(-2.0 * beta * spins * field)
        spins[flips & colour] *= -1
    history.append(abs(spins.mean()))
energy = -(spins * (np.roll(spins, 1, 0) + np.roll(spins, 1, 1))).sum() / spins.size
correlation = np.stack([(spins * np.roll(spins, r, axis=1)).mean() for r in range(6)])
susceptibility = beta * spins.size * np.var(history)
print(f"energy {energy:.3f}, susceptibility {susceptibility:.3f}")

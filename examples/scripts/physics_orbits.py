"""Leapfrog steps of gravitating bodies, and what they conserve."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(19)
position, velocity = (gr.to_device(rng.normal(size=(40, 3))) for _ in range(2))
mass = gr.to_device(rng.uniform(0.5, 1.5, 40))


def acceleration(position: np.ndarray) -> np.ndarray:
    offset = position[None, :, :] - position[:, None, :]
    inverse_cube = (np.sum(offset**2, axis=-1) + 0.01) ** -1.5
    return np.einsum("ij,ijk,j->ik", inverse_cube, offset, mass)


velocity -= np.average(velocity, axis=0, weights=mass)
for _ in range(3):
    velocity += 0.005 * acceleration(position)
    position += 0.01 * velocity
    velocity += 0.005 * acceleration(position)
i, j = np.triu_indices(len(mass), 1)
potential = -np.sum(mass[i] * mass[j] / np.linalg.norm(position[i] - position[j], axis=1))
kinetic = 0.5 * np.dot(mass, (velocity**2).sum(axis=1))
spin = (mass[:, None] * np.cross(position, velocity)).sum(axis=0)
print("energy", kinetic + potential, "angular momentum", spin)

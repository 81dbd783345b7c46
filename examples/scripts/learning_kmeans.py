"""Lloyd's k-means, and a vote among nearest neighbours."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(13)
points = gr.to_device(rng.normal(size=(150, 5)) + 4 * rng.normal(size=(3, 5)).repeat(50, axis=0))

centres = points[[0, 60, 120]]
for _ in range(10):
    distances = np.linalg.norm(points[:, np.newaxis] - centres, axis=2)
    labels = np.argmin(distances, axis=1)
    moved = np.array([points[labels == k].mean(axis=0) for k in range(3)])
    if np.allclose(moved, centres):
        break
    centres = moved
inertia = np.sum(distances.min(axis=1) ** 2)
squares = (points**2).sum(1)
between = squares[:, None] + squares[None, :] - 2 * points.dot(points.T)
np.fill_diagonal(between, np.inf)
neighbours = np.argpartition(between, 5, axis=1)[:, :5].copy()
neighbours.sort(axis=1)
agreement = np.mean(labels[neighbours] == labels[:, None])
print(f"inertia {inertia:.1f}; {agreement:.0%} of neighbours share a cluster")

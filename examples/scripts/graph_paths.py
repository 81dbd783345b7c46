"""Shortest paths, triangles and the Laplacian of a dense graph."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(18)
n = 24
weight = gr.to_device(rng.uniform(1, 10, (n, n)) * (rng.random((n, n)) < 0.25))

weight = np.triu(weight, 1)
weight = weight + weight.T
adjacency = (weight > 0).astype(float)
distance = np.where(weight > 0, weight, np.inf)
distance[np.diag_indices(n)] = 0
for k in range(n):
    np.minimum(distance, distance[:, k, None] + distance[k], out=distance)
degree = adjacency.sum(1)
triangles = np.trace(np.linalg.matrix_power(adjacency, 3)) / 6
clustering = (adjacency @ adjacency * adjacency).sum(1) / np.maximum(degree * (degree - 1), 1)
laplacian = np.diag(degree) - adjacency
diameter = np.max(distance, where=np.isfinite(distance), initial=0)
print(f"{int(triangles)} triangles, diameter {diameter:.1f}, clustering {clustering.mean():.3f}")

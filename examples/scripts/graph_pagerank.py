"""PageRank over an edge list, with dangling pages."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(16)
n = 200
src, dst = gr.to_device(rng.integers(0, n, (2, 900)))

degree = np.bincount(src, minlength=n)
rank = np.ones(n) / n
for _ in range(20):
    share = rank / np.maximum(degree, 1)
    incoming = np.bincount(dst, weights=share[src], minlength=n)
    new = 0.15 / n + 0.85 * (incoming + np.sum(rank * (degree == 0)) / n)
    change = np.linalg.norm(new - rank, 1)
    rank = new
    if change < 1e-3:
        break
print("top pages:", np.argsort(rank)[-5:][::-1])

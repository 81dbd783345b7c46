"""Connected components by label propagation, and a breadth-first search."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(17)
n = 120
edges = gr.to_device(rng.integers(0, n, (150, 2)))

edges = np.concatenate([edges, edges[:, ::-1]])
u, v = edges[edges[:, 0] != edges[:, 1]].T
label = gr.to_device(np.arange(n))
while True:
    before = label.copy()
    np.minimum.at(label, u, label[v])
    label = label[label]
    if np.array_equal(label, before):
        break
roots, sizes = np.unique(label, return_counts=True)
depth = np.full_like(label, -1)
frontier, level = np.atleast_1d(roots[sizes.argmax()]), 0
while frontier.size:
    depth[frontier] = level
    frontier = np.setdiff1d(v[np.isin(u, frontier)], np.flatnonzero(depth >= 0))
    level += 1
print(len(roots), "components; the largest has", sizes.max(), "nodes and depth", depth.max())

"""Normalises gene counts, and tests two groups of cells for differences."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(22)
counts = gr.to_device(rng.poisson(rng.gamma(1, 4, 60) * rng.uniform(0.5, 2, (80, 1))))
treated = gr.to_device(rng.random(80) < 0.5)

counts = counts[:, np.count_nonzero(counts, axis=0) >= 20]
logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)
a, b = logged[treated], logged[~treated]
error = np.sqrt(a.var(0, ddof=1) / len(a) + b.var(0, ddof=1) / len(b))
t = (a.mean(0) - b.mean(0)) / error
p = np.exp(-0.717 * np.abs(t) - 0.416 * t**2)
order = p.argsort()
adjusted = np.empty_like(p)
scaled = p[order] * p.size / np.arange(1, p.size + 1)
adjusted[order] = np.flip(np.minimum.accumulate(np.flip(scaled)))
reference = np.sort(logged, axis=1).mean(axis=0)
print("genes below 0.9:", np.where(adjusted < 0.9)[0].tolist())

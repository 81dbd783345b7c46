"""Days above the local 90th percentile, and the longest run of them at each station."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(1)
tmax = gr.to_device((25 + 4 * rng.normal(size=(365, 40))).astype(np.float32))

threshold = np.percentile(tmax, 90, axis=0)
hot = tmax > threshold
count = np.cumsum(hot, axis=0)
run = count - np.maximum.accumulate(np.where(hot, 0, count), axis=0)
longest = run.max(axis=0)
starts = np.diff(hot.astype(np.int8), axis=0, prepend=0) == 1
degree_days = np.clip(tmax - 18, 0, None).sum(axis=0)
worst = np.argsort(degree_days)[::-1][:5]
print("spells:", starts.sum(), "longest:", longest.max(), "hottest stations:", worst.tolist())

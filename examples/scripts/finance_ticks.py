"""Minute bars and volume-weighted prices from trades."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(11)
seconds = gr.to_device(np.sort(rng.uniform(0, 1800, 2000)))
price = gr.to_device(20 + np.cumsum(rng.choice([-0.01, 0, 0.01], 2000)))
size = gr.to_device(rng.integers(1, 500, 2000))

minute = (seconds // 60).astype(int)
minutes, first, bar = np.unique(minute, return_index=True, return_inverse=True)
last = np.append(first[1:], len(price)) - 1
high, low = np.maximum.reduceat(price, first), np.minimum.reduceat(price, first)
bars = np.stack([price[first], high, low, price[last]], axis=1)
vwap = np.bincount(bar, weights=price * size) / np.bincount(bar, weights=size)
flow = (np.sign(np.ediff1d(price, to_begin=0)) * size).sum()
later = np.searchsorted(seconds, seconds + 5).clip(max=len(price) - 1)
impact = np.abs(price[later] - price).mean()
print(len(minutes), "bars; order flow", flow, "mean move in 5 s", impact)

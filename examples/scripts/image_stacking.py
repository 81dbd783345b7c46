"""Calibrates telescope frames, stacks them with sigma clipping and finds a star."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(7)
frames = rng.poisson(1000, (9, 32, 32))
frames[:, 11:14, 19:22] += 3000
frames[rng.random(frames.shape) < 0.005] = 60000
frames = gr.to_device(frames.astype(np.uint16))
darks = gr.to_device(rng.poisson(100, (5, 32, 32)).astype(np.uint16))

data = frames.astype(np.float32) - np.median(darks, axis=0)
for _ in range(2):
    centre = np.nanmedian(data, axis=0)
    spread = 1.4826 * np.nanmedian(np.abs(data - centre), axis=0)
    data[np.abs(data - centre) > 5 * spread + 1] = np.nan
stacked = np.nanmean(data, axis=0)
signal = np.where(stacked > np.median(stacked) + 500, stacked, 0)
y, x = np.indices(stacked.shape)
cy, cx = np.average(y, weights=signal), np.average(x, weights=signal)
flux = stacked[(x - cx) ** 2 + (y - cy) ** 2 < 16].sum()
print(f"star at ({cx:.2f}, {cy:.2f}), flux {flux:.0f}, {np.isnan(data).sum()} pixels rejected")

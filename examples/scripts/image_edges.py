"""A median filter, Sobel edges and a histogram of their directions."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(5)
image = gr.to_device(rng.integers(0, 256, (40, 48)).astype(float))

windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="reflect"), (3, 3))
clean = np.median(windows, axis=(-2, -1))
sobel = np.outer([1, 2, 1], [-1, 0, 1])
patches = np.lib.stride_tricks.sliding_window_view(np.pad(clean, 1, mode="edge"), (3, 3))
gx = np.einsum("ijkl,kl->ij", patches, sobel)
gy = np.tensordot(patches, sobel.T, axes=2)
strength, angle = np.hypot(gx, gy), np.arctan2(gy, gx)
directions, edges = np.histogram(angle, bins=9, range=(-3.2, 3.2), weights=strength)
pooled = strength.reshape(10, 4, 12, 4).max(axis=(1, 3))
overlay = np.dstack([clean, clean, strength / strength.max()])
print("strongest direction:", directions.argmax(), overlay.shape)

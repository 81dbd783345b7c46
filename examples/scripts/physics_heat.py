"""Heat spreading through a plate, by explicit finite differences."""

import numpy as np

import gpured as gr

x = gr.to_device(np.linspace(-1, 1, 32))

X, Y = np.meshgrid(x, x, indexing="ij")
T = 100 * np.exp(-20 * (X**2 + (Y - 0.2) ** 2))
dx = x[1] - x[0]
dt = 0.2 * dx**2
for _ in range(8):
    laplacian = T[2:, 1:-1] + T[:-2, 1:-1] + T[1:-1, 2:] + T[1:-1, :-2] - 4 * T[1:-1, 1:-1]
    T[1:-1, 1:-1] += dt * laplacian / dx**2
    T[[0, -1], :] = 0
    T[:, 0], T[:, -1] = T[:, 1], T[:, -2]
flux_x, flux_y = np.gradient(-T, dx)
heat = np.trapezoid(np.trapezoid(T, x), x)
ring = (np.hypot(X, Y) * 5.3).astype(int).flatten()
profile = np.bincount(ring, T.flatten()) / np.bincount(ring)
print(f"heat {heat:.4f}, peak {T.max():.2f}, range of flux {np.ptp(flux_x):.1f}")

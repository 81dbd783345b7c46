"""Vorticity, eddy fluxes and a wind rose from winds on pressure levels."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(2)
levels = np.array([200.0, 300, 500, 700, 850, 1000]) * 100
u, v, q = (gr.to_device(rng.normal(mean, 3, (6, 16, 32))) for mean in (8, 0, 10))
dx = dy = 1.1e5

vorticity = np.gradient(v, dx, axis=2) - np.gradient(u, dy, axis=1)
u_eddy, v_eddy = u - u.mean(axis=-1, keepdims=True), v - v.mean(axis=-1, keepdims=True)
momentum_flux = (u_eddy * v_eddy).mean(axis=-1)
transport = np.hypot(np.trapezoid(q * u, levels, axis=0), np.trapezoid(q * v, levels, axis=0))
speed, direction = np.hypot(u, v), np.degrees(np.arctan2(-u, -v)) % 360
rose, _, _ = np.histogram2d(
    direction.ravel(), speed.ravel(), bins=[np.arange(0, 361, 45), [0, 5, 10, 15, 50]]
)
jet = np.unravel_index(np.argmax(speed), speed.shape)
print("jet at", [int(i) for i in jet], "rms vorticity", np.sqrt(np.mean(vorticity**2)))

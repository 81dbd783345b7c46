"""Monte Carlo prices of European, Asian and barrier options."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(9)
z = gr.to_device(rng.standard_normal((300, 24)))
spot, strike, rate, sigma, dt = 100.0, 105.0, 0.03, 0.2, 1 / 24

z = np.vstack([z, -z])
steps = (rate - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * z
paths = spot * np.exp(np.hstack([np.zeros((len(z), 1)), steps.cumsum(axis=1)]))
european = np.maximum(paths[:, -1] - strike, 0)
asian = np.maximum(paths[:, 1:].mean(axis=1) - strike, 0)
barrier = np.where((paths > 130).any(axis=1), 0.0, european)
payoffs = np.exp(-rate) * np.column_stack([european, asian, barrier])
price, error = payoffs.mean(0), payoffs.std(0) / np.sqrt(len(payoffs))
print("prices", np.round(price, 2), "+-", np.round(error, 2))

"""Bias correction of modelled rainfall by quantile mapping, and its extremes."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(3)
observed = gr.to_device(rng.gamma(0.6, 6, 1460))
modelled = gr.to_device(rng.gamma(0.8, 3, 1460))

levels = np.linspace(0, 1, 51)
corrected = np.interp(modelled, np.quantile(modelled, levels), np.quantile(observed, levels))
corrected[corrected < 0.1] = 0
five_day = np.lib.stride_tricks.sliding_window_view(corrected, 5).sum(axis=-1)
annual_max = corrected.reshape(-1, 365).max(axis=1)
category = np.digitize(corrected, [0.1, 2.5, 10, 50])
shares = np.bincount(category, minlength=5) / category.size
print("wettest five days:", round(float(five_day.max()), 1), "shares:", shares.round(3))

"""Monthly normals, the area-weighted anomaly and its trend, from gridded temperatures."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(0)
years, lat = 6, np.linspace(-85, 85, 18)
season = 10 * np.sin(np.arange(12 * years) * np.pi / 6)[:, None, None]
tas = 288 + season * np.sin(np.deg2rad(lat))[:, None] + rng.normal(size=(12 * years, 18, 24))
tas[rng.random(tas.shape) < 0.01] = np.nan
tas, lat = gr.to_device(tas), gr.to_device(lat)

normals = np.nanmean(tas.reshape(years, 12, *tas.shape[1:]), axis=0)
anomaly = tas - np.tile(normals, (years, 1, 1))
weights = np.cos(np.deg2rad(lat))[None, :, None] * np.isfinite(anomaly)
series = np.nansum(anomaly * weights, axis=(1, 2)) / weights.sum(axis=(1, 2))
smooth = np.convolve(series, np.ones(12) / 12, mode="valid")
t = np.arange(len(series)) / 12
trend = np.cov(t, series)[0, 1] / np.var(t, ddof=1)
print(f"trend {trend:+.4f} K a year; warmest month {np.argmax(series)}")

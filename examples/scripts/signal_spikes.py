"""Finds spikes in a multichannel recording, and averages their waveforms."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(23)
recording = rng.normal(0, 1, (4, 2000)).astype(np.float32)
recording[:, 100:1900:150] += 12
recording = gr.to_device(recording)

recording = recording - np.median(recording, axis=1, keepdims=True)
noise = np.median(np.abs(recording), axis=1) / 0.6745
trace = (recording / noise[:, None]).mean(axis=0)
is_peak = (trace[1:-1] > trace[:-2]) & (trace[1:-1] >= trace[2:]) & (trace[1:-1] > 5)
peaks = np.where(is_peak)[0] + 1
waveforms = recording[:, peaks[:, None] + np.arange(-8, 16)]
template = waveforms.mean(axis=1)
match = np.correlate(trace, template[0], mode="same")
intervals = np.diff(peaks)
crossings = np.sum(np.signbit(recording[:, 1:]) != np.signbit(recording[:, :-1]), axis=1)
print(peaks.size, "spikes, every", intervals.mean().item(), "samples; crossings", crossings)

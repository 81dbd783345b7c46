"""Grey levels, histogram equalisation and Otsu's threshold."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(4)
image = rng.normal(80, 20, (48, 64, 3))
image[10:30, 20:50] += 90
image = gr.to_device(image.clip(0, 255).astype(np.uint8))

grey = (image @ np.array([0.212671, 0.71516, 0.072169])).round().astype(np.uint8)
counts = np.bincount(grey.ravel(), minlength=256)
cdf = counts.cumsum() / grey.size
equalised = (255 * cdf).astype(np.uint8)[grey]
moment = np.cumsum(counts * np.arange(256)) / grey.size
with np.errstate(divide="ignore", invalid="ignore"):
    between = (moment[-1] * cdf - moment) ** 2 / (cdf * (1 - cdf))
threshold = np.argmax(np.nan_to_num(between, posinf=0))
rows, cols = np.nonzero(grey > threshold)
print("threshold", threshold, "box", rows.min(), rows.max(), cols.min(), cols.max())

"""PSNR and windowed SSIM of a batch of noisy images, through integral images."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(6)
truth = rng.random((4, 32, 32))
noisy = gr.to_device(truth + rng.normal(0, 0.05, truth.shape))
truth = gr.to_device(truth)


def box(a: np.ndarray, size: int = 7) -> np.ndarray:
    total = np.pad(a.cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
    inside = total[:, size:, size:] - total[:, :-size, size:] - total[:, size:, :-size]
    return (inside + total[:, :-size, :-size]) / size**2


psnr = 10 * np.log10(1 / np.mean(np.square(truth - noisy), axis=(1, 2)))
mx, my = box(truth), box(noisy)
vx, vy, cov = box(truth**2) - mx**2, box(noisy**2) - my**2, box(truth * noisy) - mx * my
ssim = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx**2 + my**2 + 1e-4) * (vx + vy + 9e-4))
for i, (p, s) in enumerate(zip(psnr, ssim.mean(axis=(1, 2)), strict=True)):
    print(f"image {i}: {p:.2f} dB, SSIM {s:.4f}")

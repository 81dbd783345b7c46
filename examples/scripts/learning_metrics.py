"""The ROC curve, calibration and a bootstrap interval of a classifier."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(15)
label = rng.random(400) < 0.3
score = gr.to_device(1 / (1 + np.exp(1 - 2 * label - rng.normal(size=400))))
label = gr.to_device(label)

order = np.argsort(-score)
tpr = np.r_[0, np.cumsum(label[order]) / label.sum()]
fpr = np.r_[0, np.cumsum(~label[order]) / (~label).sum()]
auc = np.trapezoid(tpr, fpr)
bins = np.minimum((score * 10).astype(np.int64), 9)
gap = np.bincount(bins, score - label, minlength=10)
calibration_error = np.abs(gap).sum() / len(score)
correct = (score > 0.5) == label
resampled = correct[rng.integers(0, 400, (50, 400))].mean(axis=1)
low, high = np.quantile(resampled, [0.025, 0.975])
print(f"AUC {auc:.3f}, ECE {calibration_error:.3f}, accuracy {low:.3f} to {high:.3f}")

"""Softmax regression by gradient descent, and its confusion matrix."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(12)
y = rng.integers(0, 4, 200)
X = gr.to_device(rng.normal(size=(200, 6)) + rng.normal(size=(4, 6))[y])
y = gr.to_device(y)

X = (X - X.mean(0)) / X.std(0)
W, b = np.zeros((6, 4)), np.zeros(4)
for _ in range(5):
    logits = X @ W + b
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    loss = -np.log(p[np.arange(len(y)), y]).mean()
    p[np.arange(len(y)), y] -= 1
    W -= X.T @ p / len(y)
    b -= p.mean(axis=0)
predicted = (X @ W + b).argmax(1)
confusion = np.bincount(4 * y + predicted, minlength=16).reshape(4, 4)
recall = np.diag(confusion) / confusion.sum(axis=1)
print(f"loss {loss:.3f}, accuracy {(predicted == y).mean():.1%}, recall", recall)

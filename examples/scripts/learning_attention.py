"""One transformer block with causal attention, in float32."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(14)
tokens = gr.to_device(rng.integers(0, 50, (2, 12)))
embedding = gr.to_device(rng.normal(size=(50, 16)).astype(np.float32))
w_qkv = gr.to_device(rng.normal(0, 0.2, (16, 48)).astype(np.float32))


def layer_norm(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


x = embedding[tokens]
q, k, v = (a.reshape(2, 12, 4, 4).swapaxes(1, 2) for a in np.split(layer_norm(x) @ w_qkv, 3, -1))
scores = q @ k.transpose(0, 1, 3, 2) / 2
scores = np.where(np.tril(np.ones((12, 12), dtype=bool)), scores, -np.inf)
attention = np.exp(scores - scores.max(-1, keepdims=True))
attention /= attention.sum(-1, keepdims=True)
x = x + np.einsum("bhqk,bhkd->bqhd", attention, v).reshape(x.shape)
x = x + 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3)))
logits = layer_norm(x) @ embedding.T
log_p = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
loss = -np.take_along_axis(log_p[:, :-1], np.expand_dims(tokens[:, 1:], -1), axis=-1).mean()
print(f"loss {loss:.3f}")

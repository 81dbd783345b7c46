"""A long-short momentum backtest with costs."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(10)
close = gr.to_device(50 * np.cumprod(1 + rng.normal(0, 0.02, (200, 20)), axis=0))

returns = close[1:] / close[:-1] - 1
momentum = np.full_like(returns, np.nan)
momentum[20:] = close[20:-1] / close[:-21] - 1
rank = np.nan_to_num(momentum).argsort(axis=1, kind="stable").argsort(axis=1)
position = np.select([rank >= 16, rank < 4], [0.25, -0.25], default=0.0)
position[np.isnan(momentum)] = 0
turnover = np.abs(position - np.roll(position, 1, axis=0)).sum(axis=1)
pnl = np.sum(position * returns, axis=1) - 5e-4 * turnover
sharpe = np.sqrt(252) * pnl.mean() / pnl.std()
monthly = np.add.reduceat(pnl, np.arange(0, len(pnl), 21))
print(f"Sharpe {sharpe:.2f}; {np.count_nonzero(monthly > 0)} of {monthly.size} months up")

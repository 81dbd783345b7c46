"""Volatility, value at risk and drawdown of a portfolio."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(8)
prices = gr.to_device(100 * np.exp(np.cumsum(rng.normal(3e-4, 0.01, (500, 12)), axis=0)))

returns = np.diff(np.log(prices), axis=0)
weights = 1 / returns.std(axis=0, ddof=1)
weights /= weights.sum()
volatility = np.sqrt(252 * weights @ np.cov(returns, rowvar=False) @ weights)
daily = returns @ weights
var95 = -np.percentile(daily, 5)
shortfall = -daily[daily <= -var95].mean()
wealth = np.cumprod(1 + daily)
drawdown = 1 - wealth / np.maximum.accumulate(wealth)
correlation = np.corrcoef(returns.T)
typical = correlation[np.triu_indices_from(correlation, k=1)].mean()
print(f"vol {volatility:.2%}, VaR {var95:.2%}, ES {shortfall:.2%}, drawdown {drawdown.max():.2%}")

"""Invariant masses of muon pairs, with cuts and a weighted histogram."""

import numpy as np

import gpured as gr

rng = np.random.default_rng(21)
pt = gr.to_device(rng.exponential(30, (1500, 2)))
eta = gr.to_device(rng.normal(0, 1.5, (1500, 2)))
phi = gr.to_device(rng.uniform(-np.pi, np.pi, (1500, 2)))
charge = gr.to_device(rng.choice([-1, 1], (1500, 2)))

good = np.all((pt > 10) & (np.abs(eta) < 2.4), axis=1) & (charge.prod(axis=1) < 0)
pt, eta, phi = pt[good], eta[good], phi[good]
momentum = np.stack([pt * np.cosh(eta), pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], -1)
energy, *p = np.moveaxis(momentum.sum(axis=1), -1, 0)
mass = np.sqrt(energy**2 - sum(component**2 for component in p))
recoil = np.angle(np.sum(pt * np.exp(1j * phi), axis=1))
counts, edges = np.histogram(mass, bins=np.logspace(0, 3, 21), weights=1 / np.cosh(eta).mean(1))
centres = 0.5 * (edges[1:] + edges[:-1])
print(f"{good.mean():.1%} pass; peak near {centres[counts.argmax()]:.0f} GeV")

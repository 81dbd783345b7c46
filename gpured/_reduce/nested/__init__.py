"""Reductions within reductions: what to store, what to fuse, and what to take in blocks."""

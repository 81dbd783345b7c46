"""Reductions: along axes, by key, and in pieces."""

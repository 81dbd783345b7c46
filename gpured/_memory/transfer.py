"""Copying elements unchanged, within a device or between two. `_core` does it."""

from gpured._core import allocate, asnumpy, moved, transfer

__all__ = ["allocate", "asnumpy", "moved", "transfer"]

"""Builds gpured's extension and kernels. Not installed."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

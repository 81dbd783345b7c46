"""Graphs of what to do with one element, and the programs that they compile to."""

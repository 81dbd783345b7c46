"""Graphs with a shape and a place, and running them."""

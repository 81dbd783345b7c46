"""NumPy's functions on an Array, built from views, stores and gathers. A module is a topic."""

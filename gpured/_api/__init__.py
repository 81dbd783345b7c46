"""The public functions, the methods of Array, and NumPy's protocols."""

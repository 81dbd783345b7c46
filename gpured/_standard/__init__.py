"""What `gpured.array_api` has besides the functions of NumPy and gpured."""

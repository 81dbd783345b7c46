"""What Dask, einops, flox and xarray need, beyond NumPy's protocols, to keep data on a device."""

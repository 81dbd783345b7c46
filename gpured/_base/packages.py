"""Telling whose object something is, without importing its library."""

import functools

_KNOWN = ("gpured", "torch", "cupy", "jax", "dask", "xarray", "pandas", "pyarrow", "polars")


@functools.lru_cache(maxsize=256)
def package_defining(kind: type) -> str:
    """The library that we know which defines `kind` or one of its bases, if there is one."""
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    names = ("jax" if package == "jaxlib" else package for package in packages)
    return next((name for name in names if name in _KNOWN), "")


def package_of(obj: object) -> str:
    kind: type = type(obj)
    return package_defining(kind)

"""gpured beside its peers and the memory limit. `python -m benchmarks --help` lists the options."""

"""Times anydml beside its peers and the hardware's limits: `python -m bench`, and `python -m bench.overheads`."""

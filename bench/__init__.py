"""Measures anydml beside its peers and the hardware's limits. docs/performance/method.md explains `python -m bench`."""

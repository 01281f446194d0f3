"""The operators whose result at each index is a formula of their inputs at that index."""

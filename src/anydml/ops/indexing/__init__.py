"""The operators that read, write or find values by their indices.

- gather_scatter.py: the GATHER and SCATTER operators.
- selection.py: TOP_K, NONZERO_COORDINATES and ONE_HOT.
"""

"""Kernels for matrix products and recurrences, which share one way of packing weights and one inner loop."""

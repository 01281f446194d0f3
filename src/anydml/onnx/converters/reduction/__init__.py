"""Reductions, scans and softmax."""

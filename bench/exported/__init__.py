"""Streaming models as object files."""

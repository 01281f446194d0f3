"""Writes the generated files: `make generate`."""

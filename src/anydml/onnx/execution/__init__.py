"""Runs a model's stages, and allocates the arrays that pass between them."""

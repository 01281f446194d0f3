"""Tensor descriptions, enums and errors: the vocabulary of every other layer."""

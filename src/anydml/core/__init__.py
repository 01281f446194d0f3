"""The types and helpers that every other layer builds on. They import no other part of anydml at load time.

- tensor.py, enums.py and exceptions.py: TensorDesc, DirectML's enums and ValidationError.
- layout.py: arithmetic on sizes and strides. values.py: conversion of users' numbers, flags and sequences.
- arrays.py, alignment.py and footprint.py: raw views of NumPy arrays, aligned allocation and memory accounting.
- stored.py: the link from a public class to its pickled form.
- lazy.py, progress.py and scripts.py: lazy imports, the progress bar, and running a user's script.
"""

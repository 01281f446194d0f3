"""Quantisation, dequantisation and the types that work on quantised tensors."""

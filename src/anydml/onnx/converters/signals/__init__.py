"""Fourier transforms and the mel scale."""

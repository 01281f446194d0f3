"""Convolution and pooling, which slide a window over the spatial axes."""

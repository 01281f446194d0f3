"""Kernels for the matmul primitive, which run on the tensor cores with float32 accuracy."""

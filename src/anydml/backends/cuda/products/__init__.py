"""Kernels for the matmul and recurrent primitives, which run on the tensor cores with float32 accuracy."""

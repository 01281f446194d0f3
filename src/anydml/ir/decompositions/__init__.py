"""Rewrites of primitives as other primitives, from which the CPU and CUDA back ends choose."""

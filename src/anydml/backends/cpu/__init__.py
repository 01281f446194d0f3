"""The CPU back end: kernels written as LLVM IR, compiled for this processor and run by a native scheduler."""

from anydml.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]

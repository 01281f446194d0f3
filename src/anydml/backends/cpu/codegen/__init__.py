"""The layer that kernels are written in: Python that, when run, writes LLVM IR with explicit vectors."""

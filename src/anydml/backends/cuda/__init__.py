"""The CUDA back end: Triton kernels written from the IR, and launched on PyTorch's memory."""

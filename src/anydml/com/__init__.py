"""DirectML's COM interfaces, and as much of Direct3D 12 as buffers need, over the C library."""

"""What surrounds the kernels: importing, compiling, calling and allocating."""

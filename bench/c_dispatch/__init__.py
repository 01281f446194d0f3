"""anydml_dispatch and a recorded DirectML dispatch, beside a bare call of the same kernels."""

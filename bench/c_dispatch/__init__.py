"""anydml_dispatch from C, beside a bare call of the same kernels."""

"""Matrix products and convolutions, of floats and of quantised values.

- matrices.py and convolutions.py: GEMM and CONVOLUTION, with the base classes of the integer operators.
- integer_matrices.py and integer_convolutions.py: the integer and quantised operators.
- epilogues.py: what is applied to the accumulators before they are stored, such as a fused activation.
- scales.py: scales and zero points, and requantisation.
- wide_accumulation.py: integer products whose sums could overflow int32.
"""

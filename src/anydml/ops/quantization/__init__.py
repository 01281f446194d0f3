"""The operators that convert between floats and small integers.

- elementwise.py: linear quantisation, dequantisation and addition, and DYNAMIC_QUANTIZE_LINEAR.
- blockwise.py: QUANTIZE and DEQUANTIZE, which have a scale for each block.
- formulas.py: the rounding and scaling that all quantised operators share.
- int4.py: unpacks 4-bit tensors to bytes, and packs them again.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

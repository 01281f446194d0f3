"""The operators that slide a window over an image, other than convolutions.

- average_and_lp.py: the base class `Pooling`, average pooling and its gradient, and Lp pooling.
- maximum.py: max pooling, its gradient, and unpooling.
- quantized.py: average pooling of quantised tensors. unfold.py: UNFOLD and FOLD.
- window.py: a window's geometry and its rules, which the convolutions use too.
- window_access.py: the loops and tap tables that visit a window's elements. window_norms.py lowers Lp pooling.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

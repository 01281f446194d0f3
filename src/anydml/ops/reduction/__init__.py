"""Reductions, running sums and products, and softmaxes.

- reduce.py: REDUCE, ARGMAX and ARGMIN.
- cumulative.py: CUMULATIVE_SUMMATION and CUMULATIVE_PRODUCT, which are scans.
- softmax.py: softmax, log softmax and hardmax.
- formulas.py: a reduction group's size and the position of its extreme, which other families use too.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

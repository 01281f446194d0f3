"""GRU, RNN and LSTM, and their gradients.

- operators.py: DirectML's three operators.
- equations.py: one time step of each kind, forwards and backwards.
- layer.py: a layer on views, which the PyTorch modules use too, and its forward pass.
- gradient.py: backpropagation through time for a layer.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

"""GRU, RNN and LSTM, and the GRU's gradient.

- operators.py: the three operators, with the cells of RNN and LSTM.
- gru_layer.py: the GRU's cell, on views, which the PyTorch module uses too.
- gru_gradient.py: backpropagation through time for a GRU layer.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

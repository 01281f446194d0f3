"""The normalisations and their gradients.

- batch.py: batch normalisation, for inference and for training, and its two gradients.
- group.py: mean-variance normalisation (layer, instance, group and RMS) and LP_NORMALIZATION.
- local_response.py: local response normalisation and its gradient.
- moments.py: the numerically stable mean and variance that the first two use.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

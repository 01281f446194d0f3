"""Resampling of whole tensors and of regions of interest, and the gradients.

- resample.py: the RESAMPLE operators, UPSAMPLE_2D and the gradients. They lower to the taps primitive, a separable
  sparse resampling with a CSR matrix for each axis.
- coordinates.py: builds those matrices, in exact arithmetic.
- roi_align.py, roi_align_gradient.py and roi_pooling.py: the operators on regions of interest.
- regions.py: where those operators' samples lie, and bilinear interpolation.
"""

from anydml.pickles.version1 import forwarding_getattr

__getattr__ = forwarding_getattr(__name__)  # Pickles of version 1 name this package as their operators' module.

"""What the back ends do to a convolution that none of their kernels takes as it is."""

from anydml.ir.decompositions.convolutions.geometry import (
    CHANNELS,
    SPATIAL,
    can_be_padded,
    channels_last_order,
    has_channels_last,
    phases_of,
    spans_of,
)
from anydml.ir.decompositions.convolutions.loops import as_loops, is_short
from anydml.ir.decompositions.convolutions.overlap_add import with_overlap_adds
from anydml.ir.decompositions.convolutions.products import as_products, suits_products, with_product_axes
from anydml.ir.decompositions.convolutions.staging import as_matrix, in_floats, with_staged_source

__all__ = [
    "CHANNELS",
    "SPATIAL",
    "as_loops",
    "as_matrix",
    "as_products",
    "can_be_padded",
    "channels_last_order",
    "has_channels_last",
    "in_floats",
    "is_short",
    "phases_of",
    "spans_of",
    "suits_products",
    "with_overlap_adds",
    "with_product_axes",
    "with_staged_source",
]

"""What the back ends do to a convolution that none of their kernels takes as it is."""

from anydml.ir.decompositions.convolutions.geometry import (
    CHANNELS,
    SPATIAL,
    can_be_padded,
    channels_last_order,
    has_channels_last,
    input_ranges,
    phases_of,
)
from anydml.ir.decompositions.convolutions.implicit_gemm import as_matmuls, suits_matmuls, with_matmul_axes
from anydml.ir.decompositions.convolutions.loops import as_loops, is_unrolled
from anydml.ir.decompositions.convolutions.overlap_add import with_overlap_adds
from anydml.ir.decompositions.convolutions.staging import as_matrix, in_floats, with_staged_source

__all__ = [
    "CHANNELS",
    "SPATIAL",
    "as_loops",
    "as_matmuls",
    "as_matrix",
    "can_be_padded",
    "channels_last_order",
    "has_channels_last",
    "in_floats",
    "input_ranges",
    "is_unrolled",
    "phases_of",
    "suits_matmuls",
    "with_matmul_axes",
    "with_overlap_adds",
    "with_staged_source",
]

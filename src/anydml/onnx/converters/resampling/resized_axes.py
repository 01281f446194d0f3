"""The geometry of Resize: each axis's new length, and the coordinates in the input that its outputs stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.onnx.converters.composition import require_one_of
from anydml.onnx.evaluation.tensor import Tensor, constant
from anydml.ops.resampling.coordinates import exact_scale
from anydml.ops.resampling.resample import MAX_RESAMPLED_SIZE
from anydml.symbolic import one_instruction

CROP = "tf_crop_and_resize"
TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    CROP,
)


@dataclass(frozen=True)
class ResizedAxis:
    axis: int
    length: int  # of the input
    size: int  # of the output
    scale: float  # a float32, which need not be the ratio of the two
    transformation: str
    region: Tensor | None = None  # where a crop starts and ends, as fractions of the axis

    @property
    def is_identity(self) -> bool:
        if self.region is None:
            return self.scale == 1 and self.size == self.length
        return self.size == self.length and self.region.is_constant and self.region.read().tolist() == [0, 1]

    @property
    def affine_map(self) -> tuple[float, float, float]:
        """The scale and the offsets of RESAMPLE1: output k reads (k - output offset) / scale - input offset."""
        if self.transformation == "align_corners":
            return ((self.size - 1) / (self.length - 1) if self.size > 1 and self.length > 1 else self.size), 0, 0
        if self.transformation == "asymmetric" or (self.transformation == "pytorch_half_pixel" and self.size == 1):
            return self.scale, 0, 0
        if self.transformation == "half_pixel_symmetric":
            return self.scale, 0.5 - (self.length - self.size / self._exact(self.scale)) / 2, -0.5
        return self.scale, (0 if self.transformation == "tf_half_pixel_for_nn" else 0.5), -0.5

    def coordinates(self) -> Tensor:
        """The input coordinate of each output, in float64. Only a crop's may depend on the data."""
        if self.region is not None:
            return self.rounded_coordinates().astype(FLOAT64)
        scale, input_offset, output_offset = self.affine_map
        return (self._output_indices(FLOAT64) - output_offset) / self._exact(scale) - input_offset

    def rounded_coordinates(self) -> Tensor:
        """The coordinates in float32, rounded at each step as in ONNX Runtime, which decides the pixel near a tie."""
        k = self._output_indices(FLOAT32)
        last = self.length - 1
        if self.region is not None:
            start = self.region[:1].astype(FLOAT32)
            end = self.region[1:].astype(FLOAT32)
            if self.size == 1:
                return (start + end) * (last / 2)
            return start * last + k * (end - start) * last / (self.size - 1)
        if self.transformation == "align_corners":
            return k * last / max(self.size - 1, 1)
        if self.transformation == "half_pixel_symmetric":
            length = np.float32(self.length)
            offset = float(length / 2 * (1 - np.float32(self.size) / (np.float32(self.scale) * length)))
            return (offset + (k.astype(FLOAT64) + 0.5) / self.scale - 0.5).astype(FLOAT32)
        scale, input_offset, output_offset = self.affine_map
        return (k - output_offset) / scale - input_offset

    def _exact(self, scale: float) -> float:
        return float(exact_scale(float(np.float32(scale)), self.length, self.size))

    def require_small(self) -> None:
        if self.size > MAX_RESAMPLED_SIZE:
            raise ValidationError(
                "A resized axis", verb="has size", actual=self.size, expected=f"at most {MAX_RESAMPLED_SIZE}"
            )

    def _output_indices(self, dtype: np.dtype) -> Tensor:
        self.require_small()
        return constant(np.arange(self.size), dtype)


@one_instruction
def in_float32(number: float) -> float:
    return float(np.float32(number))


def sizes_by_scales(lengths: Sizes, scales: Sequence[float]) -> Sizes:
    if len(scales) != len(lengths) or not all(0 < scale < math.inf for scale in scales):
        raise ValidationError("scales", actual=tuple(scales), expected=f"{len(lengths)} finite numbers above 0")
    # The product is rounded to float32, as in ONNX Runtime, so that 0.7 of 10 is 7.
    return tuple(
        length if scale == 1 else math.floor(in_float32(scale * length))
        for scale, length in zip(scales, lengths, strict=True)
    )


def sizes_and_scales(lengths: Sizes, sizes: Sizes, policy: str) -> tuple[Sizes, list[float]]:
    """The output sizes and the scales. A policy that keeps the aspect ratio takes `sizes` as bounds."""
    require_one_of("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if len(sizes) != len(lengths) or any(s < 0 or (s and not n) for s, n in zip(sizes, lengths, strict=True)):
        raise ValidationError("sizes", actual=sizes, expected=f"a size for each of {lengths}, with 0 for an empty axis")
    pairs = zip(sizes, lengths, strict=True)
    scales = [1.0 if size == length else in_float32(size / length) for size, length in pairs]
    if policy != "stretch":
        scales = [min(scales) if policy == "not_larger" else max(scales)] * len(scales)
        sizes = tuple(math.floor(in_float32(scales[0] * in_float32(length)) + 0.5) for length in lengths)
    return sizes, scales

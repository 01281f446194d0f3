"""Pooling over regions of interest."""

from collections.abc import Sequence

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT32, INT64
from anydml.onnx.converters.composition import apply, concatenate, maximum, minimum, require_one_of, stack, take, where
from anydml.onnx.converters.resampling.interpolation import clamp, floor
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, empty
from anydml.ops.resampling.roi_align import MAX_MINIMUM_SAMPLES, UNLIMITED


@converts("MaxRoiPool")
def max_roi_pool(x: Tensor, regions: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Tensor:
    height, width = pooled_shape
    return apply(dml.roi_pooling, x, regions, pooled_size=(width, height), spatial_scale=spatial_scale)


@converts("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    require_one_of("coordinate_transformation_mode", coordinate_transformation_mode, "half_pixel", "output_half_pixel")
    require_one_of("mode", mode, "avg", "max")
    require_one_type(x, regions)
    if x.rank != 4 or images.rank != 1 or regions.shape != (images.size, 4):
        expected = "4 dimensions, 4 numbers for each region, and a batch index for each"
        raise ValidationError(
            "The inputs", verb="have shapes", actual=[x.shape, regions.shape, images.shape], expected=expected
        )
    if not 0 <= sampling_ratio <= MAX_MINIMUM_SAMPLES:
        raise ValidationError("sampling_ratio", actual=sampling_ratio, expected=f"0 to {MAX_MINIMUM_SAMPLES}")
    shape = images.size, x.shape[1], output_height, output_width
    if 0 in shape:
        return empty(shape, x.dtype)

    is_centered = coordinate_transformation_mode == "half_pixel"
    corners = regions.widened() * spatial_scale - (0.5 if is_centered else 0.0)
    starts = corners[:, :2]
    sizes = corners[:, 2:] - corners[:, :2]
    sizes = sizes if is_centered else maximum(sizes, 1)
    pool = _averages if mode == "avg" else _greatest_terms
    y = pool(x.widened(), starts, sizes, images, shape, sampling_ratio)
    if is_centered and not sampling_ratio:  # A region without an area gets no samples.
        y = where((minimum(sizes[:, 0], sizes[:, 1]) > 0)[:, None, None, None], y, 0)
    return y.astype(x.dtype)


@converts("RoiAlign")
def roi_align_without_offset(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        regions,
        images,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


def _averages(x: Tensor, starts: Tensor, sizes: Tensor, images: Tensor, shape: Sequence[int], samples: int) -> Tensor:
    # ROI_ALIGN1 counts its samples from the exact difference of the corners, so that must be the rounded size.
    ends = starts + sizes
    return apply(
        dml.roi_align1,
        x,
        concatenate([ends - sizes, ends], axis=1),
        images.astype("uint64"),
        sizes=shape,
        input_pixel_offset=0,
        minimum_samples_per_output=samples or 1,
        maximum_samples_per_output=samples or UNLIMITED,
    )


def _greatest_terms(
    x: Tensor, starts: Tensor, sizes: Tensor, images: Tensor, shape: Sequence[int], samples: int
) -> Tensor:
    """ONNX's maximum is over the four weighted terms of each sample, where DirectML's is over the samples."""
    batch, channels, height, width = x.shape
    count = shape[0]
    rows, row_weights = _terms(starts[:, 1], sizes[:, 1], height, shape[2], samples)
    columns, column_weights = _terms(starts[:, 0], sizes[:, 0], width, shape[3], samples)
    # The axes are the region, the output's row and column, their terms, and the channel.
    down = np.s_[:, :, None, :, None]
    across = np.s_[:, None, :, None, :]
    image = clamp(images.astype(INT64), 0, batch - 1).reshape((count, 1, 1, 1, 1))
    offsets = (image * height + rows[down]) * width + columns[across]
    pixels = take(x.move_axis(1, -1).reshape((-1, channels)), offsets, 0)
    terms = pixels * (row_weights[down] * column_weights[across])[..., None]
    return apply(dml.reduce, terms, function="max", axes=[3, 4])[:, :, :, 0, 0].move_axis(-1, 1)


def _terms(starts: Tensor, sizes: Tensor, length: int, outputs: int, samples: int) -> tuple[Tensor, Tensor]:
    """On one axis, by region and output: the pixels on both sides of each sample, and their weights."""
    cell = (sizes / outputs)[:, None, None]
    counts = constant(samples, cell.dtype) if samples else maximum(-floor(-cell), 1)
    most = samples or apply(dml.reduce, counts.astype(INT32), function="max").item()
    if most > (limit := max(MAX_MINIMUM_SAMPLES, 4 * length)):
        why = "A region reaches far beyond the image."
        raise ValidationError("The count of samples for one output", actual=most, expected=f"at most {limit}", why=why)
    current_builder().count_constant(outputs * cell.dtype.itemsize)
    # A region with fewer samples than the most repeats its last.
    sample = minimum(constant(np.arange(max(most, 1)), cell.dtype), counts - 1)
    first = starts[:, None, None] + constant(np.arange(outputs)[:, None], cell.dtype) * cell
    coordinates = first + (sample + 0.5) * cell / counts
    inside = clamp(coordinates, 0, length - 1)
    below = floor(inside)
    pixels = stack([below, minimum(below + 1, length - 1)], -1).astype(INT64)
    weights = stack([1 - (inside - below), inside - below], -1)
    weights = where(((coordinates >= -1) & (coordinates <= length))[..., None], weights, 0)
    return pixels.reshape((starts.size, outputs, -1)), weights.reshape((starts.size, outputs, -1))

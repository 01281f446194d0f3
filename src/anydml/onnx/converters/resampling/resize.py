"""Resize and Upsample. What DirectML's resampling cannot do is gathered and weighed, one axis at a time."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, FLOAT32, FLOAT64, INT32
from anydml.onnx.converters.composition import apply, as_slice, distinct_axes, integers, require_one_of, take, where
from anydml.onnx.converters.resampling.interpolation import clamp, cubic, floor, triangle
from anydml.onnx.converters.resampling.resized_axes import (
    CROP,
    TRANSFORMATIONS,
    ResizedAxis,
    in_float32,
    sizes_and_scales,
    sizes_by_scales,
)
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, elementwise, empty
from anydml.ops.resampling.coordinates import Sampling, axis_table
from anydml.symbolic import as_float, one_instruction

_TIE = 1e-6  # ONNX Runtime takes a coordinate this near to a half as a tie
_UNROLLED_TAPS = 4  # more than these are summed by a reduction
_IDENTITY_MAP = 1.0, 0.0, 0.0

AffineMap = tuple[float, float, float]  # as `ResizedAxis.affine_map`


@converts("Upsample")
def upsample_by_attribute(x: Tensor, *, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    return upsample(x, constant(scales, FLOAT32), mode=mode)


@converts("Upsample", since=9)
@converts("Resize")
def upsample(x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    require_one_of("mode", mode, "nearest", "linear", "bilinear")
    axes = _axes(x, roi=None, scales=scales, sizes=None, axes=None, transformation="asymmetric", policy="stretch")
    if any(axis.size == 0 for axis in axes):
        return empty([axis.size for axis in axes], x.dtype)
    axes = [axis for axis in axes if not axis.is_identity]
    if mode != "nearest":
        return _rounded(_resampled(_as_floats(x), axes), x) if axes else x
    return _nearest(x, axes, ["ceil" if axis.scale < 1 else "floor" for axis in axes])


@converts("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    require_one_of("mode", mode, "nearest", "linear", "cubic")
    every_axis = _axes(x, roi, scales, sizes, axes, coordinate_transformation_mode, keep_aspect_ratio_policy)
    if any(axis.size == 0 for axis in every_axis):
        return empty([axis.size for axis in every_axis], x.dtype)
    # Axes that shrink go first, so that no step is larger than both the input and the output.
    resized = sorted((axis for axis in every_axis if not axis.is_identity), key=lambda axis: axis.size / axis.length)
    if mode == "nearest" or not resized:
        require_one_of("nearest_mode", nearest_mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        y = _nearest(x, resized, [nearest_mode] * len(resized))
    else:
        radius, weigh = (1, triangle) if mode == "linear" else (2, partial(cubic, a=cubic_coeff_a))
        y, plain = _as_floats(x), []
        for axis in resized:
            stretch = max(1 / axis.scale, 1) if antialias else 1
            if mode == "linear" and stretch == 1 and axis.region is None:
                plain.append(axis)
            else:
                y = _filtered(y.widened(), axis, weigh, radius, stretch, bool(exclude_outside))
        y = _rounded(_resampled(y, plain), x)
    if coordinate_transformation_mode != CROP:
        return y
    for axis in resized:
        coordinates = _on_axis(axis.rounded_coordinates(), axis.axis, x.rank)
        outside = (coordinates < 0) | (coordinates > axis.length - 1)
        y = where(outside, constant(extrapolation_value, FLOAT32).astype(x.dtype), y)
    return y


def _axes(
    x: Tensor,
    roi: Tensor | None,
    scales: Tensor | None,
    sizes: Tensor | None,
    axes: Sequence[int] | None,
    transformation: str,
    policy: str,
) -> list[ResizedAxis]:
    """How each of x's axes is resized. An empty input stands for an absent one, as opset 11 has no other way."""
    require_one_of("coordinate_transformation_mode", transformation, *TRANSFORMATIONS)
    named = distinct_axes(axes, x.rank) if axes else tuple(range(x.rank))
    lengths = tuple(x.shape[axis] for axis in named)
    scales, sizes, roi = (given if given is not None and given.size else None for given in (scales, sizes, roi))
    if scales is not None and sizes is None:
        factors = [in_float32(scale) for scale in scales.read_elements()]
        counts = sizes_by_scales(lengths, factors)
    elif sizes is not None and scales is None:
        counts, factors = sizes_and_scales(lengths, integers(sizes), policy)
    else:
        raise ValidationError(
            "scales and sizes", verb="are", actual="both absent" if sizes is None else "both given", expected="one"
        )
    if transformation == CROP and (roi is None or roi.size != 2 * len(named)):
        raise ValidationError("roi", actual=roi, expected=f"{2 * len(named)} numbers: the starts, and then the ends")
    if counts == lengths and transformation != CROP:  # ONNX Runtime and PyTorch then copy, whatever the scales.
        factors = [1.0] * len(named)
    result = [ResizedAxis(axis, length, length, 1, "asymmetric") for axis, length in enumerate(x.shape)]
    for position, axis in enumerate(named):
        region = roi.reshape((2, -1))[:, position] if roi is not None and transformation == CROP else None
        result[axis] = ResizedAxis(axis, x.shape[axis], counts[position], factors[position], transformation, region)
    return result


def _nearest(x: Tensor, axes: Sequence[ResizedAxis], roundings: Sequence[str]) -> Tensor:
    """Nearest-neighbour resizing. Axes on which DirectML's resampling picks the same pixels go into one node."""
    affine_maps: list[tuple[ResizedAxis, AffineMap]] = []
    for axis, rounding in zip(axes, roundings, strict=True):
        axis.require_small()
        current_builder().count_constant(axis.size * FLOAT64.itemsize)
        is_known = axis.region is None or axis.region.known is not None
        if x.is_float and is_known and (affine_map := _matching_affine_map(axis, rounding)):
            affine_maps.append((axis, affine_map))
        else:
            x = take(x, _nearest_pixels(axis, rounding), axis.axis)
    return _resample_by_maps(x, affine_maps, "nearest_neighbor")


def _nearest_pixels(axis: ResizedAxis, rounding: str) -> Tensor:
    return clamp(_round_coordinates(axis.rounded_coordinates(), rounding).astype(INT32), 0, axis.length - 1)


def _round_coordinates(coordinates: Tensor, rounding: str) -> Tensor:
    below = floor(coordinates)
    if rounding == "floor":
        return below
    if rounding == "ceil":
        return -floor(-coordinates)
    beyond_half = coordinates - below - 0.5
    return where(beyond_half > _TIE if rounding == "round_prefer_floor" else beyond_half >= -_TIE, below + 1, below)


@one_instruction
def _matching_affine_map(axis: ResizedAxis, rounding: str) -> AffineMap | None:
    """An affine map whose coordinates round down to the nearest pixels, unless a free slice picks those."""
    if _repeats_each_pixel(axis, rounding):
        return axis.scale, 0.0, 0.0
    pixels = _nearest_pixels(axis, rounding)
    if pixels.known is None or as_slice(pixels.known):
        return None
    scale = float(np.float32(axis.size / axis.length))
    for affine_map in (scale, 0.0, 0.0), (scale, 0.0, -0.5):
        if np.array_equal(axis_table(Sampling.FLOOR, axis.length, axis.size, *affine_map).matrix().index, pixels.known):
            return affine_map
    return None


def _repeats_each_pixel(axis: ResizedAxis, rounding: str) -> bool:
    """Whether the scale is whole, and output k provably picks pixel k // scale, so that no pixels need be listed.

    At these sizes float32 moves a coordinate by less than its distance from where another pixel would be picked.
    """
    if axis.length == 1 or not 2 <= axis.scale <= 2**10 or axis.scale % 1 or axis.size != axis.length * axis.scale:
        return False
    if axis.transformation == "asymmetric":
        return rounding == "floor" and axis.size <= 2**23
    return axis.transformation in ("half_pixel", "pytorch_half_pixel") and "round" in rounding and axis.size <= 2**21


def _resampled(x: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
    return _resample_by_maps(x, [(axis, axis.affine_map) for axis in axes], "linear")


def _resample_by_maps(x: Tensor, affine_maps: Sequence[tuple[ResizedAxis, AffineMap]], mode: str) -> Tensor:
    if not affine_maps:
        return x
    sizes = list(x.shape)
    every_map = [_IDENTITY_MAP] * x.rank
    for axis, affine_map in affine_maps:
        sizes[axis.axis] = axis.size
        every_map[axis.axis] = affine_map
    columns = ([as_float(number) for number in column] for column in zip(*every_map, strict=True))
    arrays = dict(zip(("scales", "input_pixel_offsets", "output_pixel_offsets"), columns, strict=True))
    return apply(dml.resample2, x, interpolation_mode=mode, rounding_direction="decreasing", sizes=sizes, **arrays)


def _filtered(
    x: Tensor, axis: ResizedAxis, weigh: Callable[[Tensor], Tensor], radius: int, stretch: float, excludes_outside: bool
) -> Tensor:
    """Resizes one axis by a filter, which antialiasing stretches. A tap outside reads the edge, unless excluded."""
    count = 2 * math.ceil(radius * stretch)
    current_builder().count_constant(count * axis.size * 8 * FLOAT64.itemsize)  # with the steps on the way
    coordinates = axis.coordinates()
    taps = floor(coordinates) + constant(np.arange(count)[:, None] + 1 - count // 2, FLOAT64)
    weights = weigh((taps - coordinates) / stretch)
    if excludes_outside:
        weights = where((taps < 0) | (taps > axis.length - 1), 0, weights)
    weights = (weights / _sum(weights, 0)).astype(x.dtype)
    indices = clamp(taps.astype(INT32), 0, axis.length - 1)
    if count > _UNROLLED_TAPS:
        return _sum(take(x, indices, axis.axis) * _on_axis(weights, axis.axis, x.rank), axis.axis)
    terms = (take(x, indices[tap], axis.axis) * _on_axis(weights[tap], axis.axis, x.rank) for tap in range(count))
    return reduce(add, terms)


def _sum(x: Tensor, axis: int) -> Tensor:
    if x.known is not None and x.dtype == FLOAT64:
        return constant(x.known.sum(axis))
    return apply(dml.reduce, x, function="sum", axes=[axis]).along(axis, 0)


def _on_axis(table: Tensor, axis: int, rank: int) -> Tensor:
    """Reshapes a table so that its last axis broadcasts along `axis`."""
    return table.reshape((*table.shape, *[1] * (rank - 1 - axis)))


def _as_floats(x: Tensor) -> Tensor:
    if x.dtype == BOOL:
        raise ValidationError(
            "The input", verb="has type", actual=x.dtype, expected="numbers, unless the mode is nearest"
        )
    return x if x.is_float else x.astype(FLOAT32 if x.dtype.itemsize <= 2 else FLOAT64)


def _rounded(y: Tensor, template: Tensor) -> Tensor:
    return (y if template.is_float else elementwise(dml.element_wise_round, y)).astype(template.dtype)

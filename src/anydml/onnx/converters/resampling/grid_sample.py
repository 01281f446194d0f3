"""GridSample and DeformConv, which read an image at coordinates that are data."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import add, and_, mul
from typing import NamedTuple

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT32, FLOAT64, INT32, INT64
from anydml.onnx.converters.composition import apply, minimum, require_one_of, where, with_type_of
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.converters.resampling.interpolation import clamp, cubic, floor
from anydml.onnx.converters.windows.geometry import OptionalInts, filter_window
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.operand_checks import require_one_type, require_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, elementwise, full
from anydml.ops.pooling.window import positions

MAX_TAPS = 256  # for one output; each is a node, and their count is a power of the rank
_CUBIC_SLOPE = -0.75
_CUBIC_REACH = 2


class _Tap(NamedTuple):
    """One tap of the interpolation filter, on one axis."""

    pixel: Tensor
    weight: Tensor | None  # None in nearest mode
    is_inside: Tensor | None  # None unless the padding is zeros


@converts("GridSample")
@converts("com.microsoft.GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    mode = {"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)  # as they were called before opset 20
    require_one_of("mode", mode, "nearest", "linear", "cubic")
    require_one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    if x.rank < 3 or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.rank - 2):
        expected = f"the batch of the input {x.shape}, the output's sizes, and a coordinate for each spatial axis"
        raise ValidationError("The grid", verb="has shape", actual=grid.shape, expected=expected)
    points = grid.widened().reshape((grid.shape[0], -1, grid.shape[-1]))
    coordinates = []
    for axis, length in enumerate(x.shape[2:], 1):
        shifted = points[..., -axis] + 1  # A point names the last axis first.
        coordinates.append(shifted / 2 * (length - 1) if align_corners else (shifted * length - 1) / 2)
    if mode == "nearest":
        y = _sampled(x, coordinates, mode, padding_mode, bool(align_corners))
    else:
        floats = x.widened() if x.is_float else x.astype(FLOAT32 if x.dtype.itemsize <= 2 else FLOAT64)
        y = _sampled(floats, coordinates, mode, padding_mode, bool(align_corners)).astype(x.dtype)
    return y.reshape((*x.shape[:2], *grid.shape[1:-1]))


@converts("DeformConv")
def deformable_convolution(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    offset_group: int = 1,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    """Samples each window into a column, and multiplies those by the filters."""
    require_one_type(x, w, offsets, *filter(None, [bias, mask]))
    window = filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, "NOTSET")
    batch, channels = x.shape[:2]
    filters = w.shape[0]
    lengths = positions(window, x.shape[2:])
    taps = math.prod(w.shape[2:])
    outputs = math.prod(lengths)
    if min(group, offset_group) < 1 or channels != w.shape[1] * group or channels % offset_group or filters % group:
        expected = f"counts that suit the input's {channels} channels and the filter {w.shape}"
        raise ValidationError("group and offset_group", verb="are", actual=(group, offset_group), expected=expected)
    for name, tensor, numbers in ("The offset", offsets, len(window)), ("The mask", mask, 1):
        require_shape(name, tensor, (batch, offset_group * taps * numbers, *lengths))

    shifts = offsets.widened().reshape((batch * offset_group, taps, len(window), outputs))
    current_builder().count_constant(taps * outputs * len(window) * shifts.dtype.itemsize)
    tap, position = (np.indices(sizes).reshape(len(window), -1) for sizes in (w.shape[2:], lengths))
    coordinates = []
    for axis, window_1d in enumerate(window):
        regular = position[axis] * window_1d.stride + tap[axis, :, None] * window_1d.dilation - window_1d.start_padding
        coordinates.append((shifts[:, :, axis] + constant(regular, shifts.dtype)).reshape((-1, taps * outputs)))
    images = x.widened().reshape((batch * offset_group, -1, *x.shape[2:]))
    columns = _sampled(images, coordinates, "linear", "zeros", aligns_corners=False)
    if mask:
        columns = columns * mask.widened().reshape((-1, 1, taps * outputs))
    y = matmul(
        w.widened().reshape((group, filters // group, -1)),
        columns.reshape((batch, group, -1, outputs)),
        c=bias and bias.widened().reshape((group, filters // group, 1)),
    )
    return y.reshape((batch, filters, *lengths)).astype(x.dtype)


def _sampled(x: Tensor, coordinates: Sequence[Tensor], mode: str, padding: str, aligns_corners: bool) -> Tensor:
    """Samples x at pixel coordinates of shape (batch, point). The result is (batch, channel, point)."""
    lengths = x.shape[2:]
    planes = x.reshape((*x.shape[:2], -1))
    index_type = INT32 if planes.shape[-1] < 2**31 else INT64
    axes = [
        _taps(coordinate[:, None], length, mode, padding, aligns_corners)
        for coordinate, length in zip(coordinates, lengths, strict=True)
    ]
    if (count := math.prod(map(len, axes))) > MAX_TAPS:
        raise ValidationError("An output", verb="has a count of taps of", actual=count, expected=f"at most {MAX_TAPS}")
    terms = []
    for taps in itertools.product(*axes):
        steps = (tap.pixel.astype(index_type) * math.prod(lengths[axis:]) for axis, tap in enumerate(taps, 1))
        indices = reduce(add, steps).broadcast_to((*x.shape[:2], coordinates[0].shape[-1]))
        term = with_type_of(apply(dml.gather_elements, planes, indices, axis=2), x)
        if weights := [tap.weight.astype(x.dtype) for tap in taps if tap.weight]:
            term = term * reduce(mul, weights)
        if conditions := [tap.is_inside for tap in taps if tap.is_inside]:
            term = where(reduce(and_, conditions), term, 0)
        terms.append(term)
    return reduce(add, terms)


def _taps(coordinate: Tensor, length: int, mode: str, padding: str, aligns_corners: bool) -> list[_Tap]:
    if padding != "reflection":  # Further out nothing changes, and an infinity would have no fraction.
        coordinate = clamp(coordinate, -_CUBIC_REACH - 1, length + _CUBIC_REACH)
    below = floor(coordinate)
    fraction = coordinate - below
    weighted: list[tuple[Tensor, Tensor | None]]
    if mode == "nearest":
        weighted = [(elementwise(dml.element_wise_round, coordinate), None)]
    elif mode == "linear":
        weighted = [(below, 1 - fraction), (below + 1, fraction)]
    else:
        weighted = [(below + step, cubic(fraction - step, _CUBIC_SLOPE)) for step in range(-1, 3)]
    taps = []
    for pixel, weight in weighted:
        is_inside = (pixel >= 0) & (pixel < length) if padding == "zeros" else None
        pixel = _reflected(pixel, length, aligns_corners) if padding == "reflection" else pixel
        taps.append(_Tap(clamp(pixel.astype(INT32), 0, length - 1), weight, is_inside))
    return taps


def _reflected(pixel: Tensor, length: int, aligns_corners: bool) -> Tensor:
    """Reflects a pixel into the axis: about the outermost pixels if corners are aligned, else half a pixel beyond."""
    repeats_edge = 0 if aligns_corners else 1
    period = max(2 * (length - 1 + repeats_edge), 1)
    pixel = elementwise(dml.element_wise_modulus_floor, pixel, full((), period, pixel.dtype))
    return minimum(pixel, period - repeats_edge - pixel)

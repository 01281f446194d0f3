"""Crops regions of interest and resamples them to one size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

from anydml.core.enums import InterpolationMode as Interpolation
from anydml.core.enums import ReduceFunction
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import to_unsigned_tuple
from anydml.ir.expr import Expr, cast, constant, maximum, minimum, multiply_add, number, where
from anydml.ir.loop_builder import LoopBuilder, index_type
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.resampling.regions import (
    AxisSamples,
    Patch,
    Sample,
    SampleRule,
    check_lengths,
    on_axis,
    read_channels_last,
    write_channels_last,
)
from anydml.schema import rules
from anydml.schema.data_types import POSITIONS
from anydml.schema.fields import Bool, Float32, Input, Output, Takes, UInt
from anydml.schema.operator import Application, Basis, Errors, Operator

Regions = Annotated[Input, Takes(ranks=range(2, 5))]
BatchIndices = Annotated[Input, Takes(POSITIONS, range(1, 5))]
Grid: TypeAlias = Sequence[AxisSamples]  # down, then across

MAX_MINIMUM_SAMPLES = 256  # on each axis, for each output
UNLIMITED = 2**32 - 1


class RegionSampling(Operator):
    """The base of ROI_ALIGN, ROI_ALIGN1 and the gradient.

    The defaults here are the behaviour of ROI_ALIGN, which lacks those three fields.
    """

    ranks = range(4, 5)
    rank_agnostic = False
    basis = Basis.INFERRED
    caveat = (
        "The number of samples rounds up. A sample is out of bounds over a pixel from the outermost pixel, as in ONNX, "
        "or with AlignRegionsToCorners over InputPixelOffset from it, as in TensorFlow. So are all those of a region "
        "that is not finite. Nearest ties go up. A batch index out of range is clamped."
    )

    ROITensor: TensorDesc
    BatchIndicesTensor: TensorDesc
    ReductionFunction: ReduceFunction | str
    InterpolationMode: Interpolation | str
    SpatialScaleX: float
    SpatialScaleY: float
    MinimumSamplesPerOutput: int
    MaximumSamplesPerOutput: int
    InputPixelOffset: float = 0.5
    OutputPixelOffset: float = -0.5
    AlignRegionsToCorners: bool = False

    @property
    def is_maximum(self) -> bool:
        return self.ReductionFunction == ReduceFunction.MAX

    @property
    def is_nearest(self) -> bool:
        return self.InterpolationMode == Interpolation.NEAREST_NEIGHBOR

    def check_sampling(self, image: str, crops: str) -> Errors:
        """Checks the shared fields. `image` and `crops` name tensors with the sizes of the forward input and output."""
        regions, indices, count = self.ROITensor.Sizes, self.BatchIndicesTensor.Sizes, self.ROITensor.Sizes[-2]
        why = "Each region is [x1, y1, x2, y2]."
        yield from rules.has_sizes(self, "ROITensor", (*[1] * (len(regions) - 2), count, 4), why)
        why = "Each region of ROITensor has one."
        yield from rules.has_sizes(self, "BatchIndicesTensor", (*[1] * (len(indices) - 1), count), why)
        expected = count, getattr(self, image).Sizes[1], *getattr(self, crops).Sizes[2:]
        yield from rules.has_sizes(self, crops, expected, f"It starts with the regions, and the channels of {image}.")
        yield from check_lengths(self, image, crops)
        if (function := vars(self)["ReductionFunction"]) not in (ReduceFunction.AVERAGE, ReduceFunction.MAX):
            yield ValidationError("ReductionFunction", actual=function.name, expected="AVERAGE or MAX")
        yield from rules.within(self, "MinimumSamplesPerOutput", 0, MAX_MINIMUM_SAMPLES)
        yield from rules.within(self, "MaximumSamplesPerOutput", max(self.MinimumSamplesPerOutput, 1))
        for name in "SpatialScaleX", "SpatialScaleY", "InputPixelOffset", "OutputPixelOffset":
            if not abs(getattr(self, name)) < math.inf:
                yield ValidationError(name, actual=getattr(self, name), expected="a finite number")

    def grid(self, p: Program, image: Sizes, crops: Sizes) -> Grid:
        regions = p.view(self.ROITensor).pick_axes([-2, -1])
        down = SampleRule(
            length=image[2],
            outputs=crops[2],
            scale=self.SpatialScaleY,
            input_offset=self.InputPixelOffset,
            output_offset=self.OutputPixelOffset,
            min_samples=max(self.MinimumSamplesPerOutput, 1),
            max_samples=self.MaximumSamplesPerOutput,
            to_corners=self.AlignRegionsToCorners,
            is_nearest=self.is_nearest,
        )
        across = replace(down, length=image[3], outputs=crops[3], scale=self.SpatialScaleX)
        return AxisSamples(p, down, regions[:, 1], regions[:, 3]), AxisSamples(p, across, regions[:, 0], regions[:, 2])

    def over_samples(
        self, p: Program, k: LoopBuilder, grid: Grid, source: View, visit: Callable[..., Sequence[Expr]], *initial: Expr
    ) -> list[Expr]:
        """Loops over one output's samples that are in bounds.

        `visit` takes a patch, its value and the carried values.
        """
        index = k.load(p.view(self.BatchIndicesTensor).pick_axes([-1])[:, None, None, None])
        image = cast(minimum(index, min(source.sizes[0] - 1, UNLIMITED)), index_type(source.sizes[0]))

        def row(y: Sample, *values: Expr) -> Sequence[Expr]:
            def column(x: Sample, *values: Expr) -> Sequence[Expr]:
                patch = Patch(k, source, image, y, x)
                return visit(patch, patch.nearest if self.is_nearest else patch.interpolated, *values)

            return grid[1].iterate(k, lambda table: k.load(on_axis(table, 1)), column, *values)

        return grid[0].iterate(k, lambda table: k.load(on_axis(table, 0)), row, *initial)


def sample_weight(k: LoopBuilder, grid: Grid) -> Expr:
    return k.load(on_axis(grid[0].weight, 0)) * k.load(on_axis(grid[1].weight, 1))


def fraction_outside(k: LoopBuilder, grid: Grid) -> Expr:
    return 1 - k.load(on_axis(grid[0].fraction_inside, 0)) * k.load(on_axis(grid[1].fraction_inside, 1))


class _Forward(RegionSampling):
    InputTensor: TensorDesc
    OutputTensor: TensorDesc
    OutOfBoundsInputValue: float

    @classmethod
    def describe(
        cls, input: TensorDesc, roi: TensorDesc, batch_indices: TensorDesc, *, sizes: Sequence[int], **attributes: Any
    ) -> Application:
        output = packed_like(input, to_unsigned_tuple(sizes, "sizes"))
        return Application(
            cls.from_arguments(input=input, roi=roi, batch_indices=batch_indices, output=output, **attributes)
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "ROITensor", "OutputTensor")
        yield from self.check_sampling("InputTensor", "OutputTensor")

    def lower(self, p: Program) -> None:
        output = p.view(self.OutputTensor)
        grid, fill = self.grid(p, self.InputTensor.Sizes, output.sizes), self.OutOfBoundsInputValue
        source = read_channels_last(p, p.view(self.InputTensor), output.count)
        with write_channels_last(p, output) as target, p.loop(target.sizes) as k:
            outside = fraction_outside(k, grid)
            if self.is_maximum:
                first = where(outside > 0, number(fill, outside.dtype), -math.inf)
                (result,) = self.over_samples(p, k, grid, source, lambda _, value, best: [maximum(best, value)], first)
            else:
                zero = constant(0, outside.dtype)
                (total,) = self.over_samples(p, k, grid, source, lambda _, value, total: [total + value], zero)
                result = multiply_add(total, sample_weight(k, grid), where(outside > 0, outside * fill, 0))
            k.store(target, result)


@dataclass(frozen=True, kw_only=True)
class RoiAlign(_Forward, value=139, since="3_0"):
    """Resamples each region [x1, y1, x2, y2] to the output's size, by the AVERAGE or MAX of a grid of samples.

    On each axis, an output takes as many samples as it covers pixels, within the minimum and the maximum. `sizes` are
    the output's: (regions, channels, height, width).
    """

    InputTensor: Input
    ROITensor: Regions
    BatchIndicesTensor: BatchIndices
    OutputTensor: Output
    ReductionFunction: ReduceFunction | str = ReduceFunction.AVERAGE
    InterpolationMode: Interpolation | str = Interpolation.LINEAR
    SpatialScaleX: Float32 = 1.0
    SpatialScaleY: Float32 = 1.0
    OutOfBoundsInputValue: Float32 = 0.0
    MinimumSamplesPerOutput: UInt = 1
    MaximumSamplesPerOutput: UInt = UNLIMITED


@dataclass(frozen=True, kw_only=True)
class RoiAlign1(_Forward, value=149, since="4_0"):
    """Computes ROI_ALIGN with pixel offsets, as in RESAMPLE1.

    AlignRegionsToCorners stretches the grid of samples to the corners of the region.
    """

    InputTensor: Input
    ROITensor: Regions
    BatchIndicesTensor: BatchIndices
    OutputTensor: Output
    ReductionFunction: ReduceFunction | str = ReduceFunction.AVERAGE
    InterpolationMode: Interpolation | str = Interpolation.LINEAR
    SpatialScaleX: Float32 = 1.0
    SpatialScaleY: Float32 = 1.0
    InputPixelOffset: Float32 = 0.5
    OutputPixelOffset: Float32 = -0.5
    OutOfBoundsInputValue: Float32 = 0.0
    MinimumSamplesPerOutput: UInt = 1
    MaximumSamplesPerOutput: UInt = UNLIMITED
    AlignRegionsToCorners: Bool = False

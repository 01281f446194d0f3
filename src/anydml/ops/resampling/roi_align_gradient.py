"""The gradients of ROI_ALIGN1.

Each pixel sums over the regions that touch it, in their order, so it has one writer and the same bits on every run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import InterpolationMode as Interpolation
from anydml.core.enums import ReduceFunction, TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import ceil_div
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import to_bool, to_unsigned_tuple
from anydml.ir.expr import INT32, UINT32, Expr, Op, apply, cast, constant, is_nan, maximum, multiply_add, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary, temporary_like
from anydml.ops.resampling.regions import AxisSamples, Patch, Sample, read_channels_last, weight_of, write_channels_last
from anydml.ops.resampling.roi_align import UNLIMITED, Grid, Regions, RegionSampling, fraction_outside, sample_weight
from anydml.schema import rules
from anydml.schema.fields import Bool, Float32, Input, OptionalInput, OptionalOutput, Takes, UInt
from anydml.schema.operator import Application, Errors

MASK_BITS = 32  # Each word of a mask has a bit for this many regions.
NOWHERE = -2  # a coordinate at which no pixel has any weight


class _Coverage:
    """The transpose of the sampling on one axis: for each pixel, the regions and outputs that read it, with weights."""

    def __init__(self, p: Program, samples: AxisSamples, batch: int = 1, batch_indices: View | None = None) -> None:
        regions, outputs, length = sizes = (*samples.count.sizes, samples.rule.length)
        self.weights = temporary("pixel weights", samples.dtype, sizes)  # in the average of each output
        with p.loop(sizes) as k:

            def add(sample: Sample, total: Expr) -> list[Expr]:
                return [total + weight_of(k.index(2), sample.coordinate)]

            (total,) = samples.iterate(k, lambda table: k.load(table[:, :, None]), add, constant(0, samples.dtype))
            k.store(self.weights, total * k.load(samples.weight[:, :, None]))

        self._first, self._count = (temporary("outputs of pixels", INT32, (regions, length)) for _ in range(2))
        with p.loop(sizes, reduce=[1]) as k:
            touches, output = k.load(self.weights) > 0, k.index(1, dtype=INT32)
            k.store(self._first[:, None], first := k.min(where(touches, output, outputs)))
            k.store(self._count[:, None], maximum(k.max(where(touches, output + 1, 0)) - first, 0))

        # A bit for each region that touches the pixel, so that the pixel can skip all other regions.
        self.masks = temporary("regions of pixels", UINT32, (batch, length, ceil_div(regions, MASK_BITS)))
        with p.loop(self.masks.sizes) as k:

            def mark(bit: Expr, mask: Expr) -> list[Expr]:
                region = k.index(2) * MASK_BITS + bit
                touches = k.gather(self._count, (region, k.index(1))) > 0
                if batch_indices:
                    touches &= k.gather(batch_indices, [region]).equals(k.index(0, dtype=UINT32))
                return [mask | cast(touches, UINT32) << cast(bit, UINT32)]

            k.store(self.masks, *k.iterate(min(regions, MASK_BITS), mark, constant(0, UINT32)))

    def add_up(self, k: LoopBuilder, region: Expr, pixel: Expr, add: Callable[[Expr, Expr], Expr], total: Expr) -> Expr:
        """Sums over the outputs of a region that read the pixel. `add` takes an output's index and the sum so far."""
        first, count = (k.gather(table, (region, pixel)) for table in (self._first, self._count))
        return k.iterate(count, lambda number, total: [add(first + number, total)], total)[0]


def _bit_count(mask: Expr) -> Expr:
    return cast(apply(Op.BIT_COUNT, mask), INT32)


def _over_regions(k: LoopBuilder, down: _Coverage, across: _Coverage, add: Callable[[Expr, Expr], Expr]) -> Expr:
    """Sums over the regions that touch the loop's pixel. `add` takes a region's index and the sum so far."""

    def word(number: Expr, total: Expr) -> list[Expr]:
        def lowest_bit(_: Expr, mask: Expr, total: Expr) -> list[Expr]:
            region = number * MASK_BITS + cast(_bit_count(~mask & (mask - 1)), number.dtype)
            return [mask & (mask - 1), add(region, total)]

        mask = k.gather(down.masks, (k.index(0), k.index(2), number)) & k.gather(across.masks, (0, k.index(3), number))
        return k.iterate(_bit_count(mask), lowest_bit, mask, total)[1:]

    return k.iterate(down.masks.sizes[2], word, constant(0, down.weights.dtype))[0]


@dataclass(frozen=True, kw_only=True)
class RoiAlignGrad(RegionSampling, value=150, since="4_1"):
    """Computes the gradients of ROI_ALIGN1 for its input and for its regions.

    The gradient for the regions needs the forward input, and so does the ReductionFunction MAX. Without that input, the
    function's `sizes` gives its sizes.
    """

    caveat = (
        "Samples lie as in ROI_ALIGN1, and are 0 out of bounds. The regions' gradient is the true derivative, as "
        "TensorFlow needs, and not the sketch in DirectML's reference. A region whose batch index is out of range "
        "adds to no pixel."
    )

    InputTensor: OptionalInput = None
    InputGradientTensor: Input
    ROITensor: Regions
    BatchIndicesTensor: Annotated[Input, Takes((TensorDataType.UINT32,), range(1, 5))]
    OutputGradientTensor: OptionalOutput = None
    OutputROIGradientTensor: Annotated[OptionalOutput, Takes(ranks=range(2, 5))] = None
    ReductionFunction: ReduceFunction | str = ReduceFunction.AVERAGE
    InterpolationMode: Interpolation | str = Interpolation.LINEAR
    SpatialScaleX: Float32 = 1.0
    SpatialScaleY: Float32 = 1.0
    InputPixelOffset: Float32 = 0.5
    OutputPixelOffset: Float32 = -0.5
    MinimumSamplesPerOutput: UInt = 1
    MaximumSamplesPerOutput: UInt = UNLIMITED
    AlignRegionsToCorners: Bool = False

    @classmethod
    def describe(
        cls,
        input: TensorDesc | None,
        input_gradient: TensorDesc,
        roi: TensorDesc,
        batch_indices: TensorDesc,
        *,
        sizes: Sequence[int] | None = None,
        with_gradient: bool = True,
        with_roi_gradient: bool = False,
        **attributes: Any,
    ) -> Application:
        if sizes is not None:
            gradient = packed_like(input or input_gradient, to_unsigned_tuple(sizes, "sizes"))
        elif input:
            gradient = packed_like(input)
        else:
            raise ValidationError("sizes", actual=None, expected="the sizes of the forward input, or that input itself")
        desc = cls.from_arguments(
            input=input,
            input_gradient=input_gradient,
            roi=roi,
            batch_indices=batch_indices,
            output_gradient=gradient if to_bool(with_gradient, "with_gradient") else None,
            output_roi_gradient=packed_like(roi) if to_bool(with_roi_gradient, "with_roi_gradient") else None,
            **attributes,
        )
        return Application(desc)

    @property
    def _image(self) -> str:
        return "InputTensor" if self.InputTensor else "OutputGradientTensor"

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, *(name for name in self.tensors() if name != "BatchIndicesTensor"))
        yield from rules.same_sizes(self, "InputTensor", "OutputGradientTensor")
        yield from rules.same_sizes(self, "ROITensor", "OutputROIGradientTensor")
        if not self.OutputGradientTensor and not self.OutputROIGradientTensor:
            why = "Without OutputROIGradientTensor, it is the only result."
            yield ValidationError("OutputGradientTensor", actual="absent", expected="a tensor", why=why)
        elif not self.InputTensor and (self.OutputROIGradientTensor or self.is_maximum):
            why = "OutputROIGradientTensor and the ReductionFunction MAX need it."
            yield ValidationError("InputTensor", actual="absent", expected="a tensor", why=why)
        else:
            yield from self.check_sampling(self._image, "InputGradientTensor")

    def lower(self, p: Program) -> None:
        incoming = p.view(self.InputGradientTensor)
        grid = self.grid(p, getattr(self, self._image).Sizes, incoming.sizes)
        gradient, winners = read_channels_last(p, incoming, incoming.count), []
        if self.InputTensor and (self.is_maximum or self.OutputROIGradientTensor):
            source = read_channels_last(p, p.view(self.InputTensor), incoming.count)
            if self.OutputROIGradientTensor:
                self._lower_region_gradient(
                    p, grid, source, gradient, p.view(self.OutputROIGradientTensor).pick_axes([-2, -1])
                )
            if self.is_maximum and self.OutputGradientTensor:
                winners = [temporary_like("winners", gradient) for _ in range(2)]
                with p.loop(gradient.sizes) as k:
                    coordinates = self._at_maximum(
                        p, k, grid, source, lambda at: [at.y.coordinate, at.x.coordinate], otherwise=NOWHERE, count=2
                    )
                    for view, coordinate in zip(winners, coordinates, strict=True):
                        k.store(view, coordinate)
        if self.OutputGradientTensor:
            self._lower_input_gradient(p, grid, gradient, winners, p.view(self.OutputGradientTensor))

    def _at_maximum(
        self,
        p: Program,
        k: LoopBuilder,
        grid: Grid,
        source: View,
        properties: Callable[[Patch], Sequence[Expr]],
        otherwise: float,
        count: int,
    ) -> list[Expr]:
        """Evaluates `count` properties of the first greatest sample.

        Each is `otherwise` if that sample is out of bounds.
        """

        def compare(patch: Patch, value: Expr, best: Expr, *kept: Expr) -> list[Expr]:
            wins = ~(value <= best) & ~is_nan(best)
            return [where(wins, *pair) for pair in zip([value, *properties(patch)], [best, *kept], strict=True)]

        least, absent = (constant(value, grid[0].dtype) for value in (-math.inf, otherwise))
        best, *found = self.over_samples(p, k, grid, source, compare, least, *[absent] * count)
        return [where((fraction_outside(k, grid) > 0) & (best < 0), otherwise, value) for value in found]

    def _lower_region_gradient(self, p: Program, grid: Grid, source: View, gradient: View, target: View) -> None:
        def derivatives(patch: Patch) -> list[Expr]:
            """The derivatives of a sample with respect to the region's four scaled coordinates."""
            down, across = patch.slopes
            y, x = patch.y.progress, patch.x.progress
            return [across * (1 - x), down * (1 - y), across * x, down * y]

        def add(patch: Patch, _: Expr, *totals: Expr) -> list[Expr]:
            return [total + term for total, term in zip(totals, derivatives(patch), strict=True)]

        with p.loop(gradient.sizes, reduce=[1, 2, 3]) as k:
            if self.is_maximum:
                weight, terms = (
                    k.load(gradient),
                    self._at_maximum(p, k, grid, source, derivatives, otherwise=0, count=4),
                )
            else:
                weight = k.load(gradient) * sample_weight(k, grid)
                terms = self.over_samples(p, k, grid, source, add, *[constant(0, weight.dtype)] * 4)
            for column, (term, scale) in enumerate(
                zip(terms, [self.SpatialScaleX, self.SpatialScaleY] * 2, strict=True)
            ):
                k.store(target[:, column, None, None, None], k.sum(term * weight) * scale)

    def _lower_input_gradient(
        self, p: Program, grid: Grid, gradient: View, winners: Sequence[View], output: View
    ) -> None:
        down = _Coverage(p, grid[0], output.sizes[0], p.view(self.BatchIndicesTensor).pick_axes([-1]))
        across = _Coverage(p, grid[1])
        with write_channels_last(p, output) as target, p.loop(target.sizes) as k:
            y, x = k.index(2), k.index(3)

            def add_output(region: Expr, row: Expr, column: Expr, total: Expr) -> Expr:
                output_index = region, k.index(1), row, column
                if not winners:
                    weight = k.gather(down.weights, (region, row, y)) * k.gather(across.weights, (region, column, x))
                    return multiply_add(k.gather(gradient, output_index), weight, total)
                weight = weight_of(y, k.gather(winners[0], output_index)) * weight_of(
                    x, k.gather(winners[1], output_index)
                )
                return where(weight > 0, multiply_add(k.gather(gradient, output_index), weight, total), total)

            def add_region(region: Expr, total: Expr) -> Expr:
                def add_row(row: Expr, total: Expr) -> Expr:
                    return across.add_up(k, region, x, lambda column, sum: add_output(region, row, column, sum), total)

                return total + down.add_up(k, region, y, add_row, constant(0, total.dtype))

            k.store(target, _over_regions(k, down, across, add_region))

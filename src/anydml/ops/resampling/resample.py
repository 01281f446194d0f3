"""Resampling and its gradients. A gradient applies the transposed tables of the forward operator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from anydml.core.enums import AxisDirection, TensorDataType
from anydml.core.enums import InterpolationMode as Interpolation
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import is_real_number, to_float32, to_tuple, to_unsigned_tuple
from anydml.ir.program import Program
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps
from anydml.ops.resampling.coordinates import Sampling, axis_table, simplest_fraction
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.data_types import FLOATS
from anydml.schema.fields import Bool, Count, Input, Kind, Output, WidthAndHeight
from anydml.schema.operator import Application, Basis, Errors, Operator
from anydml.symbolic import larger, one_instruction

PerAxis = Annotated[Sequence[float], Kind.FLOAT, Count("DimensionCount")]
Offsets = float | Sequence[float]

MAX_RESAMPLED_SIZE = 2**25  # an axis's table has an entry or two for each element


@dataclass(frozen=True)
class _ResampledAxis:
    """One axis of the forward operator."""

    source_size: int
    size: int
    scale: float
    input_offset: float
    output_offset: float

    @property
    def is_untouched(self) -> bool:
        return self.scale == 1 and self.source_size == self.size and self.input_offset == -self.output_offset

    def table(self, sampling: Sampling) -> TapTable:
        return axis_table(sampling, self.source_size, self.size, self.scale, self.input_offset, self.output_offset)


class _Resampling(Operator):
    """The base of the resampling operators. Their fields differ in order and in name, so each declares its own."""

    ranks = range(1, 5)
    is_gradient: ClassVar[bool]

    def _arrays(self) -> dict[str, Sequence[float]]:
        return {field.name: getattr(self, field.name) for field in self.fields() if field.count}

    def _axes(self) -> list[_ResampledAxis]:
        original, resized = (tensor.Sizes for tensor in self.tensors().values())
        if self.is_gradient:
            original, resized = resized, original
        arrays, rank = self._arrays(), len(original)
        offsets = arrays.get("InputPixelOffsets", [0.5] * rank), arrays.get("OutputPixelOffsets", [-0.5] * rank)
        return list(map(_ResampledAxis, original, resized, arrays["Scales"], *offsets))

    def _sampling(self, axis: _ResampledAxis) -> Sampling:
        if vars(self)["InterpolationMode"] == Interpolation.LINEAR:
            return Sampling.LINEAR
        rounded = {AxisDirection.DECREASING: Sampling.FLOOR, AxisDirection.INCREASING: Sampling.CEILING}
        return rounded[vars(self)["RoundingDirection"]] if "RoundingDirection" in vars(self) else Sampling.NEAREST

    def check(self, strict: bool) -> Errors:
        (source_name, source), (target_name, _) = self.tensors().items()
        rank = len(source.Sizes)
        yield from rules.same_type(self, source_name, target_name)
        yield from rules.same_rank(self, source_name, target_name)
        for name, values in self._arrays().items():
            if len(values) != rank:
                why = f"There is one value for each dimension of {source_name}, batch and channel included."
                yield ValidationError(name, verb="has length", actual=len(values), expected=rank, why=why)
            elif not all(abs(value) < math.inf for value in values):
                yield ValidationError(name, actual=values, expected="finite numbers")
            elif name == "Scales" and any(value <= 0 for value in values):
                yield ValidationError(name, actual=values, expected="numbers above 0")
        longest = larger(0, *(size for a in self._axes() if not a.is_untouched for size in (a.size, a.source_size)))
        if longest > MAX_RESAMPLED_SIZE:
            name = source_name if longest in source.Sizes else target_name
            yield ValidationError(
                name, verb="has a resampled axis of size", actual=longest, expected=f"at most {MAX_RESAMPLED_SIZE}"
            )

    def warnings(self) -> Iterator[str]:
        exchanged = [
            number for number, axis in enumerate(self._axes()) if axis.scale != 1 and axis.output_offset == 0.5
        ]
        if self.is_gradient and exchanged:
            yield (
                f"{self.type_name}: OutputPixelOffsets is +0.5 on the scaled axis {exchanged[0]}, as when the two "
                "offset arrays are exchanged. anydml takes the same offsets as the forward operator: for half-pixel "
                "sampling, swap them to InputPixelOffsets 0.5 and OutputPixelOffsets -0.5."
            )

    def lower(self, p: Program) -> None:
        tables = [None if axis.is_untouched else axis.table(self._sampling(axis)) for axis in self._axes()]
        if self.is_gradient:
            tables = [table and table.transposed() for table in tables]
        source, target = map(p.view, self.tensors().values())
        p.add(Taps(source, target, tuple(tables)))


def _ratios(resized: Sizes, original: Sizes) -> list[float]:
    return [size / larger(source_size, 1) for size, source_size in zip(resized, original, strict=False)]


def _offset_fields(rank: int, input_offsets: Offsets, output_offsets: Offsets) -> dict[str, Any]:
    given = {"input_pixel_offsets": input_offsets, "output_pixel_offsets": output_offsets}
    return {name: [value] * rank if is_real_number(value) else value for name, value in given.items()}


@one_instruction
def _scaled_size(size: int, scale: float) -> int:
    return math.floor(size * simplest_fraction(scale)) if 0 < scale < math.inf else size  # `check` reports a bad one


def _forward_fields(input: TensorDesc, sizes: Sequence[int] | None, scales: Sequence[float] | None) -> dict[str, Any]:
    """The tensors and scales for a function's arguments. Given one of `sizes` and `scales`, it derives the other.

    Derived sizes are rounded down.
    """
    if sizes is not None:
        sizes = to_unsigned_tuple(sizes, "sizes")
    elif scales is None:
        raise ValidationError("sizes", actual=None, expected="sizes, scales or both")
    else:
        factors = [to_float32(scale, "Scales") for scale in to_tuple(scales, "Scales")]
        sizes = tuple(map(_scaled_size, input.Sizes, factors))
        sizes += input.Sizes[len(sizes) :]
    scales = _ratios(sizes, input.Sizes) if scales is None else scales
    return {"input": input, "output": packed_like(input, sizes), "scales": scales}


class _Forward(_Resampling):
    data_types = (*FLOATS, TensorDataType.INT8, TensorDataType.UINT8)
    is_gradient = False

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        sizes: Sequence[int] | None = None,
        scales: Sequence[float] | None = None,
        input_pixel_offsets: Offsets = 0.5,
        output_pixel_offsets: Offsets = -0.5,
        **attributes: Any,
    ) -> Application:
        offsets = _offset_fields(len(input.Sizes), input_pixel_offsets, output_pixel_offsets)
        return Application(cls.from_arguments(**_forward_fields(input, sizes, scales), **offsets, **attributes))


class _Gradient(_Resampling):
    is_gradient = True

    @classmethod
    def describe(
        cls,
        input_gradient: TensorDesc,
        *,
        sizes: Sequence[int],
        scales: Sequence[float] | None = None,
        input_pixel_offsets: Offsets = 0.5,
        output_pixel_offsets: Offsets = -0.5,
        **attributes: Any,
    ) -> Application:
        sizes = to_unsigned_tuple(sizes, "sizes")
        desc = cls.from_arguments(
            input_gradient=input_gradient,
            output_gradient=packed_like(input_gradient, sizes),
            scales=_ratios(input_gradient.Sizes, sizes) if scales is None else scales,
            **_offset_fields(len(input_gradient.Sizes), input_pixel_offsets, output_pixel_offsets),
            **attributes,
        )
        return Application(desc)


@dataclass(frozen=True, kw_only=True)
class Resample(_Forward, value=96, since="2_0"):
    """Resizes any axes, sampling at pixel centres. Nearest-neighbour ties go up."""

    InputTensor: Input
    OutputTensor: Output
    InterpolationMode: Interpolation | str
    Scales: Annotated[Sequence[float], Kind.FLOAT, Count("ScaleCount")]

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        sizes: Sequence[int] | None = None,
        scales: Sequence[float] | None = None,
        **attributes: Any,
    ) -> Application:
        return Application(cls.from_arguments(**_forward_fields(input, sizes, scales), **attributes))


@dataclass(frozen=True, kw_only=True)
class Resample1(_Forward, value=116, since="2_1"):
    """Resizes any axes. Output k reads the coordinate (k - OutputPixelOffset) / Scale - InputPixelOffset.

    Nearest-neighbour ties go up.
    """

    InputTensor: Input
    OutputTensor: Output
    InterpolationMode: Interpolation | str
    Scales: PerAxis
    InputPixelOffsets: PerAxis
    OutputPixelOffsets: PerAxis


@dataclass(frozen=True, kw_only=True)
class Resample2(_Forward, value=161, since="5_1"):
    """Resizes as RESAMPLE1 does, but nearest-neighbour sampling rounds in the RoundingDirection.

    DECREASING takes the floor of the coordinate, and INCREASING takes its ceiling.
    """

    InputTensor: Input
    OutputTensor: Output
    InterpolationMode: Interpolation | str
    RoundingDirection: AxisDirection | str
    Scales: PerAxis
    InputPixelOffsets: PerAxis
    OutputPixelOffsets: PerAxis


@dataclass(frozen=True, kw_only=True)
class Resample3(Resample2, value=175, since="6_4"):
    """Resizes as RESAMPLE2 does, with optional antialiasing.

    With Antialiased, linear sampling widens its filter by 1 / Scale where Scale is below 1/2.
    """

    basis = Basis.OURS
    caveat = (
        "Antialiasing is the widened triangle that DirectML describes, with the weights inside the input adding up "
        "to 1, as in Pillow and PyTorch. DirectML itself is reported to halve the input repeatedly instead."
    )

    Antialiased: Bool = False

    def _sampling(self, axis: _ResampledAxis) -> Sampling:
        plain = super()._sampling(axis)
        return Sampling.ANTIALIASED if self.Antialiased and plain is Sampling.LINEAR and 0 < axis.scale < 0.5 else plain

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        for number, axis in enumerate(self._axes()):
            is_widened = self._sampling(axis) is Sampling.ANTIALIASED
            if is_widened and axis.size * min(2 / axis.scale, axis.source_size) > 2 * MAX_RESAMPLED_SIZE:
                why = f"Antialiasing may read at most {2 * MAX_RESAMPLED_SIZE} elements along one axis."
                yield ValidationError(
                    f"Scales[{number}]", actual=axis.scale, expected="about the ratio of the sizes", why=why
                )


@dataclass(frozen=True, kw_only=True)
class Upsample2D(_Resampling, value=66, since="1_0", name="UPSAMPLE_2D"):
    """Enlarges the last two axes by whole factors, sampling at pixel centres. ScaleSize is (Width, Height)."""

    ranks = range(4, 6)
    is_gradient = False

    InputTensor: Input
    OutputTensor: Output
    ScaleSize: WidthAndHeight
    InterpolationMode: Interpolation | str

    @classmethod
    def describe(cls, input: TensorDesc, *, scale_size: Integers, **attributes: Any) -> Application:
        factors = per_dimension(scale_size, 2, "ScaleSize", least=1)
        output = packed_like(input, _enlarged(input.Sizes, *factors))
        return Application(cls.from_arguments(input=input, output=output, scale_size=factors, **attributes))

    def _arrays(self) -> dict[str, Sequence[float]]:
        return {"Scales": _enlarged((1,) * len(self.InputTensor.Sizes), *self.ScaleSize)}

    def check(self, strict: bool) -> Errors:
        if len(self.InputTensor.Sizes) < 2:
            yield from rules.has_rank_from(self, "InputTensor", 2)
        elif 0 in self.ScaleSize:
            yield ValidationError("ScaleSize", actual=tuple(self.ScaleSize), expected="none below 1")
        else:
            why = "The last two are the input's times ScaleSize, which is (Width, Height)."
            yield from rules.has_sizes(self, "OutputTensor", _enlarged(self.InputTensor.Sizes, *self.ScaleSize), why)
            yield from super().check(strict)


def _enlarged(sizes: Sizes, width: int, height: int) -> Sizes:
    return tuple(size * {-2: height, -1: width}.get(axis, 1) for axis, size in enumerate(sizes, -len(sizes)))


@dataclass(frozen=True, kw_only=True)
class ResampleGrad(_Gradient, value=134, since="3_0"):
    """Computes the gradient of RESAMPLE1 with the same scales and offsets.

    The output has the sizes of the forward input.
    """

    InputGradientTensor: Input
    OutputGradientTensor: Output
    InterpolationMode: Interpolation | str
    Scales: PerAxis
    InputPixelOffsets: PerAxis
    OutputPixelOffsets: PerAxis


@dataclass(frozen=True, kw_only=True)
class ResampleGrad1(_Gradient, value=162, since="5_1"):
    """Computes the gradient of RESAMPLE2 with the same scales, offsets and rounding."""

    InputGradientTensor: Input
    OutputGradientTensor: Output
    InterpolationMode: Interpolation | str
    RoundingDirection: AxisDirection | str
    Scales: PerAxis
    InputPixelOffsets: PerAxis
    OutputPixelOffsets: PerAxis

"""Average pooling and its gradient, and Lp pooling. `Pooling` is also the base class of max pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import to_unsigned_tuple
from anydml.ir.expr import Op
from anydml.ir.program import Program
from anydml.ops.pooling.window import (
    Sliding,
    Window,
    check_sliding,
    check_window,
    positions,
    spatial_rank,
    window_arguments,
    window_of,
)
from anydml.ops.pooling.window_access import average_gradient, pool
from anydml.ops.pooling.window_norms import pool_norms
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.fields import Bool, Input, Output, PerDimension, UInt
from anydml.schema.operator import Application, Basis, Errors


class Pooling(Sliding):
    """An operator that slides a window over the spatial axes of one tensor, which gives another.

    `image` and `pooled` are the names of those two fields. The spatial axes follow the batch and the channel.
    """

    ranks = range(4, 6)
    image: ClassVar[str] = "InputTensor"
    pooled: ClassVar[str] = "OutputTensor"

    WindowSize: Sequence[int]

    @property
    def window(self) -> Window:
        """The window. No field says whether the pooled sizes were rounded up, so that is inferred for each axis."""
        window = list(window_of(self, self.WindowSize))
        lengths, counts = (getattr(self, name).Sizes[2:] for name in (self.image, self.pooled))
        for axis, (window1d, length, count) in enumerate(zip(window, lengths, counts, strict=False)):
            if count > window1d.positions(length) and count == window1d.rounded_up(length).positions(length):
                window[axis] = window1d.rounded_up(length)
        return tuple(window)

    @classmethod
    def geometry(cls, sizes: Sizes, window_size: Integers, *arrays: Integers) -> tuple[Sizes, dict[str, Any]]:
        """The pooled sizes, and the arguments for the window. The arrays are as for `window_arguments`."""
        window_size = per_dimension(window_size, spatial_rank(cls.image, sizes), "WindowSize", least=1)
        window, arguments = window_arguments(window_size, *arrays)
        if not any(field.name == "Dilations" for field in cls.fields()):
            del arguments["dilations"]
        # The functions round down, so their window must fit. A gradient's may have been rounded up.
        error = next(check_window(window, sizes[2:], "WindowSize", cls.image), None)
        if error and cls.pooled == "OutputTensor":
            raise error
        return (*sizes[:2], *positions(window, sizes[2:])), {"window_size": window_size, **arguments}

    @classmethod
    def of(cls, input: TensorDesc, window_size: Integers, *arrays: Integers, **others: Any) -> Self:
        sizes, arguments = cls.geometry(input.Sizes, window_size, *arrays)
        return cls.from_arguments(input=input, output=packed_like(input, sizes), **arguments, **others)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, self.image, self.pooled)
        yield from self.check_geometry()

    def check_geometry(self) -> Errors:
        sizes = getattr(self, self.image).Sizes
        if found := list(check_sliding(self, "WindowSize", self.image)):
            yield from found
        else:
            formula = f"(that of {self.image} + padding - dilated window) / stride + 1"
            why = f"Each spatial size is {formula}, rounded down or up."
            yield from rules.has_sizes(self, self.pooled, (*sizes[:2], *positions(self.window, sizes[2:])), why)


@dataclass(frozen=True, kw_only=True)
class PlainPooling(Pooling):
    InputTensor: Input
    OutputTensor: Output
    Strides: PerDimension
    WindowSize: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        **attributes: Any,
    ) -> Application:
        return Application(cls.of(input, window_size, strides, 1, start_padding, end_padding, **attributes))


@dataclass(frozen=True, kw_only=True)
class _DilatedPooling(PlainPooling):
    Dilations: PerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        dilations: Integers = 1,
        **attributes: Any,
    ) -> Application:
        return Application(cls.of(input, window_size, strides, dilations, start_padding, end_padding, **attributes))


class _Average(PlainPooling):
    caveat = "A window that holds nothing but padding gives 0."

    IncludePadding: bool

    def lower(self, p: Program) -> None:
        pool(p, p.view(self.InputTensor), p.view(self.OutputTensor), self.window, Op.SUM, self.IncludePadding)


@dataclass(frozen=True, kw_only=True)
class AveragePooling(_Average, value=56, since="1_0"):
    """Computes the mean of each window.

    With IncludePadding the padding counts as zeros, and otherwise it is skipped.
    """

    IncludePadding: Bool


@dataclass(frozen=True, kw_only=True)
class AveragePooling1(_DilatedPooling, _Average, value=166, since="6_2"):
    """Computes AVERAGE_POOLING with a dilated window."""

    IncludePadding: Bool


class _Norm(PlainPooling):
    basis = Basis.INFERRED
    caveat = "The powers are of magnitudes, as ONNX Runtime needs. DirectML's formula keeps the signs."

    P: int

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.within(self, "P", 1)

    def lower(self, p: Program) -> None:
        pool_norms(p, p.view(self.InputTensor), p.view(self.OutputTensor), self.window, self.P)


@dataclass(frozen=True, kw_only=True)
class LpPooling(_Norm, value=57, since="1_0"):
    """Computes the P-norm of each window: the sum of |x|^P, to the power 1 / P."""

    P: UInt = 2


@dataclass(frozen=True, kw_only=True)
class LpPooling1(_DilatedPooling, _Norm, value=165, since="6_2"):
    """Computes LP_POOLING with a dilated window."""

    P: UInt = 2


@dataclass(frozen=True, kw_only=True)
class AveragePoolingGrad(Pooling, value=130, since="3_0"):
    """Computes the gradient of AVERAGE_POOLING with the same window. The output has the sizes of the forward input."""

    image = "OutputGradientTensor"
    pooled = "InputGradientTensor"

    InputGradientTensor: Input
    OutputGradientTensor: Output
    Strides: PerDimension
    WindowSize: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    IncludePadding: Bool

    @classmethod
    def describe(
        cls,
        input_gradient: TensorDesc,
        *,
        sizes: Sequence[int],
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        **attributes: Any,
    ) -> Application:
        output = packed_like(input_gradient, to_unsigned_tuple(sizes, "sizes"))
        _, window = cls.geometry(output.Sizes, window_size, strides, 1, start_padding, end_padding)
        return Application(
            cls.from_arguments(input_gradient=input_gradient, output_gradient=output, **window, **attributes)
        )

    def lower(self, p: Program) -> None:
        source, target = p.view(self.InputGradientTensor), p.view(self.OutputGradientTensor)
        average_gradient(p, source, target, self.window, self.IncludePadding)

"""Normalisations of each group of values by its own statistics: layer, instance, group, RMS and Lp."""

from dataclasses import dataclass
from typing import Any

from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.ir.expr import maximum, multiply_add, sqrt
from anydml.ir.program import Program
from anydml.ops.elementwise.activations import Fused, check_nested, fuse
from anydml.ops.normalization.batch import check_types
from anydml.ops.normalization.moments import mean_alone, moments
from anydml.ops.reduction.formulas import group_size
from anydml.schema import rules
from anydml.schema.arguments import Integers, to_axes, to_axis
from anydml.schema.fields import AxisList, Bool, Float32, Input, OptionalInput, Output, UInt
from anydml.schema.operator import Application, Basis, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class _MeanVariance(Operator):
    InputTensor: Input
    ScaleTensor: OptionalInput = None
    BiasTensor: OptionalInput = None
    OutputTensor: Output

    def _axes(self) -> Sizes:
        return tuple(vars(self)["Axes"])

    def _uses(self) -> tuple[bool, bool]:
        """Whether the mean is subtracted, and whether the result is divided by its root mean square."""
        return True, vars(self)["NormalizeVariance"]

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        scale: TensorDesc | None = None,
        bias: TensorDesc | None = None,
        *,
        axes: Integers | None,
        **attributes: Any,
    ) -> Application:
        return cls._applied(input, scale, bias, axes=to_axes(axes, len(input.Sizes)), **attributes)

    @classmethod
    def _applied(cls, input: TensorDesc, scale: Any, bias: Any, **attributes: Any) -> Application:
        scale, bias = (tensor and expand_rank(tensor, len(input.Sizes)) for tensor in (scale, bias))
        tensors = {"input": input, "scale": scale, "bias": bias, "output": packed_like(input)}
        return Application(cls.from_arguments(**tensors, **attributes))

    def check(self, strict: bool) -> Errors:
        parameters = [name for name in ("ScaleTensor", "BiasTensor") if self.tensor(name)]
        yield from check_types(self, ("InputTensor", "OutputTensor"), parameters or ["InputTensor"], strict)
        yield from rules.broadcasts_to(self, "InputTensor", *parameters)
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        if "Axes" in vars(self):
            yield from rules.names_axes(self, "Axes", len(self.InputTensor.Sizes))
        yield from check_nested("FusedActivation", vars(self)["FusedActivation"])

    def lower(self, p: Program) -> None:
        uses_mean, uses_variance = self._uses()
        sizes = self.InputTensor.Sizes
        with p.loop(sizes, reduce=self._axes()) as k:
            y = k.load(self.InputTensor)
            count = group_size(sizes, self._axes(), y.dtype)
            if uses_mean and uses_variance:
                _, variance, centred, remainder = moments(k, y, count, k.sum(y) / count)
                gain = 1 / sqrt(variance + vars(self)["Epsilon"])
                y = multiply_add(centred, gain, -remainder * gain)
            elif uses_mean:
                y -= mean_alone(k, y, count)
            elif uses_variance:
                y *= 1 / sqrt(k.sum(y * y) / count + vars(self)["Epsilon"])
            if self.ScaleTensor and self.BiasTensor:
                y = multiply_add(y, k.load(self.ScaleTensor), k.load(self.BiasTensor))
            elif self.ScaleTensor:
                y *= k.load(self.ScaleTensor)
            elif self.BiasTensor:
                y += k.load(self.BiasTensor)
            k.store(self.OutputTensor, fuse(vars(self)["FusedActivation"], y))


@dataclass(frozen=True, kw_only=True)
class MeanVarianceNormalization(_MeanVariance, value=73, since="1_0"):
    """Computes MEAN_VARIANCE_NORMALIZATION1 over the height and width, and with CrossChannel over the channels too."""

    CrossChannel: Bool
    NormalizeVariance: Bool = True
    Epsilon: Float32 = 1e-5
    FusedActivation: Fused = None

    ranks = range(4, 5)
    rank_agnostic = False

    def _axes(self) -> Sizes:
        return (1, 2, 3) if self.CrossChannel else (2, 3)

    @classmethod
    def describe(
        cls, input: TensorDesc, scale: TensorDesc | None = None, bias: TensorDesc | None = None, **attributes: Any
    ) -> Application:
        return cls._applied(input, scale, bias, **attributes)


@dataclass(frozen=True, kw_only=True)
class MeanVarianceNormalization1(_MeanVariance, value=115, since="2_1"):
    """Computes Scale * (x - mean) / sqrt(variance + Epsilon) + Bias, and then applies the FusedActivation.

    The mean and the variance are taken over the Axes. Without NormalizeVariance there is no division.
    """

    Axes: AxisList
    NormalizeVariance: Bool = True
    Epsilon: Float32 = 1e-5
    FusedActivation: Fused = None


@dataclass(frozen=True, kw_only=True)
class MeanVarianceNormalization2(_MeanVariance, value=171, since="6_3"):
    """Computes MEAN_VARIANCE_NORMALIZATION1. Without UseMean the mean counts as 0, which gives RMS normalisation."""

    Axes: AxisList
    UseMean: Bool = True
    UseVariance: Bool = True
    Epsilon: Float32 = 1e-5
    FusedActivation: Fused = None

    basis = Basis.INFERRED
    caveat = "UseMean and UseVariance are read as ONNX Runtime's layer normalisations use them."

    def _uses(self) -> tuple[bool, bool]:
        return self.UseMean, self.UseVariance


@dataclass(frozen=True, kw_only=True)
class LpNormalization(Operator, value=75, since="1_0"):
    """Divides x by its P-norm along the Axis, or by Epsilon if that is greater. P is 1 or 2."""

    InputTensor: Input
    OutputTensor: Output
    Axis: UInt
    Epsilon: Float32 = 1e-5
    P: UInt = 2

    basis = Basis.OURS
    caveat = "DirectML's reference does not say where Epsilon enters. Here it is the least divisor, as in PyTorch."

    @classmethod
    def describe(cls, input: TensorDesc, *, axis: int, **attributes: Any) -> Application:
        axis = to_axis(axis, len(input.Sizes))
        return Application(cls.from_arguments(input=input, output=packed_like(input), axis=axis, **attributes))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from rules.names_axes(self, "Axis", len(self.InputTensor.Sizes))
        yield from rules.within(self, "P", 1, 2)

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes, reduce=[self.Axis]) as k:
            x = k.load(self.InputTensor)
            norm = k.sum(abs(x)) if self.P == 1 else sqrt(k.sum(x * x))
            k.store(self.OutputTensor, x / maximum(norm, self.Epsilon))

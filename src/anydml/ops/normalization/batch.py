"""Batch normalisation and its gradients.

There is no channel axis: the reductions run over every axis on which the statistics have size 1.
"""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, ceil_div, memory_order
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.core.values import is_whole_number, to_tuple
from anydml.ir.expr import compute_type, multiply_add, sqrt
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.elementwise.activations import Fused, check_nested, fuse
from anydml.ops.normalization.moments import moments
from anydml.ops.reduction.formulas import group_size
from anydml.schema import rules
from anydml.schema.fields import Bool, Float32, Input, OptionalInput, Output
from anydml.schema.operator import Application, Errors, Operator

Axis = int | Sequence[int] | None

CACHED_BYTES = 8 << 20  # an input of this size is taken to have left the cache before the next pass over it


def unit_axes(tensor: TensorDesc) -> Sizes:
    return tuple(axis for axis, size in enumerate(tensor.Sizes) if size == 1)


def _sampled_mean(p: Program, x: View, statistic: TensorDesc) -> View | None:
    """The mean of a sample of an input that is too large for the cache, which saves a pass over the whole input.

    The mean of a sixteenth of the values is within 4 standard deviations of the true mean, so sums about it suffer
    little cancellation. Returns None for a small input.
    """
    axes = [axis for axis in memory_order(x.sizes, x.strides) if statistic.Sizes[axis] == 1 and x.sizes[axis] >= 8]
    if x.nbytes < CACHED_BYTES or not axes:
        return None
    sample = x[(*[slice(None)] * axes[0], slice(ceil_div(x.sizes[axes[0]], 16)))]
    mean = temporary("rough mean", compute_type(x.dtype), statistic.Sizes)
    with p.loop(sample.sizes, reduce=unit_axes(statistic)) as k:
        k.store(mean, k.sum(k.load(sample)) / group_size(sample.sizes, unit_axes(statistic), mean.dtype))
    return mean


def check_types(desc: Operator, data: Sequence[str], parameters: Sequence[str], strict: bool) -> Errors:
    """Checks that all tensors have one type. Without `strict`, half-precision data may have float32 parameters."""
    data_type, parameter_type = (getattr(desc, names[0]).DataType for names in (data, parameters))
    is_half = data_type in (TensorDataType.FLOAT16, TensorDataType.BFLOAT16)
    if is_half and parameter_type == TensorDataType.FLOAT32 and not strict:
        yield from rules.same_type(desc, *data)
        yield from rules.same_type(desc, *parameters)
    else:
        yield from rules.same_type(desc, *data, *parameters)


def _parameter_axes(input: TensorDesc, axis: Axis, name: str, parameter: TensorDesc) -> Sizes:
    """The axes of the input that a parameter's own axes correspond to. The channel axis is never guessed."""
    rank, own_rank = len(input.Sizes), len(parameter.Sizes)
    if axis is None:
        if own_rank < rank:
            why = f"{name} has {own_rank} of the input's {rank} dimensions. For NCHW channels, pass axis=1."
            raise ValidationError(
                "axis", actual=None, expected="the axes of the input that the statistics run along", why=why
            )
        return tuple(range(own_rank))
    listed: tuple[Any, ...] = (axis,) if isinstance(axis, numbers.Number) else to_tuple(axis, "axis")
    axes = tuple(int(a) % rank for a in listed if is_whole_number(a) and -rank <= a < rank)
    if len(set(axes)) != len(listed):
        raise ValidationError("axis", actual=axis, expected=f"distinct axes from {-rank} to {rank - 1}")
    if own_rank == len(axes):
        return axes
    if own_rank == rank and all(a in axes for a, size in enumerate(parameter.Sizes) if size > 1):
        return tuple(range(rank))
    expected = tuple(input.Sizes[a] for a in axes)
    raise ValidationError(
        name, verb="has sizes", actual=parameter.Sizes, expected=expected, why=f"These are the sizes at axis={axis}."
    )


def _align_parameters(input: TensorDesc, axis: Axis, **parameters: TensorDesc) -> dict[str, TensorDesc]:
    """Gives each of a function's parameters the rank of the input."""
    return {
        name: expand_rank(tensor, len(input.Sizes), _parameter_axes(input, axis, f"{name.title()}Tensor", tensor))
        for name, tensor in parameters.items()
    }


def _statistic_like(scale: TensorDesc, input: TensorDesc, axis: Axis) -> tuple[TensorDesc, Sizes]:
    """Describes an output that the function returns in the shape of its `scale`, and gives that output's axes."""
    axes = _parameter_axes(input, axis, "ScaleTensor", scale)
    return expand_rank(TensorDesc(scale.DataType, scale.Sizes), len(input.Sizes), axes), axes


@dataclass(frozen=True, kw_only=True)
class BatchNormalization(Operator, value=72, since="1_0"):
    """Computes Scale * (x - Mean) / sqrt(Variance + Epsilon) + Bias, and then applies the FusedActivation.

    Spatial has no effect.
    """

    InputTensor: Input
    MeanTensor: Input
    VarianceTensor: Input
    ScaleTensor: Input
    BiasTensor: Input
    OutputTensor: Output
    Spatial: Bool = True
    Epsilon: Float32 = 1e-5
    FusedActivation: Fused = None

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        mean: TensorDesc,
        variance: TensorDesc,
        scale: TensorDesc,
        bias: TensorDesc,
        *,
        axis: Axis = None,
        **attributes: Any,
    ) -> Application:
        parameters = _align_parameters(input, axis, mean=mean, variance=variance, scale=scale, bias=bias)
        return Application(cls.from_arguments(input=input, output=packed_like(input), **parameters, **attributes))

    def check(self, strict: bool) -> Errors:
        parameters = ("MeanTensor", "VarianceTensor", "ScaleTensor", "BiasTensor")
        yield from check_types(self, ("InputTensor", "OutputTensor"), parameters, strict)
        yield from rules.broadcasts_to(self, "InputTensor", *parameters)
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from check_nested("FusedActivation", self.FusedActivation)

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes) as k:
            centred = k.load(self.InputTensor) - k.load(self.MeanTensor)
            gain = k.load(self.ScaleTensor) / sqrt(k.load(self.VarianceTensor) + self.Epsilon)
            k.store(self.OutputTensor, fuse(self.FusedActivation, multiply_add(centred, gain, k.load(self.BiasTensor))))


@dataclass(frozen=True, kw_only=True)
class BatchNormalizationTraining(Operator, value=151, since="4_1"):
    """Normalises the input by its own mean and variance, adds FusedAdd, and then applies the FusedActivation.

    The variance is biased: it is divided by the number of values. The mean and the variance are outputs too.
    """

    InputTensor: Input
    ScaleTensor: Input
    BiasTensor: Input
    FusedAddTensor: OptionalInput = None
    OutputTensor: Output
    OutputMeanTensor: Output
    OutputVarianceTensor: Output
    Epsilon: Float32 = 1e-5
    FusedActivation: Fused = None

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        scale: TensorDesc,
        bias: TensorDesc,
        fused_add: TensorDesc | None = None,
        *,
        axis: Axis = None,
        **attributes: Any,
    ) -> Application:
        statistic, axes = _statistic_like(scale, input, axis)
        desc = cls.from_arguments(
            input=input,
            **_align_parameters(input, axis, scale=scale, bias=bias),
            fused_add=fused_add,
            output=packed_like(input),
            output_mean=statistic,
            output_variance=statistic,
            **attributes,
        )
        return Application(desc, {"OutputMeanTensor": axes, "OutputVarianceTensor": axes})

    def check(self, strict: bool) -> Errors:
        data = ("InputTensor", "FusedAddTensor", "OutputTensor")
        parameters = ("ScaleTensor", "BiasTensor", "OutputMeanTensor", "OutputVarianceTensor")
        yield from _check_data_and_parameters(self, data, parameters, strict)
        yield from check_nested("FusedActivation", self.FusedActivation)

    def lower(self, p: Program) -> None:
        sampled_mean = _sampled_mean(p, p.view(self.InputTensor), self.ScaleTensor)
        with p.loop(self.InputTensor.Sizes, reduce=unit_axes(self.ScaleTensor)) as k:
            x = k.load(self.InputTensor)
            count = group_size(self.InputTensor.Sizes, unit_axes(self.ScaleTensor), x.dtype)
            pivot = k.load(sampled_mean) if sampled_mean else k.sum(x) / count
            mean, variance, centred, remainder = moments(k, x, count, pivot)
            gain = k.load(self.ScaleTensor) / sqrt(variance + self.Epsilon)
            y = multiply_add(centred, gain, k.load(self.BiasTensor) - remainder * gain)
            if self.FusedAddTensor:
                y += k.load(self.FusedAddTensor)
            k.store(self.OutputTensor, fuse(self.FusedActivation, y))
            k.store(self.OutputMeanTensor, mean)
            k.store(self.OutputVarianceTensor, variance)


def _check_data_and_parameters(desc: Operator, data: Sequence[str], parameters: Sequence[str], strict: bool) -> Errors:
    """Checks that all the data have one shape, and that all the parameters have another that broadcasts to it."""
    yield from check_types(desc, data, parameters, strict)
    yield from rules.same_sizes(desc, *data)
    yield from rules.broadcasts_to(desc, data[0], parameters[0])
    yield from rules.same_sizes(desc, *parameters)


@dataclass(frozen=True, kw_only=True)
class _Gradient(Operator):
    InputTensor: Input
    InputGradientTensor: Input
    MeanTensor: Input
    VarianceTensor: Input
    ScaleTensor: Input
    OutputGradientTensor: Output
    OutputScaleGradientTensor: Output
    OutputBiasGradientTensor: Output
    Epsilon: Float32 = 1e-5

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        input_gradient: TensorDesc,
        mean: TensorDesc,
        variance: TensorDesc,
        scale: TensorDesc,
        *,
        axis: Axis = None,
        **attributes: Any,
    ) -> Application:
        parameters = _align_parameters(input, axis, mean=mean, variance=variance, scale=scale)
        statistic, axes = _statistic_like(scale, input, axis)
        desc = cls.from_arguments(
            input=input,
            input_gradient=input_gradient,
            **parameters,
            output_gradient=packed_like(input),
            output_scale_gradient=statistic,
            output_bias_gradient=statistic,
            **attributes,
        )
        return Application(desc, {"OutputScaleGradientTensor": axes, "OutputBiasGradientTensor": axes})

    def check(self, strict: bool) -> Errors:
        data = ("InputTensor", "InputGradientTensor", "OutputGradientTensor")
        gradients = ("OutputScaleGradientTensor", "OutputBiasGradientTensor")
        yield from _check_data_and_parameters(
            self, data, ("MeanTensor", "VarianceTensor", "ScaleTensor", *gradients), strict
        )


@dataclass(frozen=True, kw_only=True)
class BatchNormalizationGrad(_Gradient, value=146, since="3_1"):
    """Computes the gradients of BATCH_NORMALIZATION for its input, Scale and Bias. Mean and Variance are constants."""

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes, reduce=unit_axes(self.MeanTensor)) as k:
            x, dy = k.load(self.InputTensor), k.load(self.InputGradientTensor)
            deviation = sqrt(k.load(self.VarianceTensor) + self.Epsilon)
            k.store(self.OutputGradientTensor, dy * (k.load(self.ScaleTensor) / deviation))
            k.store(self.OutputScaleGradientTensor, k.sum(dy * (x - k.load(self.MeanTensor))) / deviation)
            k.store(self.OutputBiasGradientTensor, k.sum(dy))


@dataclass(frozen=True, kw_only=True)
class BatchNormalizationTrainingGrad(_Gradient, value=152, since="4_1"):
    """Computes the gradients of BATCH_NORMALIZATION_TRAINING, where Mean and Variance are those of the input."""

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes, reduce=unit_axes(self.MeanTensor)) as k:
            dtype = compute_type(p.view(self.InputTensor).dtype)
            count = group_size(self.InputTensor.Sizes, unit_axes(self.MeanTensor), dtype)
            dy, centred = k.load(self.InputGradientTensor), k.load(self.InputTensor) - k.load(self.MeanTensor)
            variance = k.load(self.VarianceTensor) + self.Epsilon
            deviation = sqrt(variance)
            sum_dy = k.sum(dy)
            sum_dy_centred = k.sum(dy * centred)
            residual = multiply_add(centred, -(sum_dy_centred / count / variance), dy - sum_dy / count)
            k.store(self.OutputGradientTensor, residual * (k.load(self.ScaleTensor) / deviation))
            k.store(self.OutputScaleGradientTensor, sum_dy_centred / deviation)
            k.store(self.OutputBiasGradientTensor, sum_dy)

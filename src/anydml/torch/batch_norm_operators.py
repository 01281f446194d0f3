"""DirectML's four batch normalisations as PyTorch operators. The channels are on axis 1."""

from typing import Any

import numpy as np
from torch import Tensor

from anydml import ops
from anydml.core.exceptions import ValidationError
from anydml.ir import expr
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import compute_type, empty_in_layout_of, require, require_floats


def _check(input: Tensor, **parameters: Tensor | None) -> None:
    require_floats("input", input)
    if input.dim() < 2:
        raise ValidationError("input", verb="has shape", actual=tuple(input.shape), expected="a batch, and channels")
    for name, tensor in parameters.items():
        why = "It has one value for each of the input's channels."
        require(name, tensor, input.shape[1:2], input.dtype, compute_type(input.dtype), why=why)


def _per_channel(input: View, vector: View) -> View:
    return vector[(None, slice(None), *[None] * (len(input.sizes) - 2))]


def _parameter_or_constant(p: Program, input: View, vector: View | None, value: float) -> View:
    """A parameter by channel, or a constant filled with `value` if the module lacks that parameter."""
    return _per_channel(input, vector or p.constant(str(value), np.full(input.sizes[1], value, input.dtype)))


def _allocate_frozen(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, eps: float
) -> list[Tensor]:
    _check(input, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    return [empty_in_layout_of(input, input.shape)]


def _lower_frozen(
    p: Program,
    results: list[View],
    x: View,
    weight: View | None,
    bias: View | None,
    mean: View,
    variance: View,
    eps: float,
) -> None:
    ops.BatchNormalization.lower_within(
        p,
        InputTensor=x,
        MeanTensor=_per_channel(x, mean),
        VarianceTensor=_per_channel(x, variance),
        ScaleTensor=_parameter_or_constant(p, x, weight, 1),
        BiasTensor=_parameter_or_constant(p, x, bias, 0),
        OutputTensor=results[0],
        Epsilon=eps,
    )


def _allocate_training(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum_tensor: Tensor | None,
    momentum: float,
    eps: float,
) -> list[Tensor]:
    """The output, the batch's mean and variance, and the new running ones. `momentum_tensor` overrides `momentum`."""
    _check(input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var)
    if (running_mean is None) != (running_var is None):
        raise ValidationError(
            "The running statistics", verb="have", actual="only one tensor", expected="both, or neither"
        )
    if input.shape[1] and input.numel() == input.shape[1]:
        expected = "more than 1 value per channel when training"
        why = "One has no variance. Use more, or eval()."
        raise ValidationError("input", verb="has shape", actual=tuple(input.shape), expected=expected, why=why)
    require("momentum_tensor", momentum_tensor, (), compute_type(input.dtype))
    statistics = (input.new_empty(input.shape[1], dtype=compute_type(input.dtype)) for _ in range(2))
    running = (input.new_empty(0) if old is None else old.new_empty(old.shape) for old in (running_mean, running_var))
    return [empty_in_layout_of(input, input.shape), *statistics, *running]


def _lower_training(
    p: Program,
    results: list[Any],
    x: View,
    weight: View | None,
    bias: View | None,
    running_mean: View | None,
    running_var: View | None,
    momentum_tensor: View | None,
    momentum: float,
    eps: float,
) -> None:
    output, mean, variance, new_mean, new_var = results
    ops.BatchNormalizationTraining.lower_within(
        p,
        InputTensor=x,
        ScaleTensor=_parameter_or_constant(p, x, weight, 1),
        BiasTensor=_parameter_or_constant(p, x, bias, 0),
        OutputTensor=output,
        OutputMeanTensor=_per_channel(x, mean),
        OutputVarianceTensor=_per_channel(x, variance),
        Epsilon=eps,
    )
    if running_mean and running_var:
        count = x.count // mean.count
        with p.loop(mean.sizes) as k:
            factor = k.load(momentum_tensor) if momentum_tensor else expr.parameter(momentum, mean.dtype)
            bessel_correction = expr.parameter(count / (count - 1), mean.dtype)
            k.store(new_mean, factor * k.load(mean) + (1 - factor) * k.load(running_mean))
            k.store(new_var, factor * (k.load(variance) * bessel_correction) + (1 - factor) * k.load(running_var))


def _allocate_gradients(
    gradient: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    eps: float,
    is_frozen: bool,
    wanted: list[bool],
) -> list[Tensor]:
    _check(input, weight=weight, mean=mean, variance=variance)
    require("The gradient", gradient, input.shape, input.dtype)
    wants_input, *wants_parameters = wanted
    template = mean if weight is None else weight
    input_gradient = empty_in_layout_of(input, input.shape) if wants_input else input.new_empty(0)
    return [input_gradient, *(template.new_empty(input.shape[1] if wants else 0) for wants in wants_parameters)]


def _lower_gradients(
    p: Program,
    results: list[View | None],
    gradient: View,
    x: View,
    weight: View | None,
    mean: View,
    variance: View,
    eps: float,
    is_frozen: bool,
    wanted: list[bool],
) -> None:
    dx, dweight, dbias = (
        result or temporary("unwanted", expr.compute_type(x.dtype), sizes)
        for result, sizes in zip(results, (x.sizes, mean.sizes, mean.sizes), strict=True)
    )
    kind = ops.BatchNormalizationGrad if is_frozen else ops.BatchNormalizationTrainingGrad
    kind.lower_within(
        p,
        InputTensor=x,
        InputGradientTensor=gradient,
        MeanTensor=_per_channel(x, mean),
        VarianceTensor=_per_channel(x, variance),
        ScaleTensor=_parameter_or_constant(p, x, weight, 1),
        OutputGradientTensor=dx,
        OutputScaleGradientTensor=_per_channel(x, dweight),
        OutputBiasGradientTensor=_per_channel(x, dbias),
        Epsilon=eps,
    )


FROZEN = TorchOperator(
    "BatchNorm",
    "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float eps)"
    " -> Tensor",
    _allocate_frozen,
    _lower_frozen,
)
TRAINING = TorchOperator(
    "BatchNorm",
    "batch_norm_training(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var,"
    " Tensor? momentum_tensor, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _allocate_training,
    _lower_training,
)
BACKWARD = TorchOperator(
    "BatchNorm",
    "batch_norm_backward(Tensor gradient, Tensor input, Tensor? weight, Tensor mean, Tensor variance, float eps,"
    " bool is_frozen, bool[3] wanted) -> (Tensor, Tensor, Tensor)",
    _allocate_gradients,
    _lower_gradients,
)

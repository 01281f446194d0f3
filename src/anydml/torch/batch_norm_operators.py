"""DirectML's four batch normalisations as PyTorch operators. The channels are on axis 1."""

from typing import Any

import numpy as np
from torch import Tensor

from anydml import ops
from anydml.core.errors import ValidationError
from anydml.ir import expr
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.torch.autograd import differentiable, final_derivative
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import compute_type, new_images, require, require_floats


def _check(input: Tensor, **parameters: Tensor | None) -> None:
    require_floats("input", input)
    if input.dim() < 2:
        raise ValidationError(None, "input", tuple(input.shape), "a batch, and channels", "has shape")
    for name, tensor in parameters.items():
        why = "It has one value for each of the input's channels."
        require(name, tensor, input.shape[1:2], input.dtype, compute_type(input.dtype), why=why)


def _per_channel(input: View, vector: View) -> View:
    return vector[(None, slice(None), *[None] * (len(input.sizes) - 2))]


def _filled(p: Program, input: View, vector: View | None, value: float) -> View:
    """A parameter, or else `value` in its place."""
    return _per_channel(input, vector or p.constant(str(value), np.full(input.sizes[1], value, input.dtype)))


def _allocate_frozen(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, eps: float
) -> list[Tensor]:
    _check(input, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    return [new_images(input, input.shape)]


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
        ScaleTensor=_filled(p, x, weight, 1),
        BiasTensor=_filled(p, x, bias, 0),
        OutputTensor=results[0],
        Epsilon=eps,
    )


def _allocate_training(input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> list[Tensor]:
    _check(input, weight=weight, bias=bias)
    statistics = (input.new_empty(input.shape[1], dtype=compute_type(input.dtype)) for _ in range(2))
    return [new_images(input, input.shape), *statistics]


def _lower_training(
    p: Program, results: list[View], x: View, weight: View | None, bias: View | None, eps: float
) -> None:
    ops.BatchNormalizationTraining.lower_within(
        p,
        InputTensor=x,
        ScaleTensor=_filled(p, x, weight, 1),
        BiasTensor=_filled(p, x, bias, 0),
        OutputTensor=results[0],
        OutputMeanTensor=_per_channel(x, results[1]),
        OutputVarianceTensor=_per_channel(x, results[2]),
        Epsilon=eps,
    )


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
    parameters = ((mean if weight is None else weight).new_empty(input.shape[1] if w else 0) for w in wanted[1:])
    return [new_images(input, input.shape) if wanted[0] else input.new_empty(0), *parameters]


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
    (ops.BatchNormalizationGrad if is_frozen else ops.BatchNormalizationTrainingGrad).lower_within(
        p,
        InputTensor=x,
        InputGradientTensor=gradient,
        MeanTensor=_per_channel(x, mean),
        VarianceTensor=_per_channel(x, variance),
        ScaleTensor=_filled(p, x, weight, 1),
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
    "batch_norm_training(Tensor input, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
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
final_derivative(BACKWARD)


def _remember_frozen(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, weight, _, mean, variance, eps = arguments
    ctx.save_for_backward(input, weight, mean, variance)
    ctx.attributes = eps, True


def _remember_training(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, weight, _, eps = arguments
    ctx.mark_non_differentiable(*results[1:])
    ctx.save_for_backward(input, weight, *results[1:])
    ctx.attributes = eps, False


def _backward(ctx: Any, gradient: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    wanted, others = ctx.needs_input_grad[:3], ctx.needs_input_grad[3:]
    if any(others):
        raise NotImplementedError("anydml's BatchNorm has no gradient for its running statistics, as in PyTorch.")
    gradients = BACKWARD(gradient, *ctx.saved_tensors, *ctx.attributes, wanted)
    return *[result if w else None for result, w in zip(gradients, wanted, strict=True)], *[None] * len(others)


normalise_frozen = differentiable(FROZEN, _remember_frozen, _backward)
normalise_by_batch = differentiable(TRAINING, _remember_training, _backward)

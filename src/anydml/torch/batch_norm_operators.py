"""DirectML's four batch normalisations as PyTorch operators. The channels are on axis 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anydml import ops
from anydml.core.exceptions import ValidationError
from anydml.ir import expr
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.torch.autograd import differentiable, final_derivative, function_of
from anydml.torch.operator import TorchOperator, are_plain, is_traced
from anydml.torch.tensors import compute_type, new_images, require, require_floats


def _check(input: Tensor, **parameters: Tensor | None) -> None:
    require_floats("input", input)
    if input.dim() < 2:
        raise ValidationError("input", verb="has shape", actual=tuple(input.shape), expected="a batch, and channels")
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
    """The output, the batch's mean and variance, and the new running ones. A momentum in a tensor comes first."""
    _check(input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var)
    if (running_mean is None) != (running_var is None):
        raise ValidationError(
            "The running statistics", verb="have", actual="only one tensor", expected="both, or neither"
        )
    if input.shape[1] and input.numel() == input.shape[1]:
        expected, why = "more than 1 value per channel when training", "One has no variance. Use more, or eval()."
        raise ValidationError("input", verb="has shape", actual=tuple(input.shape), expected=expected, why=why)
    require("momentum_tensor", momentum_tensor, (), compute_type(input.dtype))
    statistics = (input.new_empty(input.shape[1], dtype=compute_type(input.dtype)) for _ in range(2))
    running = (input.new_empty(0) if old is None else old.new_empty(old.shape) for old in (running_mean, running_var))
    return [new_images(input, input.shape), *statistics, *running]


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
        ScaleTensor=_filled(p, x, weight, 1),
        BiasTensor=_filled(p, x, bias, 0),
        OutputTensor=output,
        OutputMeanTensor=_per_channel(x, mean),
        OutputVarianceTensor=_per_channel(x, variance),
        Epsilon=eps,
    )
    if running_mean and running_var:
        count = x.count // mean.count
        with p.loop(mean.sizes) as k:
            share = k.load(momentum_tensor or p.constant("momentum", np.full(1, momentum, mean.dtype)))
            unbiasing = k.load(p.constant("unbiasing", np.full(1, count / (count - 1), mean.dtype)))
            k.store(new_mean, share * k.load(mean) + (1 - share) * k.load(running_mean))
            k.store(new_var, share * (k.load(variance) * unbiasing) + (1 - share) * k.load(running_var))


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
final_derivative(BACKWARD)


def _remember_frozen(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, weight, _, mean, variance, eps = arguments
    ctx.save_for_backward(input, weight, mean, variance)
    ctx.attributes = eps, True


def _remember_training(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, weight, *_, eps = arguments
    ctx.mark_non_differentiable(*results[1:])
    ctx.save_for_backward(input, weight, *results[1:3])
    ctx.attributes = eps, False


def normalise_and_track(*arguments: Any) -> Tensor:
    """Takes the arguments of TRAINING and then the count of batches, and updates the statistics and that count."""
    if not is_traced():
        return _normalise_and_track_eagerly(*arguments)
    results = normalise_by_batch(*arguments[:-1])
    _copy_statistics(arguments[0], arguments[3:5], results[3:])
    _count_batch(arguments[-1])
    return results[0]


def _track(ctx: Any, *all_arguments: Any) -> Tensor:
    """Checkpointing ends its second pass once the last tensor is saved, so all the state must be updated before that.

    Copying back takes longer on the host than the kernels' launch, so plain statistics are overwritten.
    """
    arguments, input, running = all_arguments[:-1], all_arguments[0], all_arguments[3:5]
    if input.numel() and are_plain(arguments) and all(t is not None and t.is_contiguous() for t in running):
        results = TRAINING.run(*arguments, out=running)
        torch.autograd.graph.increment_version(running)  # an earlier pass in eval mode may have saved them
    else:
        results = TRAINING(*arguments)
        _copy_statistics(input, running, results[3:])
    _count_batch(all_arguments[-1])
    _remember_training(ctx, arguments, results)
    return results[0]


def _copy_statistics(input: Tensor, running: Sequence[Tensor], updated: Sequence[Tensor]) -> None:
    """An empty batch leaves them as they are."""
    for old, new in zip(running, updated, strict=True):
        if torch.jit.is_tracing():  # the number of elements is a tensor there, and a branch would not be recorded
            old.copy_(torch.where(input.numel() > 0, new, old))
        elif input.numel():
            old.copy_(new)


def _count_batch(batches: Tensor | None) -> None:
    if batches is not None:
        batches.add_(1)


def _backward(ctx: Any, gradient: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    wanted, others = ctx.needs_input_grad[:3], ctx.needs_input_grad[3:]
    if any(others):
        raise NotImplementedError("anydml's BatchNorm has no gradient for its running statistics, as in PyTorch.")
    gradients = BACKWARD(gradient, *ctx.saved_tensors, *ctx.attributes, wanted)
    return *[result if w else None for result, w in zip(gradients, wanted, strict=True)], *[None] * len(others)


normalise_frozen = differentiable(FROZEN, _remember_frozen, _backward)
normalise_by_batch = differentiable(TRAINING, _remember_training, _backward)
_normalise_and_track_eagerly = function_of("BatchNorm", _track, _backward)

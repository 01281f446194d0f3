"""Joins the batch normalisations to their gradients, and updates the running statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from anydml.torch.autograd import autograd_function, differentiable
from anydml.torch.batch_norm_operators import BACKWARD, FROZEN, TRAINING
from anydml.torch.eligibility import can_serve_backward, is_observed
from anydml.torch.tensors import compute_type


def _save_frozen_context(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, weight, _, mean, variance, eps = arguments
    ctx.save_for_backward(input, weight, mean, variance)
    ctx.attributes = eps, True


def _save_training_context(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, weight, *_, eps = arguments
    ctx.mark_non_differentiable(*results[1:])
    ctx.save_for_backward(input, weight, *results[1:3])
    ctx.attributes = eps, False


def normalize_and_track(*arguments: Any) -> Tensor:
    """Takes the arguments of TRAINING and then the count of batches, and updates the statistics and that count."""
    if not torch.compiler.is_compiling():
        return _normalize_and_track_eagerly(*arguments)
    results = normalize_by_batch(*arguments[:-1])
    _copy_statistics(arguments[0], arguments[3:5], results[3:])
    _count_batch(arguments[-1])
    return results[0]


def _forward_and_track(ctx: Any, *all_arguments: Any) -> Tensor:
    """The eager forward pass in training, which also updates the running statistics and the count of batches.

    Checkpointing ends its second pass once the last tensor is saved, so all the state must be updated before that.
    The kernel overwrites plain statistics, since copying them back takes the host longer than the launch.
    """
    arguments = all_arguments[:-1]
    input = all_arguments[0]
    mean, variance = running = all_arguments[3:5]
    if (
        input.numel()
        and not is_observed()
        and variance is not None
        and mean.is_contiguous()
        and variance.is_contiguous()
    ):
        results = TRAINING(*arguments, out=running)
        torch.autograd.graph.increment_version(running)  # an earlier pass in eval mode may have saved them
    else:
        results = TRAINING(*arguments)
        _copy_statistics(input, running, results[3:])
    _count_batch(all_arguments[-1])
    ctx.save_for_backward(input, all_arguments[1], results[1], results[2])
    ctx.attributes = arguments[-1], False
    return results[0]


def _copy_statistics(input: Tensor, running: Sequence[Tensor], updated: Sequence[Tensor]) -> None:
    """An empty batch leaves the running statistics as they are."""
    if input.numel():
        for old, new in zip(running, updated, strict=True):
            old.copy_(new)


def _count_batch(batches: Tensor | None) -> None:
    if batches is not None:
        batches.add_(1)


def _backward(ctx: Any, gradient: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:3]
    others = ctx.needs_input_grad[3:]
    if any(others):
        raise NotImplementedError("anydml's BatchNorm has no gradient for its running statistics, as in PyTorch.")
    backward: Callable[..., Any] = BACKWARD if can_serve_backward(gradient) else _stock_backward
    gradients = backward(gradient, *ctx.saved_tensors, *ctx.attributes, wanted)
    kept = [result if wants else None for result, wants in zip(gradients, wanted, strict=True)]
    return *kept, *[None] * len(others)


def _stock_backward(
    gradient: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    eps: float,
    is_frozen: bool,
    wanted: Sequence[bool],
) -> Sequence[Tensor]:
    """PyTorch's backward operator, whose own derivative knows that a batch's statistics depend on the input."""
    # A batch's statistics have the parameters' type on the CPU, and at least float32 on a GPU.
    dtype = compute_type(input.dtype) if input.is_cuda else (mean if weight is None else weight).dtype
    if is_frozen:
        statistics = mean, variance, mean.new_empty(0, dtype=dtype), mean.new_empty(0, dtype=dtype)
    else:
        statistics = None, None, mean.to(dtype), (variance + eps).rsqrt().to(dtype)
    return torch.ops.aten.native_batch_norm_backward(gradient, input, weight, *statistics, not is_frozen, eps, wanted)  # type: ignore[no-any-return]


normalize_frozen = differentiable(FROZEN, _save_frozen_context, _backward)
normalize_by_batch = differentiable(TRAINING, _save_training_context, _backward)
_normalize_and_track_eagerly = autograd_function("BatchNorm", _forward_and_track, _backward)

"""torch.nn.LeakyReLU, through ACTIVATION_LEAKY_RELU."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_non_overlapping_and_dense_or_false

from anydml.ir.derivative import derivative
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import ActivationLeakyRelu
from anydml.torch.autograd import autograd_function, differentiable, refuse_second_derivative
from anydml.torch.operator import TorchOperator, are_plain, is_traced
from anydml.torch.tensors import require, require_floats


class LeakyReLU(torch.nn.LeakyReLU):
    """As torch.nn.LeakyReLU."""

    def forward(self, input: Tensor) -> Tensor:
        slope = float(self.negative_slope)
        if not self.inplace:
            return _leaky_relu(input, slope)
        if _can_overwrite(input, slope):
            return _in_place(input, slope)
        return input.copy_(_leaky_relu(input.clone(), slope))


def _can_overwrite(input: Tensor, slope: float) -> bool:
    """Whether the kernel may write over the input. Every other case is left to PyTorch's own `copy_`.

    The gradient is then computed from the result, which must therefore keep the input's signs.
    """
    if is_traced() or slope < 0 or not are_plain([input]):
        return False
    is_view_or_leaf = input._base is not None or input.is_leaf
    is_protected = is_view_or_leaf if input.requires_grad else input.is_inference()
    return not is_protected and bool(is_non_overlapping_and_dense_or_false(input))


def _allocate(input: Tensor, slope: float) -> list[Tensor]:
    require_floats("input", input)
    return [torch.empty_like(input)]


def _lower(p: Program, results: list[View], input: View, slope: float) -> None:
    with p.loop(input.sizes) as k:
        k.store(results[0], ActivationLeakyRelu.unrounded(Alpha=slope).formula(k.load(input)))


def _allocate_gradient(gradient: Tensor, input: Tensor, slope: float) -> list[Tensor]:
    require("The gradient", gradient, input.shape, input.dtype)
    return _allocate(input, slope)


def _lower_gradient(p: Program, results: list[View], gradient: View, input: View, slope: float) -> None:
    with p.loop(input.sizes) as k:
        x = k.load(input)
        k.store(results[0], derivative(ActivationLeakyRelu.unrounded(Alpha=slope).formula(x), x, k.load(gradient)))


FORWARD = TorchOperator("LeakyReLU", "leaky_relu(Tensor input, float slope) -> Tensor", _allocate, _lower)
_SCHEMA = "leaky_relu_backward(Tensor gradient, Tensor input, float slope) -> Tensor"
BACKWARD = refuse_second_derivative(TorchOperator("LeakyReLU", _SCHEMA, _allocate_gradient, _lower_gradient))


def _save_context(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, ctx.slope = arguments
    ctx.save_for_backward(input)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
    return BACKWARD(gradient, *ctx.saved_tensors, ctx.slope), None


def _overwrite(ctx: Any, input: Tensor, slope: float) -> Tensor:
    ctx.mark_dirty(FORWARD.run(input, slope, out=[input]))
    _save_context(ctx, (input, slope), input)
    return input


_leaky_relu = differentiable(FORWARD, _save_context, _backward)
_in_place = autograd_function("LeakyReLU", _overwrite, _backward)

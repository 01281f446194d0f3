"""torch.nn.LeakyReLU, through ACTIVATION_LEAKY_RELU."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_non_overlapping_and_dense_or_false

from anydml.ir.derivative import derivative
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import ActivationLeakyRelu
from anydml.torch import thresholds
from anydml.torch.autograd import autograd_function, differentiable
from anydml.torch.eligibility import can_serve, can_serve_backward, has_size, is_observed
from anydml.torch.errors import STOCK_ERRORS, explain
from anydml.torch.operator import TorchOperator
from anydml.torch.stand_in import Replacement
from anydml.torch.tensors import FLOATS, require, require_floats


class LeakyReLU(torch.nn.LeakyReLU, metaclass=Replacement, stands_in_for=torch.nn.LeakyReLU):
    """As torch.nn.LeakyReLU."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            return _forward(input, self.negative_slope, self.inplace)
        return torch.nn.functional.leaky_relu(input, self.negative_slope, self.inplace)


def _forward(input: Tensor, slope: float, inplace: bool) -> Tensor:
    if has_size(input) and thresholds.leaky_relu(input) and input.dtype in FLOATS and can_serve(input):
        if not inplace:
            return _leaky_relu(input, float(slope))
        if _can_overwrite(input, slope):
            return _in_place(input, float(slope))
    try:
        if inplace and slope < 0 and input.requires_grad:  # PyTorch cannot take this gradient from the result.
            return input.copy_(torch.nn.functional.leaky_relu(input.clone(), slope))
        return torch.nn.functional.leaky_relu(input, slope, inplace)
    except STOCK_ERRORS as error:
        explain(error, FORWARD.check, input, slope)
        raise


def _can_overwrite(input: Tensor, slope: float) -> bool:
    """Whether the kernel may write over the input.

    The gradient is then computed from the result, which must therefore keep the input's signs.
    """
    if slope < 0 or torch.compiler.is_compiling() or is_observed():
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
BACKWARD = TorchOperator("LeakyReLU", _SCHEMA, _allocate_gradient, _lower_gradient)


def _save_context(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, ctx.slope = arguments
    ctx.save_for_backward(input)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
    if can_serve_backward(gradient):
        return BACKWARD(gradient, *ctx.saved_tensors, ctx.slope), None
    return torch.ops.aten.leaky_relu_backward(gradient, *ctx.saved_tensors, ctx.slope, False), None


def _overwrite(ctx: Any, input: Tensor, slope: float) -> Tensor:
    ctx.mark_dirty(FORWARD(input, slope, out=[input]))
    _save_context(ctx, (input, slope), input)
    return input


_leaky_relu = differentiable(FORWARD, _save_context, _backward)
_in_place = autograd_function("LeakyReLU", _overwrite, _backward)

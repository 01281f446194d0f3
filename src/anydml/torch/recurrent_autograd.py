"""Joins the recurrent layer's operator to its gradient."""

from typing import Any

from torch import Tensor

from anydml.torch.autograd import differentiable, refuse_second_derivative
from anydml.torch.recurrent_operators import BACKWARD, FORWARD


def _save_context(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, hx, cx, lengths, ctx.mode, ctx.activations, ctx.linear_before_reset, _, *parameters = arguments
    ctx.mark_non_differentiable(*results[3 if ctx.mode == "LSTM" else 2 :])
    ctx.save_for_backward(results[3], lengths, input, hx, cx, *parameters)


def _backward(
    ctx: Any, sequence: Tensor | None, final_h: Tensor | None, final_c: Tensor | None, _: None
) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:3] + ctx.needs_input_grad[8:]  # the input, hx, cx and the parameters
    kind = ctx.mode, ctx.activations, ctx.linear_before_reset
    results = BACKWARD(sequence, final_h, final_c, wanted, *kind, *ctx.saved_tensors)
    gradients = [result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)]
    return *gradients[:3], None, None, None, None, None, *gradients[3:]


refuse_second_derivative(BACKWARD)
recurrent_layer = differentiable(FORWARD, _save_context, _backward)

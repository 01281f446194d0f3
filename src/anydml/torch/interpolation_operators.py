"""Interpolation as a PyTorch operator. Its gradient applies the transposed taps, so each is the other's gradient."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import compute_type
from anydml.ir.program import Program
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps
from anydml.ir.view import View
from anydml.ops.resampling.resample import MAX_RESAMPLED_SIZE
from anydml.torch import pixels
from anydml.torch.autograd import differentiable
from anydml.torch.eligibility import can_serve, can_serve_backward
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import FLOATS, empty_in_layout_of, require_floats

# Each mode, with the numbers of input dimensions that it takes.
MODES = {"nearest": (3, 4, 5), "nearest-exact": (3, 4, 5), "linear": (3,), "bilinear": (4,), "trilinear": (5,)}


def refusal(name: str, actual: object, expected: object, why: str = "") -> ValidationError:
    return ValidationError(name, actual=actual, expected=expected, why=why, operator="interpolate")


def check_mode(mode: str, dimensions: int) -> None:
    if mode not in MODES:
        raise refusal("mode", repr(mode), "one of " + ", ".join(MODES))
    if dimensions not in MODES[mode]:
        expected = " or ".join(map(str, MODES[mode]))
        why = f"The mode is {mode}, and batch and channels come first."
        raise ValidationError(
            "input", verb="has dimension count", actual=dimensions, expected=expected, why=why, operator="interpolate"
        )


def for_each_axis(name: str, value: Any, input: Tensor) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * (input.dim() - 2)
    if len(values) != input.dim() - 2:
        raise refusal(name, value, f"one number, or {input.dim() - 2}", "Batch and channels are not resized.")
    return values


def _allocate(
    input: Tensor, sizes: list[int], dtype: torch.dtype, scales: list[float] | None, mode: str, *_: Any
) -> list[Tensor]:
    check_mode(mode, input.dim())
    require_floats("input", input)
    if dtype not in FLOATS or (dtype == torch.float64) != (input.dtype == torch.float64):
        raise refusal("dtype", dtype, f"one that is computed as {input.dtype} is")
    if not all(0 < scale < math.inf for scale in for_each_axis("scale_factor", scales or 1, input)):
        raise refusal("scale_factor", scales, "finite numbers above 0")
    for name, shape in ("input", input.shape[2:]), ("The output", for_each_axis("size", sizes, input)):
        if not all(0 < length <= MAX_RESAMPLED_SIZE for length in shape):
            raise ValidationError(
                name, verb="has spatial sizes", actual=tuple(shape), expected=f"1 to {MAX_RESAMPLED_SIZE} for each"
            )
    return [empty_in_layout_of(input, (*input.shape[:2], *sizes), dtype)]


def _tables(original: View, resized: View, sampling: Sequence[Any]) -> tuple[TapTable | None, ...]:
    return None, None, *pixels.tables(original.sizes[2:], resized.sizes[2:], compute_type(original.dtype), *sampling)


def _lower(p: Program, results: list[View], input: View, sizes: list[int], dtype: torch.dtype, *sampling: Any) -> None:
    p.add(Taps(input, results[0], _tables(input, results[0], sampling)))


def _lower_gradient(
    p: Program, results: list[View], gradient: View, sizes: list[int], dtype: torch.dtype, *sampling: Any
) -> None:
    p.add(Taps(gradient, results[0], tuple(t and t.transposed() for t in _tables(results[0], gradient, sampling))))


# The sizes and the type are those of the result, in either direction.
_SIGNATURE = (
    "(Tensor input, SymInt[] sizes, ScalarType dtype, float[]? scales, str mode, bool align_corners, str kernel)"
    " -> Tensor"
)
FORWARD = TorchOperator("interpolate", f"interpolate{_SIGNATURE}", _allocate, _lower)
BACKWARD = TorchOperator("interpolate", f"interpolate_backward{_SIGNATURE}", _allocate, _lower_gradient)


def _save_context(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, _, _, *sampling = arguments
    ctx.attributes = list(input.shape[2:]), input.dtype, *sampling


def _backward(ctx: Any, gradient: Tensor, is_transposed: bool) -> tuple[Tensor | None, ...]:
    """Applies the matrix of the interpolation, or its transpose."""
    if can_serve_backward(gradient):
        apply: Callable[..., Tensor] = BACKWARD if is_transposed else FORWARD
    elif can_serve(gradient):
        apply = _resample_transposed if is_transposed else resample
    else:
        apply = functools.partial(_stock_operator, is_transposed)
    return apply(gradient, *ctx.attributes), *[None] * len(ctx.attributes)


def _stock_operator(
    is_transposed: bool,
    input: Tensor,
    sizes: list[int],
    dtype: torch.dtype,
    scales: list[float] | None,
    mode: str,
    align_corners: bool,
    _: str,
) -> Tensor:
    """PyTorch's own operator, for a gradient that is batched or has a tangent."""
    name = f"_upsample_nearest_exact{len(sizes)}d" if mode == "nearest-exact" else f"upsample_{mode}{len(sizes)}d"
    sampling = [align_corners] if mode.endswith("linear") else []
    shapes = [input.shape[2:], [*input.shape[:2], *sizes]] if is_transposed else [sizes]
    operator = getattr(torch.ops.aten, f"{name}_backward" if is_transposed else name).default
    return operator(input, *shapes, *sampling, *(scales or [])).to(dtype)


resample = differentiable(FORWARD, _save_context, functools.partial(_backward, is_transposed=True))
_resample_transposed = differentiable(BACKWARD, _save_context, functools.partial(_backward, is_transposed=False))

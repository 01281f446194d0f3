"""torch.nn.functional.interpolate and torch.nn.Upsample. The gradient applies the transposed taps."""

import math
import operator
from collections.abc import Sequence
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
from anydml.torch.autograd import differentiable, refuse_second_derivative
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import FLOATS, empty_in_layout_of, require_floats

# Each mode, with the numbers of input dimensions that it takes.
MODES = {"nearest": (3, 4, 5), "nearest-exact": (3, 4, 5), "linear": (3,), "bilinear": (4,), "trilinear": (5,)}


class Upsample(torch.nn.Upsample):
    """As torch.nn.Upsample, in the modes that `interpolate` has."""

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        _check_mode(mode)
        super().__init__(size, scale_factor, mode, align_corners, recompute_scale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As torch.nn.functional.interpolate, in the modes nearest, nearest-exact, linear, bilinear and trilinear."""
    _check_mode(mode, input.dim())
    if antialias:
        raise _refusal("antialias", True, False, "PyTorch's own interpolate has it.")
    if align_corners is not None and mode.startswith("nearest"):
        raise _refusal("align_corners", align_corners, None, "Only the linear modes take it.")
    if (size is None) == (scale_factor is None):
        raise _refusal("size", size, "one of size and scale_factor", f"scale_factor is {scale_factor}.")
    if torch.jit.is_tracing():  # a trace would hold the sizes that are worked out below as constants
        return torch.nn.functional.interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor)
    scales = None
    if scale_factor is not None:
        scales = [float(scale) for scale in _for_each_axis("scale_factor", scale_factor, input)]
        if not all(0 < scale < math.inf for scale in scales):
            raise _refusal("scale_factor", scale_factor, "finite numbers above 0")
        sizes = [math.floor(length * scale) for length, scale in zip(input.shape[2:], scales, strict=True)]
    elif recompute_scale_factor:
        raise _refusal("recompute_scale_factor", True, "None or False", "There is no scale_factor to recompute.")
    else:
        sizes = [
            n if isinstance(n, int | torch.SymInt) else operator.index(n) for n in _for_each_axis("size", size, input)
        ]
    is_widened = input.is_cuda and torch.is_autocast_enabled("cuda") and input.dtype != torch.float64  # as in PyTorch
    dtype = torch.float32 if is_widened else input.dtype
    scales = None if recompute_scale_factor else scales
    return _resample(input, sizes, dtype, scales, mode, bool(align_corners), _stock_kernel(input))


def _stock_kernel(input: Tensor) -> str:
    """Which of its kernels PyTorch would use for this input."""
    if input.is_cuda:
        return pixels.CUDA
    layout = torch.channels_last if input.dim() == 4 else torch.channels_last_3d
    return pixels.CPU_CHANNELS_LAST if input.shape[1] > 3 and input.is_contiguous(memory_format=layout) else pixels.CPU


def _refusal(name: str, actual: object, expected: object, why: str = "") -> ValidationError:
    return ValidationError(name, actual=actual, expected=expected, why=why, operator="interpolate")


def _check_mode(mode: str, dimensions: int | None = None) -> None:
    if mode not in MODES:
        raise _refusal("mode", repr(mode), "one of " + ", ".join(MODES), "PyTorch's own interpolate has the others.")
    if dimensions is not None and dimensions not in MODES[mode]:
        expected = " or ".join(map(str, MODES[mode]))
        why = f"The mode is {mode}, and batch and channels come first."
        raise ValidationError(
            "input", verb="has dimension count", actual=dimensions, expected=expected, why=why, operator="interpolate"
        )


def _for_each_axis(name: str, value: Any, input: Tensor) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * (input.dim() - 2)
    if len(values) != input.dim() - 2:
        raise _refusal(name, value, f"one number, or {input.dim() - 2}", "Batch and channels are not resized.")
    return values


def _allocate(
    input: Tensor, sizes: list[int], dtype: torch.dtype, scales: list[float] | None, mode: str, *_: Any
) -> list[Tensor]:
    _check_mode(mode, input.dim())
    require_floats("input", input)
    if dtype not in FLOATS or (dtype == torch.float64) != (input.dtype == torch.float64):
        raise _refusal("dtype", dtype, f"one that is computed as {input.dtype} is")
    if not all(0 < scale < math.inf for scale in _for_each_axis("scale_factor", scales or 1, input)):
        raise _refusal("scale_factor", scales, "finite numbers above 0")
    for name, shape in ("input", input.shape[2:]), ("The output", _for_each_axis("size", sizes, input)):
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
BACKWARD = refuse_second_derivative(
    TorchOperator("interpolate", f"interpolate_backward{_SIGNATURE}", _allocate, _lower_gradient)
)


def _save_context(ctx: Any, arguments: tuple[Any, ...], _: Tensor) -> None:
    input, _, _, *sampling = arguments
    ctx.attributes = list(input.shape[2:]), input.dtype, *sampling


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return BACKWARD(gradient, *ctx.attributes), *[None] * len(ctx.attributes)


_resample = differentiable(FORWARD, _save_context, _backward)

"""torch.nn.functional.interpolate and torch.nn.Upsample."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from anydml.core.exceptions import ValidationError
from anydml.torch import pixels, thresholds
from anydml.torch.eligibility import can_serve, has_size
from anydml.torch.errors import STOCK_ERRORS, explain
from anydml.torch.interpolation_operators import FORWARD, MODES, check_mode, for_each_axis, refusal, resample
from anydml.torch.stand_in import Replacement, stock_forward
from anydml.torch.tensors import FLOATS


class Upsample(nn.Upsample, metaclass=Replacement, stands_in_for=nn.Upsample):
    """As torch.nn.Upsample."""

    _stock_forward = stock_forward(nn.Upsample)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            return interpolate(
                input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
            )
        return self._stock_forward(input)


class UpsamplingNearest2d(Upsample, nn.UpsamplingNearest2d, stands_in_for=nn.UpsamplingNearest2d):
    """As torch.nn.UpsamplingNearest2d."""


class UpsamplingBilinear2d(Upsample, nn.UpsamplingBilinear2d, stands_in_for=nn.UpsamplingBilinear2d):
    """As torch.nn.UpsamplingBilinear2d."""


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As torch.nn.functional.interpolate. anydml's kernels have the nearest and linear modes, without antialiasing."""
    arguments = input, size, scale_factor, mode, align_corners, recompute_scale_factor
    is_supported = mode in MODES and not antialias and has_size(input) and input.dtype in FLOATS
    is_large = is_supported and thresholds.interpolation(input, _result_count(input, size, scale_factor), mode)
    if is_large and can_serve(input):
        try:
            return resample(*_operator_arguments(*arguments))
        except ValidationError:
            pass  # PyTorch either serves the call or refuses it too.
    try:
        return nn.functional.interpolate(*arguments, antialias)
    except STOCK_ERRORS as error:
        if is_supported:
            explain(error, _check, *arguments)
        raise


def _check(*arguments: Any) -> None:
    FORWARD.check(*_operator_arguments(*arguments))


def _result_count(input: Tensor, size: Any, scale_factor: Any) -> float:
    """About how many elements the result has, without the time that checking the arguments takes."""
    if type(scale_factor) in (float, int):
        return input.numel() * scale_factor ** max(input.dim() - 2, 0)  # type: ignore[no-any-return]
    given = scale_factor if size is None else size
    if given is None or input.is_nested:
        return 0
    product = math.prod(given) if isinstance(given, (list, tuple)) else math.prod([given] * (input.dim() - 2))
    count: float = product * (input.numel() if size is None else math.prod(input.shape[:2]))
    return count


def _operator_arguments(
    input: Tensor, size: Any, scale_factor: Any, mode: str, align_corners: bool | None, recomputes_scale: bool | None
) -> tuple[Any, ...]:
    check_mode(mode, input.dim())
    if align_corners is not None and mode.startswith("nearest"):
        raise refusal("align_corners", align_corners, None, "Only the linear modes take it.")
    if (size is None) == (scale_factor is None):
        raise refusal("size", size, "one of size and scale_factor", f"scale_factor is {scale_factor}.")
    scales = None
    if scale_factor is not None:
        scales = [float(scale) for scale in for_each_axis("scale_factor", scale_factor, input)]
        if not all(0 < scale < math.inf for scale in scales):
            raise refusal("scale_factor", scale_factor, "finite numbers above 0")
        sizes = [math.floor(length * scale) for length, scale in zip(input.shape[2:], scales, strict=True)]
    elif recomputes_scale:
        raise refusal("recompute_scale_factor", True, "None or False", "There is no scale_factor to recompute.")
    else:
        sizes = [
            n if isinstance(n, int | torch.SymInt) else operator.index(n) for n in for_each_axis("size", size, input)
        ]
    is_widened = input.is_cuda and torch.is_autocast_enabled("cuda") and input.dtype != torch.float64  # as in PyTorch
    dtype = torch.float32 if is_widened else input.dtype
    return input, sizes, dtype, None if recomputes_scale else scales, mode, bool(align_corners), _stock_kernel(input)


def _stock_kernel(input: Tensor) -> str:
    """Which of its kernels PyTorch would use for this input."""
    if input.is_cuda:
        return pixels.CUDA
    layout = torch.channels_last if input.dim() == 4 else torch.channels_last_3d
    return pixels.CPU_CHANNELS_LAST if input.shape[1] > 3 and input.is_contiguous(memory_format=layout) else pixels.CPU

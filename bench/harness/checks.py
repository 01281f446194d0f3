"""The tolerances, and the two measures of error that they apply to."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch


class Tolerances(NamedTuple):
    largest: float  # for `largest_error` between two libraries
    norm: float  # for `norm_error` between two libraries. It tells another formula, or TF32, from rounding
    rounding: float  # for `norm_error` between anydml and float64. Rounding to float16 alone costs 2e-4


TOLERANCES = {
    torch.float64: Tolerances(largest=1e-6, norm=1e-6, rounding=1e-14),
    torch.float32: Tolerances(largest=1e-4, norm=1e-4, rounding=2e-6),
    torch.float16: Tolerances(largest=5e-3, norm=1e-2, rounding=5e-4),
    torch.bfloat16: Tolerances(largest=4e-2, norm=5e-2, rounding=4e-3),
}
EXACT = Tolerances(0, 0, 0)  # for integers

Metric = Callable[[torch.Tensor, torch.Tensor], float]


class MismatchError(Exception):
    pass


def largest_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest difference, over the largest expected magnitude. Infinities and NaN must match exactly."""
    is_real = actual.is_floating_point() or expected.is_floating_point()
    wide = (torch.float64 if actual.dtype == torch.float64 else torch.float32) if is_real else torch.int64
    actual, expected = actual.to(wide), expected.to(wide)
    error, largest = float((actual - expected).abs_().max()), float(expected.abs().max())
    if not math.isfinite(largest):
        # A NaN in both is no agreement where it is everywhere: outputs that nothing wrote are full of NaN.
        is_same = (actual == expected) | (actual.isnan() & expected.isnan() & ~expected.isnan().all())
        error = float(torch.where(is_same, 0, actual - expected).abs_().max())
        largest = float(expected.nan_to_num(0, 0, 0).abs_().max())
    return error / (largest or 1)


def norm_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """‖actual - expected‖ / ‖expected‖."""
    expected = expected.double()
    return float(torch.linalg.vector_norm(actual - expected) / torch.linalg.vector_norm(expected))


def check(who: str, outputs: Sequence, expected: Sequence, metric: Metric, tolerances: Sequence[float]) -> float:
    """Returns the worst error. Arrays are matched in order and by their elements, and a peer may lack the last ones."""
    errors = []
    for index, (actual, right, tolerance) in enumerate(zip(outputs, expected, tolerances, strict=False)):
        if actual is None:
            continue
        actual, right = torch.as_tensor(actual), torch.as_tensor(right)
        if actual.numel() != right.numel():
            raise MismatchError(f"{who}: output {index} has the sizes {tuple(actual.shape)}, not {tuple(right.shape)}")
        errors.append(metric(actual.reshape(right.shape).to(right.device), right))
        if not errors[-1] <= tolerance:  # NaN fails too
            raise MismatchError(f"{who}: output {index} has a relative error of {errors[-1]:.2g}")
    if not errors:
        raise MismatchError(f"{who} gives nothing to compare")
    return max(errors)

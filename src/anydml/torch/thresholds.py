"""The sizes from which anydml's kernels are quicker than PyTorch's. Below them, the modules run PyTorch's operators.

A call costs the host more than PyTorch's does, which only a large tensor repays. The choice depends on nothing but the
call, and not on the number of threads, so that a run repeats bit for bit. `python -m bench training/thresholds` times
both sides of each threshold, and docs/performance/training.md names the machines.
"""

import torch
from torch import Tensor


def leaky_relu(input: Tensor) -> bool:
    """Both sides run at the memory's bandwidth. On the CPU, anydml gains from huge pages and streaming stores."""
    if input.numel() < 1 << 23 or torch.compiler.is_compiling():  # The compiler fuses PyTorch's with its neighbours.
        return False
    return input.is_cpu or input.numel() * input.element_size() >= 1 << 29  # type: ignore[no-any-return]


def batch_norm(input: Tensor, uses_batch_statistics: bool) -> bool:
    count: int = input.numel()
    if count < 1 << 17:
        return False
    has_planes = input.dim() > 2 and input.stride(1) > 1
    if input.is_cuda:
        if torch.compiler.is_compiling():
            return False
        return (has_planes and count >= input.shape[1] << 18) or count * input.element_size() >= 1 << 27  # type: ignore[no-any-return]
    if uses_batch_statistics and has_planes:
        return True
    if uses_batch_statistics or (torch.is_grad_enabled() and input.requires_grad):
        return count >= 1 << (20 if has_planes else 22)
    return count >= 1 << 23


def interpolation(input: Tensor, result_count: float, mode: str) -> bool:
    """`result_count` is the number of elements of the result."""
    is_linear = mode.endswith("linear")
    if input.is_cuda:
        # PyTorch's linear modes are deterministic on a GPU only in a slow form.
        return result_count >= 1 << (23 if is_linear else 26) or (
            is_linear and torch.are_deterministic_algorithms_enabled()
        )
    if result_count < 1 << 16:
        return False
    if input.dim() > 3 and input.stride(1) == 1 and input.shape[1] > 3:  # PyTorch vectorises over the channels.
        return result_count >= 1 << (19 if is_linear else 22)
    return True


def interpolation_scope(image: Tensor) -> bool:
    """Whether a model with this input can repay the microseconds that a function mode adds to each of its operators."""
    return image.numel() >= 1 << (20 if image.is_cuda else 14)  # type: ignore[no-any-return]


def recurrence(mode: str, input: Tensor, steps: int, batch: int, hidden: int, is_training: bool) -> bool:
    return True


def cell(mode: str, input: Tensor, batch: int, hidden: int, is_training: bool) -> bool:
    return True

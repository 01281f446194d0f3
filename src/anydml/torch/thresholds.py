"""The sizes from which anydml's kernels are quicker than PyTorch's. Below them, the modules run PyTorch's operators.

A call costs the host more than PyTorch's does, which only a large tensor repays. On a GPU a gradient costs far more
again, since autograd runs its Python on another thread, which must first wake up. The choice depends on nothing but the
call, and not on the number of threads, so that a run repeats bit for bit. `python -m bench training/thresholds` times
both sides at most of the thresholds. They were chosen on Zen 5 and on an H200.
"""

import torch
from torch import Tensor

# Tests and benchmarks replace these functions, to run the kernels at any size.
RULES = ("leaky_relu", "batch_norm", "interpolation", "interpolation_scope", "recurrence", "cell")

_FEW_CHANNELS = 16  # With channels last, PyTorch's CPU kernels are quick only if the channels fill their vectors.
# A 1-D signal often has a new length at each step, so the kernels must also repay the planning for that length.
_LEAST_SIGNAL = 1 << 20
_HAS_BFLOAT16_PRODUCTS = torch.cpu._is_avx512_bf16_supported()


def leaky_relu(input: Tensor) -> bool:
    """On a GPU both sides run at the memory's bandwidth. torch.compile fuses PyTorch's with its neighbours."""
    return bool(input.numel() >= 1 << 22 and input.is_cpu and not torch.compiler.is_compiling())


def batch_norm(input: Tensor, uses_batch_statistics: bool) -> bool:
    count: int = input.numel()
    if count < 1 << 18 or input.dim() < 2 or (input.dim() == 3 and count < _LEAST_SIGNAL) or input.is_nested:
        return False
    channels: int = input.shape[1]
    has_planes = input.dim() > 2 and input.stride(1) > 1
    has_gradient = torch.is_grad_enabled() and input.requires_grad
    if input.is_cuda:
        return _batch_norm_on_gpu(input, has_planes, uses_batch_statistics, has_gradient)
    if uses_batch_statistics if has_planes else channels < _FEW_CHANNELS:
        return True
    return count >= 1 << (22 if has_gradient and not uses_batch_statistics else 23)


def _batch_norm_on_gpu(input: Tensor, has_planes: bool, uses_batch_statistics: bool, has_gradient: bool) -> bool:
    if torch.compiler.is_compiling():
        return False
    count: int = input.numel()
    nbytes: int = count * input.element_size()
    # With planes, cuDNN gives each channel's sums to one multiprocessor.
    per_channel: int = count // input.shape[1] if has_planes else 0
    if has_gradient:
        return per_channel >= 3 << 17 or nbytes >= 5 << 26 or (count >= 1 << 26 and not uses_batch_statistics)
    return per_channel >= 3 << 16 or nbytes >= 1 << 27 if uses_batch_statistics else count >= 1 << 25


def interpolation(input: Tensor, result_count: float, mode: str) -> bool:
    """`result_count` is the number of elements of the result."""
    if input.is_cuda:
        return _interpolation_on_gpu(input, result_count, mode)
    if result_count < (_LEAST_SIGNAL if input.dim() == 3 else 1 << 16):
        return False
    if input.dim() > 3 and input.stride(1) == 1 and input.shape[1] >= _FEW_CHANNELS:
        if mode.startswith("nearest") or result_count <= input.numel():
            return result_count >= 1 << 23
        return result_count >= 1 << 19
    return True


def _interpolation_on_gpu(input: Tensor, result_count: float, mode: str) -> bool:
    factor = 4 if torch.is_grad_enabled() and input.requires_grad else 1
    if mode.startswith("nearest"):
        return result_count >= factor << 26
    if torch.are_deterministic_algorithms_enabled():  # PyTorch's linear modes are deterministic only in a slow form.
        return True
    if input.dim() < 3 or input.stride(1) == 1:
        return result_count >= factor << 24
    # Each of PyTorch's threads loops over all the planes.
    return bool(result_count >= factor << 23 or input.shape[0] * input.shape[1] >= factor << 11)


def interpolation_scope(image: Tensor) -> bool:
    """Whether a model with this input can repay the microseconds that a function mode adds to each of its operators."""
    return bool(image.numel() >= 1 << (19 if image.is_cuda else 14))


def recurrence(mode: str, input: Tensor, steps: int, batch: int, hidden: int, has_gradient: bool) -> bool:
    if input.is_cuda:
        # Weights this large no longer stay in the registers, and cuDNN's products are cheaper in TF32 or float16.
        if mode == "LSTM" and input.element_size() > 2 and hidden * input.element_size() >= 4096:
            return steps == 1
        return steps < 8 or hidden < 1024 or batch < 128
    units = batch * hidden
    if input.dtype == torch.bfloat16 and _HAS_BFLOAT16_PRODUCTS:  # PyTorch uses them, and anydml multiplies in float32.
        if mode == "LSTM":
            return units < 2048 and (has_gradient or hidden < 512)
        return units < 16384
    if input.dtype == torch.float64 and hidden <= 128 and units >= 4096:
        return has_gradient and mode in ("GRU", "LSTM")
    return steps > 1 or mode == "LSTM" or units >= (256 if mode == "GRU" else 512)


def cell(input: Tensor, batch: int, hidden: int, has_gradient: bool) -> bool:
    units = batch * hidden
    if input.is_cuda:
        return (
            units * hidden <= 1 << 24
        )  # Beyond this the products take longer than the host, and cuBLAS may be quicker.
    if input.dtype == torch.bfloat16 and _HAS_BFLOAT16_PRODUCTS and units >= 16384:
        return False
    return has_gradient or units >= 256

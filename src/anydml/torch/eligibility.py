"""Whether anydml's kernels can serve a call. Where they cannot, the modules run PyTorch's own operators."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


class TransparentMode(TorchFunctionMode):
    """A function mode of anydml's own, which need not see the operators that a module stands in for."""


def _bits_of(*names: str) -> int:
    bits = 0
    for name in names:
        bits |= DispatchKeySet(getattr(DispatchKey, name)).raw_repr()
    return bits


# Any other dispatch key means that a tensor is more than its memory: nested, sparse, quantised, batched, lazily
# negated, or on another kind of device.
_SPECIAL_KEYS = ~_bits_of("CPU", "CUDA", "ADInplaceOrView", "AutogradCPU", "AutocastCPU", "AutocastCUDA")
_dispatch_keys = torch._C._dispatch_keys
_tracing_state = torch._C._get_tracing_state  # `torch.jit.is_tracing` takes three times as long.
_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE


def is_exporting() -> bool:
    """In PyTorch 2.11, `torch.compiler.is_exporting` is true under torch.compile too."""
    return torch.compiler._is_exporting_flag  # type: ignore[no-any-return]


def is_observed() -> bool:
    """Whether a dispatch mode is on, such as FlopCounterMode, which must see each operator."""
    return bool(torch._C._len_torch_dispatch_stack())


def has_size(input: Any) -> bool:
    """Whether the input is an ordinary tensor whose size may be compared, which no trace or export would record."""
    return type(input) in PLAIN_TYPES and not (_tracing_state() or is_exporting())


def can_serve(*tensors: Tensor | None) -> bool:
    """Whether the kernels can run a forward pass on these tensors, in the present context."""
    if _is_transformed() or _has_function_mode():
        return False
    if torch.compiler.is_compiling():
        return not is_exporting() and all(map(can_compile, tensors))
    if _tracing_state():
        return False
    if is_observed() and any(map(torch._C._get_dispatch_mode, (_PROXY_MODE, _FAKE_MODE))):
        return False  # make_fx is tracing, and its graph must load without anydml.
    return are_plain(tensors)


def can_compile(tensor: Tensor | None) -> bool:
    """The part of `are_plain` that torch.compile can trace."""
    if tensor is None:
        return True
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and (tensor.is_cpu or tensor.is_cuda)


def can_serve_backward(*gradients: Tensor | None) -> bool:
    """Whether the kernels can take these gradients. Grad mode is on only if a second derivative may follow."""
    if torch.is_grad_enabled() or _is_transformed():
        return False
    return torch.compiler.is_compiling() or are_plain(gradients) or any(map(is_fake, gradients))


def are_plain(tensors: Iterable[Tensor | None]) -> bool:
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in PLAIN_TYPES or _dispatch_keys(tensor).raw_repr() & _SPECIAL_KEYS
        ):
            return False
    return True


def _is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is on."""
    return bool(torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def _has_function_mode() -> bool:
    """Whether a function mode is on that may want to see, or replace, PyTorch's own operators."""
    if not torch._C._is_torch_function_mode_enabled():
        return False
    return not all(isinstance(mode, (DeviceContext, TransparentMode)) for mode in _get_current_function_mode_stack())

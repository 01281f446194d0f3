"""PyTorch's tensors in anydml's terms, and the checks that every operator makes on them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def describe(dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> TensorDesc:
    """A tensor without dimensions is described as having one, of size 1."""
    return TensorDesc(str(dtype).removeprefix("torch."), shape or (1,), strides or None)


def compute_type(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def empty_in_layout_of(template: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """An empty tensor that is channels-last if the template is, and otherwise contiguous, as PyTorch's results are."""
    return torch.empty(
        shape, dtype=dtype or template.dtype, device=template.device, memory_format=suggest_memory_format(template)
    )


def require_floats(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOATS:
        raise ValidationError(name, verb="has type", actual=tensor.dtype, expected=" or ".join(map(str, FLOATS)))


def require(name: str, tensor: Tensor | None, shape: Sequence[int], *dtypes: torch.dtype, why: str = "") -> None:
    """Checks the shape and the type of a tensor, unless it is absent."""
    if tensor is not None and tuple(tensor.shape) != tuple(shape):
        raise ValidationError(name, verb="has shape", actual=tuple(tensor.shape), expected=tuple(shape), why=why)
    if tensor is not None and tensor.dtype not in dtypes:
        raise ValidationError(
            name, verb="has type", actual=tensor.dtype, expected=" or ".join(map(str, dict.fromkeys(dtypes)))
        )


def look_up(module: torch.nn.Module, names: Sequence[str]) -> list[Any]:
    """A module's tensors by name, so that parametrisations and pruning apply. `getattr` is slow for plain ones."""
    parameters, buffers = module._parameters, module._buffers
    return [parameters[n] if n in parameters else buffers[n] if n in buffers else getattr(module, n) for n in names]

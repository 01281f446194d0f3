"""PyTorch's tensors in anydml's terms, and the checks that every operator makes on them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def describe(tensor: Tensor) -> TensorDesc:
    """A single number counts as one dimension of size 1."""
    return TensorDesc(str(tensor.dtype).removeprefix("torch."), tensor.shape or (1,), tensor.stride() or None)


def compute_type(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def new_images(model: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Channels last if the model has them so, and otherwise contiguous, as the results of PyTorch's own operators."""
    return torch.empty(
        shape, dtype=dtype or model.dtype, device=model.device, memory_format=suggest_memory_format(model)
    )


def require_floats(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOATS:
        raise ValidationError(name, verb="has type", actual=tensor.dtype, expected=" or ".join(map(str, FLOATS)))


def require(name: str, tensor: Tensor | None, shape: Sequence[int], *dtypes: torch.dtype, why: str = "") -> None:
    """For a tensor that may be absent."""
    if tensor is not None and tuple(tensor.shape) != tuple(shape):
        raise ValidationError(name, verb="has shape", actual=tuple(tensor.shape), expected=tuple(shape), why=why)
    if tensor is not None and tensor.dtype not in dtypes:
        raise ValidationError(
            name, verb="has type", actual=tensor.dtype, expected=" or ".join(map(str, dict.fromkeys(dtypes)))
        )

"""Refuses arrays that mean more than their memory holds. A kernel sees only the memory, and would drop the rest."""

import sys
from typing import Any

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.core.layout import extent

Fault = tuple[str, str]  # what the array is, and how to get a plain one


def is_torch_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def require_plain(value: Any, name: str) -> None:
    if isinstance(value, np.ndarray):
        fault = None if type(value) is np.ndarray else _subclass_fault(value)
    else:
        fault = _torch_fault(value) if is_torch_tensor(value) else None
    if fault:
        raise ValidationError(name, verb="is bound to", actual=fault[0], expected="a plain array", why=fault[1])


def _subclass_fault(array: Any) -> Fault | None:
    """Looks at attributes, since astropy and others have their own classes for masks and units."""
    if hasattr(array, "mask"):
        return "a masked array", "The mask would be dropped: use array.filled(value), or numpy.asarray() to ignore it."
    if getattr(array, "unit", None) is not None or getattr(array, "units", None) is not None:
        return "an array with units", "They would be dropped: convert it to the unit you mean, and use numpy.asarray()."
    return None


def _torch_fault(tensor: Any) -> Fault | None:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return "a nested tensor", "Use tensor.to_padded_tensor(value), or pass each of tensor.unbind()."
    if type(tensor) is not torch.Tensor and (fault := _torch_subclass_fault(tensor)):
        return fault
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "a tensor inside a transform of torch.func", "Call anydml outside the transform."
    if tensor.requires_grad:
        return "a tensor that requires a gradient", "None would reach it: use tensor.detach(), or anydml.torch."
    if tensor.layout is not torch.strided:
        return f"a tensor with the layout {tensor.layout}", "Use tensor.to_dense()."
    if tensor.is_quantized:
        return "a quantised tensor", "Its scale would be dropped: use tensor.dequantize(), or tensor.int_repr()."
    if tensor.is_neg():
        return "a tensor whose negation is still pending", "Use tensor.resolve_neg()."
    if tensor.is_conj():
        return "a tensor whose conjugation is still pending", "Use tensor.resolve_conj()."
    if fault := _storage_fault(tensor):
        return fault
    # This comes last, since unpacking makes a view, which only an ordinary tensor allows.
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        return "a tensor with a forward-mode tangent", "The tangent would be dropped: use tensor.detach()."
    return None


def _torch_subclass_fault(tensor: Any) -> Fault | None:
    torch, kind = sys.modules["torch"], type(tensor)
    if isinstance(tensor, torch.masked.MaskedTensor):
        return "a masked tensor", "The mask would be dropped: use tensor.to_tensor(value)."
    if torch.nn.parameter.is_lazy(tensor):
        return "a tensor that is not initialised yet", "Run its lazy module once first."
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        why = "Its class decides what its values are: pass the torch.Tensor that it stands for."
        return f"a {kind.__name__}", why
    return None


def _storage_fault(tensor: Any) -> Fault | None:
    """Finds tensors without enough memory, which PyTorch would export through DLPack all the same."""
    if tensor._is_zerotensor():
        return "a tensor of zeros that has no memory", "Use tensor.clone()."
    if tensor.is_meta:
        return "a tensor on the meta device", "It has no values: make it on the CPU or a GPU."
    count = tensor.numel()
    if count and (tensor.is_cpu or tensor.is_cuda):
        reach = tensor.storage_offset() + (count if tensor.is_contiguous() else extent(tensor.shape, tensor.stride()))
        if reach * tensor.itemsize > tensor.untyped_storage().nbytes():
            return "a tensor whose storage was freed or shrunk", "Restore it with tensor.untyped_storage().resize_()."
    return None

"""Operators that read a tensor's shape, or give its elements another shape."""

import math
from collections.abc import Sequence

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters.composition import distinct_axes, integers
from anydml.onnx.evaluation.operand_checks import broadcast_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, from_elements


@converts("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return from_elements(x.shape[start:end], (len(x.shape[start:end]),), INT64)


@converts("Size")
def size_of(x: Tensor) -> Tensor:
    return from_elements((x.size,), (), INT64)


@converts("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    """A size of 0 stands for the input's own on that axis, unless `allowzero` is set."""
    sizes = integers(shape)
    if not allowzero and 0 in sizes[x.rank :]:
        raise ValidationError("shape", actual=sizes, expected=f"a 0 only on one of the input's {x.rank} axes")
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(sizes)])


@converts("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.rank <= axis <= x.rank:
        raise ValidationError("axis", actual=axis, expected=f"one from {-x.rank} to {x.rank}")
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converts("Squeeze")
def squeeze(x: Tensor, axes: Tensor | Sequence[int] | None = None) -> Tensor:
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = (axes is not None and distinct_axes(axes, x.rank)) or units
    if not set(dropped) <= set(units):
        raise ValidationError("axes", actual=dropped, expected=f"axes of size 1 in the shape {x.shape}")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@converts("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor | Sequence[int]) -> Tensor:
    listed, sizes = integers(axes), list(x.shape)
    for axis in sorted(distinct_axes(listed, x.rank + len(listed))):
        sizes.insert(axis, 1)
    return x.reshape(sizes)


@converts("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    if perm is not None and sorted(perm) != list(range(x.rank)):
        raise ValidationError("perm", actual=perm, expected=f"each of the {x.rank} axes once")
    return x.transpose(range(x.rank)[::-1] if perm is None else perm)


@converts("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(broadcast_shape(x.shape, integers(shape)))

"""Converts the arguments of operators' functions, such as negative axes, to DirectML's fields."""

import numbers
from collections.abc import Sequence
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, are_equal, broadcast_sizes
from anydml.core.tensor import TensorDesc, expand_rank, strides_of
from anydml.core.values import is_whole_number, to_integer, to_tuple

Integers = int | Sequence[int]


def to_axis(axis: Any, rank: int, name: str = "axis") -> int:
    """Converts to an axis from 0 to rank - 1. A negative axis counts from the end."""
    if not is_whole_number(axis) or not -rank <= axis < rank:
        raise ValidationError(name, actual=repr(axis), expected=f"an axis from {-rank} to {rank - 1}")
    return int(axis) % rank


def to_axes(axes: Integers | None, rank: int, name: str = "axes") -> Sizes:
    """Converts one axis or several to a tuple. None means every axis."""
    if axes is None:
        return tuple(range(rank))
    listed = (axes,) if isinstance(axes, numbers.Number) else to_tuple(axes, name)
    return tuple(to_axis(axis, rank, name) for axis in listed)


def per_dimension(values: Integers, count: int, name: str, least: int = 0) -> Sizes:
    """Converts to a tuple of `count` integers, none below `least`. A single number is repeated for each dimension."""
    listed = (values,) * count if isinstance(values, numbers.Number) else to_tuple(values, name)
    if len(listed) != count:
        raise ValidationError(
            name,
            verb="has length",
            actual=len(listed),
            expected=count,
            why="It is one number, or one for each dimension.",
        )
    converted = tuple(to_integer(value, name, "uint32" if least >= 0 else "int32") for value in listed)
    if any(value < least for value in converted):
        raise ValidationError(name, actual=converted, expected=f"none below {least}")
    return converted


def broadcast_to(tensor: TensorDesc, sizes: Sizes, name: str) -> TensorDesc:
    """Broadcasts a tensor to `sizes` by NumPy's rules, with strides of 0."""
    if are_equal(tensor.Sizes, sizes):
        return tensor
    expanded = expand_rank(tensor, len(sizes))
    if len(expanded.Sizes) > len(sizes) or any(
        own not in (size, 1) for own, size in zip(expanded.Sizes, sizes, strict=True)
    ):
        raise ValidationError(name, verb="has sizes", actual=tensor.Sizes, expected=f"sizes that broadcast to {sizes}")
    return TensorDesc(tensor.DataType, sizes, strides_of(expanded))


def broadcast_together(**tensors: TensorDesc) -> list[TensorDesc]:
    """Broadcasts the tensors to common sizes. The keywords are the fields' names, for errors."""
    sizes: Sizes = ()
    for name, tensor in tensors.items():
        try:
            sizes = broadcast_sizes(sizes, tensor.Sizes)
        except ValueError:
            raise ValidationError(
                name, verb="has sizes", actual=tensor.Sizes, expected=f"sizes that broadcast with {sizes}"
            ) from None
    return [broadcast_to(tensor, sizes, name) for name, tensor in tensors.items()]

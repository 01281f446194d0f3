"""The checks that converters make on the shapes and types of their inputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, broadcast_sizes

if TYPE_CHECKING:
    from anydml.onnx.evaluation.tensor import Tensor


def broadcast_shape(*shapes: Sizes) -> Sizes:
    try:
        return broadcast_sizes(*shapes)
    except ValueError:
        raise ValidationError(
            "The inputs", verb="have shapes", actual=shapes, expected="shapes that broadcast together"
        ) from None


def require_one_type(*tensors: "Tensor") -> None:
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise ValidationError(
            "The inputs", verb="have types", actual=", ".join(str(t.dtype) for t in tensors), expected="one type"
        )


def require_shape(name: str, tensor: "Tensor | None", shape: Sequence[int], meaning: str = "") -> None:
    """Checks the shape of an input, if it is present. `meaning` names the axes in the error."""
    if tensor is not None and tensor.shape != shape:
        raise ValidationError(
            name, verb="has shape", actual=tensor.shape, expected=shape, why=meaning and f"That is {meaning}."
        )

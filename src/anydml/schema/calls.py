"""Builds the description for a call of an operator's function."""

from collections.abc import Mapping
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.schema.operator import Application, Operator
from anydml.schema.tensor_lists import group_lists

Described = Mapping[str, TensorDesc | None]


def describe_call(kind: type[Operator], inputs: Described, attributes: Mapping[str, Any]) -> Application:
    """Checks that the required inputs are present and not empty, and passes them to the operator's `describe`."""
    for name, tensor in inputs.items():
        if tensor is None and not any(field.name == name and field.optional for field in kind.fields()):
            raise ValidationError(name, actual=None, expected="an array")
        if tensor and 0 in tensor.Sizes:
            raise ValidationError(
                name,
                verb="has sizes",
                actual=tensor.Sizes,
                expected="none below 1",
                why="DirectML has no empty tensors.",
            )
    arguments = group_lists(inputs)
    return kind.describe(*(arguments.get(name, []) for name in kind.tensor_names()[0]), **attributes)

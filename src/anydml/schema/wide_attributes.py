"""Keeps the exact value of a function's argument, such as a 64-bit bound, whose field is only a FLOAT.

DirectML has a later version of each such operator, whose scalar unions have the tensor's own type. The function runs
that version instead.
"""

from anydml.core.tensor import NUMPY_TYPES, TensorDesc
from anydml.schema.coercion import element_value, is_changed_by_float32, require_representable, to_number
from anydml.schema.operator import Operator


def needs_later_version(kind: type[Operator], tensor: TensorDesc, **numbers: float) -> bool:
    """Whether a FLOAT would change any of the numbers, whose keywords are fields of `kind`.

    Raises an error for a number that the tensor's type cannot hold either.
    """
    is_changed = False
    for field in (field for field in kind.fields() if field.name in numbers):
        assert field.element
        number = to_number(numbers[field.name], field.name)
        require_representable(number, tensor.DataType, field.name, field.element)
        is_changed |= is_changed_by_float32(number, NUMPY_TYPES[tensor.DataType])
    return is_changed


def cast_exactly(number: float, tensor: TensorDesc) -> float:
    """Casts a number to the tensor's type as the earlier version would, but without rounding it to a FLOAT first."""
    return element_value(to_number(number, "The number"), NUMPY_TYPES[tensor.DataType])

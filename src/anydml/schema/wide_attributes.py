"""How a function keeps the value of a number for which its operator has only a FLOAT.

DirectML has a later version of each such operator, whose scalar unions have the tensor's own type.
"""

from anydml.core.tensor import NUMPY_TYPES, TensorDesc
from anydml.schema.coercion import as_element, is_changed_by_float32, require_held, to_number
from anydml.schema.operator import Operator


def needs_later_version(kind: type[Operator], tensor: TensorDesc, **numbers: float) -> bool:
    """The keywords are fields of `kind`. A number that the tensor's type cannot hold either is refused."""
    is_changed = False
    for field in (field for field in kind.fields() if field.name in numbers):
        assert field.element
        number = to_number(numbers[field.name], field.name)
        require_held(number, tensor.DataType, field.name, field.element)
        is_changed |= is_changed_by_float32(number, NUMPY_TYPES[tensor.DataType])
    return is_changed


def carried(number: float, tensor: TensorDesc) -> float:
    """For the later version: what the earlier one's cast would make of the number, were it not rounded first."""
    element: float = as_element(to_number(number, "The number"), NUMPY_TYPES[tensor.DataType]).item()
    return element

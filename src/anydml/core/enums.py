"""DirectML's enums. DML_INTERPOLATION_MODE_LINEAR is InterpolationMode.LINEAR, with the same value."""

import enum
import re
from typing import TypeVar

from anydml.core.errors import ValidationError


class TensorDataType(enum.IntEnum):
    FLOAT32 = 1
    FLOAT16 = 2
    UINT32 = 3
    UINT16 = 4
    UINT8 = 5
    INT32 = 6
    INT16 = 7
    INT8 = 8
    FLOAT64 = 9
    UINT64 = 10
    INT64 = 11
    UINT4 = 12
    INT4 = 13
    BFLOAT16 = 256  # anydml's own, well clear of DirectML's values


class TensorFlags(enum.IntFlag, boundary=enum.STRICT):
    NONE = 0
    OWNED_BY_DML = 1


class ExecutionFlags(enum.IntFlag, boundary=enum.STRICT):
    NONE = 0
    ALLOW_HALF_PRECISION_COMPUTATION = 1
    DISABLE_META_COMMANDS = 2
    DESCRIPTORS_VOLATILE = 4


class InterpolationMode(enum.IntEnum):
    NEAREST_NEIGHBOR = 0
    LINEAR = 1


class RecurrentNetworkDirection(enum.IntEnum):
    FORWARD = 0
    BACKWARD = 1
    BIDIRECTIONAL = 2


class AxisDirection(enum.IntEnum):
    INCREASING = 0
    DECREASING = 1


Member = TypeVar("Member", bound=enum.IntEnum | enum.IntFlag)

_SHORT_NAMES = {"NEAREST": "NEAREST_NEIGHBOR"}


def upper_snake(camel: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", camel).upper()


def c_name(kind: type[enum.Enum]) -> str:
    """The enum's name in DirectML.h, such as DML_TENSOR_FLAGS."""
    return f"DML_{upper_snake(kind.__name__)}"


def c_prefix(kind: type[enum.Enum]) -> str:
    """What DirectML.h puts before each member's name, such as DML_TENSOR_FLAG_."""
    return c_name(kind).removesuffix("S" if issubclass(kind, enum.Flag) else "") + "_"


def to_member(kind: type[Member], value: object, field: str) -> Member:
    """The member given as itself, by its value, or by its short or C name in any letter case."""
    if isinstance(value, kind):
        return value
    try:
        if isinstance(value, str):
            name = value.upper().removeprefix(c_prefix(kind))
            return kind[_SHORT_NAMES.get(name, name)]  # type: ignore[return-value]
        if type(value) is int and value >= 0:  # not a bool, nor a member of another enum
            return kind(value)
    except (KeyError, ValueError):
        pass
    raise ValidationError(None, field, repr(value), "one of " + ", ".join(kind.__members__))

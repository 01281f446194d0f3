"""PyDirectML's enums. One that has the same members as anydml's is the same class."""

import enum
from typing import Any

from anydml.core import enums
from anydml.core.enums import (
    ConvolutionDirection,
    ConvolutionMode,
    ExecutionFlags,
    InterpolationMode,
    MatrixTransform,
    PaddingMode,
    RecurrentNetworkDirection,
    TensorFlags,
)
from anydml.schema.operator import OLDER_NAMES, OPERATORS


class OutputOptions(enum.IntEnum):
    Both = 0
    Sequence = 1
    Single = 2


def _enum(name: str, values: dict[str, int]) -> Any:
    return enum.IntEnum(name, values, module="anydml.pydirectml")


_TYPES = {member.name: int(member) for member in enums.TensorDataType if member <= enums.TensorDataType.INT64}
TensorDataType = _enum("TensorDataType", {"UNKNOWN": 0} | _TYPES)

# PyDirectML lists the operators of the first two feature levels.
KINDS = {kind.type_value: kind for kind in OPERATORS.values() if kind.since in ("1_0", "2_0")}
_OPERATORS = {OLDER_NAMES.get(kind.type_name, kind.type_name): value for value, kind in KINDS.items()}
OperatorType = _enum("OperatorType", {"INVALID": 0} | _OPERATORS)

# These enums' members are names of the module too. Where two share a name, such as NONE or FORWARD, the later wins.
_EXPORTED = (
    TensorDataType,
    TensorFlags,
    MatrixTransform,
    RecurrentNetworkDirection,
    ConvolutionMode,
    ConvolutionDirection,
    InterpolationMode,
    PaddingMode,
    ExecutionFlags,
    OperatorType,
)
MEMBERS = {name: member for kind in _EXPORTED for name, member in kind.__members__.items()}

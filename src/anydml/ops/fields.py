"""The annotations with which an operator declares its fields, and the records that every door reads them through."""

import dataclasses
import enum
import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import TensorDataType, upper_snake
from anydml.core.tensor import TensorDesc


class Kind(enum.Enum):
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    OPERATOR = enum.auto()  # a nested activation
    FLOAT = enum.auto()
    BOOL = enum.auto()
    ENUM = enum.auto()


@dataclass(frozen=True)
class Count:
    """Marks an array, and names the C struct's field for its length, which precedes the first array that it counts."""

    name: str


@dataclass(frozen=True)
class Only:
    """Marks a tensor whose type is fixed, whatever the operator's other tensors hold."""

    data_type: TensorDataType


class UnlessNested:
    """Marks a tensor that is required, except in a nested activation, where it must be absent."""


Input = Annotated[TensorDesc, Kind.INPUT]
Output = Annotated[TensorDesc, Kind.OUTPUT]
OptionalInput = Annotated[TensorDesc | None, Kind.INPUT]
OptionalOutput = Annotated[TensorDesc | None, Kind.OUTPUT]
Float32 = Annotated[float, Kind.FLOAT]
Bool = Annotated[bool, Kind.BOOL]


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    optional: bool  # DirectML takes a null pointer
    default: Any  # dataclasses.MISSING where there is none
    count: str | None  # for an array, the name of its count field
    enum: Any  # for Kind.ENUM, the class
    only: TensorDataType | None

    @property
    def is_tensor(self) -> bool:
        return self.kind in (Kind.INPUT, Kind.OUTPUT)

    @property
    def argument(self) -> str:
        """The name in the operator's function: InputGradientTensor is input_gradient."""
        return upper_snake(self.name.removesuffix("Tensor")).lower()


def read_field(declared: "dataclasses.Field[Any]") -> Field:
    base, *marks = typing.get_args(declared.type) if typing.get_origin(declared.type) is Annotated else [declared.type]
    choices = typing.get_args(base) if isinstance(base, types.UnionType) else (base,)
    kind = next((mark for mark in marks if isinstance(mark, Kind)), Kind.ENUM)
    return Field(
        name=declared.name,
        kind=kind,
        optional=types.NoneType in choices and UnlessNested not in marks,
        default=declared.default,
        count=next((mark.name for mark in marks if isinstance(mark, Count)), None),
        enum=choices[0] if kind is Kind.ENUM else None,
        only=next((mark.data_type for mark in marks if isinstance(mark, Only)), None),
    )

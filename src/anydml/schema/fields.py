"""The annotations with which an operator declares its fields, and the `Field` records that front ends read."""

import dataclasses
import enum
import re
import types
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, SupportsIndex

from anydml.core.enums import TensorDataType
from anydml.core.stored import reduce_to_stored_form
from anydml.core.tensor import TensorDesc


class Kind(enum.Enum):
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    OPERATOR = enum.auto()  # a nested activation
    FLOAT = enum.auto()
    BOOL = enum.auto()
    ENUM = enum.auto()
    UINT = enum.auto()
    INT = enum.auto()
    SCALAR_UNION = enum.auto()  # a number of the type that another field names
    SCALE_BIAS = enum.auto()
    SIZE_2D = enum.auto()


class ScaleBias(NamedTuple):
    """DML_SCALE_BIAS: an input x becomes x * Scale + Bias before the operator's own function."""

    Scale: float
    Bias: float

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return reduce_to_stored_form(self, protocol)


class Size2D(NamedTuple):
    """DML_SIZE_2D. The width comes first, unlike in a tensor's sizes."""

    Width: int
    Height: int

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return reduce_to_stored_form(self, protocol)


@dataclass(frozen=True)
class Count:
    """Marks an array, and names the C struct's field for its length, which precedes the first array that it counts."""

    name: str


@dataclass(frozen=True)
class Takes:
    """Marks a tensor whose types or ranks are not the operator's `data_types` and `ranks`."""

    data_types: tuple[TensorDataType, ...] | None = None
    ranks: range | None = None


@dataclass(frozen=True)
class TypedBy:
    """Marks a scalar union, and names the earlier field that holds its type."""

    name: str


class Element(enum.Enum):
    """Marks a FLOAT that is cast to the type of the tensors. A scalar union is a VALUE unless it is marked."""

    VALUE = enum.auto()
    LOWER_BOUND = enum.auto()  # which may lie below the type's range, where it clamps nothing
    UPPER_BOUND = enum.auto()


class UnlessNested:
    """Marks a tensor that is required, except in a nested activation, where it must be absent."""


Input = Annotated[TensorDesc, Kind.INPUT]
Output = Annotated[TensorDesc, Kind.OUTPUT]
OptionalInput = Annotated[TensorDesc | None, Kind.INPUT]
OptionalOutput = Annotated[TensorDesc | None, Kind.OUTPUT]
Float32 = Annotated[float, Kind.FLOAT]
Bool = Annotated[bool, Kind.BOOL]
UInt = Annotated[int, Kind.UINT]
Int = Annotated[int, Kind.INT]
Scalar = Annotated[float, Kind.SCALAR_UNION]
OptionalScaleBias = Annotated[ScaleBias | tuple[float, float] | None, Kind.SCALE_BIAS]
WidthAndHeight = Annotated[Size2D | tuple[int, int], Kind.SIZE_2D]
PerDimension = Annotated[Sequence[int], Kind.UINT, Count("DimensionCount")]
AxisList = Annotated[Sequence[int], Kind.UINT, Count("AxisCount")]


@dataclass(frozen=True)
class Field:
    """One field of an operator's description, as read from its annotation."""

    name: str
    kind: Kind
    optional: bool  # DirectML takes a null pointer
    default: Any  # dataclasses.MISSING where there is none
    count: str | None  # for an array, the name of its count field
    enum: Any  # for Kind.ENUM, the class
    takes: Takes
    typed_by: str | None
    element: Element | None
    unless_nested: bool

    @property
    def is_tensor(self) -> bool:
        return self.kind in (Kind.INPUT, Kind.OUTPUT)

    @property
    def argument(self) -> str:
        """The name in the operator's function: InputGradientTensor is input_gradient, and InputTensors inputs."""
        short = re.sub(r"Tensor$|(?<=put)Tensor(?=s$)", "", self.name)
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", short).lower()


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
        takes=next((mark for mark in marks if isinstance(mark, Takes)), Takes()),
        typed_by=next((mark.name for mark in marks if isinstance(mark, TypedBy)), None),
        element=next((mark for mark in marks if isinstance(mark, Element)), None),
        unless_nested=UnlessNested in marks,
    )

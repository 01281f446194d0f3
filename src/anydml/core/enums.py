"""DirectML's enums. DML_INTERPOLATION_MODE_LINEAR is InterpolationMode.LINEAR, with the same value."""

import enum
import re
from typing import TypeVar

from anydml.core.exceptions import ValidationError
from anydml.core.stored import reduce_to_stored_form
from anydml.symbolic import is_symbol, pinned


class _Enum(enum.IntEnum):
    __reduce_ex__ = reduce_to_stored_form  # type: ignore[assignment]


class _Flags(enum.IntFlag, boundary=enum.STRICT):
    __reduce_ex__ = reduce_to_stored_form  # type: ignore[assignment]


class TensorDataType(_Enum):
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


class TensorFlags(_Flags):
    NONE = 0
    OWNED_BY_DML = 1


class ExecutionFlags(_Flags):
    NONE = 0
    ALLOW_HALF_PRECISION_COMPUTATION = 1
    DISABLE_META_COMMANDS = 2
    DESCRIPTORS_VOLATILE = 4


class InterpolationMode(_Enum):
    NEAREST_NEIGHBOR = 0
    LINEAR = 1


class RecurrentNetworkDirection(_Enum):
    FORWARD = 0
    BACKWARD = 1
    BIDIRECTIONAL = 2


class AxisDirection(_Enum):
    INCREASING = 0
    DECREASING = 1


class ReduceFunction(_Enum):
    ARGMAX = 0
    ARGMIN = 1
    AVERAGE = 2
    L1 = 3
    L2 = 4
    LOG_SUM = 5
    LOG_SUM_EXP = 6
    MAX = 7
    MIN = 8
    MULTIPLY = 9
    SUM = 10
    SUM_SQUARE = 11


class MatrixTransform(_Enum):
    NONE = 0
    TRANSPOSE = 1


class ConvolutionMode(_Enum):
    CONVOLUTION = 0
    CROSS_CORRELATION = 1


class ConvolutionDirection(_Enum):
    FORWARD = 0
    BACKWARD = 1


class PaddingMode(_Enum):
    CONSTANT = 0
    EDGE = 1
    REFLECTION = 2
    SYMMETRIC = 3
    WRAP = 4


class RoundingMode(_Enum):
    HALVES_TO_NEAREST_EVEN = 0
    TOWARD_ZERO = 1
    TOWARD_INFINITY = 2


class IsInfinityMode(_Enum):
    EITHER = 0
    POSITIVE = 1
    NEGATIVE = 2


class DepthSpaceOrder(_Enum):
    DEPTH_COLUMN_ROW = 0
    COLUMN_ROW_DEPTH = 1


class RandomGeneratorType(_Enum):
    PHILOX_4X32_10 = 0


class MultiheadAttentionMaskType(_Enum):
    NONE = 0
    KEY_SEQUENCE_LENGTH = 1
    KEY_SEQUENCE_END_START = 2
    KEY_QUERY_SEQUENCE_LENGTH_START_END = 3
    BOOLEAN = 4


class QuantizationType(_Enum):
    NONE = 0
    SCALE = 1
    SCALE_ZERO_POINT = 2


Member = TypeVar("Member", bound=enum.IntEnum | enum.IntFlag)

_SHORT_NAMES = {"NEAREST": "NEAREST_NEIGHBOR"}


def upper_snake(camel: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", camel).upper()


def c_name(kind: type[enum.Enum]) -> str:
    """The enum's name in DirectML.h, such as DML_TENSOR_FLAGS."""
    return f"DML_{upper_snake(kind.__name__)}"


def c_prefix(kind: type[enum.Enum]) -> str:
    """The prefix of each member's name in DirectML.h, such as DML_TENSOR_FLAG_."""
    return c_name(kind).removesuffix("S" if issubclass(kind, enum.Flag) else "") + "_"


def to_member(kind: type[Member], value: object, field: str) -> Member:
    """The member given as itself, by its value, or by its short or C name in any letter case."""
    if isinstance(value, kind):
        return value
    try:
        if isinstance(value, str):
            name = value.upper().removeprefix(c_prefix(kind))
            return kind[_SHORT_NAMES.get(name, name)]  # type: ignore[return-value]
        number = pinned(value) if is_symbol(value) else value
        if type(number) is int and number >= 0:  # not a bool, nor a member of another enum
            return kind(number)
    except (KeyError, ValueError):
        pass
    raise ValidationError(field, actual=repr(value), expected="one of " + ", ".join(kind.__members__))

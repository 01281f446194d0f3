"""DML_BUFFER_TENSOR_DESC: the type, sizes and memory layout of a tensor."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from anydml.core import layout
from anydml.core.enums import TensorDataType, TensorFlags, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.stored import Stored
from anydml.core.values import to_unsigned, to_unsigned_tuple

DType = np.dtype[Any]

MAX_DIMENSIONS = 64  # No operator takes more than 8, and packed strides for thousands would fill the memory.

NUMPY_TYPES: dict[TensorDataType, DType] = {
    member: np.dtype(getattr(ml_dtypes, member.name.lower(), member.name.lower())) for member in TensorDataType
}
DATA_TYPES = {dtype: member for member, dtype in NUMPY_TYPES.items()}


def bit_width(data_type: TensorDataType) -> int:
    return 4 if data_type in (TensorDataType.INT4, TensorDataType.UINT4) else 8 * NUMPY_TYPES[data_type].itemsize


def type_name(dtype: DType) -> str:
    """DirectML's spelling, or NumPy's for a type that DirectML lacks."""
    return DATA_TYPES[dtype].name if dtype in DATA_TYPES else str(dtype)


@dataclass(frozen=True, init=False)
class TensorDesc(Stored):
    """A tensor in a buffer. Strides count elements, and None means packed in row-major order.

    DataType is a member of TensorDataType, its name, or a NumPy type. TotalTensorSizeInBytes is worked out where it
    is left at 0. DirectML's rules for these fields are checked when an operator that holds the tensor is compiled.
    """

    DataType: TensorDataType
    Sizes: tuple[int, ...]
    Strides: tuple[int, ...] | None
    Flags: TensorFlags
    TotalTensorSizeInBytes: int
    GuaranteedBaseOffsetAlignment: int

    def __init__(
        self,
        DataType: TensorDataType | DTypeLike,
        Sizes: Sequence[int],
        Strides: Sequence[int] | None = None,
        Flags: TensorFlags | str = TensorFlags.NONE,
        TotalTensorSizeInBytes: int = 0,
        GuaranteedBaseOffsetAlignment: int = 0,
    ) -> None:
        sizes = to_unsigned_tuple(Sizes, "Sizes")
        if len(sizes) > MAX_DIMENSIONS:
            raise ValidationError("Sizes", verb="has length", actual=len(sizes), expected=f"at most {MAX_DIMENSIONS}")
        strides = None if Strides is None else to_unsigned_tuple(Strides, "Strides")
        if strides is not None and len(strides) != len(sizes):
            raise ValidationError(
                "Strides", verb="has length", actual=len(strides), expected=len(sizes), why="Each size needs a stride."
            )
        vars(self).update(
            DataType=to_data_type(DataType, "DataType"),
            Sizes=sizes,
            Strides=strides,
            Flags=to_member(TensorFlags, Flags, "Flags"),
            GuaranteedBaseOffsetAlignment=to_unsigned(GuaranteedBaseOffsetAlignment, "GuaranteedBaseOffsetAlignment"),
        )
        total = to_unsigned(TotalTensorSizeInBytes, "TotalTensorSizeInBytes")
        vars(self)["TotalTensorSizeInBytes"] = total or layout.round_up(byte_extent(self), 4)

    def __repr__(self) -> str:
        parts = [repr(self.DataType.name.lower()), str(self.Sizes)]
        if self.Strides is not None:
            parts.append(f"Strides={self.Strides}")
        if self.Flags:
            parts.append(f"Flags={self.Flags.name!r}")
        if self.TotalTensorSizeInBytes != layout.round_up(byte_extent(self), 4):
            parts.append(f"TotalTensorSizeInBytes={self.TotalTensorSizeInBytes}")
        if self.GuaranteedBaseOffsetAlignment:
            parts.append(f"GuaranteedBaseOffsetAlignment={self.GuaranteedBaseOffsetAlignment}")
        return f"TensorDesc({', '.join(parts)})"


def strides_of(tensor: TensorDesc) -> layout.Sizes:
    """The tensor's strides, whether given or implied. An axis of size 1 gets stride 0, since its stride is unused."""
    remembered = vars(tensor)  # Checking and lowering ask for a tensor's strides and extent many times over.
    if "_strides" not in remembered:
        given = layout.packed_strides(tensor.Sizes) if tensor.Strides is None else tensor.Strides
        remembered["_strides"] = tuple(
            [step if size > 1 else 0 for size, step in zip(tensor.Sizes, given, strict=True)]
        )
    strides: layout.Sizes = remembered["_strides"]
    return strides


def byte_extent(tensor: TensorDesc) -> int:
    """The bytes from the start of the first element to the end of the last."""
    remembered = vars(tensor)
    if "_byte_extent" not in remembered:
        count = math.prod(tensor.Sizes) if tensor.Strides is None else layout.extent(tensor.Sizes, strides_of(tensor))
        bits = bit_width(tensor.DataType)
        remembered["_byte_extent"] = count * (bits // 8) if bits >= 8 else layout.ceil_div(count * bits, 8)
    nbytes: int = remembered["_byte_extent"]
    return nbytes


def packed_like(tensor: TensorDesc, sizes: Sequence[int] | None = None) -> TensorDesc:
    """A tensor without gaps whose axes lie in memory as those of `tensor` do, so that NHWC stays NHWC."""
    sizes = tensor.Sizes if sizes is None else sizes
    order = layout.memory_order(tensor.Sizes, strides_of(tensor))
    row_major = len(sizes) != len(order) or list(order) == sorted(order)
    return TensorDesc(tensor.DataType, sizes, None if row_major else layout.packed_strides(sizes, order))


def expand_rank(tensor: TensorDesc, rank: int, axes: Sequence[int] | None = None) -> TensorDesc:
    """Describes the same memory with `rank` dimensions, by adding axes of size 1.

    The tensor's own axes go to the positions in `axes`, which default to the last ones.
    """
    if len(tensor.Sizes) > rank:
        return tensor
    sizes, strides = [1] * rank, [0] * rank
    axes = range(rank - len(tensor.Sizes), rank) if axes is None else axes
    for axis, size, stride in zip(axes, tensor.Sizes, strides_of(tensor), strict=True):
        sizes[axis], strides[axis] = size, stride
    return TensorDesc(tensor.DataType, sizes, strides)


def to_data_type(value: Any, field: str) -> TensorDataType:
    if isinstance(value, np.dtype | type):
        with contextlib.suppress(KeyError, TypeError):
            return DATA_TYPES[np.dtype(value)]
    return to_member(TensorDataType, value, field)

"""Tensor descriptions and their data."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from anydml.binding.plain_arrays import require_plain
from anydml.core import layout, tensor
from anydml.core.arrays import Array
from anydml.core.enums import TensorFlags
from anydml.core.exceptions import ValidationError
from anydml.pydirectml.enums import TensorDataType

Dimensions = list[int]

_MAX_NESTING = 64  # NumPy refuses lists that are deeper


class TensorPolicy:
    """How a tensor without strides of its own is laid out: `default` is NCHW, and `interleaved_channel` NHWC."""

    default: ClassVar["TensorPolicy"]
    interleaved_channel: ClassVar["TensorPolicy"]


TensorPolicy.default = TensorPolicy()
TensorPolicy.interleaved_channel = TensorPolicy()

_OVERLOADS = [
    ("data_type", "sizes"),
    ("data_type", "sizes", "tensor_policy"),
    ("data_type", "sizes", "strides"),
    ("data_type", "flags", "sizes"),
    ("data_type", "flags", "sizes", "tensor_policy"),
    ("data_type", "flags", "sizes", "strides", "total_tensor_size_in_bytes", "guaranteed_base_offset_alignment"),
]


class TensorDesc:
    """TensorDesc(data_type, [flags], sizes, [tensor_policy]), or (data_type, sizes, strides), or all six fields."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        given = _match_overload(arguments, named)
        self._tensor = tensor.TensorDesc(
            DataType=enum_number(given["data_type"]),
            Sizes=given["sizes"],
            Strides=given.get("strides"),
            Flags=enum_number(given.get("flags", 0)),
            TotalTensorSizeInBytes=given.get("total_tensor_size_in_bytes", 0),
            GuaranteedBaseOffsetAlignment=given.get("guaranteed_base_offset_alignment", 0),
        )
        if given.get("tensor_policy") is TensorPolicy.interleaved_channel:
            data_type = self._tensor.DataType
            sizes = self._tensor.Sizes
            axes = list(range(len(sizes)))
            strides = layout.packed_strides(sizes, (*axes[:1], *axes[2:], *axes[1:2]))
            self._tensor = tensor.TensorDesc(data_type, sizes, strides, self._tensor.Flags)

    @classmethod
    def _of(cls, described: tensor.TensorDesc) -> "TensorDesc":
        desc = cls.__new__(cls)
        desc._tensor = described
        return desc

    @property
    def data_type(self) -> Any:
        return TensorDataType(self._tensor.DataType)

    @property
    def flags(self) -> TensorFlags:
        return self._tensor.Flags

    @property
    def sizes(self) -> list[int]:
        return list(self._tensor.Sizes)

    @property
    def strides(self) -> list[int] | None:
        return None if self._tensor.Strides is None else list(self._tensor.Strides)

    @property
    def total_tensor_size_in_bytes(self) -> int:
        return self._tensor.TotalTensorSizeInBytes

    @property
    def guaranteed_base_offset_alignment(self) -> int:
        return self._tensor.GuaranteedBaseOffsetAlignment

    def __repr__(self) -> str:
        sizes = ",".join(map(str, self.sizes))
        return f"dml.TensorDesc of type {int(self.data_type)} and shape [{sizes}] with flags {int(self.flags)}"


def _match_overload(arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    for overload in _OVERLOADS:
        if len(overload) != len(arguments) + len(named):
            continue
        given = dict(zip(overload, arguments, strict=False)) | named
        if given.keys() == set(overload) and all(_fits(name, value) for name, value in given.items()):
            return given
    raise TypeError("TensorDesc takes one of:\n" + "\n".join(f"    ({', '.join(overload)})" for overload in _OVERLOADS))


def _fits(name: str, value: object) -> bool:
    if name in ("sizes", "strides"):
        return not isinstance(value, int | TensorPolicy)
    return isinstance(value, {"flags": int, "tensor_policy": TensorPolicy}.get(name, object))


def enum_number(member: Any) -> Any:
    """An enum member's number. Enums share the module's names, so `NONE` may belong to another enum."""
    return int(member) if isinstance(member, int) else member


class TensorData(np.ndarray[Any, Any]):
    """An array. The constructor makes a copy in float32."""

    def __new__(cls, data: Any) -> "TensorData":
        _require_plain_items(data, "TensorData")
        return np.array(data, np.float32, order="C").view(cls)


def _require_plain_items(data: Any, owner: str, depth: int = 0) -> None:
    """Refuses masked arrays and their like within lists too, where NumPy would also drop the masks."""
    try:
        require_plain(data, "data")
    except ValidationError as error:
        raise error.within(owner) from None
    is_list = isinstance(data, Sequence) and not isinstance(data, str | memoryview)
    if is_list and depth < _MAX_NESTING and not set(map(type, data)) <= {int, float}:
        for item in data:
            _require_plain_items(item, owner, depth + 1)


def buffer_from(data: Any, described: tensor.TensorDesc) -> Array:
    """A copy of the data in C order, whatever its shape, as the tensor's bytes."""
    _require_plain_items(data, "Binding")
    array = np.ravel(data)
    dtype = tensor.NUMPY_TYPES[described.DataType]
    if array.dtype.kind not in "biuf":
        raise ValidationError("data", verb="has type", actual=array.dtype, expected="real numbers", operator="Binding")
    needed = tensor.byte_extent(described) // dtype.itemsize
    with np.errstate(all="ignore"):
        values = array.astype(dtype, copy=False)
    # PyDirectML itself passes only float32, so scripts that work there disguise other types with view(np.float32).
    may_be_disguised = array.dtype == np.float32 != dtype and array.nbytes == described.TotalTensorSizeInBytes
    hint = ""
    if may_be_disguised:
        hint = f"Numbers are never read as bits. If these are bits, pass data.view(np.{dtype})."
    is_integer = dtype.kind in "iu"
    lost = values != array if is_integer else np.isinf(values) & np.isfinite(array)
    if lost.any():
        numbers = "whole numbers" if is_integer else "numbers"
        expected = f"{numbers} in the range of {described.DataType.name}"
        raise ValidationError(
            "data", verb="holds", actual=array[lost][0], expected=expected, why=hint, operator="Binding"
        )
    if len(values) < needed:
        why = f"The tensor has sizes {described.Sizes}"
        if described.Strides:
            why += f" and strides {described.Strides}"
        why = f"{why}. {hint}".rstrip()
        raise ValidationError(
            "data",
            verb="has element count",
            actual=len(values),
            expected=f"at least {needed}",
            why=why,
            operator="Binding",
        )
    buffer = np.zeros(layout.ceil_div(described.TotalTensorSizeInBytes, dtype.itemsize), dtype)
    buffer[: len(values)] = values[: len(buffer)]
    return buffer.view(np.uint8)


def view_as_tensor_data(buffer: Array, described: tensor.TensorDesc) -> TensorData:
    dtype = tensor.NUMPY_TYPES[described.DataType]
    strides = [stride * dtype.itemsize for stride in tensor.strides_of(described)]
    is_packed = described.Strides is None
    return np.ndarray(described.Sizes, dtype, buffer, strides=None if is_packed else strides).view(TensorData)

"""Resources: bytes with initial values. Reading one allocates nothing until it is loaded."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import round_up
from anydml.core.tensor import DATA_TYPES, NUMPY_TYPES, DType, bit_width, type_name
from anydml.dxdispatch import images
from anydml.dxdispatch.paths import find_file, read_path
from anydml.schema.json import json_values as values
from anydml.schema.json.json_values import Object, optional, required, show

MAX_RESOURCE_BYTES = 32 << 30  # DirectML's largest tensor
IMAGE_KEYS = ("resampleSize", "resampleMode")
RESOURCE_KEYS = ("initialValuesDataType", "initialValues", "sizeInBytes", "initialValuesOffsetInBytes", *IMAGE_KEYS)

_TYPE_KEY = "initialValuesDataType"
_ARCHIVES = (".npz", ".pt", ".pth", ".safetensors")


class Initializer(NamedTuple):
    dtype: DType | None  # None for a mixed list
    nbytes: int
    fill: Callable[[Array], object]  # writes into nbytes of uint8
    is_typed: bool = False  # the values come from a file that states their type, so only that type may read them


@dataclass(frozen=True)
class Resource:
    size: int
    offset: int  # of the initial values
    initial: Initializer

    @property
    def dtype(self) -> DType | None:
        """Sets how the resource is printed and saved, and the unit of a binding's offset."""
        return self.initial.dtype

    @property
    def only_as(self) -> DType | None:
        """The type that a tensor must have to be bound to it, or None where any will do."""
        return self.initial.dtype if self.initial.is_typed else None

    def load(self) -> Array:
        memory = aligned_bytes(self.size)
        with np.errstate(all="ignore"):  # a sequence may run to infinity
            self.initial.fill(memory[self.offset : self.offset + self.initial.nbytes])
        return memory


def names_image(source: Object) -> bool:
    initial = source.get("initialValues")
    if not isinstance(initial, dict) or initial.keys() & {"value", "valueStart"}:
        return False
    return images.is_image(Path(str(initial.get("sourcePath"))))


def read_resource(source: Object, input_folder: Path) -> Resource | None:
    """None stands for a deferred resource, which only an ONNX dispatchable could fill."""
    dtype = optional(source, _TYPE_KEY, _read_type, None)
    initial_values = required(source, "initialValues", lambda value, _: value)
    if initial_values == "deferred":
        return None
    if isinstance(initial_values, list):
        initial = _from_mixed_list(initial_values) if dtype is None else _from_list(initial_values, dtype)
    elif names_image(source):
        initial = _from_image(source, _require_type(dtype), input_folder)
    elif isinstance(initial_values, dict):
        initial = _from_object(initial_values, dtype, input_folder)
    else:
        raise ValidationError(
            "initialValues", actual=show(initial_values), expected='an array, an object or "deferred"'
        )
    if not initial.nbytes:
        raise ValidationError("initialValues", actual="empty", expected="at least one value")

    size = optional(source, "sizeInBytes", values.read_integer, round_up(initial.nbytes, 4))
    offset = optional(source, "initialValuesOffsetInBytes", values.read_integer, 0)
    if size > MAX_RESOURCE_BYTES:
        field = "sizeInBytes" if "sizeInBytes" in source else "initialValues"
        raise ValidationError(
            field, verb="asks for", actual=f"{size} bytes", expected=f"at most {MAX_RESOURCE_BYTES >> 30} GiB"
        )
    if size < offset + initial.nbytes:
        why = f"The initial values take {initial.nbytes} bytes, from byte {offset}."
        raise ValidationError("sizeInBytes", actual=size, expected=f"at least {offset + initial.nbytes}", why=why)
    resource = Resource(size, offset, initial)
    if resource.only_as is not None and offset % (width := resource.only_as.itemsize):
        why = "Otherwise each element would be read across two of the file's."
        raise ValidationError("initialValuesOffsetInBytes", actual=offset, expected=f"a multiple of {width}", why=why)
    return resource


def element_type(resource: Resource, field: str, why: str) -> DType:
    if resource.dtype is None:
        raise ValidationError(
            field, verb="names a resource with", actual="no initialValuesDataType", expected="a type", why=why
        )
    return resource.dtype


def resource_from_result(result: Array) -> tuple[Resource, Array]:
    """The resource and the bytes that a deferred resource stands for, once an ONNX dispatchable has filled it."""
    memory = result.reshape(-1).view(np.uint8)
    dtype = np.dtype(np.uint8) if result.dtype == np.bool_ else result.dtype
    initial = Initializer(dtype, result.nbytes, fill=lambda target: np.copyto(target, memory))
    return Resource(size=result.nbytes, offset=0, initial=initial), memory


def refuse_archive(path: Path, field: str) -> None:
    """Treated as raw bytes, an archive's headers would be read as numbers, or left out of a written file."""
    if path.suffix.lower() in _ARCHIVES:
        why = f"A {path.suffix} file is an archive of arrays, and a resource is one array."
        raise ValidationError(field, actual=show(str(path)), expected="a .npy or raw file", why=why)


def _read_type(value: object, field: str) -> DType | None:
    if values.read_string(value, field).upper().removeprefix("DML_TENSOR_DATA_TYPE_") == "UNKNOWN":
        return None
    data_type = values.enum_of(TensorDataType)(value, field)
    if bit_width(data_type) < 8:
        why = "Give 4-bit values as UINT8, two to a byte."
        raise ValidationError(field, actual=data_type.name, expected="a type of 8 bits or more", why=why)
    return NUMPY_TYPES[data_type]


def _require_type(dtype: DType | None) -> DType:
    if dtype is None:
        raise ValidationError(_TYPE_KEY, actual="absent", expected="a type, such as FLOAT32")
    return dtype


def _number_reader(dtype: DType) -> Callable[[Any, str], float]:
    if dtype.kind not in "iu":
        return values.read_float
    limits = np.iinfo(dtype)
    low = limits.min
    high = limits.max
    return lambda value, field: values.read_integer(value, field, low, high)


def _to_array(numbers: Sequence[float], dtype: DType) -> Array:
    with np.errstate(over="ignore"):  # as in DxDispatch, halves are made from floats, and overflow gives infinity
        is_half = dtype.kind not in "iu" and dtype.itemsize == 2
        return np.array(numbers, np.float32 if is_half else dtype).astype(dtype)


def _from_list(items: Sequence[Any], dtype: DType) -> Initializer:
    array = _to_array(values.array_of(_number_reader(dtype))(items, "initialValues"), dtype)
    return Initializer(dtype, array.nbytes, lambda memory: np.copyto(memory.view(dtype), array))


def _from_mixed_list(items: Sequence[Any]) -> Initializer:
    def read(item: object, field: str) -> bytes:
        if not isinstance(item, dict):
            why = "Without one, initialValues is a list of objects, each with a type and a value."
            raise ValidationError(_TYPE_KEY, actual="absent", expected="a type, such as FLOAT32", why=why)
        try:
            dtype = required(item, "type", _read_type)
            if dtype is None:
                raise ValidationError("type", actual="UNKNOWN", expected="a type, such as FLOAT32")
            return _to_array([required(item, "value", _number_reader(dtype))], dtype).tobytes()
        except ValidationError as error:
            raise error.within(None, field) from None

    packed = np.frombuffer(b"".join(values.array_of(read)(items, "initialValues")), np.uint8)
    return Initializer(None, packed.nbytes, lambda memory: np.copyto(memory, packed))


def _from_object(source: Object, dtype: DType | None, input_folder: Path) -> Initializer:
    kinds = [key for key in ("value", "valueStart", "sourcePath") if key in source]
    if len(kinds) != 1:
        expected = "exactly one of value, valueStart and sourcePath"
        raise ValidationError("initialValues", verb="has", actual=", ".join(source) or "no keys", expected=expected)
    try:
        if "sourcePath" in source:
            return _from_file(required(source, "sourcePath", read_path), dtype, input_folder)
        return _generated(source, _require_type(dtype))
    except ValidationError as error:
        raise error if error.field == _TYPE_KEY else error.within(None, "initialValues") from None


def _generated(source: Object, dtype: DType) -> Initializer:
    keys = ("value",) if "value" in source else ("valueStart", "valueDelta")
    numbers = _to_array([required(source, key, _number_reader(dtype)) for key in keys], dtype)

    def fill(memory: Array) -> None:
        elements = memory.view(dtype)
        elements[:] = numbers[-1]
        if len(numbers) == 2:  # repeated addition in the element type, which rounds differently from arange
            elements[0] = numbers[0]
            np.add.accumulate(elements, dtype=dtype, out=elements)

    return Initializer(dtype, required(source, "valueCount", values.read_integer) * dtype.itemsize, fill)


def _from_file(given: Path, dtype: DType | None, input_folder: Path) -> Initializer:
    refuse_archive(given, "sourcePath")
    path = find_file(given, input_folder)
    with path.open("rb") as file:  # under any other name, a .npy file's header would be read as numbers
        has_header = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    if has_header or path.suffix.lower() == ".npy":
        return _from_npy(path, dtype)
    dtype = _require_type(dtype)
    size = path.stat().st_size
    return Initializer(dtype, size, lambda memory: np.copyto(memory, np.memmap(path, np.uint8, "r", shape=size)))


def _from_image(source: Object, dtype: DType, input_folder: Path) -> Initializer:
    sizes = optional(source, "resampleSize", values.array_of(values.read_integer), ())
    images.check_planes(dtype, _TYPE_KEY, sizes, "resampleSize")
    if (mode := optional(source, "resampleMode", values.read_string, "scale")).lower() != "scale":
        raise ValidationError("resampleMode", actual=show(mode), expected='"scale"')
    try:
        path = find_file(required(source["initialValues"], "sourcePath", read_path), input_folder)
        image = images.decode(path, "sourcePath")
    except ValidationError as error:
        raise error.within(None, "initialValues") from None

    def fill(memory: Array) -> None:
        images.fill_planes(image, memory.view(dtype).reshape(sizes[1:]))

    return Initializer(dtype, math.prod(sizes) * dtype.itemsize, fill, is_typed=True)


def _from_npy(path: Path, dtype: DType | None) -> Initializer:
    array = map_npy(path)
    name = show(str(path))
    file_type = np.dtype(np.uint8) if array.dtype == np.bool_ else array.dtype.newbyteorder("=")
    if file_type not in DATA_TYPES or (dtype is not None and dtype != file_type):
        expected = "one of DirectML's types" if dtype is None else f"{type_name(dtype)}, as {_TYPE_KEY} says"
        raise ValidationError("sourcePath", verb=f"{name} holds", actual=type_name(file_type), expected=expected)
    shape = array.shape

    def fill(memory: Array) -> None:
        """Copies in row-major order and this machine's byte order, whatever orders the file has."""
        np.copyto(memory.view(file_type).reshape(shape), map_npy(path))

    return Initializer(file_type, array.nbytes, fill, is_typed=array.dtype != np.uint8)


def map_npy(path: Path) -> Array:
    """Mapping reads only the header, and never unpickles."""
    try:
        with warnings.catch_warnings(action="ignore"):  # old headers are slow to parse, says NumPy
            return np.asarray(np.lib.format.open_memmap(path, "r"))
    except Exception as error:  # a damaged header can raise anything that Python's file_type parser can
        expected = "a whole .npy file of numbers"
        raise ValidationError(
            "sourcePath", actual=show(str(path)), expected=expected, why=f"NumPy says: {error}"
        ) from None

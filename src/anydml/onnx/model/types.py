"""ONNX's element types as NumPy's, and the declared types of a graph's inputs and outputs."""

from collections.abc import Hashable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DATA_TYPES, DType
from anydml.ir.expr import BOOL, FLOAT32, FLOAT64, UINT8
from anydml.onnx.model.names import text_of

FLOAT16 = np.dtype(np.float16)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALF_TYPES = (FLOAT16, BFLOAT16)
FLOAT_TYPES = (*HALF_TYPES, FLOAT32, FLOAT64)
INT8 = np.dtype(np.int8)
# The integers of under 8 bits, each with the type that holds it in a graph.
NARROW_TYPES = {np.dtype(dtype): INT8 for dtype in (ml_dtypes.int4, ml_dtypes.int2)}
NARROW_TYPES |= {np.dtype(dtype): UINT8 for dtype in (ml_dtypes.uint4, ml_dtypes.uint2)}

_NUMPY_TYPES = {
    number: dtype
    for number in onnx.helper.get_all_tensor_dtypes()
    if (dtype := onnx.helper.tensor_dtype_to_np_dtype(number)) in (BOOL, *DATA_TYPES, *NARROW_TYPES)
}
_NAMES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}


def to_dtype(element_type: int, field: str) -> DType:
    """The NumPy type of an ONNX type. Those that no kernel has, such as strings and 8-bit floats, are refused."""
    if element_type not in _NUMPY_TYPES:
        expected = "bool, an integer of 2 to 64 bits, or a float of 16 to 64 bits"
        raise ValidationError(field, verb="has type", actual=_NAMES.get(element_type, element_type), expected=expected)
    return _NUMPY_TYPES[element_type]


def to_element_type(dtype: DType) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))


def stored_type(dtype: DType) -> DType:
    """The type that holds a tensor in a graph. Booleans are bytes, as are narrow integers, which few operators take."""
    return UINT8 if dtype == BOOL else NARROW_TYPES.get(dtype, dtype)


@dataclass(frozen=True)
class Declaration:
    """What a graph says of an input or an output. A size is a number, a name, or None where it is unknown."""

    name: str
    element_type: int = 0  # 0 where it is not declared
    shape: tuple[int | str | None, ...] | None = None
    containers: tuple[str, ...] = ()  # what the tensor is inside, outermost first: "optional", "seq" or "map"
    denotations: tuple[str, ...] = ()  # what each axis stands for, such as DATA_BATCH, or ""

    @property
    def type_name(self) -> str:
        """The type as ONNX spells it: tensor(float), or seq(tensor(int64))."""
        name = f"tensor({_NAMES.get(self.element_type, self.element_type)})"
        for container in reversed(self.containers):
            name = f"{container}({name})"
        return name

    @property
    def free_sizes(self) -> tuple[Hashable, ...] | None:
        """A label for each size that is free, and None for each that is fixed. None if the rank is unknown too."""
        if self.shape is None:
            return None
        return tuple(
            None if isinstance(size, int) else size or (self.name, axis) for axis, size in enumerate(self.shape)
        )

    @property
    def dtype(self) -> DType:
        return to_dtype(self.element_type, f'"{self.name}"')


def read_declaration(name: str, proto: onnx.TypeProto) -> Declaration:
    containers = []
    while (kind := proto.WhichOneof("value")) in ("optional_type", "sequence_type", "map_type"):
        containers.append({"optional_type": "optional", "sequence_type": "seq", "map_type": "map"}[kind])
        proto = proto.map_type.value_type if kind == "map_type" else getattr(proto, kind).elem_type
    tensor = proto.tensor_type
    shape = tuple(map(_read_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    denotations = tuple(text_of(size.denotation) for size in tensor.shape.dim)
    return Declaration(text_of(name), tensor.elem_type, shape, tuple(containers), denotations)


def _read_size(size: onnx.TensorShapeProto.Dimension) -> int | str | None:
    """A dimension's size, its name, or None. Some exporters write -1 for a free size."""
    return size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else text_of(size.dim_param) or None

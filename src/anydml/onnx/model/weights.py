"""A model's tensors as arrays. Nothing is allocated for one until its data is known to fill its shape."""

import math
import re
from pathlib import Path

import numpy as np
import onnx

from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.core.layout import packed_strides
from anydml.core.tensor import DType
from anydml.ir.expr import BOOL
from anydml.onnx.model import limits
from anydml.onnx.model.external_data import ExternalData
from anydml.onnx.model.names import text_of

MAX_RANK = 64  # NumPy's
WORTH_SHARING = 1024  # bytes. A model holds a larger tensor as the same copy that its graphs and plans do.


class WeightReader:
    """Reads a model's weights. External ones lie beside the file at `model_path`."""

    def __init__(self, model_path: Path | None) -> None:
        self._external = ExternalData(model_path)
        self._own_bytes = self._dense_bytes = 0
        self.arrays: list[Array] = []
        self.external_arrays: list[Array] = []

    @property
    def nbytes(self) -> int:
        """The byte size of all the data read so far."""
        return self._own_bytes + self._external.nbytes

    def array(self, proto: onnx.TensorProto) -> Array:
        self.arrays.append(array := self._read(proto))
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            self.external_arrays.append(array)
        return array

    def _read(self, proto: onnx.TensorProto) -> Array:
        field = f'The tensor "{text_of(proto.name)}"'
        shape = _shape_of(proto, field)
        dtype, bits = _type_of(proto, field)
        nbytes = (math.prod(shape) * bits + 7) // 8
        try:
            if proto.data_location == onnx.TensorProto.EXTERNAL:
                array = _from_bytes(self._external.read(proto, nbytes, field), proto, shape, dtype, bits)
            elif proto.HasField("raw_data"):
                _require_count(len(data := proto.raw_data), nbytes, "bytes", shape, field)
                array = _from_bytes(data, proto, shape, dtype, bits)
                self._own_bytes += array.nbytes
            else:
                count = nbytes if bits in (2, 4) else math.prod(shape) * (2 if dtype.kind == "c" else 1)
                values = getattr(proto, onnx.helper.tensor_dtype_to_field(proto.data_type))
                _require_count(len(values), count, "values", shape, field)
                array = onnx.numpy_helper.to_array(proto)
                self._own_bytes += array.nbytes
        except ValidationError:
            raise
        except ValueError as error:
            raise ValidationError(
                field, actual="malformed", expected="data of its type and shape", why=f"{error}"
            ) from None
        if dtype == BOOL:
            array = np.asarray(array.view(np.uint8) != 0)  # the kernels count on 0 and 1
        if array.nbytes < WORTH_SHARING or dtype.hasobject:
            return array
        return np.ndarray(shape, array.dtype, shared_constant(np.ascontiguousarray(array), array.nbytes))

    def sparse_array(self, proto: onnx.SparseTensorProto) -> Array:
        field = f'The sparse tensor "{text_of(proto.values.name)}"'
        values = self.array(proto.values)
        indices = self.array(proto.indices)
        shape = _shape_of(proto, field)
        self._dense_bytes += math.prod(max(size, 1) for size in shape) * values.itemsize
        if self._dense_bytes > limits.MAX_CONSTANT_BYTES:
            expected = f"at most {limits.MAX_CONSTANT_BYTES} bytes in all sparse tensors, once they are dense"
            raise ValidationError(field, verb="has shape", actual=list(shape), expected=expected)
        bounds = math.prod(shape) if indices.ndim == 1 else shape
        is_listed = values.ndim == 1 and indices.shape in ((values.size,), (values.size, len(shape)))
        if not (is_listed and indices.dtype.kind == "i" and ((indices >= 0) & (indices < bounds)).all()):
            raise ValidationError(
                field, verb="has", actual="wrong indices", expected=f"one within {list(shape)} for each value"
            )
        dense = np.zeros(shape, values.dtype)
        dense.flat[indices if indices.ndim == 1 else indices @ np.array(packed_strides(shape), np.int64)] = values
        return dense


def _shape_of(proto: onnx.TensorProto | onnx.SparseTensorProto, field: str) -> tuple[int, ...]:
    if len(proto.dims) > MAX_RANK:
        raise ValidationError(field, verb="has rank", actual=len(proto.dims), expected=f"at most {MAX_RANK}")
    if min(shape := tuple(proto.dims), default=0) < 0:
        raise ValidationError(field, verb="has shape", actual=list(shape), expected="no negative size")
    return shape


def _type_of(proto: onnx.TensorProto, field: str) -> tuple[DType, int]:
    """The type, and its bits in a file. Types narrower than a byte have that number in their names."""
    if proto.data_type not in onnx.helper.get_all_tensor_dtypes():
        expected = "one that the installed onnx package knows"
        raise ValidationError(field, verb="has the type number", actual=proto.data_type, expected=expected)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type)
    narrow = re.match(r"\D+([1-7])(E|$)", onnx.TensorProto.DataType.Name(proto.data_type))
    return dtype, int(narrow[1]) if narrow else 8 * dtype.itemsize


def _require_count(actual: int, expected: int, unit: str, shape: tuple[int, ...], field: str) -> None:
    if actual != expected:
        raise ValidationError(
            field, verb="holds", actual=f"{actual} {unit}", expected=f"{expected}, for the shape {list(shape)}"
        )


def _from_bytes(data: bytes | Array, proto: onnx.TensorProto, shape: tuple[int, ...], dtype: DType, bits: int) -> Array:
    if bits >= 8:
        return np.ndarray(shape, dtype, data)
    return onnx.numpy_helper.to_array(onnx.TensorProto(dims=shape, data_type=proto.data_type, raw_data=bytes(data)))

"""The sets of types that DirectML's operators take."""

from anydml.core.enums import TensorDataType as Type

FLOATS = (Type.FLOAT32, Type.FLOAT16)
SIGNED = (Type.INT32, Type.INT16, Type.INT8)  # of up to 32 bits
UNSIGNED = (Type.UINT32, Type.UINT16, Type.UINT8)
NUMBERS = (*FLOATS, Type.INT64, *SIGNED, Type.UINT64, *UNSIGNED)
# For operators whose values are only moved, filled in, cast or treated as bits.
MOVABLE: tuple[Type, ...] = (Type.FLOAT64, *NUMBERS)
INDICES = (Type.INT64, Type.INT32, Type.UINT64, Type.UINT32)
POSITIONS = (Type.UINT64, Type.UINT32)
TRUTHS = (Type.UINT32, Type.UINT8)
QUANTIZED = (Type.INT8, Type.UINT8)

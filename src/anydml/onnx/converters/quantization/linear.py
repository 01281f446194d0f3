"""From floats to integers and back, with a scale for the whole tensor, for each index of an axis, or for each block."""

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT32, FLOAT64, INT32, UINT8
from anydml.onnx.converters.quantization.quantized_tensor import (
    Quantized,
    along_axis,
    by_blocks,
    dequantize_blocks,
    quantize,
    quantize_dynamically,
)
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant
from anydml.onnx.model.types import FLOAT_TYPES, to_dtype


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    """`saturate` applies only to floats of 8 bits, which are refused.

    As in ONNX Runtime, half precision is divided in float32 unless `precision` asks for less.
    """
    default_type = zero_point.dtype if zero_point else UINT8
    dtype = to_dtype(output_dtype, "output_dtype") if output_dtype else default_type
    real = to_dtype(precision, "precision") if precision else None
    if real is not None and real not in FLOAT_TYPES:
        raise ValidationError("precision", actual=real, expected="a float of 16 to 64 bits")

    def convert(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
        if real is not None and real != FLOAT32:
            return quantize(x.astype(real) / scale.astype(real), constant(1, real), zero_point, dtype)
        return quantize(x, scale.astype(FLOAT64) if scale.dtype == INT32 else scale, zero_point, dtype)

    if is_blocked(scale, block_size):
        return by_blocks(convert, x, scale, zero_point, axis, block_size)
    return convert(*on_axis(x, scale, zero_point, axis))


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = to_dtype(output_dtype, "output_dtype") if output_dtype else scale.dtype
    if output_dtype and dtype not in FLOAT_TYPES:
        raise ValidationError("output_dtype", actual=dtype, expected="a float of 16 to 64 bits")
    scale = scale if dtype == scale.dtype else scale.widened()
    if is_blocked(scale, block_size):
        return dequantize_blocks(x, scale, zero_point, axis, block_size).astype(dtype)
    return on_axis(x, scale, zero_point, axis).dequantized().astype(dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(quantize_dynamically(x))


def is_blocked(scale: Tensor, block_size: int) -> bool:
    return bool(block_size) and scale.size != 1


def on_axis(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int) -> Quantized:
    return Quantized(x, along_axis(scale, x, axis), zero_point and along_axis(zero_point, x, axis))

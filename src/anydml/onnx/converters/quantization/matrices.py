"""The products of quantised matrices, ONNX's own and those that ONNX Runtime's quantiser and optimisers write."""

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT32, INT32
from anydml.onnx.converters.quantization.integer_products import (
    COLUMNS,
    ROWS,
    integer_matmul,
    on_matrix,
    quantized_matrix,
    requantized_matmul,
    scaled_matmul,
)
from anydml.onnx.converters.quantization.quantized_tensor import (
    Quantized,
    as_scalar,
    per_tensor,
    quantize_dynamically,
    requantize,
)
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor


@converts("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return integer_matmul(a, a_zero and on_matrix(a_zero, a, ROWS), b, b_zero and on_matrix(b_zero, b, COLUMNS))


@converts("QLinearMatMul")
def quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    left = quantized_matrix(a, a_scale, a_zero, ROWS)
    right = quantized_matrix(b, b_scale, b_zero, COLUMNS)
    return requantized_matmul(left, right, as_scalar(scale), as_scalar(zero))


@converts("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    left = quantized_matrix(a, a_scale, a_zero, ROWS)
    right = quantized_matrix(b, b_scale, b_zero, COLUMNS)
    return _biased_product(left, right, bias).astype(a_scale.dtype)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    return _biased_product(quantize_dynamically(a), quantized_matrix(b, b_scale, b_zero, COLUMNS), bias).astype(a.dtype)


@converts("com.microsoft.QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """C joins the sums before they are scaled. Without a scale for the result, that is float32."""
    if (a.rank, b.rank) != (2, 2):
        raise ValidationError("A and B", verb="have shapes", actual=[a.shape, b.shape], expected="two matrices")
    if c and c.dtype != INT32:
        raise ValidationError("C", verb="has type", actual=c.dtype, expected="int32")
    left = per_tensor(a.transpose((1, 0)) if transA else a, a_scale if alpha == 1 else a_scale * alpha, a_zero)
    right = quantized_matrix(b.transpose((1, 0)) if transB else b, b_scale, b_zero, COLUMNS)
    y = _biased_product(left, right, c and c.astype(FLOAT32) * (left.scale * right.scale))
    return requantize(y, scale, zero, a.dtype) if scale else y


def _biased_product(a: Quantized, b: Quantized, bias: Tensor | None) -> Tensor:
    y = scaled_matmul(a, b)
    return y + bias.astype(FLOAT32).broadcast_to(y.shape) if bias else y

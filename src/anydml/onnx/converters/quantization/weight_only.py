"""Weight-only quantisation, as in ONNX Runtime. Constant weights are dequantised once."""

import math
from collections.abc import Sequence

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import ceil_div
from anydml.ir.expr import UINT8
from anydml.onnx.converters.composition import require_one_of, take, where
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.converters.quantization.integer_products import require_bytes
from anydml.onnx.converters.quantization.quantized_tensor import Quantized, by_blocks, dequantize_blocks
from anydml.onnx.converters.recurrent.layers import lstm
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, elementwise, full
from anydml.schema.arguments import to_axis


@converts("com.microsoft.MatMulNBits")
def matmul_of_packed_weights(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    """B holds a row of K codes for each of N outputs, in whole blocks, or is empty and stands for zeros.

    `g_idx` says which block's scale each of the K takes. `accuracy_level` only allows less precision than A's.
    """
    require_one_of("bits", bits, 2, 4, 8)
    require_one_of("weight_prepacked", weight_prepacked, 0)
    require_one_of("accuracy_level", accuracy_level, *range(5))
    if block_size < 1 or block_size * bits % 8:
        raise ValidationError("block_size", actual=block_size, expected="a count of codes that fill whole bytes")
    if a.shape[-1:] != (K,):
        raise ValidationError("A", verb="has shape", actual=a.shape, expected=f"{K} columns, which is K")
    if not b.size:
        return (bias or constant(0, a.dtype)).broadcast_to((*a.shape[:-1], N))
    blocks = ceil_div(K, block_size)
    codes = _unpacked(_in_rows("B", b, N, blocks * block_size * bits // 8), bits)
    scales = _in_rows("scales", scales, N, blocks)
    if zero_points is None:
        zero_points = full((N, blocks), 2 ** (bits - 1), UINT8)
    elif zero_points.is_float:
        zero_points = _in_rows("zero_points", zero_points, N, blocks)
    else:
        zero_points = _unpacked(_in_rows("zero_points", zero_points, N, ceil_div(blocks * bits, 8)), bits)[:, :blocks]
    if g_idx is None:
        weights = by_blocks(_dequantized, codes, scales, zero_points, 1, block_size)[:, :K]
    else:
        weights = _dequantized(codes[:, :K], take(scales, g_idx[:K], 1), take(zero_points, g_idx[:K], 1))
    return matmul(a, weights.transpose((1, 0)), c=bias)


@converts("com.microsoft.GatherBlockQuantized")
def gather_from_blocks(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Dequantises only what is gathered. A table of uint8 packs its last axis. An index beyond it gives zeros."""
    gather_axis = to_axis(gather_axis, table.rank, "gather_axis")
    axis = to_axis(quantize_axis, table.rank)
    is_packed = table.dtype == UINT8
    length = table.shape[gather_axis]
    if is_packed:
        require_one_of("bits", bits, 2, 4, 8)
        if bits < 8 and gather_axis == table.rank - 1:
            raise ValidationError("gather_axis", actual=gather_axis, expected="another than the last, which is packed")
    is_inside = (indices >= -length) & (indices < length)
    positions = where(is_inside, where(indices < 0, indices + length, indices), 0).reshape((-1,))
    blocks = positions / block_size if axis == gather_axis else positions
    codes = take(table, positions, gather_axis)
    scales = take(scales, blocks, gather_axis)
    zero_points = zero_points and take(zero_points, blocks, gather_axis)
    if is_packed:
        codes = _unpacked(codes, bits)
        zero_points = zero_points and _unpacked(zero_points, bits)[..., : scales.shape[-1]]
        zero_points = zero_points or full(scales.shape, 2 ** (bits - 1), UINT8)
    rows = dequantize_blocks(codes, scales, zero_points, axis, 1 if axis == gather_axis else block_size)
    after = rows.shape[gather_axis + 1 :]
    y = rows.reshape((*rows.shape[:gather_axis], *indices.shape, *after))
    return where(is_inside.reshape(indices.shape + (1,) * len(after)), y, 0)


@converts("com.microsoft.DynamicQuantizeLSTM")
def lstm_of_quantized_weights(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    sequence_lens: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> tuple[Tensor, ...]:
    """ONNX Runtime rounds the input and each state to bytes too. The specification does not, and here they stay."""
    return lstm(
        x,
        _gate_weights("W", w, w_scale, w_zero),
        _gate_weights("R", r, r_scale, r_zero),
        *(b, sequence_lens, initial_h, initial_c, p),
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        hidden_size=hidden_size,
        input_forget=input_forget,
    )


def _gate_weights(name: str, codes: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    """Dequantises and transposes weights of shape (directions, inputs, 4 * hidden) into an LSTM's layout."""
    require_bytes(codes, zero_point)
    for parameter in scale, zero_point:
        if codes.rank != 3 or parameter.shape not in (codes.shape[:1], codes.shape[::2]):
            expected = f"(directions,) or (directions, 4 * hidden), for weights of {codes.shape}"
            raise ValidationError(
                f"{name}'s scale or zero point", verb="has shape", actual=parameter.shape, expected=expected
            )
    shape = codes.shape[0], -1, 1
    return Quantized(codes.transpose((0, 2, 1)), scale.reshape(shape), zero_point.reshape(shape)).dequantized()


def _in_rows(name: str, tensor: Tensor, rows: int, columns: int) -> Tensor:
    """Reshapes a tensor to a matrix, since older files store it flat."""
    if tensor.size != rows * columns:
        raise ValidationError(
            name, verb="has shape", actual=tensor.shape, expected=f"{rows} rows of {columns} elements"
        )
    return tensor.reshape((rows, columns))


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """Unpacks the last axis to one byte for each code. The first code is in the lowest bits."""
    require_bytes(packed, constant(0, UINT8))
    if bits == 8:
        return packed
    shifts = constant(np.arange(0, 8, bits), UINT8)
    codes = elementwise(dml.element_wise_bit_shift_right, packed[..., None], shifts) & constant(2**bits - 1, UINT8)
    return codes.reshape((*packed.shape[:-1], packed.shape[-1] * shifts.size))


def _dequantized(codes: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    if zero_point is None or not zero_point.is_float:
        return Quantized(codes, scale, zero_point).dequantized()
    wide = scale.widened()
    return ((codes.astype(wide.dtype) - zero_point.astype(wide.dtype)) * wide).astype(scale.dtype)

"""Zero-point correction for VNNI, which multiplies bytes four at a time with their zero points still in them.

Over K terms, sum((a - y) * (b - z)) = sum(a * b) - z * sum(a) - y * sum(b - z).
"""

import functools
import operator
from dataclasses import replace

from anydml.backends.cpu.target import Target
from anydml.core.tensor import DType
from anydml.ir.decompositions.operands import INT8, PAIRS, QUADS, UINT8, OperandFormat, byte_shift
from anydml.ir.epilogue import Epilogue
from anydml.ir.expr import INT32, Expr, Op, cast, constant, leaf
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul, ZeroPoints
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted


def format_of_bytes(target: Target) -> OperandFormat:
    return QUADS if target.multiplies_bytes else PAIRS


def with_zero_point_correction(
    matmul: Matmul, dtypes: tuple[DType, DType], zero_points: ZeroPoints
) -> list[Loop | Matmul]:
    """Adds the correction to the epilogue of a matmul whose operands were staged as quads.

    `dtypes` and `zero_points` are those of the original operands. The rows' zero point has the target's rank.
    """
    every = slice(None)
    batch = len(matmul.batch)
    loops: list[Loop] = []
    row_zero, weight_zero = zero_points
    k = LoopBuilder(matmul.target.sizes)
    row_shift = byte_shift(dtypes[0], UINT8)
    weight_shift = byte_shift(dtypes[1], INT8)

    def by_column(view: View) -> View:
        return view[(*[every] * batch, *[None] * (len(matmul.target.sizes) - batch - 1), every, 0)]

    sums = leaf(Op.PRODUCT, 0, INT32)
    z = _zero(k, weight_zero and by_column(weight_zero), weight_shift)
    if weight_zero or weight_shift:
        loop, row_totals = _byte_sums(matmul.rows, matmul.k_rank, UINT8)
        loops.append(loop)
        sums -= z * k.load(row_totals)
    if row_zero or row_shift:
        loop, weight_totals = _byte_sums(matmul.weights, 1, INT8)
        loops.append(loop)
        byte_sums = k.load(by_column(weight_totals))
        sums -= _zero(k, row_zero, row_shift) * (
            byte_sums - z * constant(matmul.weights.sizes[-1], INT32) * QUADS.channels_per_element
        )
    if not loops:
        return [matmul]
    value = matmul.epilogue.apply(k, sums)
    return [*loops, replace(matmul, epilogue=Epilogue(value, tuple(k.loads)))]


def _zero(k: LoopBuilder, zero_point: View | None, shift: int) -> Expr:
    return cast(k.load(zero_point), INT32) + shift if zero_point else constant(shift, INT32)


def _byte_sums(quads: View, k_rank: int, byte: DType) -> tuple[Loop, View]:
    """Sums the bytes along the last `k_rank` axes, which become one axis of size 1."""
    rank = len(quads.sizes) - k_rank
    quads = quads[tuple(slice(None if stride else 1) for stride in quads.strides[:rank])]
    byte_sums = temporary(formatted("byte sums of {}", quads.buffer.name), INT32, (*quads.sizes[:rank], *[1] * k_rank))
    k = LoopBuilder(quads.sizes, reduce=range(rank, len(quads.sizes)))
    parts = (cast(cast(k.load(quads) >> 8 * number, byte), INT32) for number in range(QUADS.channels_per_element))
    k.store(byte_sums, k.sum(functools.reduce(operator.add, parts)))
    return k.build(), byte_sums.pick_axes(range(rank + 1))

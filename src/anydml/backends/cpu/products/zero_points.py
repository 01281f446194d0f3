"""Products of bytes that go four at a time, with their zero points still in them.

Over a depth of K, the sum of (a - y)(b - z) is that of ab, less z times that of a, less y times that of b - z.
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


def form_of_bytes(target: Target) -> OperandFormat:
    return QUADS if target.multiplies_bytes else PAIRS


def corrected(matmul: Matmul, dtypes: tuple[DType, DType], zero_points: ZeroPoints) -> list[Loop | Matmul]:
    """For a product of quads that were staged from such operands. The rows' zero point has the target's rank."""
    every, batch = slice(None), len(matmul.batch)
    loops: list[Loop] = []
    row_zero, weight_zero = zero_points
    k = LoopBuilder(matmul.target.sizes)
    row_shift, weight_shift = byte_shift(dtypes[0], UINT8), byte_shift(dtypes[1], INT8)

    def by_column(view: View) -> View:
        return view[(*[every] * batch, *[None] * (len(matmul.target.sizes) - batch - 1), every, 0)]

    sums, z = leaf(Op.PRODUCT, 0, INT32), _zero(k, weight_zero and by_column(weight_zero), weight_shift)
    if weight_zero or weight_shift:
        loop, row_totals = _totals(matmul.rows, matmul.k_rank, UINT8)
        loops.append(loop)
        sums -= z * k.load(row_totals)
    if row_zero or row_shift:
        loop, weight_totals = _totals(matmul.weights, 1, INT8)
        loops.append(loop)
        totals = k.load(by_column(weight_totals))
        sums -= _zero(k, row_zero, row_shift) * (
            totals - z * constant(matmul.weights.sizes[-1], INT32) * QUADS.channels_per_element
        )
    if not loops:
        return [matmul]
    value = matmul.epilogue.apply(k, sums)
    return [*loops, replace(matmul, epilogue=Epilogue(value, tuple(k.loads)))]


def _zero(k: LoopBuilder, zero_point: View | None, shift: int) -> Expr:
    return cast(k.load(zero_point), INT32) + shift if zero_point else constant(shift, INT32)


def _totals(quads: View, k_rank: int, byte: DType) -> tuple[Loop, View]:
    """Of the bytes along the last axes, which leave one of size 1."""
    rank = len(quads.sizes) - k_rank
    quads = quads[tuple(slice(None if stride else 1) for stride in quads.strides[:rank])]
    totals = temporary(f"totals of {quads.buffer.name}", INT32, (*quads.sizes[:rank], *[1] * k_rank))
    k = LoopBuilder(quads.sizes, reduce=range(rank, len(quads.sizes)))
    parts = (cast(cast(k.load(quads) >> 8 * number, byte), INT32) for number in range(QUADS.channels_per_element))
    k.store(totals, k.sum(functools.reduce(operator.add, parts)))
    return k.build(), totals.pick_axes(range(rank + 1))

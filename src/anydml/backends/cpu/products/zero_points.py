"""Products of bytes that go four at a time, with their zero points still in them.

Over a depth of K, the sum of (a - y)(b - z) is that of ab, less z times that of a, less y times that of b - z.
"""

import functools
import operator
from dataclasses import replace

from anydml.backends.cpu.target import Target
from anydml.core.tensor import DType
from anydml.ir.decompositions.matmuls import loops_of
from anydml.ir.decompositions.operands import INT8, PAIRS, QUADS, UINT8, OperandFormat, byte_shift
from anydml.ir.epilogue import Epilogue
from anydml.ir.expr import INT32, Expr, Op, cast, constant, leaf
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul, ZeroPoints
from anydml.ir.program import Program
from anydml.ir.view import View, temporary


def form_of_bytes(target: Target) -> OperandFormat:
    return QUADS if target.multiplies_bytes else PAIRS


def corrected(matmul: Matmul, dtypes: tuple[DType, DType], zero_points: ZeroPoints) -> list[Loop | Matmul]:
    """For a product of quads that were staged from such operands. The rows' zero point has the target's rank."""
    p, every, batch = Program({}, {}), slice(None), len(matmul.batch)
    k, (row_zero, weight_zero) = LoopBuilder(p.view, matmul.target.sizes), zero_points
    row_shift, weight_shift = byte_shift(dtypes[0], UINT8), byte_shift(dtypes[1], INT8)

    def by_column(view: View) -> View:
        return view[(*[every] * batch, *[None] * (len(matmul.target.sizes) - batch - 1), every, 0)]

    sums, z = leaf(Op.PRODUCT, 0, INT32), _zero(k, weight_zero and by_column(weight_zero), weight_shift)
    if weight_zero or weight_shift:
        sums -= z * k.load(_totals(p, matmul.rows, matmul.k_rank, UINT8))
    if row_zero or row_shift:
        totals = k.load(by_column(_totals(p, matmul.weights, 1, INT8)))
        sums -= _zero(k, row_zero, row_shift) * (
            totals - z * constant(matmul.weights.sizes[-1], INT32) * QUADS.channels_per_element
        )
    if not p.primitives:
        return [matmul]
    value = matmul.epilogue.apply(k, sums)
    return [*loops_of(p), replace(matmul, epilogue=Epilogue(value, tuple(k.loads)))]


def _zero(k: LoopBuilder, zero_point: View | None, shift: int) -> Expr:
    return cast(k.load(zero_point), INT32) + shift if zero_point else constant(shift, INT32)


def _totals(p: Program, quads: View, k_rank: int, byte: DType) -> View:
    """Of the bytes along the last axes, which leave one of size 1."""
    rank = len(quads.sizes) - k_rank
    quads = quads[tuple(slice(None if stride else 1) for stride in quads.strides[:rank])]
    totals = temporary(f"totals of {quads.buffer.name}", INT32, (*quads.sizes[:rank], *[1] * k_rank))
    with p.loop(quads.sizes, reduce=range(rank, len(quads.sizes))) as k:
        parts = (cast(cast(k.load(quads) >> 8 * number, byte), INT32) for number in range(QUADS.channels_per_element))
        k.store(totals, k.sum(functools.reduce(operator.add, parts)))
    return totals.pick_axes(range(rank + 1))

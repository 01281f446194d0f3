"""Accumulates integer products in a wider type, where their sums could overflow int32 before they are scaled."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import FLOAT64, INT32, INT64, cast, limits
from anydml.ir.matmul import Matmul, ZeroPoints
from anydml.ir.program import Program
from anydml.ir.view import View, temporary, temporary_like

INT32_MAX = 2**31 - 1
K_BLOCK = 2**15  # the sum of this many products of any bytes fits in int32


def largest_sum(operands: Sequence[View], zero_points: ZeroPoints, k_size: int) -> int:
    """The greatest magnitude that a sum of `k_size` products can have."""
    ranges = (limits(view.dtype) for view in operands)
    factors = (high - low if zero else max(high, -low) for (low, high), zero in zip(ranges, zero_points, strict=True))
    return k_size * int(math.prod(factors))


def as_float64(p: Program, view: View, zero_point: View | None) -> View:
    """Copies an operand to float64, less its zero point."""
    centred = temporary_like(f"centred {view.buffer.name}", view, FLOAT64)
    with p.loop(view.sizes) as k:
        value = cast(k.load(view), FLOAT64)
        k.store(centred, value - cast(k.load(zero_point), FLOAT64) if zero_point else value)
    return centred


def add_in_k_blocks(p: Program, product: Matmul) -> None:
    """Lowers a product of bytes whose epilogue takes INT64 sums, by splitting K.

    The K-blocks are a batch of int32 products, and a loop then adds those up in int64.
    """
    full_blocks, tail = divmod(product.weights.sizes[-1], K_BLOCK)
    block_count = full_blocks + 1 if tail else full_blocks
    partials = temporary("partial products", INT32, (block_count, *product.target.sizes))
    row_zero, weight_zero = (view and view[(None,)] for view in product.zero_points)
    for first, count, length in (0, full_blocks, K_BLOCK), (full_blocks, min(tail, 1), tail):
        if count:
            rows, weights = (
                _k_blocks(view, first * K_BLOCK, count, length) for view in (product.rows, product.weights)
            )
            blocks = replace(product, rows=rows, weights=weights, zero_points=(row_zero, weight_zero))
            p.add(replace(blocks, target=partials[first : first + count], epilogue=NO_EPILOGUE))
    with p.loop(partials.sizes, reduce=[0]) as k:
        epilogue = product.epilogue.with_axes(lambda view: view[(None,)])
        k.store(product.target[(None,)], epilogue.apply(k, k.sum(cast(k.load(partials), INT64))))


def _k_blocks(view: View, start: int, count: int, length: int) -> View:
    """Cuts `count` blocks of `length` from the last axis, and stacks them on a new first axis."""
    last = len(view.sizes) - 1
    cut = view.along(last, slice(start, start + count * length)).split(last, count, length)
    return cut.pick_axes([last, *range(last), last + 1])

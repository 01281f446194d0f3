"""Keeps the sums of integer products from wrapping, where they go on to be scaled."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import FLOAT64, INT32, INT64, cast, limits
from anydml.ir.matmul import Matmul, ZeroPoints
from anydml.ir.program import Program
from anydml.ir.view import View, temporary, temporary_like

INT32_MAX = 2**31 - 1
CHUNK = 2**15  # the sum of this many products of any bytes fits in int32


def largest_sum(operands: Sequence[View], zero_points: ZeroPoints, depth: int) -> int:
    """The greatest magnitude that a sum of `depth` products can have."""
    ranges = (limits(view.dtype) for view in operands)
    factors = (high - low if zero else max(high, -low) for (low, high), zero in zip(ranges, zero_points, strict=True))
    return depth * int(math.prod(factors))


def as_float64(p: Program, view: View, zero_point: View | None) -> View:
    centred = temporary_like(f"centred {view.buffer.name}", view, FLOAT64)
    with p.loop(view.sizes) as k:
        value = cast(k.load(view), FLOAT64)
        k.store(centred, value - cast(k.load(zero_point), FLOAT64) if zero_point else value)
    return centred


def add_in_chunks(p: Program, product: Matmul) -> None:
    """For a product of bytes whose epilogue takes INT64 sums. The chunks of its depth become a batch."""
    whole, left = divmod(product.weights.sizes[-1], CHUNK)
    partials = temporary("partial products", INT32, (whole + bool(left), *product.target.sizes))
    row_zero, weight_zero = (view and view[(None,)] for view in product.zero_points)
    for first, count, length in (0, whole, CHUNK), (whole, min(left, 1), left):
        if count:
            rows, weights = (_chunks(view, first * CHUNK, count, length) for view in (product.rows, product.weights))
            chunks = replace(product, rows=rows, weights=weights, zero_points=(row_zero, weight_zero))
            p.add(replace(chunks, target=partials[first : first + count], epilogue=NO_EPILOGUE))
    with p.loop(partials.sizes, reduce=[0]) as k:
        epilogue = product.epilogue.with_axes(lambda view: view[(None,)])
        k.store(product.target[(None,)], epilogue.apply(k, k.sum(cast(k.load(partials), INT64))))


def _chunks(view: View, start: int, count: int, length: int) -> View:
    """Of the last axis, counted on a new first one."""
    last = len(view.sizes) - 1
    cut = view.along(last, slice(start, start + count * length)).split(last, count, length)
    return cut.pick_axes([last, *range(last), last + 1])

"""Rewrites a matmul as a simpler one, or as loops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from anydml.ir.coalesce import coalesce, coalesce_from
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.operands import OperandFormat, centered, staged
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul
from anydml.ir.view import View, temporary

AnyProduct = TypeVar("AnyProduct", Matmul, Convolution)


def in_format(matmul: Matmul, form: OperandFormat) -> tuple[list[Loop], Matmul]:
    """The loops that copy both operands into a format, and the product of the copies."""
    row_zero, weight_zero = matmul.zero_points
    copy_rows, rows = staged(matmul.rows, form, channel_axis=len(matmul.rows.sizes) - 1, zero_point=row_zero)
    copy_weights, weights = staged(
        matmul.weights, form.of_weights, channel_axis=len(matmul.weights.sizes) - 1, zero_point=weight_zero
    )
    return [copy_rows, copy_weights], replace(matmul, rows=rows, weights=weights, zero_points=(None, None))


def canonicalized(matmul: Matmul) -> Matmul:
    """The matmul with as few axes as it can have. Batch axes that share their weights become more rows."""
    assert matmul.zero_points == (None, None)
    weights = matmul.weights
    outer_rank = len(matmul.target.sizes) - 1
    batch = [axis for axis, size in enumerate(matmul.batch) if size > 1 and weights.strides[axis]]
    row_axes = [axis for axis in range(outer_rank) if axis not in batch and matmul.target.sizes[axis] > 1]

    def reordered(view: View) -> View:
        view = view.pick_axes([*batch, *row_axes, *range(outer_rank, len(view.sizes))])
        return view if row_axes else view[(*[slice(None)] * len(batch), None)]

    matmul = matmul.with_outer_axes(reordered)
    views = matmul.rows, matmul.target, *matmul.epilogue.loads
    rows, target, *loads = coalesce(views, range(len(batch), len(matmul.target.sizes) - 2)).views
    first_k_axis = len(target.sizes) - 1
    rows = coalesce_from(rows, first_k_axis)
    return replace(
        matmul,
        rows=rows,
        weights=weights.pick_axes([*batch, -2, -1]),
        target=target,
        epilogue=replace(matmul.epilogue, loads=tuple(loads)),
        k_rank=len(rows.sizes) - first_k_axis,
    )


def transposed(matmul: Matmul) -> Matmul:
    """The product with its operands swapped: the innermost row axis gives the columns, and others join the batch."""
    assert matmul.k_rank == 1 and matmul.zero_points == (None, None)
    outer_sizes = matmul.target.sizes[:-2]
    batch_rank = len(matmul.batch)
    rows = matmul.weights[(*[slice(None)] * batch_rank, *[None] * (len(outer_sizes) - batch_rank))]
    return replace(
        matmul.with_outer_axes(lambda view: view.moved_last(len(outer_sizes))),
        rows=rows.broadcast(outer_sizes + rows.sizes[-2:]),
        weights=matmul.rows,
        has_non_constant_weights=True,
    )


def with_separate_epilogue(product: AnyProduct, order: Sequence[int] | None = None) -> tuple[AnyProduct, Loop]:
    """A product that stores its accumulators in a packed temporary, and the loop that applies the epilogue to them."""
    sums = temporary("sums", product.accumulator_type, product.target.sizes, order)
    k = LoopBuilder(sums.sizes)
    k.store(product.target, product.epilogue.apply(k, k.load(sums)))
    return replace(product, target=sums, epilogue=NO_EPILOGUE), k.build()


def split_k(matmul: Matmul, chunks: int) -> tuple[View, Loop]:
    """A temporary for the partial sums of each chunk of K, and the loop that adds them and applies the epilogue."""
    partials = temporary("partial products", matmul.accumulator_type, (chunks, *matmul.target.sizes))
    epilogue = matmul.epilogue.with_axes(lambda view: view[(None,)])
    k = LoopBuilder(partials.sizes, reduce=[0])
    k.store(matmul.target[(None,)], epilogue.apply(k, k.sum(k.load(partials))))
    return partials, k.build()


def as_loop(matmul: Matmul) -> Loop:
    """A matrix-vector product as a reduction. Each weight is used once, so memory is the limit."""
    assert matmul.k_rank == 1 and not matmul.bias
    every = slice(None)
    rank = len(matmul.target.sizes)
    row_key = (*[every] * (rank - 1), None)
    weight_key = (*[every] * len(matmul.batch), *[None] * (rank - 1 - len(matmul.batch)))
    target_key = (*[every] * rank, None)
    row_zero, weight_zero = matmul.zero_points
    k = LoopBuilder((*matmul.target.sizes, matmul.rows.sizes[-1]), reduce=[rank])
    row = centered(k, matmul.rows[row_key], row_zero and row_zero[row_key])
    weight = centered(k, matmul.weights[weight_key], weight_zero and weight_zero[weight_key])
    sums = row * weight if matmul.rows.sizes[-1] == 1 else k.sum(row * weight)
    k.store(matmul.target[target_key], matmul.epilogue.with_axes(lambda view: view[target_key]).apply(k, sums))
    return k.build()


def is_vector_product(matmul: Matmul) -> bool:
    """Whether each element of one operand is used only once, and `as_loop` can take the product."""
    if not matmul.is_specialized or matmul.k_rank > 1 or (matmul.is_integral and matmul.rows.dtype.itemsize > 1):
        return False
    shared = [size for size, stride in zip(matmul.batch, matmul.weights.strides, strict=False) if not stride]
    has_one_row = matmul.row_count == 1 and max(shared, default=1) == 1
    return has_one_row or matmul.target.sizes[-1] == 1

"""Rewrites a matmul as a plainer one, or as loops."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.operands import OperandFormat, centered, staged
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.view import View, temporary

Product = TypeVar("Product", Matmul, Convolution)


def loops_of(p: Program) -> list[Loop]:
    return [primitive for primitive in p.primitives if isinstance(primitive, Loop)]


def in_format(matmul: Matmul, form: OperandFormat) -> tuple[list[Loop], Matmul]:
    """The loops that stage both operands, and the product of those."""
    p, (row_zero, weight_zero) = Program({}, {}), matmul.zero_points
    rows = staged(p, matmul.rows, row_zero, form, len(matmul.rows.sizes) - 1)
    weights = staged(p, matmul.weights, weight_zero, form.of_weights, len(matmul.weights.sizes) - 1)
    return loops_of(p), replace(matmul, rows=rows, weights=weights, zero_points=(None, None))


def canonicalized(matmul: Matmul) -> Matmul:
    """With as few axes as it can have. Products of a batch that share their weights become one, of more rows."""
    assert matmul.zero_points == (None, None)
    weights, outer = matmul.weights, range(len(matmul.target.sizes) - 1)
    batch = [axis for axis, size in enumerate(matmul.batch) if size > 1 and weights.strides[axis]]
    others = [axis for axis in outer if axis not in batch and matmul.target.sizes[axis] > 1]

    def arranged(view: View) -> View:
        view = view.pick_axes([*batch, *others, *range(len(outer), len(view.sizes))])
        return view if others else view[(*[slice(None)] * len(batch), None)]

    matmul = replace(matmul.with_outer_axes(arranged), weights=weights.pick_axes([*batch, -2, -1]))
    for axis in reversed(range(len(batch), len(matmul.target.sizes) - 2)):
        if all(view.can_merge(axis) for view in (matmul.rows, matmul.target, *matmul.epilogue.loads)):
            matmul = matmul.with_outer_axes(functools.partial(View.merge, axis=axis))
    rows = merged(matmul.rows, len(matmul.target.sizes) - 1)
    return replace(matmul, rows=rows, k_rank=len(rows.sizes) - len(matmul.target.sizes) + 1)


def merged(view: View, first: int) -> View:
    """Merges all that it can from the axis `first` on."""
    for axis in reversed(range(first, len(view.sizes) - 1)):
        if view.can_merge(axis):
            view = view.merge(axis)
    return view


def transposed(matmul: Matmul) -> Matmul:
    """The transposed product: the innermost axis of the rows gives its columns, and the others join the batch."""
    assert matmul.k_rank == 1 and matmul.zero_points == (None, None)
    outer, batch = matmul.target.sizes[:-2], len(matmul.batch)
    rows = matmul.weights[(*[slice(None)] * batch, *[None] * (len(outer) - batch))]
    return replace(
        matmul.with_outer_axes(lambda view: view.moved_last(len(outer))),
        rows=rows.broadcast(outer + rows.sizes[-2:]),
        weights=matmul.rows,
        has_non_constant_weights=True,
    )


def with_separate_epilogue(product: Product, order: Sequence[int] | None = None) -> tuple[Product, Loop]:
    """A product that leaves its sums in a packed temporary, and the loop that takes them to the target."""
    sums, p = temporary("sums", product.accumulator_type, product.target.sizes, order), Program({}, {})
    with p.loop(sums.sizes) as k:
        k.store(product.target, product.epilogue.apply(k, k.load(sums)))
    return replace(product, target=sums, epilogue=NO_EPILOGUE), loops_of(p)[0]


def split_k(matmul: Matmul, chunks: int) -> tuple[View, Loop]:
    """A temporary with the sums of each chunk of the depth, and the loop that takes their total to the target."""
    partials, p = (
        temporary("partial products", matmul.accumulator_type, (chunks, *matmul.target.sizes)),
        Program({}, {}),
    )
    with p.loop(partials.sizes, reduce=[0]) as k:
        epilogue = matmul.epilogue.with_axes(lambda view: view[(None,)])
        k.store(matmul.target[(None,)], epilogue.apply(k, k.sum(k.load(partials))))
    return partials, loops_of(p)[0]


def as_loop(matmul: Matmul) -> Loop:
    """For a single row, where each weight is used once and memory is the limit."""
    assert matmul.k_rank == 1 and not matmul.bias
    every, rank, p = slice(None), len(matmul.target.sizes), Program({}, {})
    row_key = (*[every] * (rank - 1), None)
    weight_key = (*[every] * len(matmul.batch), *[None] * (rank - 1 - len(matmul.batch)))
    target_key, (row_zero, weight_zero) = (*[every] * rank, None), matmul.zero_points
    with p.loop((*matmul.target.sizes, matmul.rows.sizes[-1]), reduce=[rank]) as k:
        row = centered(k, matmul.rows[row_key], row_zero and row_zero[row_key])
        weight = centered(k, matmul.weights[weight_key], weight_zero and weight_zero[weight_key])
        sums = row * weight if matmul.rows.sizes[-1] == 1 else k.sum(row * weight)
        k.store(matmul.target[target_key], matmul.epilogue.with_axes(lambda view: view[target_key]).apply(k, sums))
    return loops_of(p)[0]


def is_vector_product(matmul: Matmul) -> bool:
    """Whether each element of one operand is used only once, and `as_loop` can take it."""
    if not matmul.is_specialized or matmul.k_rank > 1 or (matmul.is_integral and matmul.rows.dtype.itemsize > 1):
        return False
    shared = [size for size, stride in zip(matmul.batch, matmul.weights.strides, strict=False) if not stride]
    has_one_row = matmul.row_count == 1 and max(shared, default=1) == 1
    return has_one_row or matmul.target.sizes[-1] == 1

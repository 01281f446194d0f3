"""Checks what the back ends take on trust. A failure is a fault in a lowering, never in a user's input."""

from collections.abc import Iterable, Iterator

from anydml.core import layout
from anydml.core.tensor import DType
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.expr import Op, compute_type
from anydml.ir.loop import Loop, varying
from anydml.ir.matmul import Matmul
from anydml.ir.printer import describe
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps
from anydml.ir.view import Buffer, Role, View

Rules = Iterator[tuple[bool, str]]


class MalformedProgramError(RuntimeError):
    pass


def verify(primitives: Iterable[Primitive]) -> None:
    written: set[Buffer] = set()
    for primitive in primitives:
        for holds, rule in _rules(primitive, written):
            if not holds:
                raise MalformedProgramError(f"{rule}:\n{describe(primitive)}")
        written.update(view.buffer for view in primitive.writes)


def _rules(primitive: Primitive, written: set[Buffer]) -> Rules:
    indirect = primitive.indirect_views if isinstance(primitive, Loop) else ()  # the loop's builder guards these
    for view in primitive.reads + primitive.writes:
        yield view.is_counter or view in indirect or _is_inside(view), "a view must stay inside its buffer"
    for view in primitive.reads:
        yield not view.buffer.is_internal or view.buffer in written, "a buffer must be written before it is read"
    for view in primitive.writes:
        yield view.buffer.role != Role.INPUT, "an input must not be written"
    match primitive:
        case Loop():
            yield from _loop_rules(primitive)
        case Taps():
            yield from _taps_rules(primitive)
        case Scan() | Sort() | Matmul() | Convolution() | Attention():
            yield from primitive.rules()
        case Recurrent(cells, lengths):
            yield lengths is None or lengths.sizes == cells[0].sizes[1:2], "each row must have a length"
            for cell in cells:
                yield _layouts(cell) == _layouts(cells[0]), "cells must have one shape and layout"
                yield from _cell_rules(cell)


def _is_inside(view: View) -> bool:
    first = view.offset + sum((size - 1) * min(s, 0) for size, s in zip(view.sizes, view.strides, strict=True))
    return first >= 0 and (first + layout.extent(view.sizes, view.strides)) * view.dtype.itemsize <= view.buffer.nbytes


def _loop_rules(loop: Loop) -> Rules:
    yield all(view.sizes == loop.sizes for view in loop.reads + loop.writes), "views must have the loop's sizes"
    varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
    for store in loop.stores:
        yield store.value.dtype == compute_type(store.view.dtype), "a value must have the type of its store"
        yield store.value.op != Op.SCATTER or not loop.reduced, "a loop that scatters may not reduce"
        if loop.is_per_group(store.view) and loop.reduced:
            yield store.value not in varies, "what is stored once per group must be the same all over it"


def _taps_rules(taps: Taps) -> Rules:
    yield (
        Taps.takes(taps.source.dtype) and Taps.takes(taps.target.dtype),
        "taps take floats, and integers of up to 16 bits",
    )
    for table, source_size, size in zip(taps.tables, taps.source.sizes, taps.target.sizes, strict=True):
        if table is None:
            yield source_size == size, "an axis without a table must keep its size"
        else:
            yield (table.source_size, table.size) == (source_size, size), "a table must fit its axis"


def _layouts(cell: Cell) -> list[tuple[DType, layout.Sizes, layout.Sizes]]:
    return [(view.dtype, view.sizes, view.strides) for view in cell.reads + cell.writes]


def _cell_rules(cell: Cell) -> Rules:
    steps, batch, hidden = cell.sizes
    stages = cell.stages()
    yield len(cell.products) <= 2, "a cell may have two products"
    for number, operand in enumerate(cell.products[0].operands):
        yield (operand.op, operand.index) == (Op.STATE, number), "the first product must be of the first states"
    for number, product in enumerate(cell.products):
        yield len(product.operands) in (1, product.weights.sizes[0]), "gates share an operand, or each has its own"
        yield all(stages[operand] < number for operand in product.operands), "a product may use only earlier ones"
        yield product.weights.sizes[1:] == (hidden, hidden), "weights must be square for each gate"
        yield product.bias is None or product.bias.sizes == product.weights.sizes[:2], "each unit must have a bias"
    for view in (view for state in cell.states for view in (state.initial, state.final)):
        yield view is None or view.sizes == (batch, hidden), "a state must be batch by hidden"
    for view in cell.inputs:
        yield view.sizes == (steps, batch, view.sizes[2], hidden), "an input holds every step"
    for output in cell.outputs:
        yield output.view.sizes == (steps, batch, len(output.values), hidden), "an output holds every step"

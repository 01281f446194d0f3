"""Checks what the back ends take on trust. A failure is a fault in a lowering, never in a user's input."""

from collections.abc import Iterable, Iterator

from anydml.core import layout
from anydml.ir.expr import Op, compute_type, is_integer
from anydml.ir.loop import Loop, varying
from anydml.ir.matmul import Matmul
from anydml.ir.printer import describe
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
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
    for view in primitive.reads + primitive.writes:
        yield _is_inside(view), "a view must stay inside its buffer"
    for view in primitive.reads:
        yield view.buffer.role == Role.INPUT or view.buffer in written, "a buffer must be written before it is read"
    for view in primitive.writes:
        yield view.buffer.role != Role.INPUT, "an input must not be written"
    match primitive:
        case Loop():
            yield from _loop_rules(primitive)
        case Taps():
            yield from _taps_rules(primitive)
        case Matmul(rows, weights, bias, target):
            yield rows.sizes[:-1] == target.sizes[:-1], "each row must have a target"
            yield weights.sizes == (target.sizes[-1], rows.sizes[-1]), "the weights must join rows and target"
            yield bias is None or bias.sizes == target.sizes[-1:], "each column must have a bias"
        case Recurrent(cells, lengths):
            yield lengths is None or lengths.sizes == cells[0].inputs.sizes[1:2], "each row must have a length"
            for cell in cells:
                yield cell.inputs.sizes == cells[0].inputs.sizes, "cells must have one shape"
                yield from _cell_rules(cell)


def _is_inside(view: View) -> bool:
    first = view.offset + sum((size - 1) * min(s, 0) for size, s in zip(view.sizes, view.strides, strict=True))
    return first >= 0 and (first + layout.extent(view.sizes, view.strides)) * view.dtype.itemsize <= view.buffer.nbytes


def _loop_rules(loop: Loop) -> Rules:
    yield all(view.sizes == loop.sizes for view in loop.reads + loop.writes), "views must have the loop's sizes"
    varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
    for store in loop.stores:
        yield store.value.dtype == compute_type(store.view.dtype), "a value must have the type of its store"
        if loop.is_per_group(store.view):
            yield store.value not in varies, "what is stored once per group must be the same all over it"


def _taps_rules(taps: Taps) -> Rules:
    yield not is_integer(taps.source.dtype) and not is_integer(taps.target.dtype), "taps work on floats"
    for table, source_size, size in zip(taps.tables, taps.source.sizes, taps.target.sizes, strict=True):
        if table is None:
            yield source_size == size, "an axis without a table must keep its size"
        else:
            yield (table.source_size, table.size) == (source_size, size), "a table must fit its axis"
            yield 0 <= table.index.min() <= table.index.max() < source_size, "taps must stay inside their axis"


def _cell_rules(cell: Cell) -> Rules:
    steps, batch, _, hidden = cell.inputs.sizes
    stages = cell.stages()
    yield cell.products[0].operand.op == Op.STATE, "the first product must be of a state"
    for number, product in enumerate(cell.products):
        yield stages[product.operand] < number, "a product may use only earlier ones"
        yield product.weights.sizes[1:] == (hidden, hidden), "weights must be square for each gate"
        yield product.bias is None or product.bias.sizes == product.weights.sizes[:2], "each unit must have a bias"
    for state in cell.states:
        for view in state.initial, state.final:
            yield view is None or view.sizes == (batch, hidden), "a state must be batch by hidden"
        yield state.sequence is None or state.sequence.sizes == (steps, batch, hidden), "a sequence holds every step"

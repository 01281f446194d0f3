"""What each primitive means, in the plainest NumPy."""

import numpy as np

from anydml.backends.reference.formulas import compute
from anydml.backends.reference.memory import Memory
from anydml.ir.expr import Expr, Op
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.plan import Array
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.taps import Table, Taps
from anydml.ir.view import View


def run_primitive(primitive: Primitive, memory: Memory) -> None:
    match primitive:
        case Loop():
            _run_loop(primitive, memory)
        case Taps(source, target, tables):
            values = memory.read_whole(source)
            for axis, table in enumerate(tables):
                if table:
                    values = np.moveaxis(_apply_table(table, np.moveaxis(values, axis, -1)), -1, axis)
            memory.write(target, values)
        case Matmul(rows, weights, bias, target):
            memory.write(target, memory.read_whole(rows) @ memory.read_whole(weights).T + _read_or_zero(bias, memory))
        case Recurrent(cells, lengths):
            for cell in cells:
                _run_cell(cell, lengths, memory)


def _read_or_zero(view: View | None, memory: Memory) -> Array:
    return np.zeros(()) if view is None else memory.read(view)


def _run_loop(loop: Loop, memory: Memory) -> None:
    def supply(node: Expr, args: list[Array]) -> Array:
        if node.op == Op.LOAD:
            return memory.read(loop.loads[node.index])
        return np.asarray(np.broadcast_to(args[0], loop.sizes).sum(loop.reduced, keepdims=True))

    for view, values in zip(loop.writes, compute(loop.values, supply), strict=True):
        memory.write(view, values)


def _apply_table(table: Table, values: Array) -> Array:
    result = np.zeros((*values.shape[:-1], table.size))
    filled = table.lengths > 0
    result[..., filled] = np.add.reduceat(values[..., table.index] * table.weight, table.start[:-1][filled], axis=-1)
    return result


def _run_cell(cell: Cell, lengths_view: View | None, memory: Memory) -> None:
    inputs, (steps, batch, hidden) = np.concatenate(list(map(memory.read_whole, cell.inputs)), 2), cell.sizes
    lengths = np.full(batch, steps) if lengths_view is None else memory.read_whole(lengths_view)
    weights = [(memory.read_whole(product.weights), _read_or_zero(product.bias, memory)) for product in cell.products]
    states = np.stack([np.broadcast_to(_read_or_zero(s.initial, memory), (batch, hidden)) for s in cell.states])
    outputs = [np.zeros(output.view.sizes) for output in cell.outputs]
    for time in reversed(range(steps)) if cell.reverse else range(steps):
        rows = time < lengths
        values = _step(cell, weights, inputs[time, rows], states[:, rows])
        for number, state in enumerate(cell.states):
            states[number, rows] = values[state.update]
        for output, array in zip(cell.outputs, outputs, strict=True):
            for gate, value in enumerate(output.values):
                array[time, rows, gate] = values[value]
    views = [*(state.final for state in cell.states), *(output.view for output in cell.outputs)]
    for view, array in zip(views, [*states, *outputs], strict=True):
        if view is not None:
            memory.write(view, array)


def _step(cell: Cell, weights: list[tuple[Array, Array]], inputs: Array, states: Array) -> dict[Expr, Array]:
    """The value of every formula."""
    gates: list[Array] = []
    leaves = {Op.INPUT: list(inputs.swapaxes(0, 1)), Op.STATE: list(states), Op.PRODUCT: gates}
    known: dict[Expr, Array] = {}

    def supply(node: Expr, _: list[Array]) -> Array:
        return np.asarray(leaves[node.op][node.index])

    for product, (matrices, bias) in zip(cell.products, weights, strict=True):
        operands = np.stack(compute(product.operands, supply, known))
        gates.extend(((operands @ matrices.swapaxes(1, 2)).swapaxes(0, 1) + bias).swapaxes(0, 1))
    compute(cell.formulas, supply, known)
    return known

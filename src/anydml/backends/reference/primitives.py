"""What each primitive means, in the plainest NumPy."""

from typing import Any

import numpy as np

from anydml.backends.reference.attention import run_attention
from anydml.backends.reference.formulas import FUNCTIONS, compute
from anydml.backends.reference.memory import Memory
from anydml.backends.reference.products import run_convolution, run_matmul
from anydml.backends.reference.taps import run_taps
from anydml.core.arrays import Array
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.expr import REDUCTIONS, Expr, Op, identity
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps
from anydml.ir.view import View


def run_primitive(primitive: Primitive, memory: Memory) -> None:
    match primitive:
        case Loop():
            _run_loop(primitive, memory)
        case Taps():
            run_taps(primitive, memory)
        case Scan():
            _run_scan(primitive, memory)
        case Sort():
            _run_sort(primitive, memory)
        case Matmul():
            run_matmul(primitive, memory)
        case Convolution():
            run_convolution(primitive, memory)
        case Attention():
            run_attention(primitive, memory)
        case Recurrent(cells, lengths):
            for cell in cells:
                _run_cell(cell, lengths, memory)


def _read_or_zero(view: View | None, memory: Memory) -> Array:
    return np.zeros(()) if view is None else memory.read(view)


def _run_loop(loop: Loop, memory: Memory) -> None:
    def supply(node: Expr, args: list[Array]) -> Array:
        if node.op == Op.LOAD:
            return memory.read(loop.loads[node.index])
        if node.op == Op.GATHER:
            return memory.gather(loop.loads[node.index], *args)
        terms = np.broadcast_to(args[0], loop.sizes)
        return np.asarray(_ufunc_of(node.op).reduce(terms, loop.reduced, terms.dtype, keepdims=True))

    known: dict[Expr, Array] = {}
    parts = [value.args if value.op == Op.SCATTER else (value,) for value in loop.values]
    results = [compute(own, supply, known) for own in parts]  # all before any store, which may be in place
    for view, (values, *indirection) in zip(loop.writes, results, strict=True):
        if indirection:
            memory.scatter(view, values, *indirection)
        else:
            memory.write(view, values)


def _ufunc_of(reduction: Op) -> Any:
    return FUNCTIONS[REDUCTIONS[reduction]]


def _run_scan(scan: Scan, memory: Memory) -> None:
    values = memory.read_whole(scan.source)
    values = _ufunc_of(scan.reduction).accumulate(values, -1, values.dtype)
    if scan.exclusive:
        values = np.insert(values[..., :-1], 0, identity(scan.reduction, values.dtype), -1)
    memory.write(scan.target, values)


def _run_sort(sort: Sort, memory: Memory) -> None:
    values = memory.read_whole(sort.source)
    if sort.descending:  # from the far end, so that equal values end up in their first order
        order = values.shape[-1] - 1 - np.argsort(values[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(values, kind="stable")
    order = order[..., : sort.indices.sizes[-1]]
    memory.write(sort.indices, order)
    memory.write(sort.values, np.take_along_axis(values, order, -1))


def _run_cell(cell: Cell, lengths_view: View | None, memory: Memory) -> None:
    inputs = np.concatenate(list(map(memory.read_whole, cell.inputs)), 2)
    steps, batch, hidden = cell.sizes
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

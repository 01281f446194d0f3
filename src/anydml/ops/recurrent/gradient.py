"""Backpropagation through time for a recurrent layer, which DirectML does not have.

A recurrence runs in the opposite direction, and stores the gradient of every gate at every step. The gradients of the
weights, the biases and the input are then a few large matrix products and sums.
"""

from collections.abc import Sequence

import numpy as np

from anydml.ir.cell_builder import CellBuilder
from anydml.ir.expr import compute_type, where
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary
from anydml.ops.recurrent.layer import Direction, GateParameters, Layer, States

PADDING = 16  # elements; rows a power of two apart would share a few cache sets as they are transposed


def lower_gradient(
    p: Program,
    layer: Layer,
    saved: View,
    states: States,
    input: View | None,
    parameters: Sequence[GateParameters],
) -> None:
    """Lowers the backward pass from the values that the forward pass `saved`.

    `states`, `input` and `parameters` hold gradients, any of which may be absent. The gradients of the sequence and of
    the final states are read, and the others are written.
    """
    directions = [
        _DirectionGradient(p, direction, saved[number], states.of_direction(number))
        for number, direction in enumerate(layer.directions)
    ]
    p.add(Recurrent(tuple(direction.cell for direction in directions), layer.lengths))
    needs_rows = any(gradients.input_weights for gradients in parameters)
    input_rows = _input_rows(p, layer) if needs_rows else None
    for direction, gradients in zip(directions, parameters, strict=True):
        direction.lower_biases(gradients)
        direction.lower_weights(gradients, input_rows)
        direction.lower_initial_state()
    if input:
        _lower_input(p, directions, input)


def _transposed(matrix: View) -> View:
    return matrix.pick_axes([1, 0])


def _input_rows(p: Program, layer: Layer) -> View:
    """One row for each step of each sequence. Padding is cleared, since NaN times a gradient of zero is NaN."""
    x, lengths = layer.input, layer.lengths
    if not lengths and x.can_merge(0):
        return x.merge(0)
    rows = temporary("input rows", x.dtype, x.sizes)
    with p.loop(x.sizes) as k:
        value = k.load(x)
        if lengths:
            times = p.constant("times", np.arange(x.sizes[0], dtype=lengths.dtype))
            value = where(k.load(times[:, None, None]) < k.load(lengths[None, :, None]), value, 0)
        k.store(rows, value)
    return rows.merge(0)


def _lower_input(p: Program, directions: Sequence["_DirectionGradient"], gradient: View) -> None:
    if len(directions) == 1:
        directions[0].lower_input(gradient)
        return
    contributions = [temporary("input share", compute_type(gradient.dtype), gradient.sizes) for _ in directions]
    for direction, contribution in zip(directions, contributions, strict=True):
        direction.lower_input(contribution)
    with p.loop(gradient.sizes) as k:
        k.store(gradient, k.load(contributions[0]) + k.load(contributions[1]))


class _DirectionGradient:
    """The backward pass of one direction of a layer."""

    def __init__(self, p: Program, direction: Direction, saved: View, states: States) -> None:
        self._p = p
        self._direction = direction
        self._equations = equations = direction.equations
        self._saved = saved
        self._states = states
        steps, batch, _, self._hidden = saved.sizes
        rows = temporary("gate gradients", saved.dtype, (steps, batch, equations.block_count * self._hidden + PADDING))
        self._blocks = rows[:, :, :-PADDING].split(2, equations.block_count, self._hidden)
        # Each step passes back gate gradients, which go through the recurrent weights, and gradients that skip those
        # weights. These two hold the last step's, from which the initial hidden state's gradient follows.
        self._last_gates = temporary("last gradients", saved.dtype, (batch, equations.product_count, self._hidden))
        self._last_skip = temporary("last gradient", compute_type(saved.dtype), (batch, self._hidden))
        self.cell = self._cell()

    def _cell(self) -> Cell:
        equations, states, saved = self._equations, self._states, self._saved
        assert self._direction.parameters.state_weights
        weights = self._direction.parameters.state_weights.split(0, equations.gates, self._hidden).pick_axes([0, 2, 1])
        cell = CellBuilder(self._last_skip.dtype, not self._direction.reverse, linear_in=1)
        values = cell.inputs(saved)
        zeros = self._p.constant("zero", np.zeros((1, 1, 1, 1), saved.dtype)).broadcast(saved[:, :, :1].sizes)
        (dy,) = cell.inputs(states.sequence or zeros)
        wants_hidden, *wants_others = states.initial
        count = equations.product_count
        carried = [cell.state(None, wants_hidden and self._last_gates[:, gate]) for gate in range(count)]
        skip, *others = map(cell.state, states.final, [wants_hidden and self._last_skip, *wants_others])
        dh = sum(cell.product(carried, weights[:count], None), dy + skip)
        step = equations.gradient(cell, values[equations.states :], values[: equations.states], [dh, *others], weights)
        cell.output(self._blocks, *step.blocks)
        return cell.finish(*step.products, *step.skips)

    def _columns(self, first: int, end: int) -> View:
        """The blocks from `first` to `end`, as a matrix with a column for each step of each sequence."""
        return _transposed(self._blocks[:, :, first:end].merge(2).merge(0))

    def lower_biases(self, gradients: GateParameters) -> None:
        if not gradients.input_bias and not gradients.state_bias:
            return
        blocks, gates = self._blocks.merge(0), self._equations.gates
        recurrent = [block for group in self._equations.recurrent_gates for block in group.gradients]
        with self._p.loop(blocks[:, 0].sizes, reduce=[0]) as k:
            sums = [k.sum(k.load(blocks[:, block])) for block in range(self._equations.block_count)]
            for bias, own in (gradients.input_bias, range(gates)), (gradients.state_bias, recurrent):
                if bias:
                    for gate, block in enumerate(own):
                        k.store(bias.split(0, gates, self._hidden)[gate : gate + 1], sums[block])

    def lower_weights(self, gradients: GateParameters, input_rows: View | None) -> None:
        p, columns, equations = self._p, self._columns, self._equations
        if gradients.input_weights and input_rows:
            p.add(Matmul(columns(0, equations.gates), _transposed(input_rows), None, gradients.input_weights))
        if gradients.state_weights:
            states, first = _transposed(self._saved[:, :, 0].merge(0)), 0
            for blocks, operand in equations.recurrent_gates:
                end = first + len(blocks) * self._hidden
                operands = states if operand is None else columns(operand, operand + 1)
                p.add(Matmul(columns(blocks.start, blocks.stop), operands, None, gradients.state_weights[first:end]))
                first = end

    def lower_initial_state(self) -> None:
        """The recurrence itself leaves the gradient of an LSTM's initial cell."""
        gradient = self._states.initial[0]
        if not gradient:
            return
        carried_gates, weights = self._last_gates.merge(1), self._direction.parameters.state_weights
        assert weights
        product = temporary("last product", self._last_skip.dtype, gradient.sizes)
        self._p.add(Matmul(carried_gates, _transposed(weights[: carried_gates.sizes[1]]), None, product))
        with self._p.loop(gradient.sizes) as k:
            k.store(gradient, k.load(product) + k.load(self._last_skip))

    def lower_input(self, gradient: View) -> None:
        weights = self._direction.parameters.input_weights
        assert weights
        self._p.add(Matmul(self._blocks[:, :, : self._equations.gates].merge(2), _transposed(weights), None, gradient))

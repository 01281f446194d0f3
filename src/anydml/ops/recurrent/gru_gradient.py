"""Backpropagation through time for a GRU layer, which DirectML does not have.

A recurrence runs in the opposite direction, and stores the gradient of every gate at every step. The gradients of the
weights, the biases and the input are then a few large matrix products and sums.
"""

from collections.abc import Sequence

import numpy as np

from anydml.ir.cell_builder import CellBuilder
from anydml.ir.derivative import derivative
from anydml.ir.expr import Expr, compute_type, multiply_add, where
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary
from anydml.ops.recurrent.gru_layer import GateParameters, GruLayer, GruStates

PADDING = 16  # elements; rows a power of two apart would share a few cache sets as they are transposed


def lower_gradient(
    p: Program,
    layer: GruLayer,
    saved: View,
    states: GruStates,
    input: View | None,
    parameters: Sequence[GateParameters],
) -> None:
    """Lowers the backward pass from the values that the forward pass `saved`.

    `states`, `input` and `parameters` hold gradients, any of which may be absent. The gradients of the sequence and of
    the final states are read, and the others are written.
    """
    directions = [_DirectionGradient(p, layer, n, saved[n], states) for n in range(len(layer.directions))]
    p.add(Recurrent(tuple(direction.cell for direction in directions), layer.lengths))
    needs_rows = any(gradients.input_weights for gradients in parameters)
    input_rows = _input_rows(p, layer) if needs_rows else None
    for number, (direction, gradients) in enumerate(zip(directions, parameters, strict=True)):
        direction.lower_biases(gradients)
        direction.lower_weights(gradients, input_rows)
        if states.initial:
            direction.lower_initial_state(states.initial[number])
    if input:
        _lower_input(p, directions, input)


def _transposed(matrix: View) -> View:
    return matrix.pick_axes([1, 0])


def _input_rows(p: Program, layer: GruLayer) -> View:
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

    def __init__(self, p: Program, layer: GruLayer, number: int, saved: View, states: GruStates) -> None:
        self._p = p
        self._layer = layer
        self._direction = layer.directions[number]
        self._saved = saved
        steps, batch, _, self._hidden = saved.sizes
        # Four blocks of columns: the gradients of the three gates, and then, with linear_before_reset, the gradient of
        # the recurrent product that the reset gate scales. Without it, the fourth block is r * h.
        rows = temporary("gate gradients", saved.dtype, (steps, batch, 4 * self._hidden + PADDING))
        self._gates = rows[:, :, :-PADDING].split(2, 4, self._hidden)
        # Each step passes back gate gradients, which go through the recurrent weights, and one gradient that skips
        # those weights. These two hold the last step's, from which the initial state's gradient follows.
        gate_count = 3 if layer.linear_before_reset else 2
        self._last_gates = temporary("last gradients", saved.dtype, (batch, gate_count, self._hidden))
        self._last_skip = temporary("last gradient", compute_type(saved.dtype), (batch, self._hidden))
        zeros = p.constant("zero", np.zeros((1, 1, 1, 1), saved.dtype)).broadcast((steps, batch, 1, self._hidden))
        sequence = states.sequence[:, :, number : number + 1] if states.sequence else zeros
        self.cell = self._cell(sequence, states.final and states.final[number], keeps_last=bool(states.initial))

    def _cell(self, sequence: View, final: View | None, keeps_last: bool) -> Cell:
        layer, direction, count = self._layer, self._direction, self._last_gates.sizes[1]
        assert direction.parameters.state_weights
        weights = direction.parameters.state_weights.split(0, 3, self._hidden).pick_axes([0, 2, 1])
        cell = CellBuilder(self._last_skip.dtype, not direction.reverse, linear_in=1)
        az, ar, an, h, *unreset = cell.inputs(self._saved)
        (dy,) = cell.inputs(sequence)
        carried_gates = [cell.state(None, self._last_gates[:, gate] if keeps_last else None) for gate in range(count)]
        skip = cell.state(final, self._last_skip if keeps_last else None)
        dh: Expr = sum(cell.product(carried_gates, weights[:count], None), dy + skip)

        z, r, n = direction.f(az), direction.f(ar), direction.g(an)
        dz, dn = dh * derivative(z, az, h - n), dh * derivative(n, an, 1 - z)
        if layer.linear_before_reset:
            first_two, d_unreset = layer.in_order(dz, dn * derivative(r, ar, unreset[0])), dn * r
            cell.output(self._gates, *first_two, dn, d_unreset)
            return cell.finish(*first_two, d_unreset, dh * z)
        (d_reset,) = cell.product([dn], weights[2:], None)
        first_two = layer.in_order(dz, d_reset * derivative(r, ar, h))
        cell.output(self._gates, *first_two, dn, r * h)
        return cell.finish(*first_two, multiply_add(d_reset, r, dh * z))

    def _columns(self, first: int, end: int) -> View:
        """The gate gradients from `first` to `end`, as a matrix with a column for each step of each sequence."""
        return _transposed(self._gates[:, :, first:end].merge(2).merge(0))

    def lower_biases(self, gradients: GateParameters) -> None:
        if not gradients.input_bias and not gradients.state_bias:
            return
        gates = self._gates.merge(0)
        with self._p.loop(gates[:, 0].sizes, reduce=[0]) as k:
            sums = [k.sum(k.load(gates[:, gate])) for gate in range(4)]
            state_bias_last = 3 if self._layer.linear_before_reset else 2
            for bias, last in (gradients.input_bias, 2), (gradients.state_bias, state_bias_last):
                if bias:
                    for gate, total in enumerate([*sums[:2], sums[last]]):
                        k.store(bias.split(0, 3, self._hidden)[gate : gate + 1], total)

    def lower_weights(self, gradients: GateParameters, input_rows: View | None) -> None:
        p, columns, target = self._p, self._columns, gradients.state_weights
        if gradients.input_weights and input_rows:
            p.add(Matmul(columns(0, 3), _transposed(input_rows), None, gradients.input_weights))
        if target:
            states = _transposed(self._saved[:, :, 3].merge(0))
            p.add(Matmul(columns(0, 2), states, None, target[: 2 * self._hidden]))
            new = (columns(3, 4), states) if self._layer.linear_before_reset else (columns(2, 3), columns(3, 4))
            p.add(Matmul(*new, None, target[2 * self._hidden :]))

    def lower_initial_state(self, gradient: View) -> None:
        carried_gates, weights = self._last_gates.merge(1), self._direction.parameters.state_weights
        assert weights
        product = temporary("last product", self._last_skip.dtype, gradient.sizes)
        self._p.add(Matmul(carried_gates, _transposed(weights[: carried_gates.sizes[1]]), None, product))
        with self._p.loop(gradient.sizes) as k:
            k.store(gradient, k.load(product) + k.load(self._last_skip))

    def lower_input(self, gradient: View) -> None:
        weights = self._direction.parameters.input_weights
        assert weights
        self._p.add(Matmul(self._gates[:, :, :3].merge(2), _transposed(weights), None, gradient))

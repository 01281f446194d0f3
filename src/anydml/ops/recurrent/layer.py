"""A recurrent layer on views, and its forward pass. DirectML's operators and the PyTorch modules both lower to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.ir.cell_builder import CellBuilder
from anydml.ir.expr import compute_type
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary
from anydml.ops.recurrent.equations import Equations


@dataclass(frozen=True)
class GateParameters:
    """The weights and biases of one direction, or their gradients. Each has a row for every unit of every gate."""

    input_weights: View | None
    state_weights: View | None
    input_bias: View | None
    state_bias: View | None


@dataclass(frozen=True)
class Direction:
    parameters: GateParameters
    equations: Equations
    reverse: bool


@dataclass(frozen=True)
class Layer:
    input: View  # (steps, batch, inputs)
    lengths: View | None
    directions: tuple[Direction, ...]


@dataclass(frozen=True)
class States:
    """A layer's states, or their gradients. `initial` and `final` have the hidden state, and then an LSTM's cell."""

    initial: Sequence[View | None]  # each (directions, batch, hidden)
    sequence: View | None  # (steps, batch, directions, hidden)
    final: Sequence[View | None]

    def of_direction(self, number: int) -> "States":
        """The sequence keeps its axis of directions, which a cell takes for its axis of gates."""
        initial, final = ([view and view[number] for view in views] for views in (self.initial, self.final))
        return States(initial, self.sequence and self.sequence[:, :, number : number + 1], final)


def lower_layer(p: Program, layer: Layer, states: States, saved: View | None = None) -> None:
    """Lowers the forward pass. `saved` has the sizes (directions, steps, batch, `saved_count`, hidden)."""
    cells = (
        _cell(p, layer.input, direction, states.of_direction(number), saved and saved[number])
        for number, direction in enumerate(layer.directions)
    )
    p.add(Recurrent(tuple(cells), layer.lengths))


def _cell(p: Program, x: View, direction: Direction, states: States, saved: View | None) -> Cell:
    parameters, equations = direction.parameters, direction.equations
    assert parameters.state_weights
    by_gate = equations.gates, parameters.state_weights.sizes[1]
    projected = _project_input(p, x, parameters)
    cell = CellBuilder(projected.dtype, direction.reverse)
    inputs = cell.inputs(projected.split(2, *by_gate))
    old = list(map(cell.state, states.initial, states.final))
    bias = parameters.state_bias and parameters.state_bias.split(0, *by_gate)
    step = equations.step(cell, inputs, old, parameters.state_weights.split(0, *by_gate), bias)
    if states.sequence:
        cell.output(states.sequence, step.states[0])
    if saved:
        cell.output(saved, *old, *step.saved)
    return cell.finish(*step.states)


def _project_input(p: Program, x: View, parameters: GateParameters) -> View:
    """The input projection of every gate at every step, as one matrix product."""
    assert parameters.input_weights
    projected = temporary("projection", compute_type(x.dtype), (*x.sizes[:2], parameters.input_weights.sizes[0]))
    p.add(Matmul(x, parameters.input_weights, parameters.input_bias, projected))
    return projected

"""A GRU layer's formulas, on views. DirectML's operator and the PyTorch module both lower to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from anydml.ir.cell_builder import CellBuilder
from anydml.ir.expr import Expr, compute_type, multiply_add
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary

T = TypeVar("T")


@dataclass(frozen=True)
class GateParameters:
    """The weights and biases of one direction, or their gradients. Each has a row for every unit of every gate."""

    input_weights: View | None
    state_weights: View | None
    input_bias: View | None
    state_bias: View | None


@dataclass(frozen=True)
class GruDirection:
    parameters: GateParameters
    f: Callable[[Expr], Expr]  # the activation of the update and reset gates
    g: Callable[[Expr], Expr]  # the activation of the candidate state
    reverse: bool


@dataclass(frozen=True)
class GruLayer:
    input: View  # (steps, batch, inputs)
    lengths: View | None
    directions: tuple[GruDirection, ...]
    linear_before_reset: bool
    reset_first: bool  # the gates are in PyTorch's order, and not in DirectML's

    def in_order(self, update: T, reset: T) -> tuple[T, T]:
        """Puts the update and reset gates in the order of the parameters. Applied again, it restores their order."""
        return (reset, update) if self.reset_first else (update, reset)


@dataclass(frozen=True)
class GruStates:
    """A layer's states, or their gradients."""

    initial: View | None  # (directions, batch, hidden)
    sequence: View | None  # (steps, batch, directions, hidden)
    final: View | None


def saved_count(linear_before_reset: bool) -> int:
    """The number of values that each unit saves at each step for the backward pass.

    They are the three gates before their activations and the state. With linear_before_reset, the recurrent product
    that the reset gate scales is saved too.
    """
    return 5 if linear_before_reset else 4


def project_input(p: Program, x: View, parameters: GateParameters) -> View:
    """The input projection of every gate at every step, as one matrix product. RNN and LSTM use it too."""
    assert parameters.input_weights
    projected = temporary("projection", compute_type(x.dtype), (*x.sizes[:2], parameters.input_weights.sizes[0]))
    p.add(Matmul(x, parameters.input_weights, parameters.input_bias, projected))
    return projected


def lower_layer(p: Program, layer: GruLayer, states: GruStates, saved: View | None = None) -> None:
    """Lowers the forward pass. `saved` has the sizes (directions, steps, batch, `saved_count`, hidden)."""
    cells = (_cell(p, layer, number, states, saved) for number in range(len(layer.directions)))
    p.add(Recurrent(tuple(cells), layer.lengths))


def _cell(p: Program, layer: GruLayer, number: int, states: GruStates, saved: View | None) -> Cell:
    x, direction = layer.input, layer.directions[number]
    parameters, f, g = direction.parameters, direction.f, direction.g
    assert parameters.state_weights
    hidden, projected = parameters.state_weights.sizes[1], project_input(p, x, parameters)

    weights = parameters.state_weights.split(0, 3, hidden)
    bias = parameters.state_bias and parameters.state_bias.split(0, 3, hidden)
    cell = CellBuilder(projected.dtype, direction.reverse)
    x0, x1, xn = cell.inputs(projected.split(2, 3, hidden))
    h = cell.state(states.initial and states.initial[number], states.final and states.final[number])
    before_reset = slice(3 if layer.linear_before_reset else 2)
    h0, h1, *unreset = cell.product([h], weights[before_reset], bias and bias[before_reset])
    az, ar = layer.in_order(x0 + h0, x1 + h1)
    if layer.linear_before_reset:
        an = multiply_add(f(ar), unreset[0], xn)
    else:
        an = xn + cell.product([f(ar) * h], weights[2:], bias and bias[2:])[0]
    z = f(az)
    updated = multiply_add(1 - z, g(an), z * h)
    if states.sequence:
        cell.output(states.sequence[:, :, number : number + 1], updated)
    if saved:
        cell.output(saved[number], az, ar, an, h, *unreset)
    return cell.finish(updated)

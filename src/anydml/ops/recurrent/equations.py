"""One time step of an RNN, a GRU and an LSTM, forwards and backwards. All else about their layers is shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from anydml.ir.cell_builder import CellBuilder
from anydml.ir.derivative import derivative
from anydml.ir.expr import Expr, clamp, constant, multiply_add
from anydml.ir.view import View

T = TypeVar("T")
Formula = Callable[[Expr], Expr]


class Step(NamedTuple):
    states: Sequence[Expr]  # the new ones, of which the hidden state is the first
    saved: Sequence[Expr]  # what the gradient needs besides the old states


class StepGradient(NamedTuple):
    # What is stored for the parameters' gradients. The first blocks are the gradients of the gates' input projections.
    blocks: Sequence[Expr]
    products: Sequence[Expr]  # the gradient of each product of the old hidden state and a gate's weights
    skips: Sequence[Expr]  # for each old state, the part of its gradient that does not pass through those products


class RecurrentGates(NamedTuple):
    """Neighbouring gates whose recurrent weights multiply one operand, and where a `StepGradient` has their blocks."""

    gradients: range
    operand: int | None = None  # None stands for the old hidden state


class Equations(ABC):
    """Weights have the sizes (gates, hidden, hidden), and biases (gates, hidden)."""

    gates: int
    states = 1

    @property
    def saved_count(self) -> int:
        """The number of values that each unit saves at each step for the backward pass, with the old states."""
        return self.gates + self.states

    @property
    def product_count(self) -> int:
        """The number of gates whose weights multiply the old hidden state. They come first."""
        return self.gates

    @property
    def block_count(self) -> int:
        return self.gates

    @property
    def recurrent_gates(self) -> list[RecurrentGates]:
        return [RecurrentGates(range(self.gates))]

    @abstractmethod
    def step(
        self, cell: CellBuilder, inputs: Sequence[Expr], states: Sequence[Expr], weights: View, bias: View | None
    ) -> Step:
        """`inputs` are the gates' input projections."""

    @abstractmethod
    def gradient(
        self, cell: CellBuilder, saved: Sequence[Expr], states: Sequence[Expr], incoming: Sequence[Expr], weights: View
    ) -> StepGradient:
        """Takes the old states, the gradients of the new ones, and each gate's weights transposed."""


@dataclass(frozen=True)
class RnnEquations(Equations):
    f: Formula

    gates = 1

    def step(
        self, cell: CellBuilder, inputs: Sequence[Expr], states: Sequence[Expr], weights: View, bias: View | None
    ) -> Step:
        gate = inputs[0] + cell.product(states, weights, bias)[0]
        return Step([self.f(gate)], [gate])

    def gradient(
        self, cell: CellBuilder, saved: Sequence[Expr], states: Sequence[Expr], incoming: Sequence[Expr], weights: View
    ) -> StepGradient:
        (gate,), (dh,) = saved, incoming
        gradients = [derivative(self.f(gate), gate, dh)]
        return StepGradient(gradients, gradients, [constant(0, dh.dtype)])


@dataclass(frozen=True)
class GruEquations(Equations):
    """With `linear_before_reset`, the recurrent product that the reset gate scales is saved, and its gradient is the
    fourth block. Without it, the fourth block is r * h.
    """

    f: Formula  # the activation of the update and reset gates
    g: Formula  # the activation of the candidate state
    linear_before_reset: bool
    reset_first: bool  # the gates are in PyTorch's order, and not in DirectML's

    gates = 3

    @property
    def saved_count(self) -> int:
        return 5 if self.linear_before_reset else 4

    @property
    def product_count(self) -> int:
        return 3 if self.linear_before_reset else 2

    @property
    def block_count(self) -> int:
        return 4

    @property
    def recurrent_gates(self) -> list[RecurrentGates]:
        candidate = RecurrentGates(range(3, 4)) if self.linear_before_reset else RecurrentGates(range(2, 3), operand=3)
        return [RecurrentGates(range(2)), candidate]

    def _in_order(self, update: T, reset: T) -> tuple[T, T]:
        """Puts the update and reset gates in the order of the parameters. Applied again, it restores their order."""
        return (reset, update) if self.reset_first else (update, reset)

    def step(
        self, cell: CellBuilder, inputs: Sequence[Expr], states: Sequence[Expr], weights: View, bias: View | None
    ) -> Step:
        (x0, x1, xn), (h,), before_reset = inputs, states, slice(self.product_count)
        h0, h1, *unreset = cell.product([h], weights[before_reset], bias and bias[before_reset])
        az, ar = self._in_order(x0 + h0, x1 + h1)
        if self.linear_before_reset:
            an = multiply_add(self.f(ar), unreset[0], xn)
        else:
            an = xn + cell.product([self.f(ar) * h], weights[2:], bias and bias[2:])[0]
        z = self.f(az)
        return Step([multiply_add(1 - z, self.g(an), z * h)], [az, ar, an, *unreset])

    def gradient(
        self, cell: CellBuilder, saved: Sequence[Expr], states: Sequence[Expr], incoming: Sequence[Expr], weights: View
    ) -> StepGradient:
        (az, ar, an, *unreset), (h,), (dh,) = saved, states, incoming
        z, r, n = self.f(az), self.f(ar), self.g(an)
        dz, dn = dh * derivative(z, az, h - n), dh * derivative(n, an, 1 - z)
        if self.linear_before_reset:
            first_two, d_unreset = self._in_order(dz, dn * derivative(r, ar, unreset[0])), dn * r
            return StepGradient([*first_two, dn, d_unreset], [*first_two, d_unreset], [dh * z])
        (d_reset,) = cell.product([dn], weights[2:], None)
        first_two = self._in_order(dz, d_reset * derivative(r, ar, h))
        return StepGradient([*first_two, dn, r * h], first_two, [multiply_add(d_reset, r, dh * z)])


@dataclass(frozen=True)
class LstmEquations(Equations):
    """The states are h and the cell c. The options from `peepholes` on are DirectML's, and have no gradient."""

    f: Formula  # the activation of the input, output and forget gates
    g: Formula  # the activation of the candidate cell
    h: Formula  # the activation of the new cell
    order: str  # of the gates i, o, f and g in the parameters
    peepholes: View | None = None  # (steps, batch, 3, hidden), in the order i, o, f
    clip: float | None = None
    couples_input_forget: bool = False

    gates = 4
    states = 2

    def step(
        self, cell: CellBuilder, inputs: Sequence[Expr], states: Sequence[Expr], weights: View, bias: View | None
    ) -> Step:
        h, old = states
        gates = [x + product for x, product in zip(inputs, cell.product([h], weights, bias), strict=True)]
        peepholes = dict(zip("iof", cell.inputs(self.peepholes), strict=True)) if self.peepholes else {}

        def preactivation(name: str, c: Expr) -> Expr:
            gate = gates[self.order.index(name)]
            gate = multiply_add(peepholes[name], c, gate) if name in peepholes else gate
            return gate if self.clip is None else clamp(gate, -self.clip, self.clip)

        input_gate = self.f(preactivation("i", old))
        forget_gate = 1 - input_gate if self.couples_input_forget else self.f(preactivation("f", old))
        new = multiply_add(forget_gate, old, input_gate * self.g(preactivation("g", old)))
        return Step([self.f(preactivation("o", new)) * self.h(new), new], gates)

    def gradient(
        self, cell: CellBuilder, saved: Sequence[Expr], states: Sequence[Expr], incoming: Sequence[Expr], weights: View
    ) -> StepGradient:
        assert not self.peepholes and self.clip is None and not self.couples_input_forget
        (_, old), (dh, dc) = states, incoming
        ai, ao, af, ag = (saved[self.order.index(name)] for name in "iofg")
        i, o, f, g = self.f(ai), self.f(ao), self.f(af), self.g(ag)
        new = multiply_add(f, old, i * g)
        activated = self.h(new)
        # The incoming gradients are multiplied last, so that only those operations wait for the recurrent product.
        dc = multiply_add(dh, derivative(activated, new, o), dc)
        by_name = {
            "i": dc * derivative(i, ai, g),
            "o": dh * derivative(o, ao, activated),
            "f": dc * derivative(f, af, old),
            "g": dc * derivative(g, ag, i),
        }
        gradients = [by_name[name] for name in self.order]
        return StepGradient(gradients, gradients, [constant(0, dh.dtype), dc * f])

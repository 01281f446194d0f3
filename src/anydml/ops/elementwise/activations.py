"""The activations. Each is one formula, which also serves as a FusedActivation and as a gate of a GRU."""

from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, packed_like
from anydml.ir.expr import (
    FLOAT64,
    Expr,
    cast,
    clamp,
    exp,
    expm1,
    is_integer,
    log1p,
    multiply_add,
    normal_cdf,
    sigmoid,
    tanh,
    where,
)
from anydml.ir.program import Program
from anydml.schema import rules
from anydml.schema.data_types import FLOATS, SIGNED, UNSIGNED
from anydml.schema.fields import Float32, Kind, UnlessNested
from anydml.schema.operator import Application, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class Activation(Operator):
    InputTensor: Annotated[TensorDesc | None, Kind.INPUT, UnlessNested] = None
    OutputTensor: Annotated[TensorDesc | None, Kind.OUTPUT, UnlessNested] = None

    def formula(self, x: Expr) -> Expr:
        raise NotImplementedError

    @classmethod
    def describe(cls, input: TensorDesc, **attributes: Any) -> Application:
        return Application(cls.from_arguments(input=input, output=packed_like(input), **attributes))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return True

    def lower(self, p: Program) -> None:
        assert self.InputTensor and self.OutputTensor
        with p.loop(self.InputTensor.Sizes) as k:
            k.store(self.OutputTensor, self.formula(k.load(self.InputTensor)))


Fused = Annotated[Activation | None, Kind.OPERATOR]


def check_nested(field: str, activation: Operator | None, *also: str) -> Errors:
    """Checks a FusedActivation or a gate's activation. `also` names further operators that are allowed there."""
    if activation is not None and (isinstance(activation, Activation) or activation.type_name in also):
        for name in activation.tensors():
            why = "A nested activation works on its host's values, so it has no tensors of its own."
            yield ValidationError(f"{field}.{name}", actual="present", expected="it to be absent", why=why)
    elif activation is not None:
        yield ValidationError(field, actual=activation.type_name, expected="an activation that can be fused")


def fuse(activation: Activation | None, x: Expr) -> Expr:
    """Applies a fused activation, if there is one."""
    return x if activation is None else activation.formula(x)


def _softplus_parts(x: Expr) -> tuple[Expr, Expr]:
    """Returns x > 0 and a remainder, where ln(1 + exp(x)) = max(x, 0) + remainder. This form cannot overflow."""
    positive = x > 0
    return positive, log1p(exp(where(positive, -x, x)))


@dataclass(frozen=True, kw_only=True)
class ActivationCelu(Activation, value=128, since="3_0"):
    """Returns x where x > 0, otherwise Alpha * (exp(x / Alpha) - 1)."""

    Alpha: Float32 = 1.0

    def formula(self, x: Expr) -> Expr:
        return where(x > 0, x, self.Alpha * expm1(x / self.Alpha))


@dataclass(frozen=True, kw_only=True)
class ActivationElu(Activation, value=35, since="1_0"):
    """Returns x where x >= 0, otherwise Alpha * (exp(x) - 1)."""

    Alpha: Float32 = 1.0

    def formula(self, x: Expr) -> Expr:
        return where(x < 0, self.Alpha * expm1(x), x)


@dataclass(frozen=True, kw_only=True)
class ActivationGelu(Activation, value=157, since="5_1"):
    """Computes x * (1 + erf(x / sqrt(2))) / 2."""

    def formula(self, x: Expr) -> Expr:
        return x * normal_cdf(x)

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return not strict  # Unlike the other activations', its reference page does not allow it.


@dataclass(frozen=True, kw_only=True)
class ActivationHardSigmoid(Activation, value=37, since="1_0"):
    """Computes Alpha * x + Beta, clamped to the range from 0 to 1."""

    Alpha: Float32 = 0.2
    Beta: Float32 = 0.5

    def formula(self, x: Expr) -> Expr:
        return clamp(multiply_add(self.Alpha, x, self.Beta), 0, 1)


@dataclass(frozen=True, kw_only=True)
class ActivationIdentity(Activation, value=38, since="1_0"):
    """Returns x unchanged."""

    def formula(self, x: Expr) -> Expr:
        return x


@dataclass(frozen=True, kw_only=True)
class ActivationLeakyRelu(Activation, value=39, since="1_0"):
    """Returns x where x >= 0, otherwise Alpha * x."""

    Alpha: Float32 = 0.01

    def formula(self, x: Expr) -> Expr:
        return where(x < 0, self.Alpha * x, x)  # not max(x, Alpha * x), which fails for Alpha > 1


@dataclass(frozen=True, kw_only=True)
class ActivationLinear(Activation, value=40, since="1_0"):
    """Computes Alpha * x + Beta."""

    Alpha: Float32
    Beta: Float32

    def formula(self, x: Expr) -> Expr:
        return multiply_add(self.Alpha, x, self.Beta)


@dataclass(frozen=True, kw_only=True)
class ActivationParametricSoftplus(Activation, value=43, since="1_0"):
    """Computes Alpha * ln(1 + exp(Beta * x))."""

    Alpha: Float32
    Beta: Float32

    def formula(self, x: Expr) -> Expr:
        scaled = self.Beta * x
        positive, rest = _softplus_parts(scaled)
        return self.Alpha * (where(positive, scaled, 0) + rest)


@dataclass(frozen=True, kw_only=True)
class ActivationRelu(Activation, value=44, since="1_0"):
    """Computes max(0, x)."""

    data_types = FLOATS + SIGNED

    def formula(self, x: Expr) -> Expr:
        return clamp(x, low=0)


@dataclass(frozen=True, kw_only=True)
class ActivationScaledElu(Activation, value=45, since="1_0"):
    """Returns Gamma * x where x > 0, otherwise Gamma * Alpha * (exp(x) - 1)."""

    Alpha: Float32 = 1.6732632423543772
    Gamma: Float32 = 1.0507009873554805

    def formula(self, x: Expr) -> Expr:
        return self.Gamma * where(x > 0, x, self.Alpha * expm1(x))


@dataclass(frozen=True, kw_only=True)
class ActivationScaledTanh(Activation, value=46, since="1_0"):
    """Computes Alpha * tanh(Beta * x)."""

    Alpha: Float32
    Beta: Float32

    def formula(self, x: Expr) -> Expr:
        return self.Alpha * tanh(self.Beta * x)


@dataclass(frozen=True, kw_only=True)
class ActivationShrink(Activation, value=90, since="2_0"):
    """Returns x - Bias where x > Threshold, x + Bias where x < -Threshold, otherwise 0."""

    Bias: Float32 = 0.0
    Threshold: Float32 = 0.5

    data_types = FLOATS + SIGNED + UNSIGNED

    def formula(self, x: Expr) -> Expr:
        x = cast(x, FLOAT64) if is_integer(x.dtype) else x  # FLOAT64 holds these integers exactly.
        return where(x > self.Threshold, x - self.Bias, where(x < -self.Threshold, x + self.Bias, 0))


@dataclass(frozen=True, kw_only=True)
class ActivationSigmoid(Activation, value=47, since="1_0"):
    """Computes 1 / (1 + exp(-x))."""

    def formula(self, x: Expr) -> Expr:
        return sigmoid(x)


@dataclass(frozen=True, kw_only=True)
class ActivationSoftplus(Activation, value=49, since="1_0"):
    """Computes ln(1 + exp(Steepness * x)) / Steepness."""

    Steepness: Float32 = 1.0

    def check_strictly(self) -> Errors:
        if not self.Steepness >= 1:
            why = "DirectML takes less only from feature level 6.4 on."
            yield ValidationError("Steepness", actual=self.Steepness, expected="at least 1", why=why)

    def formula(self, x: Expr) -> Expr:
        positive, rest = _softplus_parts(self.Steepness * x)
        return where(positive, x, 0) + rest / self.Steepness


@dataclass(frozen=True, kw_only=True)
class ActivationSoftsign(Activation, value=50, since="1_0"):
    """Computes x / (1 + |x|)."""

    def formula(self, x: Expr) -> Expr:
        return x / (1 + abs(x))


@dataclass(frozen=True, kw_only=True)
class ActivationTanh(Activation, value=51, since="1_0"):
    """Computes tanh(x)."""

    def formula(self, x: Expr) -> Expr:
        return tanh(x)


@dataclass(frozen=True, kw_only=True)
class ActivationThresholdedRelu(Activation, value=52, since="1_0"):
    """Returns x where x > Alpha, otherwise 0."""

    Alpha: Float32 = 1.0

    def formula(self, x: Expr) -> Expr:
        return where(x > self.Alpha, x, 0)

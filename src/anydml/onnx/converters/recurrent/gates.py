"""The activations that a recurrent node names for its gates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from anydml import functions as dml
from anydml import ops
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import require_one_of
from anydml.onnx.evaluation.tensor import Tensor, elementwise
from anydml.ops.elementwise.activations import Activation


class GateActivation(NamedTuple):
    kind: type[Activation]
    function: Callable[..., Any]
    parameters: dict[str, float]

    def nested(self) -> Activation:
        """The activation as the nested description that DirectML's recurrent operators take."""
        return self.kind.from_arguments(**self.parameters)

    def __call__(self, x: Tensor) -> Tensor:
        return elementwise(self.function, x, fold=None, dtype=None, **self.parameters)


# The defaults are those of ONNX's operators of these names.
_GATES = {
    "affine": GateActivation(ops.ActivationLinear, dml.activation_linear, {"alpha": 1.0, "beta": 0.0}),
    "elu": GateActivation(ops.ActivationElu, dml.activation_elu, {"alpha": 1.0}),
    "hardsigmoid": GateActivation(ops.ActivationHardSigmoid, dml.activation_hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": GateActivation(ops.ActivationLeakyRelu, dml.activation_leaky_relu, {"alpha": 0.01}),
    "relu": GateActivation(ops.ActivationRelu, dml.activation_relu, {}),
    "scaledtanh": GateActivation(ops.ActivationScaledTanh, dml.activation_scaled_tanh, {"alpha": 1.0, "beta": 1.0}),
    "sigmoid": GateActivation(ops.ActivationSigmoid, dml.activation_sigmoid, {}),
    "softplus": GateActivation(ops.ActivationSoftplus, dml.activation_softplus, {}),
    "softsign": GateActivation(ops.ActivationSoftsign, dml.activation_softsign, {}),
    "tanh": GateActivation(ops.ActivationTanh, dml.activation_tanh, {}),
    "thresholdedrelu": GateActivation(ops.ActivationThresholdedRelu, dml.activation_thresholded_relu, {"alpha": 1.0}),
}


def read_gates(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float], count: int
) -> list[GateActivation]:
    """Parses a node's activations. Each that has an alpha or a beta consumes the next one listed, if any is left."""
    if len(names) != count:
        raise ValidationError("activations", actual=list(names), expected=f"{count} names")
    values = {"alpha": iter(alphas), "beta": iter(betas)}
    gates = []
    for name in names:
        require_one_of("An activation", name.lower(), *_GATES)
        gate = _GATES[name.lower()]
        parameters = {key: next(values[key], default) for key, default in gate.parameters.items()}
        gates.append(gate._replace(parameters=parameters))
    return gates

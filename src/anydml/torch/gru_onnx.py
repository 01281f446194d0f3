"""A GRU layer with anydml's own options as one GRU node, for both of PyTorch's ONNX exporters."""

from typing import Any

import torch
from torch import Tensor

from anydml.core.exceptions import ValidationError
from anydml.torch.gru_formulas import names_and_values

# The activations that ONNX's GRU has under the same name, and how many values each takes.
_SAME = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "LeakyRelu": 1, "ThresholdedRelu": 1, "Elu": 1}
_SAME |= {"ScaledTanh": 2, "HardSigmoid": 2}


def _onnx_activation(name: str, alpha: float, beta: float) -> tuple[str, list[float]] | None:
    if name in _SAME:
        return name, [alpha, beta][: _SAME[name]]
    if name in ("Linear", "Identity"):
        return "Affine", [alpha, beta] if name == "Linear" else [1.0, 0.0]
    if (name, alpha, beta) in (("Softplus", 1, 0), ("ParametricSoftplus", 1, 1)):
        return "Softplus", []
    if (name, alpha) == ("Celu", 1) or (name, beta) == ("ScaledElu", 1):
        return "Elu", [alpha]
    return None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def gru_attributes(activations: str, linear_before_reset: bool, hidden: int) -> dict[str, Any] | None:
    """The node's attributes, or None if ONNX's GRU lacks one of the activations."""
    listed = []
    for formula in names_and_values(activations):
        activation = _onnx_activation(*formula)
        if activation is None and torch.jit.is_tracing():
            why = "With dynamo=True, the exporter writes such a GRU as a loop."
            expected = "those of ONNX's GRU, with values that it can express"
            raise ValidationError(
                "activations", verb="hold", actual=formula[0], expected=expected, why=why, operator="GRU"
            )
        if activation is None:
            return None
        listed.append(activation)
    attributes = {
        "hidden_size": hidden,
        "direction": "forward" if len(listed) == 2 else "bidirectional",
        "linear_before_reset": int(linear_before_reset),
        "activations": [name for name, _ in listed],
        # Only the activations that take a value have one in these lists.
        "activation_alpha": [values[0] for _, values in listed if values],
        "activation_beta": [values[1] for _, values in listed if len(values) > 1],
    }
    return {name: value for name, value in attributes.items() if value != []}


def gru_node(
    x: Tensor, hx: Tensor, lengths: Tensor | None, attributes: dict[str, Any], weights: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """The output sequence and the final states. An exporter reads only their shapes, so they hold zeros."""
    hidden = attributes["hidden_size"]
    directions = len(attributes["activations"]) // 2
    count = len(weights) // directions
    # PyTorch's gates are reset, update and candidate. ONNX has the first two the other way round.
    swapped = [torch.cat([w[hidden : 2 * hidden], w[:hidden], w[2 * hidden :]]).unsqueeze(0) for w in weights]
    input_weights, state_weights, *biases = (torch.cat(swapped[number::count]) for number in range(count))
    inputs = x, input_weights, state_weights, torch.cat(biases, 1) if biases else None, lengths, hx
    if torch.jit.is_tracing():
        sequence, final = _TracedNode.apply(attributes, *inputs)
    else:
        shapes = (x.shape[0], *hx.shape), hx.shape
        sequence, final = torch.onnx.ops.symbolic_multi_out(
            "GRU", inputs, attributes, dtypes=[x.dtype] * 2, shapes=shapes
        )
    if lengths is not None:  # ONNX Runtime clears the final state of an empty sequence.
        final = torch.where(lengths[None, :, None] > 0, final, hx)
    return sequence.transpose(1, 2).flatten(2), final


class _TracedNode(torch.autograd.Function):
    """The node, for the exporter that uses TorchScript."""

    @staticmethod
    def forward(ctx: Any, attributes: dict[str, Any], x: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        hx = others[-1]
        return x.new_zeros(x.shape[0], *hx.shape), torch.zeros_like(hx)

    @staticmethod
    def symbolic(graph: Any, attributes: dict[str, Any], *inputs: Any) -> Any:
        suffixes = {int: "i", float: "f", str: "s"}
        typed = {}
        for name, value in attributes.items():
            typed[f"{name}_{suffixes[type(value[0] if isinstance(value, list) else value)]}"] = value
        absent = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
        return graph.op("GRU", *(absent if value is None else value for value in inputs), outputs=2, **typed)

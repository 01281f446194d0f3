"""Softmax and its logarithm, written out from exp(x - max(x)) and its sum over the same axes."""

from anydml import functions as dml
from anydml.core.layout import Sizes
from anydml.onnx.converters.composition import apply
from anydml.onnx.evaluation.registry import recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.onnx.patterns.matching import operands, reduced


@recognizes("Div")
def softmax(producer: Producer) -> Tensor | None:
    weights, denominator = producer.inputs
    found = _match_denominator(denominator)
    if found and list(operands(weights, "Exp")) == [found[1]]:
        return apply(dml.activation_softmax1, found[0], axes=found[2])
    return None


@recognizes("Sub")
def log_softmax(producer: Producer) -> Tensor | None:
    shifted, logarithm = producer.inputs
    found = _match_denominator(denominator[0]) if (denominator := operands(logarithm, "Log")) else None
    if found and found[1] is shifted:
        return apply(dml.activation_log_softmax1, found[0], axes=found[2])
    return None


def _match_denominator(denominator: Tensor) -> tuple[Tensor, Tensor, Sizes] | None:
    """Matches sum(exp(x - max(x))), and returns x, the difference x - max(x), and the axes."""
    if not ((summed := reduced(denominator, "ReduceSum")) and (exponent := operands(summed[0], "Exp"))):
        return None
    terms = operands(exponent[0], "Sub")
    is_shifted = terms and reduced(terms[1], "ReduceMax") == (terms[0], summed[1])
    return (terms[0], exponent[0], summed[1]) if is_shifted else None
